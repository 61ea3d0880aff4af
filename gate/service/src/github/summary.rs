//! The status, conclusion and Markdown summary of a check run.

use std::sync::Arc;

use faultgate_corpus::Digest;
use faultgate_policies::Verdict;
use faultgate_report::{ANNOTATIONS, SUMMARY_BYTES, clip};
use serde_json::{Value, json};

use crate::Data;
use crate::campaign::{Campaign, Outcome, State};
use crate::error::Result;
use crate::leases::Leases;
use crate::markdown::verbatim;
use crate::queue::key;
use crate::store::Store;

/// The identifier of the button on a fork's check.
pub const APPROVE: &str = "approve";

/// `Summarizer` writes the body of a check run from the campaigns of its commit.
pub struct Summarizer {
    store: Arc<Store>,
    data: Data,
    leases: Arc<Leases>,
}

impl Summarizer {
    pub fn new(store: Arc<Store>, data: Data, leases: Arc<Leases>) -> Self {
        Self { store, data, leases }
    }

    pub fn body(&self, campaigns: &[Campaign]) -> Result<Value> {
        let any = |state| campaigns.iter().any(|it| it.state == state);
        let results = || campaigns.iter().filter_map(|it| it.result.as_ref());
        let (status, conclusion, title) = if State::ACTIVE.into_iter().any(any) {
            let begun = campaigns.iter().any(|it| it.plan.is_some());
            if begun { ("in_progress", None, "Running") } else { ("queued", None, "Queued") }
        } else if results().any(|it| it.verdict == Verdict::Block && !it.excused) {
            ("completed", Some("failure"), "Blocked")
        } else if results().any(|it| it.verdict == Verdict::Undecided) {
            ("completed", Some("failure"), "Undecided")
        } else if any(State::Held) {
            ("completed", Some("action_required"), "A maintainer has to approve this fork's commit")
        } else if any(State::Cancelled) || campaigns.is_empty() {
            ("completed", Some("cancelled"), "Cancelled")
        } else if results().all(|it| it.verdict == Verdict::Ship) {
            ("completed", Some("success"), "Ships")
        } else {
            ("completed", Some("neutral"), "Would be blocked, but the policy is advisory")
        };

        let (mut summary, mut annotations) = (String::new(), Vec::new());
        for campaign in campaigns {
            let mut section = format!("**Campaign {}**", campaign.id)
                + &verbatim(&format!("{}, for {}", campaign.request.campaign, campaign.cause));
            section += &format!("\n{}\n", self.status_text(campaign)?);
            section.extend(campaign.notes.iter().map(|note| format!("\nNote:{}", verbatim(note))));
            if let Some(file) = campaign.files.get("check.json").filter(|_| conclusion.is_some()) {
                let own: Value = serde_json::from_slice(&std::fs::read(
                    self.data.file(&campaign.repository, *file),
                )?)?;
                section += &format!("\n{}", own["output"]["summary"].as_str().unwrap_or_default());
                annotations
                    .extend(own["output"]["annotations"].as_array().into_iter().flatten().cloned());
            }
            summary += &(clip(section, (SUMMARY_BYTES / campaigns.len()).max(100) - 2) + "\n\n");
        }
        if campaigns.is_empty() {
            summary += "A later commit took its place.";
        }
        annotations.truncate(ANNOTATIONS);
        let ids: Vec<_> = campaigns.iter().map(|it| (it.id, it.created)).collect();
        let mut body = json!({
            "status": status,
            "external_id": Digest::of_json(&(ids, conclusion)),
            "output": { "title": title, "summary": clip(summary, SUMMARY_BYTES), "annotations": annotations },
        });
        if let Some(conclusion) = conclusion {
            body["conclusion"] = conclusion.into();
        }
        if conclusion == Some("action_required") {
            body["actions"] = json!([{ "label": "Approve and run", "description": "Build and test this fork's commit", "identifier": APPROVE }]);
        }
        Ok(body)
    }

    fn status_text(&self, campaign: &Campaign) -> Result<String> {
        Ok(match (&campaign.result, &campaign.plan) {
            (Some(Outcome { error: Some(why), .. }), _) => {
                format!("It could not decide:{}", verbatim(why))
            }
            (Some(result), _) => {
                let earlier = result.reuses.map(|id| self.store.campaign(id)).transpose()?;
                let reused = earlier.map(|earlier| {
                    let commit = earlier.commit().map(|commit| format!(", which ran on {commit}"));
                    format!(
                        "Its inputs have not changed, so this is the signed evidence of campaign {}{}. ",
                        earlier.id,
                        commit.unwrap_or_default()
                    )
                });
                reused.unwrap_or_default()
                    + &self.compare_with_base(campaign, result)?.unwrap_or_default()
            }
            (None, Some(plan)) if campaign.state == State::Running => {
                let done = self.leases.progress(campaign);
                format!("{done} of at most {} scenarios have run.", plan.scenarios)
            }
            _ => format!("It is {}.", campaign.state),
        })
    }

    fn compare_with_base(&self, campaign: &Campaign, own: &Outcome) -> Result<Option<String>> {
        let Some(line) = &campaign.request.base_line else { return Ok(None) };
        let latest =
            self.store.get(&key::latest(&campaign.repository, line, &campaign.request.file()))?;
        let Some(Campaign { id, result: Some(base), .. }) =
            latest.map(|id| self.store.campaign(id)).transpose()?
        else {
            return Ok(Some("The base branch has no campaign to compare with yet.".into()));
        };
        let row = |name, [old, new]: [Option<f64>; 2]| {
            let [old, new] = [old, new].map(|it| 100.0 * it.unwrap_or(1.0));
            format!("| {name} | {old:.2}% | {new:.2}% | {:+.2} |\n", new - old)
        };
        let [old, new] = [&base, own]
            .map(|it| it.findings.iter().filter(|it| it.label == "Finding").count() as i64);
        Ok(Some(format!(
            "\n\n| | Base branch (campaign {id}) | Here | Change |\n|---|---|---|---|\n{}{}| Findings | {old} | {new} | {:+} |",
            row("U", [base.untested_high_risk, own.untested_high_risk]),
            row("P, with any waived and inherited breaks", [base.whole_p(), own.whole_p()]),
            new - old,
        )))
    }
}
