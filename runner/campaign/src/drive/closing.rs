//! What follows the heal: convergence, the final reads, and judging the run.

use std::collections::BTreeMap;
use std::mem::take;

use faultgate_corpus::campaign::{CommandLine, InvariantName};
use faultgate_corpus::history::{Checked, Recovery};
use faultgate_corpus::record::{Details, Facts};
use faultgate_corpus::{Digest, NodeId, VirtualTime};
use faultgate_sim::{Abort, ExitStatus};
use faultgate_workload::Phase;

use super::recorder::{Recorder, Speaker};
use super::{Driver, Execution, PATIENCE, RETRY, stage};

const HISTORY_FILE: &str = "history.jsonl";

impl Driver<'_> {
    pub(super) fn close(&mut self) -> Result<(), Abort> {
        let invariants = self.campaign.invariants_of(self.scenario);
        let within = invariants.get(&InvariantName::Converges).and_then(|i| i.within);
        let (healed, within) = (self.sim.now(), within.unwrap_or(PATIENCE));
        self.recorder.run.healed = Some(healed);
        let serves = self.converge(within)?;
        let took = self.sim.now() - healed;
        self.recorder.run.recovery =
            if serves { Recovery::After(took) } else { Recovery::NotWithin(within) };
        self.note(if serves { "every node serves" } else { "some node still does not serve" });

        // Even a cluster that is not whole again may show what it lost.
        let mut doubt = (!serves).then(|| {
            Abort::Inconclusive(format!("the cluster did not serve within {within} of the heal"))
        });
        if invariants.keys().any(|name| name.judges_history()) {
            let status = self.run_once(Phase::Final, self.sim.now() + PATIENCE)?;
            if serves && status != Some(ExitStatus::Code(0)) {
                doubt = Some(self.workload_failed("the final reads", status, stage::OBSERVER));
            }
        }
        if doubt.is_none() && invariants.contains_key(&InvariantName::ReplicasAgree) {
            self.compare_replicas(self.sim.now() + within)?;
        }
        // Last, so that a checker can change nothing that another invariant sees.
        if let Some(line) = invariants.get(&InvariantName::Checker).and_then(|i| i.command.as_ref())
        {
            self.ask_checker(line)?;
        }
        doubt.map_or(Ok(()), Err)
    }

    fn converge(&mut self, within: VirtualTime) -> Result<bool, Abort> {
        let healed = self.sim.now();
        if let Some(rescue) = self.campaign.system.rescue.as_ref().filter(|it| it.after < within) {
            if self.await_service(healed + rescue.after)? {
                return Ok(true);
            }
            self.rescue(rescue.unless.as_ref())?;
        }
        self.await_service(healed + within)
    }

    fn compare_replicas(&mut self, deadline: VirtualTime) -> Result<(), Abort> {
        // Replicas may lag, so they differ only if they still do when the time has run out.
        let (mut pause, mut latest) = (RETRY, BTreeMap::new());
        while self.sim.now() < deadline {
            let status = self.run_once(Phase::Replicas, deadline)?;
            let states = take(&mut self.recorder.replicas);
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

    fn ask_checker(&mut self, line: &CommandLine) -> Result<(), Abort> {
        let lines = self.recorder.run.history.iter();
        let history = lines.map(|event| format!("{}\n", serde_json::json!(event))).collect();
        let host = self.stage.observer();
        self.sim.set_config(host, &[(HISTORY_FILE.into(), history)].into())?;
        let mut command = self.stage.helper(line, Phase::Final, 0, NodeId(0))?;
        command.env.insert("FAULTGATE_HISTORY".into(), format!("/config/{HISTORY_FILE}"));
        let guest = self.spawn(host, &command, Speaker::Checker)?;
        self.recorder.run.checked =
            Some(match self.await_exit(guest, self.sim.now() + PATIENCE)? {
                Some(ExitStatus::Code(0)) => Checked::Answered(take(&mut self.recorder.answer)),
                status => Checked::Failed(
                    self.workload_failed("the checker", status, stage::OBSERVER).to_string(),
                ),
            });
        Ok(())
    }

    pub(super) fn conclude(mut self, cut_short: Option<String>) -> Execution {
        let (feedback, lanes) = (self.take_feedback(), self.lanes());
        let Recorder {
            mut run, logs, timeline, witnessed, reports, attempted, acknowledged, ..
        } = self.recorder;
        run.assertions = reports.assertions;
        let mut invariants = self.campaign.invariants_of(self.scenario);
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
            invariants: faultgate_check::judge_all(&invariants, &run),
            goals: goals.collect(),
            inconclusive,
        };
        let details = Some(Details { history: run.history, logs, timeline, lanes });
        let opened = self.sim.opened().filter(|_| !self.campaign.system.mounts.is_empty());
        let opened = opened.map(String::from).collect();
        Execution {
            facts,
            details,
            feedback,
            failed_boot: !self.booted,
            opened,
            shortcuts: self.sim.shortcuts(),
        }
    }
}
