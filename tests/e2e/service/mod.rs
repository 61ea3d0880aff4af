//! The service, with runner processes and a stand-in for GitHub.

mod access;
mod api;
mod auditor;
mod frozen;
mod github;
mod kubernetes;
mod network;
mod pages;
mod resilience;
mod reuse;
mod secrets;
mod standing;
mod trends;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Ran, run};
use crate::systems::{KV, Project};

/// Only a test that has failed takes this long.
const PATIENCE: Duration = Duration::from_secs(400);

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    /// Its standard error is added to `log`.
    fn start(command: &mut Command, log: PathBuf) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap())
    }

    fn first_line(&mut self) -> String {
        BufReader::new(self.0.stdout.take().unwrap())
            .lines()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default()
    }

    fn kill(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// The status, and the body as JSON or else as a string.
pub fn http(method: &str, url: &str, more: &[&str]) -> (u16, Value) {
    let mut curl = Command::new("curl");
    let ran = run(curl
        .args(["-sg", "--noproxy", "*", "-w", "%{http_code}", "-X", method, url])
        .args(more));
    let (body, status) = ran.stdout.split_at(ran.stdout.len() - 3);
    (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
}

pub struct Gate {
    process: Process,
    pub url: String,
    admin: String,
    log: PathBuf,
}

impl Gate {
    /// With its data in `data`.
    fn start(world: &Project, options: &str) -> Self {
        Self::start_with(world, options, &[])
    }

    fn start_with(world: &Project, options: &str, variables: &[(&str, &str)]) -> Self {
        let log = world.path("gate.log");
        let listen = if options.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let mut serve = world.command(&format!("serve --json --data data {listen} {options}"));
        // Whatever goes wrong, git reaches no real host.
        serve.env("GIT_ALLOW_PROTOCOL", "file:http").env("no_proxy", "127.0.0.1");
        serve.envs(variables.iter().copied());
        let mut process =
            Process::start(serve.env("KUBECONFIG", world.path("kubeconfig")), log.clone());
        let said: Value = serde_json::from_str(&process.first_line()).unwrap();
        let url = said["url"].as_str().unwrap_or_else(|| panic!("{said}")).into();
        Self { process, url, admin: world.read("data/admin.token").trim().into(), log }
    }

    #[track_caller]
    fn logs(&self, text: &str) {
        until(text, || std::fs::read_to_string(&self.log).unwrap().contains(text).then_some(()));
    }

    /// `line` is a method and a path, in which `~` stands for that of team/system.
    fn with(&self, token: &str, line: &str, more: &[&str]) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let url = self.url.clone() + &path.replace('~', "/api/v1/repos/team/system");
        http(method, &url, &[&["-H", &format!("Authorization: Bearer {token}")], more].concat())
    }

    fn call(&self, line: &str, body: Value) -> (u16, Value) {
        self.with(
            &self.admin,
            line,
            &["--data-binary", &body.to_string()][..if body.is_null() { 0 } else { 2 }],
        )
    }

    #[track_caller]
    pub fn ok(&self, line: &str, body: Value) -> Value {
        let (status, answer) = self.call(line, body);
        assert_eq!(status, 200, "{line}: {answer}");
        answer
    }

    fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null)
    }

    #[track_caller]
    fn save(&self, path: &str, file: PathBuf) {
        assert_eq!(
            self.with(&self.admin, &format!("GET {path}"), &["-o", file.to_str().unwrap()]).0,
            200
        );
    }

    /// What the holder of a token sees in a browser.
    fn page_for(&self, token: &str, path: &str) -> (u16, String) {
        let jar = self.log.with_file_name("cookies");
        let (jar, token) = (jar.to_str().unwrap(), format!("token={token}"));
        assert_eq!(self.with("", "POST /sign-in", &["-c", jar, "-d", &token]).0, 303);
        let (status, page) = self.with("", &format!("GET {path}"), &["-b", jar]);
        (status, page.as_str().unwrap().replace("&#x2f;", "/"))
    }

    #[track_caller]
    fn page(&self, path: &str) -> String {
        let (status, page) = self.page_for(&self.admin, path);
        assert_eq!(status, 200, "{page}");
        page
    }

    fn token(&self, name: &str, scopes: &[&str], repository: &str) -> String {
        let token = json!({ "name": name, "scopes": scopes, "repositories": [repository] });
        self.ok("POST /api/v1/tokens", token)["secret"].as_str().unwrap().into()
    }

    fn runner(&self, world: &Project, name: &str, token: &str) -> Process {
        world.faultgate(&format!("keygen {name}.key"));
        let mut runner = world.command(&format!(
            "runner --server {} --jobs 1 --key {name}.key --data {name}",
            self.url
        ));
        Process::start(
            runner.env("FAULTGATE_TOKEN", token).env("no_proxy", "127.0.0.1"),
            self.log.clone(),
        )
    }

    #[track_caller]
    fn reaches(&self, id: u64, state: &str) -> Value {
        until(state, || {
            let (status, campaign) = self.call(&format!("GET ~/campaigns/{id}"), Value::Null);
            assert!(campaign["state"] != "done" || state == "done", "{campaign}");
            (status == 200 && campaign["state"] == state).then_some(campaign)
        })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

/// From the checkout `origin`. The policy is `policy.toml`, unless `more` names one.
fn submit(world: &Project, gate: &Gate, more: &str) -> Ran {
    let policy = if more.contains("--policy") { "" } else { "--policy policy.toml" };
    let words = format!(
        "submit --json --server {} --repository team/system {policy} --out ../out --with=--shrink=0 {more}",
        gate.url
    );
    run(world.command(&words).current_dir(world.path("origin")).env("FAULTGATE_TOKEN", &gate.admin))
}

pub struct Hub {
    _process: Process,
    pub url: String,
}

/// A check run.
struct Run(Value);

impl Hub {
    fn steer(&self, verb: &str, given: Value) -> Value {
        let (status, state) =
            http("POST", &format!("{}/_/{verb}", self.url), &["-d", &given.to_string()]);
        assert!(
            status == 200 && state["violations"].as_array().is_none_or(Vec::is_empty),
            "{}",
            state["violations"]
        );
        state
    }

    fn runs(&self, commit: &str) -> Vec<Value> {
        let all = self.steer("look", json!({}))["runs"].take();
        all.as_array().unwrap().iter().filter(|run| run["head_sha"] == commit).cloned().collect()
    }

    /// Waits until a commit's run of this number, from 1, has completed.
    #[track_caller]
    fn concludes(&self, commit: &str, number: usize, conclusion: &str) -> Run {
        let run = until("the check completes", || {
            self.runs(commit).into_iter().nth(number - 1).filter(|run| run["status"] == "completed")
        });
        assert_eq!(run["conclusion"], conclusion, "{}", run["output"]["summary"].as_str().unwrap());
        Run(run)
    }
}

impl Run {
    fn summary(&self) -> String {
        self.0["output"]["summary"].as_str().unwrap().replace('\\', "")
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.summary().contains(text), "no {text:?} in {}", self.summary());
        self
    }
}

