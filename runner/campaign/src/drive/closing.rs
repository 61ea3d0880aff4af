//! What follows the heal: convergence, the final reads, and judging the run.

use std::collections::BTreeMap;

use faultgate_corpus::campaign::InvariantName;
use faultgate_corpus::history::Recovery;
use faultgate_corpus::record::{Details, Facts};
use faultgate_corpus::{Digest, VirtualTime};
use faultgate_sim::{Abort, ExitStatus};
use faultgate_workload::Phase;

use super::recorder::Recorder;
use super::{Driver, Execution, PATIENCE, RETRY, stage};

impl Driver<'_> {
    pub(super) fn close(&mut self) -> Result<(), Abort> {
        let invariants = &self.campaign.invariants;
        let within = invariants.get(&InvariantName::Converges).and_then(|i| i.within);
        let (healed, within) = (self.sim.now(), within.unwrap_or(PATIENCE));
        let serves = self.await_service(healed + within)?;
        let took = self.sim.now() - healed;
        self.recorder.run.recovery =
            if serves { Recovery::After(took) } else { Recovery::NotWithin(within) };
        self.note(if serves { "every node serves" } else { "some node still does not serve" });

        // Even a cluster that is not whole again may show what it lost.
        let reads = [InvariantName::Linearizable, InvariantName::NoLostWrite];
        if reads.iter().any(|name| invariants.contains_key(name)) {
            let status = self.run_once(Phase::Final, self.sim.now() + PATIENCE)?;
            if serves && status != Some(ExitStatus::Code(0)) {
                return Err(self.workload_failed("the final reads", status, stage::OBSERVER));
            }
        }
        if !serves {
            return Err(Abort::Inconclusive(format!(
                "the cluster did not serve within {within} of the heal"
            )));
        }
        if invariants.contains_key(&InvariantName::ReplicasAgree) {
            self.compare_replicas(self.sim.now() + within)?;
        }
        Ok(())
    }

    fn compare_replicas(&mut self, deadline: VirtualTime) -> Result<(), Abort> {
        // Replicas may lag, so they differ only if they still do when the time has run out.
        let (mut pause, mut latest) = (RETRY, BTreeMap::new());
        while self.sim.now() < deadline {
            let status = self.run_once(Phase::Replicas, deadline)?;
            let states = std::mem::take(&mut self.recorder.replicas);
            match status {
                Some(ExitStatus::Code(0)) => latest = states,
                Some(_) => latest.clear(),
                None => {}
            }
            if status == Some(ExitStatus::Code(0))
                && latest.values().all(|state| Some(state) == latest.values().next())
            {
                break;
            }
            self.advance(deadline.min(self.sim.now() + pause), |_| false)?;
            pause = (pause + RETRY).min(VirtualTime::from_secs(1));
        }
        self.recorder.run.replicas = latest;
        Ok(())
    }

    pub(super) fn conclude(mut self, cut_short: Option<String>) -> Execution {
        let feedback = self.take_feedback();
        let Recorder {
            mut run, logs, timeline, witnessed, reports, attempted, acknowledged, ..
        } = self.recorder;
        run.assertions = reports.assertions;
        let mut invariants = self.campaign.invariants.clone();
        if !run.assertions.is_empty() {
            invariants.entry(InvariantName::Assertions).or_default();
        }
        let goals = run.assertions.iter().filter_map(|(name, it)| Some((name.clone(), it.goal?)));
        let mut fired: Vec<_> = self.steps.into_iter().filter_map(|step| step.fired).collect();
        fired.sort_by_key(|fired| (fired.at, fired.step));
        let needed = self.stage.workload().min_acknowledged;
        let inconclusive = cut_short.or_else(|| {
            if acknowledged < needed {
                Some(format!(
                    "{acknowledged} operations were acknowledged, and {needed} are needed"
                ))
            } else {
                (fired.is_empty() && !self.scenario.steps.is_empty())
                    .then(|| Facts::NO_FAULT_FIRED.into())
            }
        });
        let judge = |(name, settings): (&InvariantName, _)| {
            (name.to_string(), faultgate_check::judge(*name, settings, &run))
        };
        let facts = Facts {
            trace_hash: self.sim.trace_hash(),
            history_hash: Digest::of_json(&run.history),
            logs_hash: Digest::of_json(&logs),
            virtual_time: self.sim.now(),
            stops: self.sim.stops(),
            attempted,
            acknowledged,
            fired,
            witnessed,
            convergence: if let Recovery::After(took) = run.recovery { Some(took) } else { None },
            invariants: invariants.iter().map(judge).collect(),
            goals: goals.collect(),
            inconclusive,
        };
        let details = Some(Details { history: run.history, logs, timeline });
        let opened = self.sim.opened().filter(|_| !self.campaign.system.mounts.is_empty());
        let opened = opened.map(String::from).collect();
        Execution { facts, details, feedback, failed_boot: !self.booted, opened }
    }
}
