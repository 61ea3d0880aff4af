//! The summary that a campaign prints when it ends.
//!
//! It says first, in plain words, what was tested, what was found and what to do next. The findings,
//! the figures and the place of the evidence follow. The last line repeats the verdict.

use std::path::Path;

use faultgate_attest::Head;
use faultgate_campaign::Artifacts;
use faultgate_corpus::Digest;
use faultgate_corpus::bundle::{REPORT, scenario_path};
use faultgate_corpus::campaign::Campaign;
use faultgate_policies::{Decision, DecisionContext, Group, Policy};
use serde_json::json;

use crate::breaks::{pardon, same_cause, sentence, shrunk_path};
use crate::data::{FurtherCause, explanation_of, further_causes};
use crate::deployed::{blamed, located};
use crate::error::Exit;
use crate::explanation::jump_sentence;
use crate::figures::{figure_lines, learned, left_out, not_replayed, unlearned, verdict_line};
use crate::overview::overview;
use crate::text::{counted, listing, quoted, terminal_text};

/// `Summary` is a finished campaign whose bundle has been written.
pub struct Summary<'a> {
    pub campaign: &'a Campaign,
    pub policy: &'a Policy,
    pub decision: &'a Decision,
    pub context: &'a DecisionContext,
    pub artifacts: &'a Artifacts,
    /// Whether findings could be tried on the base branch's binaries.
    pub has_base: bool,
    pub records_root: Digest,
    pub bundle: &'a Path,
    /// The index of the evidence's entry in the log, and the checkpoint that holds the entry.
    pub logged: (u64, &'a Head),
    pub key_id: String,
    /// The file of the public key, if the user's local key signed.
    pub local_key: Option<&'a Path>,
    /// The run's `--bin`, which a replay needs too.
    pub bin: Option<&'a Path>,
}

