//! An island: one independent search, which advances by generations.

use std::collections::BTreeSet;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::feedback::{Feedback, Watch};
use faultgate_corpus::model::Model;
use faultgate_corpus::profile::Profile;
use faultgate_corpus::record::Facts;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::search::{Stopped, Strategy};
use faultgate_corpus::{Digest, Rng, Seed};

/// An island gets at most this many scenarios.
const ISLAND: u32 = 1_000;

/// What a search phase starts from.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    pub campaign: &'a Campaign,
    pub strategy: Strategy,
    pub seed: Seed,
    pub budget: u32,
    /// As loaded at the start.
    pub model: &'a Model,
    /// Scenarios from the corpus that fit the campaign, to build on.
    pub seeds: &'a [Scenario],
    /// Names this campaign run in the model's observations.
    pub origin: Digest,
}

/// The budget of each island. They depend on nothing else, so shards can share islands out.
pub fn island_budgets(budget: u32) -> Vec<u32> {
    let count = budget.div_ceil(ISLAND);
    (0..count).map(|index| budget / count + u32::from(index < budget % count)).collect()
}

/// Scenarios that may run at once.
pub struct Generation {
    pub scenarios: Vec<Scenario>,
    /// Whether, and how, to ask each for feedback.
    pub watch: Option<Watch>,
}

/// One item of fault-handling coverage.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Covered {
    /// A place in the code, as in [`Feedback::code`].
    Code(u32),
    /// A log line's template.
    Log(String),
}

/// What an island has learned.
pub struct Harvest {
    pub coverage: BTreeSet<Covered>,
    /// Only this island's observations.
    pub model: Model,
    /// A few scenarios that are worth keeping in the corpus.
    pub seeds: Vec<Scenario>,
}

pub struct Island<'a> {
    brief: Brief<'a>,
    rng: Rng,
    left: u32,
}

impl<'a> Island<'a> {
    pub fn new(brief: Brief<'a>, index: usize) -> Self {
        let left = island_budgets(brief.budget)[index];
        Self { brief, rng: Rng::new(brief.seed.derive("island", index as u64)), left }
    }

    /// The next generation, which [`Self::learn`] has to hear of before another is asked for.
    pub fn propose(&mut self) -> Result<Generation, Stopped> {
        let campaign = self.brief.campaign;
        let profile = Profile::of(campaign).filter(|_| self.left > 0).ok_or(Stopped::Budget)?;
        let size = self.left.min(4);
        self.left -= size;
        let draw = |_| {
            let steps = profile.draw(&mut self.rng);
            Scenario {
                seed: Seed(self.rng.next_u64()),
                config: campaign.baseline(),
                steps,
                workload: None,
            }
        };
        Ok(Generation { scenarios: (0..size).map(draw).collect(), watch: Some(Watch::default()) })
    }

    /// Takes what the last generation's scenarios gave, in their order.
    pub fn learn(&mut self, _results: Vec<(Facts, Option<Feedback>)>) {}

    pub fn harvest(self) -> Harvest {
        Harvest { coverage: BTreeSet::new(), model: Model::default(), seeds: Vec::new() }
    }
}
