//! The schedule runs all phases of a campaign on one pool of workers.
//!
//! Scenarios start in whatever order keeps the workers busy, but the records do not depend on that
//! order. An island gets the results of a generation only when all of it has run. A stop at a
//! finding discards every record with a later slot, even one that finished first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use faultgate_corpus::record::{Facts, Phase, Record, Slot};
use faultgate_corpus::search::Stopped;
use faultgate_corpus::{Digest, Seed};
use faultgate_policies::{IslandSummary, Planned, RunResults, SearchSummary};
use faultgate_scenario::lanes::{self, Work};
use faultgate_scenario::{Execution, Job, Reuse, SnapshotCounts, Snapshots};
use faultgate_search::{SearchConfig, SearchResult, island_budgets};
use faultgate_sim::Abort;

use super::CampaignRunner;
use crate::audit::SampledResult;
use crate::inputs::RunInputs;
use crate::island::IslandRun;
use crate::result::Halt;

/// How many of the waiting scenarios are searched for a boot.
const LOOKAHEAD: usize = 256;

/// A `ScheduleResult` is everything that running the phases gave.
pub struct ScheduleResult {
    /// Its records are in the order of their slots.
    pub results: RunResults,
    /// What each island that ran has learned.
    pub search_results: Vec<SearchResult>,
    pub opened: BTreeSet<String>,
    pub snapshots: SnapshotCounts,
    pub halt: Option<Halt>,
}

/// A `Schedule` picks the next scenario for an idle worker, and records each result.
pub struct Schedule<'a> {
    runner: &'a CampaignRunner<'a>,
    search_config: SearchConfig<'a>,
    /// The planned scenarios that have not started.
    waiting: VecDeque<&'a Planned>,
    /// The seeds under which the scenarios that are running have booted.
    running: BTreeMap<Slot, Seed>,
    budgets: Vec<u32>,
    /// The islands that have started. One starts only when a worker would otherwise be idle, which
    /// bounds memory.
    island_runs: Vec<IslandRun<'a>>,
    records: BTreeMap<Slot, Record>,
    opened: BTreeSet<String>,
    /// The earliest finding so far, if the campaign is to stop there.
    last: Option<Slot>,
    halt: Option<Halt>,
    progress: &'a mut dyn FnMut(Slot, &Facts),
}

/// A `Ticket` identifies a scenario that is running, for when its result comes back.
pub struct Ticket {
    planned: Planned,
    island: Option<usize>,
    key: Digest,
    sampled: Option<SampledResult>,
}

impl<'a> Schedule<'a> {
    pub fn run(
        runner: &'a CampaignRunner,
        search_config: SearchConfig<'a>,
        progress: &'a mut dyn FnMut(Slot, &Facts),
    ) -> ScheduleResult {
        let mut schedule = Self {
            runner,
            search_config,
            waiting: runner.scheduled.iter().filter(|it| runner.is_own(it.slot, None)).collect(),
            running: BTreeMap::new(),
            budgets: island_budgets(search_config.budget),
            island_runs: Vec::new(),
            records: BTreeMap::new(),
            opened: BTreeSet::new(),
            last: None,
            halt: None,
            progress,
        };
        let snapshots = Snapshots::new(search_config.campaign, runner.inputs.cold);
        lanes::run(runner.inputs.jobs, &mut schedule, Some(&snapshots));
        schedule.close(snapshots.finish())
    }

    fn wanted(&self, slot: Slot) -> bool {
        self.halt.is_none() && self.last.is_none_or(|last| slot < last)
    }

    /// Islands wait between generations, so they go ahead of the planned phases, which fill the
    /// gaps. But the corpus goes first, and so does all that a stop at a finding would wait for.
    fn pick(&mut self) -> Option<(Planned, Option<usize>)> {
        let planned = self.waiting.front().copied().filter(|planned| self.wanted(planned.slot));
        let urgent = planned.is_some_and(|planned| {
            let phase = planned.slot.phase;
            phase == Phase::Replay || self.runner.inputs.fail_fast && phase < Phase::Search
        });
        if !urgent && let Some(index) = self.ready_island(planned.is_some()) {
            return Some((self.island_runs[index].take(), Some(index)));
        }
        planned?;
        // A snapshot serves one scenario at a time, so each worker takes another boot if it can.
        let is_free = |it: &&Planned| !self.running.values().any(|seed| *seed == it.scenario.seed);
        let near = self.waiting.iter().take(LOOKAHEAD).take_while(|it| self.wanted(it.slot));
        let index = near.into_iter().position(is_free).unwrap_or(0);
        Some((self.waiting.remove(index)?.clone(), None))
    }

