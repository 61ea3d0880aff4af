//! From breaks to findings and hazards, and which of those are waived or inherited.

use std::collections::BTreeMap;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::entry::Signature;

use crate::ledger::Run;
use crate::{Group, Plan, Policy, Unconfirmed};

/// How many of a finding's scenarios are tried on the base.
const TRIED_ON_BASE: usize = 5;

/// The findings, and the hazards.
pub fn groups(
    campaign: &Campaign,
    policy: &Policy,
    plan: &Plan,
    runs: &[Run],
) -> (Vec<Group>, Vec<Group>) {
    let mut groups = BTreeMap::<_, Group>::new();
    for run in runs {
        for (invariant, broken) in run.facts.breaks() {
            let signature = Signature::of((invariant, broken));
            if plan.unconfirmed().contains(&Unconfirmed { slot: run.slot, signature }) {
                continue;
            }
            let excuses = run.excuses(campaign, invariant);
            let this = Group {
                invariant: invariant.into(),
                symptom: broken.symptom.clone(),
                count: 0,
                first: run.slot,
                earliest: Vec::new(),
                promoted: !excuses.is_empty() && excuses.iter().all(|it| policy.promotes(it)),
                waiver: None,
                inherited: false,
                only_in_rolls: true,
                example: run.slot,
                steps: run.scenario.steps.len(),
                detail: broken.detail.clone(),
                trace_hash: run.facts.trace_hash,
                excuses,
            };
            let key = (invariant, &broken.symptom, this.excuses.is_empty(), this.promoted);
            let group = groups.entry(key).or_insert_with(|| this.clone());
            if this.steps < group.steps {
                let earliest = std::mem::take(&mut group.earliest);
                let Group { count, first, only_in_rolls, .. } = *group;
                *group = Group { count, first, only_in_rolls, earliest, ..this };
            }
            group.count += 1;
            group.only_in_rolls &= campaign.has_previous() && run.scenario.changes_release();
            group.earliest.extend((group.earliest.len() < TRIED_ON_BASE).then_some(run.slot));
        }
    }
    let (terms, system) = (&plan.terms, &campaign.system.name);
    for group in groups.values_mut() {
        let signature = group.signature();
        let waiver = terms.waiver(system, &signature).filter(|_| terms.waives(system, &signature));
        group.waiver = waiver.cloned();
        group.inherited = group.excuses.is_empty()
            && terms.base.as_ref().is_some_and(|base| base.shares(&signature, &group.earliest));
    }
    groups.into_values().partition(|group| group.excuses.is_empty() || group.promoted)
}
