//! These conditions check that the evidence is complete and can be relied on. One that is not met
//! leaves the verdict undecided.

use faultgate_corpus::fault::FaultKind;
use faultgate_corpus::record::Phase;
use faultgate_corpus::search::Stopped;
use faultgate_corpus::toml_file::suggest;

use super::{Judge, some_of};
use crate::matching::MatchedRecords;
use crate::replays::ReplayStatus;
use crate::results::{LeftOut, Omission, Unconfirmed};
use crate::rules::Rules;
use crate::run::Run;
use crate::search::SearchFigures;

impl Judge<'_> {
    pub(super) fn requirements(&mut self, matched: &MatchedRecords) {
        let (campaign, policy) = (self.campaign, self.policy);
        for name in
            policy.require_invariants.iter().filter(|it| !campaign.invariants.contains_key(it))
        {
            self.leave_undecided(format!(
                "the policy requires the invariant {name}, and it is not declared"
            ));
            self.remedy(format!("declare {name} under [invariants]"));
        }
        for family in &policy.require_families {
            let tests = |run: &Run| {
                run.facts.fired.iter().any(|fired| fired.kind.family() == *family)
                    && run.doubt(campaign).is_none()
            };
            if !campaign.faults.families.contains(family) || !matched.runs.iter().any(tests) {
                self.leave_undecided(format!(
                    "the policy requires {family} faults, and none was tested"
                ));
                self.remedy(format!(
                    "have {family} in `families` under [faults], and in the profile"
                ));
            }
        }
        // A misspelt name would promote nothing.
        let values = campaign.config.iter().flat_map(|(name, parameter)| {
            parameter
                .ship
                .iter()
                .chain(&parameter.probe)
                .map(move |value| format!("{name}={value}"))
        });
        let known: Vec<_> = values.chain(FaultKind::ALL.map(|kind| kind.to_string())).collect();
        for name in policy.promote.iter().filter(|name| !known.contains(name)) {
            self.leave_undecided(format!(
                "the policy promotes `{name}`, which is no value and no kind of fault"
            ));
            self.remedy(format!("correct `promote`; {}", suggest(name, &known)));
        }
        if policy.trusted_keys && self.context.self_attested {
            self.leave_undecided(
                "the policy asks for trusted keys, and this is self-attested".into(),
            );
            self.remedy("sign with the gate's key: --key FILE");
        }
    }

    pub(super) fn records(&mut self, MatchedRecords { flaws, runs, .. }: &MatchedRecords) {
        if !flaws.is_empty() {
            self.leave_undecided(some_of(flaws));
            self.remedy("run the whole campaign again, to its end");
        } else if runs.iter().all(|run| run.doubt(self.campaign).is_some()) {
            self.leave_undecided("no scenario was conclusive".into());
        }
    }

    /// A livelock or a full disk after a fault may well be a bug, so no share of them is allowed.
    pub(super) fn runaways(&mut self, matched: &MatchedRecords) {
        let runaways = matched.runaways();
        let named = |run: &Run| Some(format!("{} ({})", run.slot, run.facts.doubt()?));
        let runaways = Vec::from_iter(runaways.filter_map(named));
        if !runaways.is_empty() {
            self.leave_undecided(format!(
                "these had to be ended after a fault: {}",
                some_of(&runaways)
            ));
            self.remedy("replay them, and fix what runs away or raise its bound under [blast]");
        }
    }

    pub(super) fn unconfirmed(&mut self) {
        let named = |Unconfirmed { slot, signature }: &Unconfirmed| {
            format!("{} in {slot}: {}", signature.invariant, signature.symptom)
        };
        let breaks: Vec<_> = self.results.unconfirmed.iter().map(named).collect();
        if !breaks.is_empty() {
            self.leave_undecided(format!(
                "these broke while the search watched the code, and not when run again \
                 unwatched: {}",
                some_of(&breaks)
            ));
            self.remedy("report this to faultgate, unless the program reads its own code");
        }
    }

    pub(super) fn replays(&mut self) {
        for LeftOut { name, omission, why } in self.decision.not_replayed.clone() {
            if omission == Omission::Stale {
                self.leave_undecided(format!("the corpus entry {name} is stale: {why}"));
                self.remedy(format!(
                    "fit {name} to the campaign, or give it up with `faultgate corpus retire`"
                ));
            }
        }
        for replay in self.decision.replays.clone().iter().filter(|replay| replay.finding) {
            let name = &replay.name;
            // Another finding, which may be waived, does not stand in for the entry's own.
            let is_hidden = replay.status == ReplayStatus::Breaks
                && !replay.shown
                && self.plan.rules() != Rules::First;
            if (replay.own || replay.unfixed) && (replay.status == ReplayStatus::Holds || is_hidden)
            {
                let finder = match (replay.own, replay.outdated) {
                    (true, _) => "this command",
                    (_, true) => "an earlier faultgate, whose simulated machine ran otherwise,",
                    _ => "a run in another environment",
                };
                self.leave_undecided(format!(
                    "{finder} found the corpus entry {name} on these binaries, and its break \
                     did not show again"
                ));
                self.remedy(format!(
                    "fix the break of {name}, or give it up with `faultgate corpus retire`"
                ));
            }
            let Some(why) = replay.status.doubt() else { continue };
            self.leave_undecided(format!("the corpus entry {name} is {why}"));
            self.remedy(format!(
                "re-aim the steps of {name}, or give it up with `faultgate corpus retire`"
            ));
        }
    }

    pub(super) fn search(&mut self) {
        let Some(SearchFigures { stopped, faulted, inconclusive, .. }) = self.decision.search
        else {
            return;
        };
        if matches!(stopped, Stopped::Blast | Stopped::Halted) {
            self.leave_undecided("the search was cut short".into());
            self.remedy("remove what stopped the campaign, and run it again");
        }
        let allowed = self.policy.search_inconclusive;
        if inconclusive > 0 && f64::from(inconclusive) / f64::from(faulted) > allowed {
            self.leave_undecided(format!(
                "{inconclusive} of the {faulted} search scenarios that were not idle showed \
                 nothing, and the policy allows a share of {allowed}"
            ));
            self.suggest_fixing_inconclusive();
        }
    }

    pub(super) fn goals(&mut self) {
        if !self.decision.unmet_goals.is_empty() {
            let unmet = some_of(&self.decision.unmet_goals);
            self.leave_undecided(format!("no conclusive scenario on `ship` values met these assertions, and one has to: {unmet}"));
            self.remedy(
                "add a workload, fault or value that reaches them, or try a larger --search",
            );
        }
    }

    pub(super) fn determinism(&mut self, matched: &MatchedRecords) {
        if !matched.mismatches.is_empty() {
            let pairs: Vec<_> = (matched.mismatches.iter())
                .map(|(first, second)| format!("{first} differs from {second}"))
                .collect();
            self.leave_undecided(format!("the same scenario ran in two ways: {}", some_of(&pairs)));
            self.remedy("report this to faultgate: the supervisor lets nondeterminism through");
        }
        let plan = self.plan;
        let sample = plan.count(Phase::Repeat);
        let wanted =
            self.policy.repeats.min(plan.count(Phase::Estimate) + plan.count(Phase::Cover));
        if sample < wanted {
            self.leave_undecided(format!(
                "the determinism sample is {sample}, and the policy wants {wanted}"
            ));
            self.remedy("run the campaign under this policy");
        }
    }
}