    fn reuse(&self, Planned { slot, scenario }: &Planned) -> Reuse {
        let boots_alike = |other: &&Planned| {
            let other = (other.slot.phase, &other.scenario);
            (other.0, other.1.seed, other.1.size) == (slot.phase, scenario.seed, scenario.size)
                && (&other.1.config, &other.1.workload) == (&scenario.config, &scenario.workload)
        };
        match slot.phase {
            Phase::Search if scenario.branches.is_empty() => Reuse::Unknown,
            Phase::Search => Reuse::Certain,
            Phase::Repeat => Reuse::Cold,
            _ if self.waiting.iter().take(LOOKAHEAD).any(boots_alike) => Reuse::Certain,
            _ => Reuse::Never,
        }
    }

    /// Returns the first island that has a scenario to start. While an island is running, another
    /// starts only if no planned scenario can occupy the worker.
    fn ready_island(&mut self, can_fill: bool) -> Option<usize> {
        loop {
            let ready =
                |island_run: &IslandRun| island_run.ready().is_some_and(|slot| self.wanted(slot));
            if let Some(index) = self.island_runs.iter().position(ready) {
                return Some(index);
            }
            let next = self.island_runs.len();
            let start = Slot { phase: Phase::Search, index: self.budgets[..next].iter().sum() };
            let fills = can_fill && self.island_runs.iter().any(|v| v.end.is_none());
            if fills || next == self.budgets.len() || !self.wanted(start) {
                return None;
            }
            let island_run =
                self.island_runs.push_mut(IslandRun::new(self.search_config, &self.budgets, next));
            if !self.runner.is_own(start, Some(next)) {
                island_run.abandon();
            }
        }
    }

    fn record(&mut self, Ticket { planned, island, .. }: Ticket, execution: Execution) {
        let Execution { facts, feedback, opened, .. } = execution;
        self.opened.extend(opened);
        let slot = planned.slot;
        (self.progress)(slot, &facts);
        let stops = self.runner.inputs.fail_fast
            && slot.phase != Phase::Repeat
            && self.runner.blocks(&planned.scenario, &facts)
            && (facts.acknowledged > 0 || self.has_plain_boot(slot));
        if stops {
            self.last = Some(self.last.map_or(slot, |last| last.min(slot)));
        } else if let Some(index) = island {
            self.island_runs[index].record(slot, facts.clone(), feedback);
        }
        self.records.insert(slot, Record { slot, scenario: planned.scenario.digest(), facts });
    }

    /// Whether some scenario up to this slot boots without a fault. Until one does, a cluster that
    /// never served may only have met a workload with a wrong password.
    fn has_plain_boot(&self, slot: Slot) -> bool {
        let mut earlier = self.runner.scheduled.iter().filter(|planned| planned.slot <= slot);
        slot.phase != Phase::Estimate || earlier.any(|planned| !planned.scenario.has_boot_fault())
    }

    /// Turns a failed boot on `ship` values into an error, which halts the campaign. More scenarios
    /// would only fail in the same way.
    fn require_boot(&self, planned: &Planned, execution: Execution) -> Result<Execution, Abort> {
        let config = &planned.scenario.config;
        if !execution.failed_boot || self.search_config.campaign.probes_in(config).next().is_some()
        {
            return Ok(execution);
        }
        let values: Vec<_> =
            config.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let with =
            if values.is_empty() { String::new() } else { format!("\n  with{}", values.concat()) };
        Err(Abort::Inconclusive(execution.facts.inconclusive.unwrap_or_default() + &with))
    }

