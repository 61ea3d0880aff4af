//! This module applies the conditions for shipping. Each condition that is not met worsens the
//! verdict, and adds a reason and a remedy to the decision.

mod breaks;
mod change;
mod claims;
mod evidence;
mod thresholds;

use faultgate_corpus::campaign::Campaign;

use crate::context::DecisionContext;
use crate::decision::{Decision, Verdict};
use crate::inputs::Inputs;
use crate::matching::MatchedRecords;
use crate::plan::Plan;
use crate::policy::Policy;
use crate::results::RunResults;
use crate::rules::Rules;
use crate::run::Run;

/// How many items of a long list a reason or a remedy names.
const NAMED: usize = 5;

/// Sets the verdict, the reasons and the remedies of a decision whose metrics are complete.
/// `recoveries` are the runs to which the policy's limit on convergence time applies.
pub fn judge(
    inputs: Inputs,
    matched: &MatchedRecords,
    recoveries: &[&Run],
    decision: &mut Decision,
) {
    let Inputs { campaign, policy, plan, results, context } = inputs;
    Judge { campaign, policy, plan, results, context, decision }
        .apply_conditions(matched, recoveries);
}

/// A `Judge` applies the conditions for shipping to a decision, one after another. A condition can
/// only make the verdict worse: from ship to undecided, or from either to block.
struct Judge<'a> {
    campaign: &'a Campaign,
    policy: &'a Policy,
    plan: &'a Plan,
    results: &'a RunResults,
    context: &'a DecisionContext,
    decision: &'a mut Decision,
}

impl Judge<'_> {
    /// `recoveries` are the runs to which the convergence SLO applies.
    fn apply_conditions(mut self, matched: &MatchedRecords, recoveries: &[&Run]) {
        self.breaks();
        self.edits();
        self.convergence(recoveries);
        self.debt();
        self.requirements(matched);
        self.records(matched);
        self.runaways(matched);
        self.unconfirmed();
        if let Some(last) = self.results.stopped_at {
            // The later conditions would only report the scenarios that did not run.
            return self
                .leave_undecided(format!("the campaign stopped at its first finding, in {last}"));
        }
        if self.plan.rules() == Rules::Current {
            self.claims(matched);
        }
        self.deployed();
        self.rolls(matched);
        self.replays();
        self.search();
        self.goals();
        self.determinism(matched);
        self.probability(&matched.flaws);
        self.coverage();
        if self.decision.verdict == Verdict::Ship {
            let reason = "nothing that blocks was found, and U and P meet the policy";
            self.decision.reasons.push(reason.into());
        }
    }

    fn block(&mut self, reason: String) {
        self.decision.verdict = Verdict::Block;
        self.decision.reasons.push(reason);
    }

    fn leave_undecided(&mut self, reason: String) {
        if self.decision.verdict == Verdict::Ship {
            self.decision.verdict = Verdict::Undecided;
        }
        self.decision.reasons.push(reason);
    }

    fn remedy(&mut self, remedy: impl Into<String>) {
        self.decision.remedies.push(remedy.into());
    }

    fn suggest_fixing_inconclusive(&mut self) {
        let causes: Vec<_> = self.decision.doubts.iter().map(|doubt| &doubt.why).collect();
        let remedy = format!("remove what makes scenarios inconclusive: {}", some_of(&causes));
        if !causes.is_empty() && !self.decision.remedies.contains(&remedy) {
            self.remedy(remedy);
        }
    }
}

fn scenarios(count: u32) -> String {
    format!("{count} {}", if count == 1 { "scenario" } else { "scenarios" })
}

fn some_of(items: &[impl ToString]) -> String {
    let mut named: Vec<_> = items.iter().take(NAMED).map(ToString::to_string).collect();
    if items.len() > NAMED {
        named.push(format!("and {} more", items.len() - NAMED));
    }
    named.join("; ")
}
