//! Scenario files, which people read and edit. A file holds all that a replay needs but the
//! binaries.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::campaign::{Campaign, Subject, Value};
use crate::control::Sabotage;
use crate::fault::MAX_TIME;
use crate::record::{Facts, Fingerprint, Fired, SIMULATION};
use crate::scenario::{Branch, Configuration, Scenario, Step};
use crate::step_check::{check_fault_keys, check_step};
use crate::toml_file::{self, FileError, Invalid, printable, suggest};
use crate::{Digest, Seed, Size, VirtualTime};

pub const SCENARIO_VERSION: u32 = 1;

const MAX_STEPS: usize = 1_000;
const MAX_OPERATIONS: u32 = 1_000_000;

/// A scenario file: the scenario, its campaign, and the result that a replay should give.
#[derive(Clone, Debug, PartialEq)]
pub struct ScenarioFile {
    pub version: u32,
    pub scenario: Scenario,
    pub expected: Option<Expected>,
    /// The files that the scenario ran on.
    pub subjects: Vec<Subject>,
    pub campaign: Campaign,
}

/// The expected result, which is what the scenario did when the file was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    pub trace_hash: Digest,
    /// The names of the broken invariants.
    pub broken: Vec<String>,
    pub fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fired: Vec<Fired>,
}

impl Expected {
    /// Whether it was recorded on an earlier simulated machine, on which the scenario ran
    /// otherwise.
    pub fn is_outdated(&self) -> bool {
        let (key, version) = SIMULATION;
        self.fingerprint.get(key).is_none_or(|then| then != version)
    }

    pub fn of(facts: &Facts, fingerprint: Fingerprint) -> Self {
        let mut broken: Vec<_> = facts.breaks().map(|(invariant, _)| invariant.into()).collect();
        broken.dedup();
        Self { trace_hash: facts.trace_hash, broken, fingerprint, fired: facts.fired.clone() }
    }
}

/// The keys of a scenario file. It cannot flatten a `Scenario`, as errors would then lose their
/// lines.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileLayout {
    version: u32,
    seed: Seed,
    #[serde(default)]
    branches: Vec<Branch>,
    workload: Option<String>,
    size: Option<Size>,
    control: Option<Sabotage>,
    #[serde(default)]
    config: Configuration,
    #[serde(default)]
    steps: Vec<Step>,
    expected: Option<Expected>,
    #[serde(default)]
    subjects: Vec<Subject>,
    campaign: Campaign,
    /// An entry of the corpus is a scenario file with this table added.
    #[serde(rename = "entry")]
    _entry: Option<serde::de::IgnoredAny>,
}

impl ScenarioFile {
    pub fn to_toml(&self) -> String {
        let mut out = String::new();
        self.write_summary(&mut out)
            .and_then(|()| self.write_data(&mut out))
            .expect("writing to a string cannot fail");
        out
    }

    fn write_summary(&self, out: &mut String) -> fmt::Result {
        let system = &self.campaign.system.name;
        let mut lines = vec![match self.expected.as_ref().filter(|e| !e.broken.is_empty()) {
            Some(expected) => format!("This breaks {} on {system}.", expected.broken.join(", ")),
            None => format!("A scenario for {system}."),
        }];
        let control = self.scenario.control;
        lines.extend(control.map(|sabotage| format!("It is a control, in which {sabotage}.")));
        lines.push("Run it with `faultgate replay FILE`.".into());
        if !self.scenario.steps.is_empty() {
            lines.push(String::new());
        }
        for (number, step) in (1..).zip(&self.scenario.steps) {
            lines.push(format!("{number}. {}", step.sentence()));
        }
        lines
            .iter()
            .try_for_each(|line| writeln!(out, "{}", printable(&format!("# {line}")).trim()))
    }