/// A gate for the repository `origin`, as team/system.
pub struct Site<'a> {
    world: &'a Project,
    pub gate: Gate,
    pub hub: Hub,
}

const APP: &str = "github = { app_id = 7, key_file = 'app.pem', webhook_secret_file = 'webhook.secret', api = 'HUB' }";

fn kv() -> Project {
    let world = Project::with_programs(KV);
    world.make_origin();
    world
}

impl<'a> Site<'a> {
    /// With more keys for the configuration, and for its one repository.
    pub fn beside(world: &'a Project, top: &str, repository: &str) -> Self {
        let mut hub = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/github/hub.py"));
        let mut process = Process::start(hub.arg(world.path("")), world.path("gate.log"));
        let hub = Hub { url: process.first_line(), _process: process };
        let arguments =
            if repository.contains("arguments") { "" } else { "arguments = ['--shrink=0']" };
        let config = format!(
            "\u{feff}oidc_issuer = 'HUB'\n{top}\n\n[repository.'team/system']
             id = 1\ngit = 'HUB/team/system.git'\npolicy = 'policy.toml'\n{arguments}\n{repository}\n"
        );
        world.write("service.toml", &config.replace("HUB", &hub.url).replace('\n', "\r\n"));
        let gate = Gate::start(world, "--config service.toml");
        hub.steer("set", json!({ "hook": format!("{}/webhooks/github", gate.url) }));
        Self { world, gate, hub }
    }

    fn app(world: &'a Project, top: &str, repository: &str) -> Self {
        Self::beside(world, &format!("{APP}\n{top}"), repository)
    }

    /// After `kill -9`, and what a script does meanwhile.
    fn restart(&mut self, script: &str) {
        self.restart_with(script, &[]);
    }

    fn restart_with(&mut self, script: &str, variables: &[(&str, &str)]) {
        self.gate.process.kill();
        self.world.shell(script);
        let address = self.gate.url.trim_start_matches("http://");
        let options = format!("--config service.toml --listen {address}");
        self.gate = Gate::start_with(self.world, &options, variables);
    }

    /// Pushes to a pull request's branch, and gives the commit.
    fn pull(&self, number: u64, script: &str) -> String {
        let commit = self.world.push(&format!("change-{number}"), script);
        self.hub.steer("pull", json!({ "number": number, "head": format!("change-{number}") }));
        commit
    }

    fn push_main(&self, script: &str) -> String {
        let commit = self.world.push("main", script);
        self.hub
            .steer("event", json!({ "event": "push", "ref": "refs/heads/main", "after": commit }));
        commit
    }

    fn click(&self, action: &str, commit: &str, by: &str) {
        let button = json!({ "identifier": "approve" });
        self.hub.steer("event", json!({ "event": "check_run", "action": action, "check_run": { "head_sha": commit }, "requested_action": button, "sender": { "login": by } }));
    }
}
