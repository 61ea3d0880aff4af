//! A decision, for people and for programs.

use std::path::Path;

use faultgate_corpus::Digest;
use faultgate_corpus::record::Slot;
use faultgate_corpus::toml_file::{self, suggest};
use faultgate_policies::{Decision, Group, Policy, Verdict};
use serde_json::json;

use crate::evidence::{REPORT, Signer, scenario_path};
use crate::exit::{Exit, Stop};

pub const PROFILE_CAVEAT: &str = "P speaks of the declared fault profile, not of production.";

/// What `--policy` names. A shipped name wins, so that a stray file cannot stand in for it.
pub fn policy(name: &str) -> Result<Policy, Stop> {
    if let Some(policy) = Policy::shipped(name) {
        return Ok(policy);
    }
    if !Path::new(name).exists() {
        let hint = suggest(name, Policy::shipped_names());
        return Err(Stop::bad_input(format!("{name:?} is no shipped policy and no file; {hint}")));
    }
    toml_file::read(name).and_then(|text| Policy::parse(name, &text)).map_err(Stop::bad_input)
}

/// The end of a run whose bundle has been written.
pub struct Summary<'a> {
    pub decision: &'a Decision,
    pub policy: &'a Policy,
    pub records_root: Digest,
    pub bundle: &'a Path,
    pub signer: &'a Signer,
    /// The run's `--bin`, which a replay needs too.
    pub bin: Option<&'a Path>,
}

impl Summary<'_> {
    pub fn exit(&self) -> Exit {
        match self.decision.verdict {
            Verdict::Ship => Exit::PASS,
            Verdict::Block => Exit::FAIL,
            Verdict::Undecided => Exit::UNDECIDED,
        }
    }

    /// For the terminal. The verdict comes last, where the eye is when the output stops.
    pub fn text(&self) -> String {
        let decision = self.decision;
        let mut lines = Vec::new();
        for (label, groups) in [("finding", &decision.findings), ("hazard", &decision.hazards)] {
            for Group { invariant, symptom, count, detail, excuses, example, .. } in groups {
                lines.push(format!("{label}: {invariant}: {symptom} ({count} ×)"));
                lines.push(format!("  {detail}"));
                lines.extend(listing("  outside the promise", excuses));
                lines.extend([format!("  {}", self.replay(*example)), String::new()]);
            }
        }
        if let Some(doubt) = decision.doubts.first() {
            lines.push(format!("inconclusive: {} ({} ×)", doubt.why, doubt.count));
            lines.extend([format!("  {}", self.replay(doubt.example)), String::new()]);
        }
        lines.extend(figure_lines(decision, self.policy));
        lines.extend(left_out(decision));
        lines.push(String::new());
        lines.push(format!("report: {}", self.bundle.join(REPORT).display()));
        let key = match self.signer.local_public_path() {
            Some(public) => {
                lines.push(
                    "signed with your local key, so self-attested; --key names another".into(),
                );
                quoted(public)
            }
            None => {
                lines.push(format!("signed with key {}", self.signer.key_id()));
                "PUBLIC_KEY".into()
            }
        };
        lines.push(format!("  faultgate verify {} --key {key}", quoted(self.bundle)));
        lines.push(String::new());
        lines.extend(verdict_lines(decision, self.policy));
        terminal_text(lines)
    }

    /// The object of `run --json`.
    pub fn json(&self) -> serde_json::Value {
        let group = |group: &Group| {
            json!({
                "invariant": group.invariant,
                "symptom": group.symptom,
                "count": group.count,
                "first": group.first,
                "detail": group.detail,
                "excuses": group.excuses,
                "scenario": self.bundle.join(scenario_path(group.example)).to_string_lossy(),
                "trace_hash": group.trace_hash,
            })
        };
        let mut object = json!(self.decision);
        object["findings"] = self.decision.findings.iter().map(group).collect();
        object["hazards"] = self.decision.hazards.iter().map(group).collect();
        object["policy"] = json!(self.policy);
        object["policy"]["name"] = json!(self.policy.name);
        object["records_root"] = json!(self.records_root);
        object["bundle"] = json!(self.bundle.to_string_lossy());
        let local_key = self.signer.local_public_path();
        object["self_attested"] = json!(local_key.is_some());
        object["local_public_key"] = json!(local_key.map(Path::to_string_lossy));
        object
    }

    fn replay(&self, slot: Slot) -> String {
        let bin = self.bin.map(|dir| format!(" --bin {}", quoted(dir))).unwrap_or_default();
        format!("faultgate replay {}{bin}", quoted(&self.bundle.join(scenario_path(slot))))
    }
}

