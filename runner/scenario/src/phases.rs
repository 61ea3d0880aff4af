//! The phases of a run: boot, workload under faults, heal, convergence and final reads.

use std::collections::BTreeMap;
use std::fs::File;

use faultgate_corpus::campaign::Compose;
use faultgate_corpus::inspection::Inspection;
use faultgate_corpus::{Rng, VirtualTime};
use faultgate_sim::{Abort, Sim};

use crate::code::CodeTracker;
use crate::collector::FeedbackCollector;
use crate::driver::Driver;
use crate::host_setup::HostSetup;
use crate::job::{Execution, Job, Look};
use crate::network::host;
use crate::recorder::Recorder;
use crate::requests::{Instant, Order};
use crate::state::{JobState, Node, RollQueue, StepState};
use crate::worker::MOST_BUSY_LOOPS;

/// Answers the request on standard input, and then those for the snapshots that it has left. This is
/// all that a worker process does.
pub fn serve() -> std::io::Result<()> {
    faultgate_sim::die_with_parent();
    let (job, mut order) = Order::first()?;
    let result = drive(&job, &mut order);
    order.answer(result)
}

/// Runs a job's scenario. Like [`Sim::start`], this returns in a sandboxed child of the calling
/// process.
///
/// An error means that the run has no record: it depended on the real machine, or must not go on.
/// If it takes snapshots, it also returns in the processes that run later jobs from those.
fn drive(job: &Job, order: &mut Order) -> Result<Execution, Abort> {
    let Job { campaign, scenario, image, .. } = job;
    let watch = job.watch.as_ref();
    let trace = job.trace.as_ref().map(File::create).transpose()?;
    let data = job.until.as_ref().and_then(|it| it.data.as_ref()).map(File::create).transpose()?;
    let core_file = match job.until.as_ref().and_then(|it| it.look.as_ref()) {
        Some((_, Look::Core(path))) => Some(File::create(path)?),
        _ => None,
    };
    campaign.check_workload_of(scenario).map_err(|why| Abort::CannotStart(why.to_string()))?;
    let campaign = &campaign.sized_for(scenario);
    let setup = HostSetup { campaign, scenario, image };
    let mut driver = Driver {
        job,
        campaign,
        scenario,
        recorder: Recorder::new(campaign)?,
        code: CodeTracker::load(campaign, job)?,
        sim: Sim::start(setup.spec(job, trace)?)?,
        setup,
        rng: Rng::new(scenario.seed.derive("driver", 0)),
        nodes: campaign.nodes().map(|_| Node::on(scenario.first_release())).collect(),
        jobs: setup.jobs().map(|_| JobState::Waiting).collect(),
        steps: scenario.steps.iter().map(|_| StepState::default()).collect(),
        roll: RollQueue::default(),
        clients: Vec::new(),
        began: None,
        faulting_since: None,
        status_poller: None,
        ended: BTreeMap::new(),
        booted: None,
        branched: 0,
        order,
        argument_error: None,
        judged: BTreeMap::new(),
        until: job.until.as_ref().map_or(VirtualTime::NEVER, |it| it.at),
        shell: None,
        core_file,
        inspection: Inspection::default(),
        collector: watch.map(|_| FeedbackCollector::new(scenario, campaign.system.nodes).into()),
    };
    driver.code.watch(&mut driver.sim, campaign.nodes().map(host).collect());
    if job.details {
        driver.sim.note_arrivals();
        driver.sim.keep_marks(format!("{} {}", campaign.digest(), scenario.digest()));
    }
    let ran = driver.phases();
    let (is_control, is_shared) = (driver.scenario.control.is_some(), driver.order.has_snapshots());
    // A run that goes astray with no fault is an error, since every other would do the same.
    let has_record = (driver.any_fault_fired() || is_control) && !is_shared;
    let cut_short = match ran.and(driver.recorder.finish(driver.sim.now())) {
        Ok(()) => None,
        Err(Abort::Inconclusive(why)) => Some(why),
        // Another try could not read again what was typed.
        Err(abort @ Abort::Busy(..)) if driver.has_had_shell() => Some(abort.to_string()),
        Err(abort @ Abort::Busy(..)) if job.busy_loops.len() < MOST_BUSY_LOOPS => {
            return Err(abort);
        }
        Err(abort @ (Abort::Blast(_) | Abort::Watchdog(_) | Abort::Busy(..))) if has_record => {
            Some(abort.to_string())
        }
        Err(abort) => return Err(abort),
    };
    // A run that the user stopped is not judged.
    let slowed = driver.sim.has_slowed_a_loop() && data.is_none();
    let reprinter = driver.sim.reprinter().filter(|_| data.is_none()).map(String::from);
    data.map_or(Ok(()), |file| driver.save_data(file))?;
    let (mut execution, mut sim) = driver.conclude(cut_short);
    if is_shared {
        sim.vacate()?;
    }
    let facts = &mut execution.facts;
    let has_failed = facts.doubt().is_some() || facts.breaks().next().is_some();
    let may_be_our_delay = has_failed && !is_control && !facts.has_stalled();
    if may_be_our_delay && slowed {
        let why = "a guest spins or computes for long, and the scenario may fail by that alone";
        let abort = Abort::Watchdog(why.into());
        facts.inconclusive = Some(if has_record { abort.to_string() } else { return Err(abort) });
    } else if may_be_our_delay && let Some(reprinter) = reprinter {
        crate::pace::blame_reprinter(facts, &reprinter);
    }
    if facts.has_stalled() {
        facts.invariants.clear();
        // How far it got depends on the machine, and must not steer the search.
        execution.feedback = execution.feedback.map(|_| Default::default());
    }
    Ok(execution)
}

impl Driver<'_> {
    fn phases(&mut self) -> Result<(), Abort> {
        self.frame_connections()?;
        self.add_latency();
        let serves = self.boot()?;
        self.booted = Some(self.sim.now());
        for node in self.campaign.compose.iter().flat_map(Compose::installed_nodes) {
            self.sim.sync_disk(host(node))?;
        }
        self.begin_pace();
        self.take_snapshot(Instant::Boot)?;
        self.poll_branches();
        match self.scenario.control {
            Some(sabotage) => self.sabotage(sabotage),
            None if serves => self.run_with_faults(),
            None => self.heal().and_then(|()| self.close()),
        }
    }

    pub fn run_with_faults(&mut self) -> Result<(), Abort> {
        self.workload()?;
        self.heal()?;
        self.finish_roll()?;
        self.close()
    }
}
