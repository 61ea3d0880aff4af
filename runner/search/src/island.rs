//! Islands. An island is one independent search with its own budget.
//!
//! It advances by generations: it proposes some scenarios, and learns from all their results before
//! it proposes more.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::fault::Family;
use faultgate_corpus::feedback::{Feedback, Watch};
use faultgate_corpus::model::Model;
use faultgate_corpus::profile::Profile;
use faultgate_corpus::record::Facts;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::search::{Stopped, Strategy};
use faultgate_corpus::{Digest, Rng, Seed};

use crate::exhaustive::Exhaustive;
use crate::guided::Guided;
use crate::setups::{self, Ranking};
use crate::survey::{Signals, Survey};

/// A generation is a sixteenth of the scenarios so far, within these bounds. Early results change
/// the most, and large generations keep many cores busy.
const GENERATION: (u32, u32) = (2, 32);
/// An island stops once this many scenarios, and as many as came before them, have added nothing.
const SATURATION: u32 = 200;
/// Tests of a value under a family that count as progress: the most that a shipped policy wants.
const TESTS: u32 = 10;
/// The survey starts after a fifth of the budget, or after this many scenarios.
const SURVEY_START: u32 = 60;
/// Scenarios from the corpus that an island runs to build on.
const CORPUS_SEEDS: usize = 4;
/// An island gets at most this many scenarios.
const ISLAND: u32 = 1_000;

/// The configuration of a search phase, which all its islands share.
#[derive(Clone, Copy)]
pub struct SearchConfig<'a> {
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

/// A generation is a batch of scenarios that may run at once.
pub struct Generation {
    pub scenarios: Vec<Scenario>,
    /// Whether, and how, to ask each for feedback.
    pub watch: Option<Watch>,
}

/// An item of fault-handling coverage, which is something that only runs with faults reach.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Covered {
    /// A place in the code, as in [`Feedback::code`].
    Code(u32),
    /// A log line's template.
    Log(String),
}

/// The result of one island's search.
pub struct SearchResult {
    pub coverage: BTreeSet<Covered>,
    /// How much of it there was after each scenario.
    pub growth: Vec<u32>,
    /// Only this island's observations.
    pub model: Model,
    /// A few scenarios that are worth keeping in the corpus.
    pub seeds: Vec<Scenario>,
}

/// An island. Its caller alternates `propose` and `learn` until `propose` says that it has stopped.
pub struct Island<'a> {
    settings: SearchConfig<'a>,
    budget: u32,
    profile: Profile<'a>,
    rng: Rng,
    guided: Guided<'a>,
    exhaustive: (Exhaustive, u64),
    survey: Survey<'a>,
    ranking: Ranking,
    /// Scenarios that are due before any other.
    queue: VecDeque<Scenario>,
    /// The last generation's scenarios, each with whether it is the survey's.
    pending: Vec<(Scenario, bool)>,
    ran: u32,
    surveyed: u32,
    /// How many had run when one last added anything.
    progress: u32,
    /// The code that the first fault-free runs reached, which no later run watches.
    known_code: Option<BTreeSet<u32>>,
    /// What fault-free runs reached, and what only others did.
    fault_free: BTreeSet<Covered>,
    fault_free_signals: Signals,
    coverage: BTreeSet<Covered>,
    growth: Vec<u32>,
    tests: BTreeMap<(usize, u64, Family), u32>,
}

impl<'a> Island<'a> {
    /// # Panics
    /// If the campaign allows no fault, which planning refuses.
    pub fn new(settings: SearchConfig<'a>, index: usize) -> Self {
        let SearchConfig { campaign, strategy, .. } = settings;
        let seed = settings.seed.derive("island", index as u64);
        let profile = || Profile::of(campaign).expect("the campaign was planned");
        let mut rng = Rng::new(seed);
        let mut queue = VecDeque::new();
        // At least two, to see some of what varies with the seed alone.
        let configs = setups::spanning(campaign);
        for config in configs.iter().cycle().take(configs.len().max(2)) {
            for workload in setups::workloads(campaign) {
                let (seed, config) = (Seed(rng.next_u64()), config.clone());
                queue.push_back(Scenario { workload, ..Scenario::new(seed, config, Vec::new()) });
            }
        }
        let budgets = island_budgets(settings.budget);
        queue.truncate((budgets[index] as usize / 4).max(1));
        if matches!(strategy, Strategy::Guided | Strategy::NoModel) {
            let own = settings.seeds.iter().skip(index).step_by(budgets.len());
            queue.extend(
                own.take(CORPUS_SEEDS.min(budgets[index] as usize / 10))
                    .map(|seed| Scenario { size: None, ..seed.clone() }),
            );
        }
        Self {
            settings,
            budget: budgets[index],
            survey: Survey::new(campaign, profile().families(), settings.model, settings.origin),
            guided: Guided::new(campaign, profile(), Rng::new(seed.derive("guided", 0))),
            exhaustive: (Exhaustive::default(), rng.next_u64()),
            profile: profile(),
            rng,
            ranking: Ranking::default(),
            queue,
            pending: Vec::new(),
            ran: 0,
            surveyed: 0,
            progress: 0,
            known_code: None,
            fault_free: BTreeSet::new(),
            fault_free_signals: Signals::default(),
            coverage: BTreeSet::new(),
            growth: Vec::new(),
            tests: BTreeMap::new(),
        }
    }

