//! What `verify` says of a valid bundle.

use faultgate_attest::{Checkpoint, History};
use faultgate_corpus::Digest;
use faultgate_evidence::log::{EntrySummary, TrustedLog, summarise};
use faultgate_evidence::{Auditor, Keys, Verified, parted};
use faultgate_policies::Policy;
use faultgate_report::{
    CliError, date_time, figure_lines, left_out, not_replayed, unlearned, verdict_lines,
};
use serde_json::json;

/// `Assessment` collects what `verify` prints of a valid bundle, and the reasons for which it does
/// not pass.
pub struct Assessment {
    pub object: serde_json::Value,
    pub lines: Vec<String>,
    /// Why it does not pass, and what could not be decided.
    pub problems: Vec<String>,
    pub doubts: Vec<String>,
}

impl Assessment {
    pub fn of(Verified { predicate, place, subjects, results, doubts, .. }: &Verified) -> Self {
        let label = if predicate.self_attested { " (self-attested)" } else { "" };
        let origin = if predicate.seed_derived { "derived" } else { "chosen" };
        let (head, logged) = (&place.checkpoint.head, date_time(place.entry.leaf.time));
        let mut lines = vec![
            format!("valid: evidence on {}, signed by {}{label}", predicate.system, place.gate),
            format!(
                "logged: entry {} of {} in {}, at {logged}",
                place.entry.index, head.size, head.origin
            ),
            format!("signed verdict: {} (policy {})", predicate.verdict, predicate.policy),
            format!("seed: {} ({origin})", predicate.seed),
        ];
        lines.extend(predicate.commit.iter().map(|commit| format!("commit: {commit}")));
        let base = results.base.as_ref().map(|base| &base.subjects);
        for (label, subjects) in
            [("tested", subjects)].into_iter().chain(base.map(|it| ("base", it)))
        {
            let binaries = subjects.iter().filter(|subject| !subject.is_library());
            lines.extend(binaries.map(|it| format!("{label}: {} {}", it.name, it.sha256)));
        }
        lines.extend(predicate.overrides.flags().iter().map(|flag| format!("override: {flag}")));
        if let Some(review) = &predicate.review {
            lines.extend(
                (!review.base_has_campaign)
                    .then(|| "the base branch had no campaign, so the head's own ran".into()),
            );
            lines.extend(review.edits.iter().map(|edit| format!("edit: {edit}")));
        }
        lines.extend(place.approvals.iter().map(|it| {
            let by =
                it.by.clone().unwrap_or(format!("key {}, which you do not trust for that", it.key));
            format!("{} (entry {}): {}; signed by {by}", it.kind, it.index, it.summary)
        }));
        let object = json!({
            "valid": true,
            "subjects": subjects,
            "signed": predicate,
            "log": { "index": place.entry.index, "time": logged, "checkpoint": head },
            "approvals": place.approvals,
        });
        Self { object, lines, problems: Vec::new(), doubts: doubts.iter().cloned().collect() }
    }

    pub fn since(
        &mut self,
        since: &Checkpoint,
        verified: &Verified,
        auditor: Auditor,
    ) -> Result<(), CliError> {
        let tail = &verified.place.tail;
        let history: &dyn History =
            auditor.trusted_log.map_or(tail, |trusted_log| trusted_log.source);
        let size = since.head.size;
        match history.passed_through(&since.head)? {
            _ if auditor.keys.listed().gate_of(since).is_none() => {
                self.problems.push("the checkpoint of --since is not signed by a trusted gate".into());
            }
            Some(true) => self.lines.push(format!("the log extends the checkpoint of size {size}")),
            None if auditor.trusted_log.is_none() => self.doubts.push(format!(
                "the checkpoint of size {size} is newer than the bundle's, or much older; pass the log with --log"
            )),
            _ => self.problems.push(parted(&since.head, history.origin())),
        }
        Ok(())
    }

    pub fn attempts(
        &mut self,
        trusted_log: &TrustedLog,
        verified: &Verified,
    ) -> Result<(), CliError> {
        let binaries = verified.subjects.iter().filter(|subject| !subject.is_library());
        let digests: Vec<_> = binaries.map(|subject| subject.sha256.to_string()).collect();
        let entries =
            trusted_log.source.find(&Vec::from_iter(digests.iter().map(String::as_str)))?;
        let mut summaries = summarise(trusted_log, entries)?;
        summaries.retain(EntrySummary::is_attempt);
        let reach =
            trusted_log.source.log().latest_checkpoint()?.map_or(0, |latest| latest.head.size);
        self.lines.push(format!(
            "attempts on these binaries, in a log whose latest checkpoint has {reach} entries:"
        ));
        self.lines.extend(summaries.iter().map(EntrySummary::line));
        self.object["attempts"] = json!(summaries);
        Ok(())
    }

    /// Under the caller's policy if there is one, and else only shows the signed verdict.
    pub fn judge(
        &mut self,
        verified: &Verified,
        own: Option<&Policy>,
        keys: &Keys,
        base: &[Digest],
    ) {
        let policy = own.unwrap_or(&verified.policy);
        let decision =
            own.map_or_else(|| verified.decision.clone(), |own| verified.decide_under(own, keys));
        if own.is_some() {
            self.problems.extend(verified.refusals(policy, &decision, base));
        }
        self.lines.extend(figure_lines(&decision, policy));
        self.lines.extend(left_out(&decision, policy));
        self.lines.extend(unlearned(&verified.predicate.unlearned));
        self.lines.extend(verdict_lines(&decision, policy));
        for (key, value) in [
            ("verdict", json!(decision.verdict)),
            ("policy", json!(policy.name)),
            ("untested_high_risk", json!(decision.untested_high_risk)),
            ("p_invariant_break", json!(decision.p_invariant_break)),
            ("p_any_boot", json!(decision.p_any_boot)),
            ("scope", json!(decision.scope)),
            ("invariants", json!(decision.invariants)),
            ("controls", json!(decision.controls)),
            ("excused", json!(decision.excused)),
            ("search", json!(decision.search)),
            ("not_replayed", not_replayed(&decision)),
            ("reasons", json!(decision.reasons)),
            ("shortfalls", json!(verified.signed_shortfalls(base))),
        ] {
            self.object[key] = value;
        }
    }
}
