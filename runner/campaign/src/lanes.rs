//! Runs jobs on several workers at once, each lane on a core of its own.

use std::collections::BTreeMap;
use std::sync::mpsc;

use faultgate_sim::Abort;

use crate::{Execution, Job};

/// A source of jobs, which may depend on how earlier ones went.
pub(crate) trait Work {
    type Ticket: Send;

    /// `None` while nothing can start. The work is over once nothing runs either.
    fn next(&mut self) -> Option<(Self::Ticket, Job)>;

    /// Results come in no fixed order.
    fn done(&mut self, ticket: Self::Ticket, result: Result<Execution, Abort>);
}

pub(crate) fn run(lanes: usize, work: &mut impl Work) {
    let first_core = faultgate_sim::current_core();
    let mut free: Vec<_> = (first_core..first_core + lanes).rev().collect();
    let (sender, results) = mpsc::channel();
    std::thread::scope(|scope| {
        loop {
            while let Some(&core) = free.last()
                && let Some((ticket, job)) = work.next()
            {
                free.pop();
                let sender = sender.clone();
                scope.spawn(move || sender.send((core, ticket, Job { core, ..job }.run())).ok());
            }
            if free.len() == lanes {
                return;
            }
            let (core, ticket, result) = results.recv().expect("a sender is held here");
            free.push(core);
            work.done(ticket, result);
        }
    });
}

struct Batch {
    jobs: std::iter::Enumerate<std::vec::IntoIter<Job>>,
    results: BTreeMap<usize, Result<Execution, Abort>>,
}

impl Work for Batch {
    type Ticket = usize;

    fn next(&mut self) -> Option<(usize, Job)> {
        self.jobs.next()
    }

    fn done(&mut self, index: usize, result: Result<Execution, Abort>) {
        self.results.insert(index, result);
    }
}

impl Job {
    /// Runs the jobs at once, and answers in their order.
    pub fn run_together(jobs: Vec<Self>) -> Vec<Result<Execution, Abort>> {
        Self::run_on(jobs.len(), jobs)
    }

    /// Runs the jobs on so many lanes, and answers in their order.
    pub fn run_on(lanes: usize, jobs: Vec<Self>) -> Vec<Result<Execution, Abort>> {
        let mut batch = Batch { jobs: jobs.into_iter().enumerate(), results: BTreeMap::new() };
        run(lanes, &mut batch);
        batch.results.into_values().collect()
    }
}