    /// The next generation. [`Self::learn`] has to get its results before another is asked for.
    pub fn propose(&mut self) -> Result<Generation, Stopped> {
        let learns = matches!(self.settings.strategy, Strategy::Guided | Strategy::NoModel);
        if self.ran >= self.budget {
            return Err(Stopped::Budget);
        } else if learns && self.ran - self.progress >= SATURATION.max(self.progress) {
            return Err(Stopped::Saturated);
        }
        let baselines = self.queue.iter().take_while(|scenario| scenario.steps.is_empty()).count();
        let usual = (self.ran / 16).clamp(GENERATION.0, GENERATION.1) & !1;
        let size = if baselines > 0 { baselines as u32 } else { usual };
        let surveying = self.survey_is_due();
        for _ in 0..size.min(self.budget - self.ran) {
            let may_survey = surveying && self.queue.is_empty();
            if may_survey && let Some(scenario) = self.survey.next(&self.profile, &mut self.rng) {
                self.surveyed += 1;
                self.pending.push((scenario, true));
            } else {
                let scenario = self.next();
                self.pending.push((scenario, false));
            }
            self.ran += 1;
        }
        // Only the survey needs to hear again of code that has been reached before.
        let mut known_code = self.known_code.clone().unwrap_or_default();
        if !self.pending.iter().any(|(_, is_surveyed)| *is_surveyed) {
            known_code.extend(self.coverage.iter().filter_map(|item| match item {
                Covered::Code(place) => Some(place),
                Covered::Log(_) => None,
            }));
        }
        Ok(Generation {
            scenarios: self.pending.iter().map(|(scenario, _)| scenario.clone()).collect(),
            watch: Some(Watch { known_code }),
        })
    }

    /// The survey repeats its schedules, so it finds few bugs. It starts once the shallow ones have
    /// had their chance, and takes the share that lets it settle within the budget, if any does.
    fn survey_is_due(&self) -> bool {
        let (start, cost) = ((self.budget / 5).min(SURVEY_START), self.survey.cost() as u32);
        let span = 3 * self.budget / 5;
        let share = if cost <= span { cost.max(span / 6) } else { span / 6 };
        self.settings.strategy == Strategy::Guided
            && self.surveyed * span < self.ran.saturating_sub(start) * share
    }

    fn next(&mut self) -> Scenario {
        let (SearchConfig { campaign, strategy, .. }, rng) = (self.settings, &mut self.rng);
        if let Some(scenario) = self.queue.pop_front() {
            return scenario;
        }
        if strategy == Strategy::Exhaustive {
            let (order, offset) = &mut self.exhaustive;
            if let Some(scenario) = order.next((campaign, &self.profile), *offset, rng) {
                return scenario;
            }
        }
        if matches!(strategy, Strategy::Random | Strategy::Exhaustive) {
            let config = campaign.draw_config(rng);
            let workload = rng.pick(&setups::workloads(campaign)).clone();
            let steps = self.profile.under(&workload).draw(rng);
            return Scenario { workload, ..Scenario::new(Seed(rng.next_u64()), config, steps) };
        }
        self.guided.next(|rng| match strategy {
            Strategy::NoModel => campaign.draw_config(rng),
            _ => self.ranking.best(campaign, &self.survey.model.parameters(), rng),
        })
    }

    /// Takes what the last generation's scenarios gave, in their order.
    pub fn learn(&mut self, results: Vec<(Facts, Option<Feedback>)>) {
        let (SearchConfig { campaign, strategy, .. }, mut fault_free_code) =
            (self.settings, BTreeSet::new());
        for ((scenario, is_surveyed), (facts, feedback)) in
            std::mem::take(&mut self.pending).into_iter().zip(results)
        {
            let mut feedback = feedback.unwrap_or_default();
            // A run that stalled reports nothing, not even of its steps.
            feedback.applied.resize(scenario.steps.len(), None);
            let code = feedback.code.iter().copied().map(Covered::Code);
            let reached = code.chain(feedback.logs.iter().cloned().map(Covered::Log));
            let before = self.coverage.len();
            if scenario.steps.is_empty() {
                self.fault_free.extend(reached);
                self.fault_free_signals.add(&feedback);
                fault_free_code.extend(&feedback.code);
                self.exhaustive.0.add_run(campaign, &feedback);
            } else if !facts.fired.is_empty() {
                self.coverage.extend(reached.filter(|item| !self.fault_free.contains(item)));
            }
            let covered = self.coverage.len() - before;
            self.growth.push(self.coverage.len() as u32);
            if is_surveyed {
                self.survey.learn(&facts, &feedback, &self.fault_free_signals);
            }
            let listens = match strategy {
                // The survey's runs are near copies, which would make what they show seem common.
                Strategy::Guided | Strategy::NoModel => !is_surveyed,
                Strategy::NoFeedback => scenario.steps.is_empty(),
                Strategy::Random | Strategy::Exhaustive => false,
            };
            let new = listens && self.guided.learn(&scenario, (&facts, &feedback), covered);
            if self.count_tests(&scenario, &facts) || new {
                self.progress = self.ran;
            }
        }
        self.known_code.get_or_insert(fault_free_code);
    }

    /// Whether the run tested a value under a family that may still have been short of tests.
    fn count_tests(&mut self, scenario: &Scenario, facts: &Facts) -> bool {
        let fired = facts.fired.iter().filter(|_| facts.doubt().is_none());
        let families: BTreeSet<_> = fired.map(|fired| fired.kind.family()).collect();
        let mut short = false;
        for (parameter, value) in
            setups::setup_of(self.settings.campaign, scenario).into_iter().enumerate()
        {
            for &family in &families {
                let tests = self.tests.entry((parameter, value, family)).or_default();
                *tests += 1;
                short |= *tests <= TESTS;
            }
        }
        short
    }

    pub fn into_result(self) -> SearchResult {
        SearchResult {
            coverage: self.coverage,
            growth: self.growth,
            model: self.survey.learned,
            seeds: self.guided.best(),
        }
    }
}
