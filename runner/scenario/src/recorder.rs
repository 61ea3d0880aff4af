//! The recorder, which turns what guests print into the history, the nodes' statuses and the logs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::history::{Event, EventKind, Replica, Run, Status};
use faultgate_corpus::lanes::State;
use faultgate_corpus::point::Point;
use faultgate_corpus::record::Excuse;
use faultgate_corpus::toml_file::printable;
use faultgate_corpus::{NodeId, VirtualTime};
use faultgate_sim::{Abort, GuestId, Stream};
use faultgate_workload::Phase;
use regex::Regex;
use serde::de::DeserializeOwned;

use crate::boot_excerpt::boot_excerpt;
use crate::excerpt::{excerpt, quote};
use crate::last_words::last_words;
use crate::log;
use crate::reports::{self, Reports};

/// All that one scenario's guests may print: as whole lines of their logs, and otherwise.
const MOST_LOGGED: usize = 512 << 20;
const MOST_OUTPUT: usize = 32 << 20;

/// The kind of a guest, which decides how its standard output is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GuestKind {
    Node(NodeId),
    StatusPoller,
    Workload(Phase),
    Checker,
    /// Everything it says is only logged.
    Other,
}

/// An output event is something in a guest's output that the driver has to act on.
pub enum OutputEvent {
    Status(Status),
    /// A client has printed this line of the history.
    Operation(usize),
    Panic(NodeId, String),
    GivesUp(NodeId),
    Point(NodeId, Point<'static>),
}

/// The recorder holds all that a run has shown so far.
pub struct Recorder<'a> {
    pub run: Run,
    pub logs: BTreeMap<String, String>,
    pub timeline: Vec<(VirtualTime, String)>,
    pub states: Vec<(VirtualTime, NodeId, State)>,
    pub witnessed: BTreeSet<String>,
    pub reports: Reports,
    pub attempted: u32,
    pub acknowledged: u32,
    pub excused: BTreeMap<Excuse, u32>,
    /// What the current `replicas` process has printed.
    pub replicas: BTreeMap<NodeId, serde_json::Value>,
    /// What the checker has printed.
    pub answer: Vec<String>,
    guests: BTreeMap<GuestId, (String, GuestKind)>,
    unfinished: BTreeMap<(GuestId, Stream), Vec<u8>>,
    /// The history's process numbers, by each program's own.
    processes: BTreeMap<(GuestId, u64), u64>,
    printed: usize,
    logged: usize,
    statuses: Vec<Regex>,
    panics: Vec<Regex>,
    not_panics: Vec<Regex>,
    gives_up: Vec<Regex>,
    causes: Vec<Regex>,
    witnesses: Vec<(&'a String, Regex)>,
}

fn pattern(text: &str) -> Result<Regex, Abort> {
    Regex::new(text).map_err(|error| Abort::CannotStart(error.to_string()))
}

fn is_report((_, stream): &(GuestId, Stream)) -> bool {
    matches!(stream, Stream::Reports { .. })
}

impl<'a> Recorder<'a> {
    pub fn new(campaign: &'a Campaign) -> Result<Self, Abort> {
        let all =
            |texts: &[String]| texts.iter().map(|text| pattern(text)).collect::<Result<_, _>>();
        let witnesses = campaign.config.iter().filter_map(|(name, parameter)| {
            Some(pattern(parameter.witness.as_ref()?).map(|regex| (name, regex)))
        });
        Ok(Self {
            run: Run {
                nodes: campaign.system.nodes,
                backends: campaign.system.nodes - campaign.entry_nodes(),
                ..Run::default()
            },
            logs: BTreeMap::new(),
            timeline: Vec::new(),
            states: Vec::new(),
            witnessed: BTreeSet::new(),
            reports: Reports::default(),
            attempted: 0,
            acknowledged: 0,
            excused: BTreeMap::new(),
            replicas: BTreeMap::new(),
            answer: Vec::new(),
            guests: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            processes: BTreeMap::new(),
            printed: 0,
            logged: 0,
            statuses: all(&campaign.observe.status)?,
            panics: all(&campaign.observe.panic)?,
            not_panics: all(&campaign.observe.not_panic)?,
            gives_up: all(&campaign.observe.gives_up)?,
            causes: all(&campaign.observe.cause)?,
            witnesses: witnesses.collect::<Result<_, _>>()?,
        })
    }