    fn write_data(&self, out: &mut String) -> fmt::Result {
        let Scenario { seed, branches, config, steps, workload, size, control } = &self.scenario;
        writeln!(out, "\nversion = {}\nseed = {}", self.version, inline(seed))?;
        if !branches.is_empty() {
            writeln!(out, "branches = {}", inline(branches))?;
        }
        workload.iter().try_for_each(|name| writeln!(out, "workload = {}", inline(name)))?;
        size.iter().try_for_each(|size| writeln!(out, "size = {}", inline(size)))?;
        control.iter().try_for_each(|control| writeln!(out, "control = {}", inline(control)))?;
        write!(out, "\n{}", section("config", config))?;
        for Step { when, on, fault, lasts, only, command, takes_over } in steps {
            writeln!(out, "\n[[steps]]\nwhen = {}\non = {}", inline(when), inline(on))?;
            writeln!(out, "fault = {}\nlasts = {}", inline(fault), inline(lasts))?;
            only.iter().try_for_each(|only| writeln!(out, "only = {}", inline(only)))?;
            command.iter().try_for_each(|name| writeln!(out, "command = {}", inline(name)))?;
            if *takes_over {
                writeln!(out, "takes_over = true")?;
            }
        }
        if let Some(expected) = &self.expected {
            writeln!(
                out,
                "\n# What the run gave. Remove this after an edit, which changes the run."
            )?;
            write!(out, "{}", section("expected", expected))?;
        }
        if !self.subjects.is_empty() {
            write!(out, "\n# The files that it ran on.\n{}", section("subjects", &self.subjects))?;
        }
        write!(out, "\n# The resolved campaign.\n{}", section("campaign", &self.campaign))
    }

    /// Reads a file, and checks that its scenario makes sense for its campaign.
    pub fn parse(name: &str, text: &str) -> Result<Self, FileError> {
        let located = |invalid: Invalid| invalid.in_file(name, text);
        // A later version may have keys that this one does not know, so the version goes first.
        let raw: toml::Table = toml_file::parse(name, text)?;
        if let Some(version) = raw.get("version").and_then(toml::Value::as_integer)
            && version != i64::from(SCENARIO_VERSION)
        {
            let message = format!("this faultgate reads version {SCENARIO_VERSION}, not {version}");
            return Err(located(Invalid::new(&["version"], message)));
        }
        if !raw.contains_key("seed") && !raw.contains_key("campaign") {
            return Err(FileError::new(
                name,
                "not a scenario file: it has no seed and no [campaign]",
            ));
        }
        let FileLayout {
            version,
            seed,
            branches,
            workload,
            size,
            control,
            config,
            steps,
            expected,
            subjects,
            campaign,
            ..
        } = toml_file::parse(name, text)?;
        check_config(&config, &campaign).map_err(located)?;
        if steps.len() > MAX_STEPS {
            return Err(located(Invalid::new(&["steps"], format!("more than {MAX_STEPS} steps"))));
        }
        for (index, step) in steps.iter().enumerate() {
            check_fault_keys(step.fault, raw["steps"][index].get("fault"))
                .and_then(|()| check_step(index, step, &campaign))
                .map_err(|invalid| located(invalid.within(&["steps", &index.to_string()])))?;
        }
        if size.is_some_and(|size| {
            !(1..=MAX_OPERATIONS).contains(&size.operations)
                || !(VirtualTime(1)..=MAX_TIME).contains(&size.duration)
        }) {
            let message = format!("a size is 1 to {MAX_OPERATIONS} operations, in at most a day");
            return Err(located(Invalid::new(&["size"], message)));
        }
        if let Some(Sabotage::NodeDown { node } | Sabotage::Crash { node }) = control
            && node.0 >= campaign.system.nodes
        {
            return Err(located(Invalid::new(&["control"], format!("there is no {node}"))));
        }
        let times = || branches.iter().map(|branch| branch.at);
        if !times().is_sorted_by(|a, b| a < b) || times().any(|at| at > MAX_TIME) {
            let message = "each branch comes later than the one before, and within a day";
            return Err(located(Invalid::new(&["branches"], message)));
        }
        let scenario = Scenario { seed, branches, config, steps, workload, size, control };
        campaign.check_workload_of(&scenario).map_err(located)?;
        Ok(Self { version, scenario, expected, subjects, campaign })
    }
}

