//! The `Driver`, which holds all state of a running scenario.
//!
//! Its methods are spread over the other modules, by the part of the run that they concern.

use std::collections::BTreeMap;
use std::fs::File;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::inspection::Inspection;
use faultgate_corpus::record::Outcome;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::{Rng, VirtualTime};
use faultgate_sim::{Abort, Command, ExitStatus, GuestId, HostId, Sim};

use crate::code::CodeTracker;
use crate::collector::FeedbackCollector;
use crate::host_setup::HostSetup;
use crate::job::Job;
use crate::recorder::{GuestKind, Recorder};
use crate::requests::Order;
use crate::state::{Client, JobState, Node, RollQueue, StepState};

/// How long the driver waits before it tries a command again.
pub const RETRY: VirtualTime = VirtualTime::from_millis(100);
/// How long a phase of the workload has to answer.
pub const PHASE_TIMEOUT: VirtualTime = VirtualTime::from_secs(30);
/// The exit status by which a workload says that the cluster answers and its own arguments are
/// wrong.
pub const MISCONFIGURED: ExitStatus = ExitStatus::Code(faultgate_workload::WRONG_TEMPLATE);

/// The driver takes one scenario through its phases.
pub struct Driver<'a> {
    pub job: &'a Job,
    /// The job's, with the scenario's size of the workload.
    pub campaign: &'a Campaign,
    pub scenario: &'a Scenario,
    pub setup: HostSetup<'a>,
    pub code: CodeTracker,
    pub sim: Sim,
    /// Picks among nodes of one role, and staggers starts.
    pub rng: Rng,
    pub nodes: Vec<Node>,
    /// In the order of [`HostSetup::jobs`].
    pub jobs: Vec<JobState>,
    pub steps: Vec<StepState>,
    pub clients: Vec<Client>,
    pub roll: RollQueue,
    /// When the workload began.
    pub began: Option<VirtualTime>,
    /// The same time as `began`, but only until the heal, when faults may no longer fire.
    pub faulting_since: Option<VirtualTime>,
    pub recorder: Recorder<'a>,
    pub status_poller: Option<GuestId>,
    /// Workload processes that have ended and that no phase has yet asked about.
    pub ended: BTreeMap<GuestId, ExitStatus>,
    /// When the first boot ended.
    pub booted: Option<VirtualTime>,
    /// How many of the scenario's branches have come.
    pub branched: usize,
    pub order: &'a mut Order,
    /// What the last `ready` that ended said of its own arguments, if it found them wrong.
    pub argument_error: Option<String>,
    /// Outcomes that a control has settled on another run than the one that is kept.
    pub judged: BTreeMap<String, Outcome>,
    /// When the user wants to look into the cluster.
    pub until: VirtualTime,
    /// The user's shell, while it runs.
    pub shell: Option<GuestId>,
    pub core_file: Option<File>,
    pub inspection: Inspection,
    pub collector: Option<Box<FeedbackCollector>>,
}

impl Driver<'_> {
    pub fn spawn(
        &mut self,
        host: HostId,
        command: &Command,
        kind: GuestKind,
    ) -> Result<GuestId, Abort> {
        let mut command = command.clone();
        if self.uses_tls() && !matches!(kind, GuestKind::Node(_)) {
            command.env.insert("FAULTGATE_TLS".into(), "1".into());
        }
        let guest = self.sim.spawn(host, &command)?;
        self.recorder.register(guest, self.setup.host_name(host), kind);
        Ok(guest)
    }

    pub fn note(&mut self, what: impl Into<String>) {
        self.recorder.timeline.push((self.sim.now(), what.into()));
    }

    /// Stops the campaign over the workload's arguments, unless a fault or a value that is not
    /// shipped may have misled the workload.
    pub fn misconfigured(&self, why: &str) -> Result<(), Abort> {
        if self.any_fault_fired() || self.campaign.probes_in(&self.scenario.config).next().is_some()
        {
            return Ok(());
        }
        let why = why.trim_start_matches("error: ");
        Err(Abort::CannotStart(format!("the workload's arguments are wrong: {why}")))
    }

    pub fn workload_failed(&self, what: &str, status: Option<ExitStatus>, host: &str) -> Abort {
        let how = status.map_or("did not finish in time".into(), |status| status.to_string());
        Abort::Inconclusive(format!("{what} {how}{}", self.recorder.tail(host)))
    }
}
