//! The `registers` workload on any store whose requests can be written as templates.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::Write;

use faultgate_corpus::NodeId;
use faultgate_corpus::history::Replica;
use http::{HeaderName, Response, StatusCode};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::Client;
use super::route::Route;
use crate::call::{BACK_OFF, CallError, TIMEOUT, not_sent};
use crate::output::{Log, print};
use crate::registers::{self, Answer, Operation, Store};
use crate::{Assignment, GuestError, Phase};

const REGISTERS: [&str; 3] = ["x", "y", "z"];
/// Starts the key of each member of the set.
const MEMBER: &str = "member-";
/// A key outside the history, and its value.
const READY: &str = "ready";

/// Each request is `METHOD http://{node}:PORT/PATH [BODY]`.
#[derive(Clone, Debug, clap::Args)]
pub struct Api {
    /// Reads {key}. Status 404 says that it is absent
    #[arg(long, value_name = "REQUEST")]
    read: Route,
    /// Sets {key} to {value}
    #[arg(long, value_name = "REQUEST")]
    write: Route,
    /// Sets {key} to {value} if it holds {expected}, or still has the {version} of a read
    #[arg(long, value_name = "REQUEST")]
    cas: Option<Route>,
    /// Sets {key} to {value} if it is absent
    #[arg(long, value_name = "REQUEST")]
    create: Option<Route>,
    /// Lists every key, in any format [default: each possible key is read]
    #[arg(long, value_name = "REQUEST")]
    list: Option<Route>,
    /// Reads {key} from the node's own copy
    #[arg(long, value_name = "REQUEST")]
    local: Option<Route>,
    /// Where a read's JSON has the value, such as /node/value [default: the whole body]
    #[arg(long, value_name = "POINTER")]
    value_at: Option<String>,
    /// The header of a read that has the key's {version}
    #[arg(long, value_name = "NAME", default_value = "etag")]
    version_header: HeaderName,
    /// The body that says a compare was false, as the statuses 409 and 412 do
    #[arg(long, value_name = "BODY")]
    mismatch: Option<String>,
    /// A header for each request (may be repeated)
    #[arg(long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
}

fn header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("expected NAME: VALUE")?;
    HeaderName::try_from(name).map_err(|error| error.to_string())?;
    Ok((name.into(), value.trim().into()))
}

impl Api {
    /// A request that lacks one of these would break an invariant by no fault of the store's.
    fn check(&self) -> Result<(), GuestError> {
        let needs = [
            ("read", Some(&self.read), &["key"][..]),
            ("local", self.local.as_ref(), &["key"]),
            ("write", Some(&self.write), &["key", "value"]),
            ("create", self.create.as_ref(), &["key", "value"]),
            ("cas", self.cas.as_ref(), &["key", "value"]),
        ];
        for (flag, route, names) in needs {
            let Some(route) = route else { continue };
            if let Some(name) = names.iter().find(|name| !self.sends(route, name)) {
                return Err(GuestError::Usage(format!("--{flag} has no {{{name}}}")));
            }
        }
        let compares = |cas: &Route| self.sends(cas, "expected") || self.sends(cas, "version");
        if !self.cas.as_ref().is_none_or(compares) {
            return Err(GuestError::Usage("--cas has no {expected} or {version}".into()));
        }
        Ok(())
    }

    fn sends(&self, route: &Route, name: &str) -> bool {
        let place = format!("{{{name}}}");
        route.has(&place) || self.header.iter().any(|(_, value)| value.contains(&place))
    }
}

pub async fn perform(
    api: &Api,
    assignment: &Assignment,
    out: &mut impl Write,
) -> Result<(), GuestError> {
    api.check()?;
    let mut store = Web { api, assignment, clients: BTreeMap::new() };
    match assignment.phase {
        Phase::Ready => store.ready().await,
        Phase::Run => registers::run(&mut store, assignment, out).await?,
        Phase::Final => registers::read_back(&mut store, assignment, out).await?,
        Phase::Replicas => {
            for replica in store.replicas().await? {
                print(out, &replica)?;
            }
        }
    }
    Ok(())
}

struct Web<'a> {
    api: &'a Api,
    assignment: &'a Assignment,
    clients: BTreeMap<(NodeId, u16), Client>,
}

/// A key's value, and its version if the answer has one.
type Held = (String, Option<String>);

impl Store for Web<'_> {
    async fn attempt(&mut self, node: NodeId, operation: &Operation) -> Result<Answer, CallError> {
        let api = self.api;
        match operation {
            Operation::Read { key } => {
                Ok(Answer::Read(self.read(node, &api.read, key).await?.map(|(value, _)| value)))
            }
            Operation::Write { key, value } => self.write(node, key, value).await,
            Operation::Cas { key, expected: None, value } => {
                let create = api.create.as_ref().ok_or_else(|| not_sent("there is no --create"))?;
                self.swap(node, create, &[("key", key), ("value", value)]).await
            }
            Operation::Cas { key, expected: Some(expected), value } => {
                let cas = api.cas.as_ref().ok_or_else(|| not_sent("there is no --cas"))?;
                let values = [("key", *key), ("value", value), ("expected", expected)];
                if !api.sends(cas, "version") {
                    return self.swap(node, cas, &values).await;
                }
                let held = self.read(node, &api.read, key).await.map_err(not_sent)?;
                let Some((_, version)) = held.filter(|(held, _)| held == expected) else {
                    return Ok(Answer::Mismatch);
                };
                let version = version.ok_or_else(|| not_sent("the read had no version"))?;
                self.swap(node, cas, &[&values[..], &[("version", &version)]].concat()).await
            }
            Operation::Add { member } => self.write(node, &[MEMBER, member].concat(), member).await,
            Operation::Members => self.members(node).await.map(Answer::Members),
        }
    }
}