    fn close(self, snapshots: SnapshotCounts) -> ScheduleResult {
        let Self {
            runner,
            search_config,
            budgets,
            island_runs,
            mut records,
            opened,
            last,
            halt,
            ..
        } = self;
        let whole = |last: &Slot| {
            let before = |planned: &&Planned| planned.slot < *last;
            halt.as_ref().is_none_or(|halt| halt.slot > *last)
                && runner
                    .scheduled
                    .iter()
                    .filter(before)
                    .all(|planned| records.contains_key(&planned.slot))
        };
        let last = last.filter(whole);
        if let Some(last) = last {
            records.retain(|slot, _| *slot <= last);
        }
        let interrupted = |slot: Slot| match &halt {
            _ if last.is_some_and(|last| slot >= last) => Stopped::Finding,
            Some(Halt { abort: Abort::Blast(_), .. }) => Stopped::Blast,
            _ => Stopped::Halted,
        };
        let (mut islands, mut scenarios, mut search_results) = (Vec::new(), Vec::new(), Vec::new());
        let mut island_runs = island_runs.into_iter();
        for budget in budgets {
            let Some(mut island_run) = island_runs.next() else {
                let stopped = interrupted(Slot { phase: Phase::Search, index: u32::MAX });
                islands.push(IslandSummary { budget, ran: 0, stopped });
                continue;
            };
            let ran = (0..island_run.scenarios.len())
                .take_while(|position| records.contains_key(&island_run.slot(*position)))
                .count();
            (ran..island_run.scenarios.len())
                .for_each(|at| _ = records.remove(&island_run.slot(at)));
            let early = interrupted(island_run.slot(ran));
            let dropped = last.is_some_and(|last| island_run.slot(0) > last);
            island_run.stop(early);
            let (stopped, search_result) = island_run.end.expect("it has been stopped");
            let stopped = if dropped { early } else { stopped };
            islands.push(IslandSummary { budget, ran: ran as u32, stopped });
            scenarios.extend(island_run.scenarios.into_iter().take(ran));
            search_results.extend((!dropped).then_some(search_result));
        }
        let results = RunResults {
            records: records.into_values().collect(),
            search: SearchSummary { strategy: search_config.strategy, islands },
            search_scenarios: scenarios,
            stopped_at: last,
            ..runner.initial.clone()
        };
        ScheduleResult { results, search_results, opened, snapshots, halt }
    }
}

impl Work for Schedule<'_> {
    type Ticket = Ticket;

    fn next(&mut self) -> Option<(Ticket, Job, Reuse)> {
        loop {
            let (planned, island) = self.pick()?;
            let shard = self.runner.assignment.shard_of(planned.slot, island);
            let watch = island.map(|index| &self.island_runs[index].watch);
            // With its slot in the key, a repeat is never answered by the run that it repeats.
            let key = Digest::of_json(&(&planned, watch.map(|(_, digest)| digest)));
            let mut ticket = Ticket { planned, island, key, sampled: None };
            let RunInputs { campaign, image, .. } = self.runner.inputs;
            let job = |planned: &Planned| Job {
                watch: watch.and_then(|(watch, _)| watch.clone()),
                ..Job::new(campaign, &planned.scenario, image)
            };
            let theirs = self.runner.shards.get(shard).and_then(Option::as_ref);
            match theirs.or(self.runner.journal.as_ref().ok()).and_then(|it| it.get(key)) {
                Some(Execution { facts, .. })
                    if theirs.is_some() && self.runner.audit.samples_next(shard) =>
                {
                    ticket.sampled =
                        Some(SampledResult { shard, facts, job: job(&ticket.planned) });
                }
                Some(execution) => {
                    self.record(ticket, execution);
                    continue;
                }
                None if theirs.is_some() => {
                    self.runner.audit.note_missing_result(shard);
                    let why = format!("shard {} has no result for it", shard + 1);
                    self.done(ticket, Err(Abort::Supervisor(why)));
                    continue;
                }
                None => {}
            }
            let (job, reuse) = (job(&ticket.planned), self.reuse(&ticket.planned));
            self.running.insert(ticket.planned.slot, job.scenario.seed);
            return Some((ticket, job, reuse));
        }
    }

    fn done(&mut self, ticket: Ticket, result: Result<Execution, Abort>) {
        let slot = ticket.planned.slot;
        self.running.remove(&slot);
        let result = match &ticket.sampled {
            Some(sampled) => result.and_then(|own| self.runner.audit.check(sampled, own)),
            None => result,
        };
        match result.and_then(|execution| self.require_boot(&ticket.planned, execution)) {
            Ok(execution) => {
                self.runner.journal.iter().for_each(|journal| journal.put(ticket.key, &execution));
                self.record(ticket, execution);
            }
            Err(_) if self.halt.as_ref().is_some_and(|halt| halt.slot < slot) => {}
            Err(abort) => self.halt = Some(Halt::at(&self.runner.inputs, ticket.planned, abort)),
        }
    }
}