/// The metrics beside their thresholds, each after its name.
pub fn figures(decision: &Decision, policy: &Policy) -> [(&'static str, String); 3] {
    let Decision { scenarios, inconclusive, repeats_matched, virtual_seconds, cells, .. } =
        decision;
    let ran = format!(
        "{scenarios} ({inconclusive} inconclusive, {repeats_matched} repeated exactly), \
         {virtual_seconds:.0} virtual seconds"
    );
    let u = format!(
        "{} of the weight is untested (limit {}): {} of {cells} cells",
        percent(decision.untested_high_risk),
        percent(policy.theta_u),
        decision.untested_cells.len(),
    );
    let p = format!(
        "a scenario breaks with a chance of at most {} (limit {}), at {} confidence: \
         {} of {} draws were not clean",
        percent(decision.p_invariant_break),
        percent(policy.theta_p),
        percent(policy.confidence),
        decision.estimate_breaks,
        decision.estimate_scenarios,
    );
    [("scenarios", ran), ("U", u), ("P", p)]
}

pub fn figure_lines(decision: &Decision, policy: &Policy) -> impl Iterator<Item = String> + use<> {
    let lines = figures(decision, policy).map(|(name, text)| format!("{name}: {text}"));
    lines.into_iter().chain([PROFILE_CAVEAT.into()])
}

/// What the verdict says nothing about.
pub fn left_out(decision: &Decision) -> Vec<String> {
    let lists = [
        listing("fault families left out", &decision.families_left_out),
        listing("fault kinds left out", &decision.kinds_left_out),
        listing("probe values tried too little", &decision.untried_probes),
    ];
    lists.into_iter().flatten().collect()
}

pub fn verdict_lines(decision: &Decision, policy: &Policy) -> Vec<String> {
    let mut lines = vec![format!("verdict: {} (policy {})", decision.verdict, policy.name)];
    lines.extend(decision.reasons.iter().map(|reason| format!("  - {reason}")));
    if !decision.remedies.is_empty() {
        lines.push("what would change it:".into());
        lines.extend(decision.remedies.iter().map(|remedy| format!("  - {remedy}")));
    }
    lines
}

/// Lines quote logs and bundles, whose text must not move the cursor or forge a line of ours.
pub fn terminal_text(lines: Vec<String>) -> String {
    lines.iter().map(|line| toml_file::printable(line) + "\n").collect()
}

fn listing(label: &str, items: impl IntoIterator<Item: ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| format!("{label}: {}", items.join(", ")))
}

fn percent(share: f64) -> String {
    let digits = format!("{:.3}", share * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).expect("a path has no NUL").into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::{Fixture, HOSTILE};

    fn summarise(fixture: &Fixture) -> (String, serde_json::Value, Exit) {
        let summary = Summary {
            decision: &fixture.write(),
            policy: &fixture.policy,
            records_root: crate::evidence::records_root(&fixture.records),
            bundle: &fixture.bundle(),
            signer: &fixture.signer,
            bin: Some(Path::new("my build")),
        };
        (summary.text(), summary.json(), summary.exit())
    }

    #[test]
    fn a_block_shows_each_finding_with_a_command_that_survives_the_shell() {
        let fixture = Fixture::blocking();
        let (text, json, exit) = summarise(&fixture);
        assert_eq!((exit, &json["verdict"]), (Exit::FAIL, &json!("block")));
        let scenario = json["findings"][0]["scenario"].as_str().unwrap();
        assert!(Path::new(scenario).is_file());
        let command = text.lines().find(|line| line.contains("faultgate replay")).unwrap();
        let words = ["faultgate", "replay", scenario, "--bin", "my build"];
        assert_eq!(shlex::split(command).unwrap(), words);
        assert!(HOSTILE.contains('\u{1b}') && !text.contains('\u{1b}'));
        assert_eq!(text.lines().filter(|line| line.starts_with("verdict:")).count(), 1, "{text}");
        assert_eq!(json["findings"][0]["invariant"], "linearizable");
        assert_eq!(json["findings"][0]["trace_hash"], json!(fixture.records[5].facts.trace_hash));
    }

    #[test]
    fn a_ship_states_its_limits() {
        let (text, json, exit) = summarise(&Fixture::shipping());
        assert_eq!(exit, Exit::PASS);
        for said in
            ["verdict: ship", PROFILE_CAVEAT, "(limit 20%)", "left out: disk", "self-attested"]
        {
            assert!(text.contains(said), "{said}: {text}");
        }
        let numbers = ["untested_high_risk", "p_invariant_break", "scenarios", "inconclusive"];
        assert!(numbers.iter().chain(&["virtual_seconds"]).all(|key| json[key].is_number()));
        assert!(json["records_root"].is_string() && json["findings"] == json!([]));
    }

    #[test]
    fn an_undecided_run_says_what_would_decide_it() {
        let mut fixture = Fixture::shipping();
        fixture.policy.theta_p = 0.05;
        let (text, _, exit) = summarise(&fixture);
        assert_eq!(exit, Exit::UNDECIDED);
        assert!(text.contains("what would change it:\n  - needs 37 more scenarios"), "{text}");
    }
}
