//! The guided search. It aims steps at the instants that earlier runs have shown, in a new schedule
//! or in one that follows on from an earlier run.

mod boots;
mod draft;
mod file_names;
mod injection_index;
mod injection_point;
mod parents;
mod rediscoveries;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::feedback::Feedback;
use faultgate_corpus::profile::Profile;
use faultgate_corpus::record::Facts;
use faultgate_corpus::scenario::{Configuration, Scenario};
use faultgate_corpus::{Rng, VirtualTime};

use crate::action::Action;
use crate::setups::setup_of;
use boots::Boots;
use draft::{Draft, DraftContext};
use injection_index::{IndexedRun, InjectionIndex};
pub use injection_point::key;
use parents::{Parent, Parents};

/// One scenario in this many is the child of an earlier one.
const CHILD: u64 = 3;
/// How many scenarios an island offers the corpus as seeds.
const KEPT: usize = 3;

/// The state of one island's guided search.
pub struct Guided<'a> {
    context: DraftContext<'a>,
    parents: Parents,
    /// The scenarios that added the most coverage, with how much.
    best: Vec<(usize, Scenario)>,
    boots: Boots,
}

impl<'a> Guided<'a> {
    pub fn new(campaign: &'a Campaign, profile: Profile<'a>, rng: Rng) -> Self {
        let context = DraftContext {
            campaign,
            profile,
            actions: Action::all(campaign),
            injections: InjectionIndex::default(),
            rng,
        };
        Self { context, parents: Parents::default(), best: Vec::new(), boots: Boots::default() }
    }

    /// `config` is asked for the configuration of a new boot.
    pub fn next(&mut self, config: impl FnOnce(&mut Rng) -> Configuration) -> Scenario {
        let context = &mut self.context;
        if context.rng.chance(1, CHILD)
            && let Some(child) = self.parents.child(context)
        {
            return child;
        }
        let campaign = context.campaign;
        let mut scenario = self.boots.next(campaign, config, &mut context.rng);
        let base = (setup_of(campaign, &scenario), campaign.workload_of(&scenario).duration);
        scenario.steps = Draft::new(context, base, (Vec::new(), VirtualTime::ZERO)).fill();
        scenario
    }

    /// Takes a run, which added `covered` items of coverage. Says whether it showed anything new.
    pub fn learn(
        &mut self,
        scenario: &Scenario,
        (facts, feedback): (&Facts, &Feedback),
        covered: usize,
    ) -> bool {
        let DraftContext { campaign, injections, rng, .. } = &mut self.context;
        let setup = setup_of(campaign, scenario);
        let IndexedRun { mut points, is_new } =
            injections.add_run((campaign, scenario, &setup), feedback, rng);
        let applied = scenario.steps.iter().zip(&feedback.applied).filter(|(_, a)| a.is_some());
        injections.credit(applied.map(|(step, _)| Action::of(campaign, step)), covered);
        injections.rediscoveries.add_run(facts);
        let is_new = is_new || covered > 0;
        // The children of a run that broke would mostly find the same again.
        if !is_new || facts.breaks().next().is_some() || facts.doubt().is_some() {
            return is_new;
        }
        points.retain(|point| point.is_worth_keeping());
        let parent =
            Parent { scenario: scenario.clone(), applied: feedback.applied.clone(), points };
        if covered > 0 {
            let steps = parent.applied_steps().into_iter().map(|(step, ..)| step).collect();
            self.best.push((covered, Scenario { steps, ..scenario.clone() }));
            self.best.sort_by_key(|(covered, _)| std::cmp::Reverse(*covered));
            self.best.truncate(KEPT);
        }
        if !parent.points.is_empty() {
            self.parents.admit(parent);
        }
        true
    }

    pub fn best(self) -> Vec<Scenario> {
        self.best.into_iter().map(|(_, scenario)| scenario).collect()
    }
}