impl Summary<'_> {
    pub fn exit(&self) -> Exit {
        Exit::of(self.decision.verdict, self.policy.advisory)
    }

    /// The text for a terminal, in paragraphs.
    pub fn text(&self) -> String {
        let Self { decision, policy, artifacts, .. } = *self;
        let learned = learned(decision, artifacts).into_iter();
        let figures = figure_lines(decision, policy)
            .chain(learned.map(|(name, text)| format!("{name}: {text}")));
        let snapshots = Some(&artifacts.snapshots).filter(|it| it.taken + it.failed > 0);
        let figures = figures.chain(snapshots.map(|counts| format!("snapshots: {counts}")));
        let mut paragraphs = vec![overview(self.campaign, policy, decision)];
        paragraphs.extend(self.examples());
        paragraphs.extend([
            figures.collect(),
            [left_out(decision, policy), unlearned(&artifacts.unlearned)].concat(),
            self.evidence(),
            vec![verdict_line(decision, policy)],
        ]);
        paragraphs.retain(|lines| !lines.is_empty());
        terminal_text(paragraphs.join(&String::new()))
    }

    /// A paragraph for each scenario that deserves a look, with the command that replays it.
    fn examples(&self) -> Vec<Vec<String>> {
        let Self { decision, artifacts, .. } = *self;
        let mut paragraphs = Vec::new();
        for (label, groups) in [("finding", &decision.findings), ("hazard", &decision.hazards)] {
            for group @ Group { invariant, count, detail, excuses, .. } in groups {
                let sentence = located(decision, sentence(artifacts, group));
                let mut lines = vec![
                    format!("{label}: {invariant}: {sentence}"),
                    format!(
                        "  seen in {}; the example is {}",
                        counted(*count as usize, "scenario"),
                        group.example
                    ),
                ];
                lines.extend(pardon(group).map(|pardon| format!("  {pardon}")));
                lines.push(format!("  {detail}"));
                lines.extend(listing("  outside the promise", excuses));
                lines.push(self.replay(&scenario_path(group.example)));
                lines.extend(
                    shrunk_path(artifacts, group).map(|path| self.replay(&path) + "  # shrunk"),
                );
                let earlier = same_cause(artifacts, &decision.findings, group);
                lines.extend(earlier.map(|index| &decision.findings[index]).map(|it| {
                    format!(
                        "  it may have the cause of {}: {}, whose shrunk scenario shows it too",
                        it.invariant, it.symptom
                    )
                }));
                lines.extend(
                    explanation_of(artifacts, group).map(|it| format!("  {}", jump_sentence(it))),
                );
                for FurtherCause { sentence, count, file } in further_causes(artifacts, group) {
                    lines.push(format!(
                        "  another cause, in {}: {sentence}",
                        counted(count as usize, "scenario")
                    ));
                    lines.push(self.replay(&file));
                }
                paragraphs.push(lines);
            }
        }
        if let Some(doubt) = decision.doubts.first() {
            let scenarios = counted(doubt.count as usize, "scenario");
            let title = format!("inconclusive: {} ({scenarios})", doubt.why);
            paragraphs.push(vec![title, self.replay(&scenario_path(doubt.example))]);
        }
        for claim in &decision.invariants {
            let Some(miss) = claim.misses().next() else { continue };
            let title = format!("blind: {} saw nothing when {}", claim.name(), miss.sabotage);
            paragraphs.push(vec![title, self.replay(&scenario_path(miss.slot))]);
        }
        paragraphs
    }

    fn evidence(&self) -> Vec<String> {
        let (signed, key) = match self.local_key {
            Some(public) => {
                ("your local key, so self-attested; --key names another".into(), quoted(public))
            }
            None => (format!("key {}", self.key_id), "PUBLIC_KEY".into()),
        };
        vec![
            format!("report: {}", self.bundle.join(REPORT).display()),
            format!("logged as entry {} of the log named {}", self.logged.0, self.logged.1.origin),
            format!("signed with {signed}"),
            format!("  faultgate verify {} --key {key}", quoted(self.bundle)),
        ]
    }

    /// The object of `run --json`.
    pub fn json(&self) -> serde_json::Value {
        let Self { decision, artifacts, .. } = *self;
        let path = |name: String| json!(self.bundle.join(name).to_string_lossy());
        let group = |group: &Group| {
            json!({
                "invariant": group.invariant,
                "symptom": group.symptom,
                "count": group.count,
                "first": group.first,
                "detail": group.detail,
                "excuses": group.excuses,
                "promoted": group.promoted,
                "inherited": group.inherited,
                "not_on_base": group.not_on_base,
                "waiver": group.waiver,
                "sentence": sentence(artifacts, group),
                "deployed": blamed(decision, sentence(artifacts, group)),
                "shrunk": shrunk_path(artifacts, group).map(path),
                "scenario": path(scenario_path(group.example)),
                "trace_hash": group.trace_hash,
                "same_cause": same_cause(artifacts, &decision.findings, group),
                "causes": further_causes(artifacts, group).into_iter().map(|it| {
                    json!({ "sentence": it.sentence, "count": it.count, "shrunk": path(it.file) })
                }).collect::<Vec<_>>(),
                "explanation": explanation_of(artifacts, group),
            })
        };
        let mut object = json!(self.decision);
        object["findings"] = self.decision.findings.iter().map(group).collect();
        object["hazards"] = self.decision.hazards.iter().map(group).collect();
        object["snapshots"] = json!(artifacts.snapshots);
        if decision.search.is_some() {
            let coverage = &artifacts.coverage;
            object["search"]["coverage"] =
                json!({ "code": coverage.places(), "log": coverage.logs.len() });
            object["search"]["model"] = json!(artifacts.model.parameters());
        }
        object["not_replayed"] = not_replayed(decision);
        object["policy"] = json!(self.policy);
        object["policy"]["name"] = json!(self.policy.name);
        object["advisory"] = json!(self.policy.advisory);
        object["unlearned"] = json!(artifacts.unlearned);
        object["log"] = json!({ "index": self.logged.0, "checkpoint": self.logged.1 });
        object["records_root"] = json!(self.records_root);
        object["bundle"] = json!(self.bundle.to_string_lossy());
        object["self_attested"] = json!(self.local_key.is_some());
        object["local_public_key"] = json!(self.local_key.map(Path::to_string_lossy));
        object
    }

    fn replay(&self, path: &str) -> String {
        let bin = self.bin.map(|dir| format!(" --bin {}", quoted(dir))).unwrap_or_default();
        format!("  faultgate replay {}{bin}", quoted(&self.bundle.join(path)))
    }
}