    pub fn register(&mut self, guest: GuestId, host: String, kind: GuestKind) {
        self.guests.insert(guest, (host, kind));
    }

    pub fn take(
        &mut self,
        at: VirtualTime,
        guest: GuestId,
        stream: Stream,
        bytes: &[u8],
    ) -> Result<Vec<OutputEvent>, Abort> {
        self.printed += bytes.len();
        if self.printed > MOST_OUTPUT || self.logged > MOST_LOGGED {
            let host = &self.guests[&guest].0;
            let what = if self.printed > MOST_OUTPUT {
                "32 MiB of reports and history"
            } else {
                "512 MiB of logs"
            };
            let why = format!("guests printed over {what}, last on {host}");
            return Err(Abort::Blast(why));
        }
        let buffer = self.unfinished.entry((guest, stream)).or_default();
        buffer.extend(bytes);
        let mut events = Vec::new();
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            let rest = buffer.split_off(buffer.len() - bytes.len() + last + 1);
            let whole = std::mem::replace(buffer, rest);
            for line in String::from_utf8_lossy(&whole).lines() {
                self.line(at, guest, stream, line, &mut events)?;
            }
        }
        Ok(events)
    }

    /// Takes the last lines of a guest that ended without finishing them.
    pub fn flush(
        &mut self,
        at: VirtualTime,
        guest: GuestId,
        killed: bool,
    ) -> Result<Vec<OutputEvent>, Abort> {
        let mut events = Vec::new();
        let rests: Vec<_> = self.unfinished.extract_if(.., |(of, _), _| *of == guest).collect();
        // Reports come first, as nothing wrong in another stream may hide one.
        let (reports, others): (Vec<_>, _) = rests.into_iter().partition(|(key, _)| is_report(key));
        for ((_, stream), rest) in reports.into_iter().chain(others) {
            let line = String::from_utf8_lossy(&rest);
            let cut = killed && is_report(&(guest, stream)) && reports::is_cut_short(&line);
            if !line.is_empty() && !cut {
                self.line(at, guest, stream, &line, &mut events)?;
            }
        }
        Ok(events)
    }

    /// Takes the reports that still lack the end of their line when the scenario ends.
    pub fn finish(&mut self, at: VirtualTime) -> Result<(), Abort> {
        self.unfinished.retain(|key, _| is_report(key));
        while let Some((&(guest, _), _)) = self.unfinished.first_key_value() {
            self.flush(at, guest, true)?;
        }
        self.reports.first_error.take().map_or(Ok(()), |why| Err(Abort::Inconclusive(why)))
    }

    fn report(
        &mut self,
        at: VirtualTime,
        guest: GuestId,
        line: &str,
        events: &mut Vec<OutputEvent>,
    ) -> Result<(), Abort> {
        let (host, kind) = self.guests[&guest].clone();
        for name in self.reports.read(at, &host, line)? {
            // Apart from the host's log, whose last line is part of a crash's symptom.
            let log = self.logs.entry(format!("{host}-points")).or_default();
            log::append(log, at, &printable(&name));
            self.witness(&name);
            if let GuestKind::Node(node) = kind {
                events.push(OutputEvent::Point(node, Point::Named(name.into())));
            }
        }
        Ok(())
    }

    fn witness(&mut self, text: &str) {
        for (name, _) in self.witnesses.extract_if(.., |(_, witness)| witness.is_match(text)) {
            self.witnessed.insert(name.clone());
        }
    }