fn inline(value: &impl Serialize) -> String {
    let mut out = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut out)).expect("TOML holds our types");
    out
}

fn section(key: &str, value: &impl Serialize) -> String {
    toml::to_string(&std::collections::BTreeMap::from([(key, value)]))
        .expect("TOML holds our types")
}

fn check_config(config: &Configuration, campaign: &Campaign) -> Result<(), Invalid> {
    for (name, value) in config {
        if !campaign.config.contains_key(name) {
            let message = format!("unknown parameter; {}", suggest(name, campaign.config.keys()));
            return Err(Invalid::new(&["config", name], message));
        }
        if matches!(value, Value::Float(number) if !number.is_finite()) {
            return Err(Invalid::new(&["config", name], "the number must be finite"));
        }
    }
    match campaign.config.keys().find(|name| !config.contains_key(*name)) {
        Some(name) => Err(Invalid::new(&["config"], format!("`{name}` has no value"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"version = 1
seed = "18446744073709551615"
config = { sync = false, "a.ratio" = 1.0 }
[[steps]]
when = { kind = "io", from = "2s", edge = "after", op = "sync", nth = 3, file = "*\n.wal" }
on = "leader"
fault = { kind = "power-loss" }
lasts = "1.5s"
[[steps]]
when = { kind = "step", step = 1, moment = "ended", delay = "20ms" }
on = "n3"
fault = { kind = "loss", percent = 30 }
lasts = "2s"
[campaign]
version = 1
system = { name = "kv", nodes = 3, binaries = ["kv"], start = ["kv"], files.a = "x\r\n'''\ny" }
config = { sync.ship = [true], "a.ratio".ship = [1.0] }
faults = { families = ["process"], roles = ["leader"] }
workload.command = ["client"]
invariants.no_crash = {}
blast = { memory = "1GiB", disk = "1GiB", processes = 9, wall_per_scenario = "9s" }
"#;

    #[test]
    fn a_file_comes_back_exactly_and_reads_as_sentences() {
        let mut file = ScenarioFile::parse("s.toml", SAMPLE).unwrap();
        assert_eq!(ScenarioFile::parse("s.toml", &file.to_toml()).unwrap(), file);
        file.scenario = file.scenario.booted_by(Seed(7));
        file.subjects.push(Subject { name: "kv".into(), sha256: Digest::of(b"kv") });
        file.expected = Some(Expected {
            trace_hash: Digest::of(b"trace"),
            broken: vec!["no_crash".into()],
            fingerprint: [("cpu flags".into(), "avx".into())].into(),
            fired: Vec::new(),
        });
        let text = file.to_toml();
        assert_eq!(ScenarioFile::parse("s.toml", &text).unwrap(), file);
        assert!(text.starts_with("# This breaks no_crash on kv.\n"), "{text}");
        assert!(text.contains("# 2. 20ms after step 1 ended: 30% packet loss on n3, for 2s.\n"));
        assert!(text.contains("\nfault = { kind = \"loss\", percent = 30 }\n"), "{text}");

        file.scenario.steps.clear();
        file.scenario.config.clear();
        file.campaign.config.clear();
        assert_eq!(ScenarioFile::parse("s.toml", &file.to_toml()).unwrap(), file);
    }

    #[test]
    fn a_seed_needs_no_quotes() {
        let text = SAMPLE.replace("\"18446744073709551615\"", "7");
        assert_eq!(ScenarioFile::parse("s.toml", &text).unwrap().scenario.seed, Seed(7));
    }

    #[test]
    fn a_message_step_reads_as_a_sentence_and_has_to_make_sense() {
        let drop = "\"message-drop\" }\nonly = { op = \"send\", message = \"vote\", count = 2 }";
        let framer = "observe.framer = [{ port = 7000, framing = \"line\" }]\n";
        let sample = SAMPLE.replace("\"loss\", percent = 30 }", drop) + framer;
        let file = ScenarioFile::parse("s.toml", &sample).unwrap();
        assert_eq!(ScenarioFile::parse("s.toml", &file.to_toml()).unwrap(), file);
        let said = "message drop on n3, for 2s, only the next 2 `vote` messages that it sends.\n";
        assert!(file.to_toml().contains(said), "{}", file.to_toml());
        for (from, to, expected) in [
            ("nth = 3", "nth = 3, message = \"x\"", ":5: steps.when: only a send or a receive"),
            (framer, "", ":12: steps.fault: a message fault needs"),
            ("\"message-drop\"", "\"rewrite-term\", by = 1", ":12: steps.fault: no framer"),
            ("\"message-drop\"", "\"crash\"", ":13: steps.only: only a message fault"),
            ("\"send\"", "\"sync\"", ":13: steps.only: `op` is"),
            ("count = 2", "count = 0", ":13: steps.only: `count` is"),
        ] {
            let error = ScenarioFile::parse("s.toml", &sample.replace(from, to)).unwrap_err();
            assert!(error.to_string().starts_with(&format!("s.toml{expected}")), "{error}");
        }
    }

    #[test]
    fn a_bad_edit_is_refused_at_its_line() {
        for (from, to, expected) in [
            (
                "version = 1\nseed",
                "version = 2\nnew = 1\nseed",
                ":1: version: this faultgate reads",
            ),
            ("\nconfig = { sync =", "\nworkload = 'x'\nconfig = { sync =", ":3: workload: unknown"),
            ("\"18446744073709551615\"", "-1", ":2: \"-1\" is not a seed from 0"),
            (
                "\"18446744073709551615\"",
                "1.5",
                ":2: invalid type: floating point `1.5`, expected a seed",
            ),
            (
                "\nconfig = { sync =",
                "\nbranches = [{ at = '1s', seed = 1 }, { at = '1s', seed = 2 }]\nconfig = { sync =",
                ":3: branches: each branch comes later",
            ),
            ("sync = false,", "", ":3: config: `sync` has no value"),
            ("sync = false", "synk = false", ":3: config.synk: unknown parameter; did you mean"),
            ("nth = 3", "nth = 0", ":5: steps.when: `nth` counts from 1"),
            ("on = \"leader\"", "on = 'same node'", ":6: steps.on: `same node` needs a trigger"),
            ("on = \"leader\"", "on = \"leadr\"", ":6: steps.on: unknown role `leadr`; did you"),
            ("\"power-loss\"", "\"powerloss\"", ":7: unknown name `powerloss`; did you mean"),
            ("\"power-loss\"", "\"crash\", by = \"1s\"", ":7: steps.fault: crash takes no `by`"),
            ("\"power-loss\"", "\"wipe\"", ":7: steps.fault: a wipe needs"),
            ("step = 1", "step = 2", ":10: steps.when: step 2 can follow only an earlier step"),
            ("step = 1", "step = 0", ":10: steps.when"),
            ("\"n3\"", "\"n4\"", ":11: steps.on: there is no n4 among 3 nodes"),
            ("percent = 30", "percent = 101", ":12: steps.fault: `percent` is from 1 to 100"),
            ("\"loss\", percent = 30", "\"clock-drift\", percent = -100", ":12: steps.fault"),
            ("lasts = \"2s\"", "lasts = \"2d\"", ":13: steps.lasts: a time is at most a day"),
        ] {
            let error = ScenarioFile::parse("s.toml", &SAMPLE.replace(from, to)).unwrap_err();
            assert!(error.to_string().starts_with(&format!("s.toml{expected}")), "{error}");
        }
    }
}
