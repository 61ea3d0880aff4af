//! These methods look for the causes of findings: further ones behind the same symptom, and an
//! explanation of the first.
//!
//! A symptom such as "lost write" can come from several bugs. A shrunk scenario has only the faults
//! and values that its bug needs, so a scenario that lacks one of those may show another bug.

use faultgate_corpus::campaign::{Campaign, InvariantName};
use faultgate_corpus::record::{Facts, Slot};
use faultgate_corpus::scenario::Scenario;
use faultgate_policies::Group;

use super::{CampaignRunner, Note};
use crate::artifacts::Cause;
use crate::explain::explain;
use crate::reduce::{Reduced, reduce};
use crate::result::CampaignResult;

/// The further causes of all findings together.
const MOST_CAUSES: usize = 4;
const MOST_EXPLAINED: usize = 2;
/// A smaller budget for shrinking pays for neither.
const LEAST_BUDGET: u32 = 16;

/// Whether a run has the kinds of fault and the values that a shrunk scenario has kept. A node
/// must also crash in both or in neither: one that stays down and one that hangs both fail to serve.
fn has_needs(
    campaign: &Campaign,
    (scenario, facts): (&Scenario, &Facts),
    reduced: &Reduced,
) -> bool {
    let (baseline, no_crash) = (campaign.baseline(), InvariantName::NoCrash.to_string());
    let crashes = |facts: &Facts| facts.breaks().any(|(name, _)| name == no_crash);
    let mut values =
        reduced.scenario.config.iter().filter(|(name, it)| baseline.get(*name) != Some(it));
    crashes(facts) == crashes(&reduced.facts)
        && values.all(|(name, value)| scenario.config.get(name) == Some(value))
        && reduced.facts.fired.iter().all(|need| facts.fired.iter().any(|it| it.kind == need.kind))
}

impl CampaignRunner<'_> {
    /// The findings, with the waived and inherited ones last so that they crowd out no new one.
    fn worth_a_look<'r>(&self, result: &'r CampaignResult) -> Vec<&'r Group> {
        let has_budget = self.inputs.shrink >= LEAST_BUDGET && result.halt.is_none();
        let mut all = Vec::from_iter(result.decision.findings.iter().filter(|_| has_budget));
        all.sort_by_key(|group| self.inputs.policy.pardons(group));
        all
    }

    pub(super) fn find_causes(&self, result: &mut CampaignResult, note: Note) {
        let (campaign, mut causes, mut tries) = (self.inputs.campaign, Vec::new(), 0);
        for group in self.worth_a_look(result) {
            let shrunk = result.artifacts.reduction(group).filter(|(_, it)| it.spent > 0);
            let Some((_, first)) = shrunk else { continue };
            let has =
                |slot: &Slot, reduced: &Reduced| has_needs(campaign, result.run_of(*slot), reduced);
            let mut left = group.slots.clone();
            left.retain(|slot| *slot != group.example && !has(slot, first));
            while tries < MOST_CAUSES && !left.is_empty() {
                let (slot, signature) = (left.remove(0), group.signature());
                note(format!("shrinking {slot}, which shows {} in another way", group.symptom));
                tries += 1;
                let reduced =
                    reduce(self.inputs.head(), result.run_of(slot), &signature, self.inputs.shrink);
                let Some(reduced) = reduced.ok().filter(|it| self.is_finding(it)) else { continue };
                let count = 1 + left.extract_if(.., |slot| has(slot, &reduced)).count() as u32;
                // The first may only have kept more than it needs.
                if !first.finished && has_needs(campaign, (&first.scenario, &first.facts), &reduced)
                {
                    continue;
                }
                causes.push(Cause { slot, reduced, count });
            }
        }
        result.artifacts.causes = causes;
    }

    /// Explains the first findings that the shrunk scenario of no earlier one shows too.
    pub(super) fn explain_findings(&self, result: &mut CampaignResult, note: Note) {
        let (mut explained, mut explanations) = (Vec::<&Facts>::new(), Vec::new());
        for group in self.worth_a_look(result) {
            let (signature, Some((_, reduced))) =
                (group.signature(), result.artifacts.reduction(group))
            else {
                continue;
            };
            if explained.len() == MOST_EXPLAINED
                || explained.iter().any(|it| signature.shows_in(it))
            {
                continue;
            }
            note(format!("explaining {}: {}", group.invariant, group.symptom));
            explained.push(&reduced.facts);
            match explain(
                self.inputs.head(),
                &reduced.scenario,
                |it| *it == signature,
                self.inputs.shrink,
            ) {
                Ok(explanation) => explanations.extend(explanation.map(|it| (group.example, it))),
                Err(abort) => note(format!("explaining stopped: {abort}")),
            }
        }
        result.artifacts.explanations = explanations;
    }
}