    fn line(
        &mut self,
        at: VirtualTime,
        guest: GuestId,
        stream: Stream,
        line: &str,
        events: &mut Vec<OutputEvent>,
    ) -> Result<(), Abort> {
        if is_report(&(guest, stream)) {
            return self.report(at, guest, line, events);
        }
        let (host, kind) = &self.guests[&guest];
        let protocol =
            stream == Stream::Out && !line.trim().is_empty() && !reports::is_greeting(line);
        match *kind {
            GuestKind::StatusPoller if protocol => {
                let status: Status = parse(host, line)?;
                self.check_node(status.node, line)?;
                events.push(OutputEvent::Status(status));
            }
            GuestKind::Workload(Phase::Replicas) if protocol => {
                let Replica { replica, state } = parse(host, line)?;
                self.check_node(replica, line)?;
                self.replicas.insert(replica, state);
            }
            GuestKind::Workload(phase @ (Phase::Run | Phase::Final)) if protocol => {
                let event: Event = parse(host, line)?;
                let next = self.processes.len() as u64;
                let process = *self.processes.entry((guest, event.process)).or_insert(next);
                if phase == Phase::Run {
                    self.attempted += u32::from(event.kind == EventKind::Invoke);
                    self.acknowledged += u32::from(event.kind == EventKind::Ok);
                    events.push(OutputEvent::Operation(self.run.history.len()));
                }
                self.run.history.push(Event { process, at: Some(at), ..event });
            }
            GuestKind::Checker if protocol => self.answer.push(line.into()),
            kind => {
                self.printed = self.printed.saturating_sub(line.len() + 1);
                self.logged += log::append(self.logs.entry(host.clone()).or_default(), at, line);
                if let GuestKind::Node(node) = kind {
                    self.read_log(node, line, events);
                }
            }
        }
        Ok(())
    }

    fn check_node(&self, node: NodeId, line: &str) -> Result<(), Abort> {
        if node.0 < self.run.nodes {
            return Ok(());
        }
        Err(Abort::Inconclusive(format!("there is no node {node}, as in `{}`", quote(line))))
    }

    fn read_log(&mut self, node: NodeId, line: &str, events: &mut Vec<OutputEvent>) {
        for found in self.statuses.iter().filter_map(|status| status.captures(line)) {
            let number = |name| found.name(name).and_then(|digits| digits.as_str().parse().ok());
            events.push(OutputEvent::Status(Status {
                node,
                role: found.name("role").map(|role| role.as_str().into()),
                term: number("term"),
                commit: number("commit"),
                session: Status::LOG_SESSION,
            }));
        }
        let is_in = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(line));
        if is_in(&self.panics) && !is_in(&self.not_panics) {
            events.push(OutputEvent::Panic(node, quote(line)));
        }
        if is_in(&self.gives_up) {
            events.push(OutputEvent::GivesUp(node));
        }
        self.witness(line);
        events.push(OutputEvent::Point(node, Point::Log(line.to_owned().into())));
    }

    /// A host's last log line, without its time.
    pub fn last_line(&self, host: &str) -> String {
        let last = self.logs.get(host).and_then(|log| log.lines().next_back()?.split_once(' '));
        quote(last.map_or("", |(_, line)| line))
    }

    pub fn last_words(&self, node: NodeId, started: VirtualTime) -> String {
        let log = self.logs.get(&node.to_string()).map_or("", String::as_str);
        last_words(log, started.as_secs_f64(), &self.causes)
    }

    /// An excerpt of a host's log, to follow a message.
    pub fn tail(&self, host: &str) -> String {
        let shown = self.logs.get(host).into_iter().flat_map(|log| excerpt(log, &self.panics));
        shown.map(|line| format!("\n  {host} | {}", quote(line))).collect()
    }

    /// An excerpt of a node's log, to follow the message of a failed boot. It includes a last line
    /// that a running node has not ended yet.
    pub fn boot_tail(&self, at: VirtualTime, node: NodeId) -> String {
        let mut log = self.logs.get(&node.to_string()).cloned().unwrap_or_default();
        for (key @ (guest, _), rest) in self.unfinished.iter().filter(|(_, it)| !it.is_empty()) {
            if !is_report(key) && self.guests[guest].1 == GuestKind::Node(node) {
                let _ = writeln!(log, "{:.6} {}", at.as_secs_f64(), String::from_utf8_lossy(rest));
            }
        }
        boot_excerpt(&log, &self.panics).iter().map(|line| format!("\n  {node} | {line}")).collect()
    }
}

fn parse<T: DeserializeOwned>(host: &str, line: &str) -> Result<T, Abort> {
    serde_json::from_str(line).map_err(|error| {
        Abort::Inconclusive(format!(
            "a program on {host} printed `{}`, which is not its protocol ({error}); logs go to standard error",
            quote(line)
        ))
    })
}
