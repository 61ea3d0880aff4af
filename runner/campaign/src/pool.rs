//! Runs a plan's scenarios on several workers at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Record, Slot};
use faultgate_policies::Planned;
use faultgate_sim::Abort;

use crate::{Execution, Image, Job};

/// Why a campaign stopped before its plan was done.
#[derive(Debug)]
pub struct Halt {
    pub slot: Slot,
    pub abort: Abort,
}

pub struct Pool<'a> {
    pub campaign: &'a Campaign,
    pub image: &'a Image,
    pub jobs: usize,
}

impl Pool<'_> {
    /// Gives each record as it comes, in no fixed order, with its details if they are asked for.
    pub fn run(
        &self,
        plan: &[Planned],
        details: bool,
        mut done: impl FnMut(Record, Option<faultgate_corpus::record::Details>),
    ) -> Result<(), Halt> {
        let (next, first_core) = (AtomicUsize::new(0), faultgate_sim::current_core());
        let (sender, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for lane in 0..self.jobs.min(plan.len()) {
                let (next, sender) = (&next, sender.clone());
                scope.spawn(move || {
                    while let Some(planned) = plan.get(next.fetch_add(1, Relaxed)) {
                        let job = Job::new(self.campaign, &planned.scenario, self.image);
                        let result = Job { details, core: first_core + lane, ..job }.run();
                        let result = result.and_then(|execution| self.admit(planned, execution));
                        if result.is_err() {
                            next.store(plan.len(), Relaxed);
                        }
                        sender.send((planned, result)).expect("the receiver outlives the lanes");
                    }
                });
            }
            drop(sender);
            let mut halts = Vec::new();
            for (Planned { slot, scenario }, result) in results {
                match result {
                    Ok(Execution { facts, details, .. }) => {
                        done(Record { slot: *slot, scenario: scenario.digest(), facts }, details);
                    }
                    Err(abort) => halts.push(Halt { slot: *slot, abort }),
                }
            }
            halts.into_iter().min_by_key(|halt| halt.slot).map_or(Ok(()), Err)
        })
    }

    /// A cluster that cannot boot on values that the team ships is not worth more scenarios.
    fn admit(&self, planned: &Planned, execution: Execution) -> Result<Execution, Abort> {
        let config = &planned.scenario.config;
        if !execution.failed_boot || self.campaign.probes_in(config).next().is_some() {
            return Ok(execution);
        }
        let values: Vec<_> =
            config.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let with =
            if values.is_empty() { String::new() } else { format!("\n  with{}", values.concat()) };
        Err(Abort::Inconclusive(execution.facts.inconclusive.unwrap_or_default() + &with))
    }
}