impl Web<'_> {
    async fn send(
        &mut self,
        node: NodeId,
        route: &Route,
        values: &[(&str, &str)],
    ) -> Result<Response<Vec<u8>>, CallError> {
        let host = self.assignment.nodes[node.index()].as_str();
        let values = [&[("node", host)], values].concat();
        let request = route.request(&values, &self.api.header).map_err(not_sent)?;
        let client = match self.clients.entry((node, route.port)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Client::new(host, route.port, TIMEOUT).map_err(not_sent)?)
            }
        };
        client.send(&request).await
    }

    async fn read(
        &mut self,
        node: NodeId,
        route: &Route,
        key: &str,
    ) -> Result<Option<Held>, CallError> {
        let response = self.send(node, route, &[("key", key)]).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let body = successful(&response)?;
        let value = match &self.api.value_at {
            None => body.trim_ascii().escape_ascii().to_string(),
            Some(pointer) => {
                let json: Value =
                    serde_json::from_slice(body).map_err(|_| unexpected(&response))?;
                match json.pointer(pointer).ok_or_else(|| unexpected(&response))? {
                    Value::Null => return Ok(None),
                    Value::String(text) => text.clone(),
                    other => other.to_string(),
                }
            }
        };
        let version = response.headers().get(&self.api.version_header);
        Ok(Some((value, version.and_then(|it| it.to_str().ok()).map(String::from))))
    }

    async fn write(&mut self, node: NodeId, key: &str, value: &str) -> Result<Answer, CallError> {
        let response = self.send(node, &self.api.write, &[("key", key), ("value", value)]).await?;
        if self.is_mismatch(&response) {
            return Err(unexpected(&response));
        }
        successful(&response).map(|_| Answer::Applied)
    }

    async fn swap(
        &mut self,
        node: NodeId,
        route: &Route,
        values: &[(&str, &str)],
    ) -> Result<Answer, CallError> {
        let response = self.send(node, route, values).await?;
        if self.is_mismatch(&response) {
            return Ok(Answer::Mismatch);
        }
        successful(&response).map(|_| Answer::Applied)
    }

    fn is_mismatch(&self, response: &Response<Vec<u8>>) -> bool {
        let said = |body: &String| response.body().trim_ascii() == body.as_bytes();
        [StatusCode::CONFLICT, StatusCode::PRECONDITION_FAILED].contains(&response.status())
            || self.api.mismatch.as_ref().is_some_and(said)
    }

    async fn members(&mut self, node: NodeId) -> Result<Vec<String>, CallError> {
        let (api, mut members) = (self.api, Vec::new());
        if let Some(list) = &api.list {
            let response = self.send(node, list, &[]).await?;
            if response.status() != StatusCode::NOT_FOUND {
                let text = String::from_utf8_lossy(successful(&response)?);
                let part = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
                let names = text.split(MEMBER).skip(1);
                members.extend(names.map(|rest| rest.chars().take_while(part).collect()));
            }
        } else {
            // A member is named for its client and operation, and no client's share is larger.
            for client in 0..self.assignment.clients {
                for operation in 0..self.assignment.operations {
                    let key = format!("{MEMBER}c{client}-{operation}");
                    members.extend(self.read(node, &api.read, &key).await?.map(|(it, _)| it));
                }
            }
        }
        members.sort();
        members.dedup();
        Ok(members)
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.assignment.nodes.len() as u8).map(NodeId)
    }

    /// Returns once one node has taken a write and each has read it, which also tries the templates.
    async fn ready(&mut self) {
        let (mut log, home) = (Log::default(), self.assignment.node);
        while let Err(error) = self.write(home, READY, READY).await {
            log.note(format_args!("{home} does not take writes: {error}"));
            sleep(BACK_OFF).await;
        }
        for node in self.nodes() {
            loop {
                match self.read(node, &self.api.read, READY).await {
                    Ok(Some((value, _))) if value == READY => break,
                    Ok(held) => log.note(format_args!(
                        "{node} reads {} where {READY:?} was written",
                        json!(held.map(|(value, _)| value))
                    )),
                    Err(error) => log.note(format_args!("{node} does not serve reads: {error}")),
                }
                sleep(BACK_OFF).await;
            }
        }
    }

    /// All or none, so that a silent node is never mistaken for one that agrees.
    async fn replicas(&mut self) -> Result<Vec<Replica>, GuestError> {
        let lacking = || GuestError::Usage("`replicas_agree` needs --local".into());
        let (local, mut replicas) = (self.api.local.as_ref().ok_or_else(lacking)?, Vec::new());
        for node in self.nodes() {
            let mut state = Map::new();
            for key in REGISTERS {
                let silent =
                    |error: CallError| GuestError::NoAnswer { node, cause: error.to_string() };
                let held = self.read(node, local, key).await.map_err(silent)?;
                state.insert(key.into(), json!(held.map(|(value, _)| value)));
            }
            replicas.push(Replica { replica: node, state: state.into() });
        }
        Ok(replicas)
    }
}

fn successful(response: &Response<Vec<u8>>) -> Result<&[u8], CallError> {
    // 202 says that the request will be acted on later, if at all.
    let done = response.status().is_success() && response.status() != StatusCode::ACCEPTED;
    if done { Ok(response.body()) } else { Err(unexpected(response)) }
}

fn unexpected(response: &Response<Vec<u8>>) -> CallError {
    let body = String::from_utf8_lossy(response.body().trim_ascii());
    CallError::Unknown(format!("status {}: {body:.120}", response.status().as_u16()))
}
