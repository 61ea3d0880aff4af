//! Clients' requests. Any node takes one, gets it into the leader's log, and answers when it
//! applies that entry itself.

use std::io;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::machine::Command;
use crate::node::Node;
use crate::options::{Bug, Reads};
use crate::wire::{Body, Request};

pub struct Waiting {
    command: Command,
    reply: oneshot::Sender<Value>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    New,
    Submitted {
        term: u64,
        at: Instant,
    },
    /// A read, until a majority answers this round or a later one.
    Confirming {
        term: u64,
        round: u64,
    },
}

impl Node {
    pub fn on_request(&mut self, request: Request, reply: oneshot::Sender<Value>) {
        match request {
            Request::Run(command) => {
                self.waiting.push(Waiting { command, reply, stage: Stage::New })
            }
            Request::Dump => drop(reply.send(self.machine.dump())),
        }
    }

    pub fn answer(&mut self, Command { client, serial, .. }: &Command, answer: Value) {
        let asked = |w: &Waiting| w.command.client == *client && w.command.serial == *serial;
        if let Some(index) = self.waiting.iter().position(asked) {
            // The client may have left.
            drop(self.waiting.remove(index).reply.send(answer));
        }
    }

    /// Moves each request on as far as it can go.
    pub fn serve_waiting(&mut self) -> io::Result<()> {
        self.waiting.retain(|waiting| !waiting.reply.is_closed());
        let Some(leader) = self.leader else { return Ok(()) };
        let (term, leads) = (self.storage.term, self.leads());
        let retry = Duration::from_millis(self.options.retry_ms);
        // Until a leader has applied an entry of its own, it may be behind its predecessor.
        let reads_here = leads
            && self.options.reads == Reads::Leader
            && self.storage.position(self.applied).is_some_and(|at| at.term == term);

        let mut submit = Vec::new();
        for mut waiting in std::mem::take(&mut self.waiting) {
            let due = match waiting.stage {
                Stage::New => true,
                Stage::Submitted { term: then, at } => {
                    then != term || !leads && at.elapsed() >= retry
                }
                Stage::Confirming { term: then, .. } => then != term,
            };
            if due && reads_here && waiting.command.operation.is_read() {
                self.wanted_round = self.round + 1;
                waiting.stage = Stage::Confirming { term, round: self.wanted_round };
            } else if due {
                waiting.stage = Stage::Submitted { term, at: Instant::now() };
                submit.push(waiting.command.clone());
            }
            match waiting.stage {
                Stage::Confirming { round, .. } if self.still_leads(round) => {
                    drop(waiting.reply.send(self.machine.execute(&waiting.command.operation)));
                }
                _ => self.waiting.push(waiting),
            }
        }
        for command in submit {
            if leads {
                self.propose(Some(command))?;
            } else {
                self.send(leader, Body::Forward { command });
            }
        }
        Ok(())
    }

    fn still_leads(&self, round: u64) -> bool {
        let leased = |since: SystemTime| SystemTime::now() < since + self.options.lease();
        self.majority(|progress| {
            progress.answered_round >= round
                || self.options.bug == Bug::StaleLeaseRead
                    && progress.lease_from.is_some_and(leased)
        })
    }
}
