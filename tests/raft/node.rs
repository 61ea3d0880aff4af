//! Raft: elections, replication and snapshots, for a fixed set of nodes.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, SystemTime};

use faultgate_corpus::Rng;
use tokio::time::Instant;

use crate::machine::{Command, Machine};
use crate::options::{Bug, LogLevel, Options};
use crate::requests::Waiting;
use crate::storage::Storage;
use crate::wire::{Body, Entry, Message, Position, Snapshot};

enum Role {
    Follower,
    Candidate { votes: BTreeSet<usize> },
    Leader,
}

/// What a leader knows of a follower.
#[derive(Clone, Default)]
pub struct Progress {
    /// The index after which to send entries.
    prev: u64,
    matched: u64,
    told_commit: u64,
    sent_round: u64,
    sent_at: Option<SystemTime>,
    pub answered_round: u64,
    /// When a message that it has answered was sent.
    pub lease_from: Option<SystemTime>,
}

pub struct Node {
    pub options: &'static Options,
    pub id: usize,
    pub storage: Storage,
    pub machine: Machine,
    pub leader: Option<usize>,
    pub applied: u64,
    pub round: u64,
    /// Followers that were last sent an earlier round than this are due another, for a read.
    pub wanted_round: u64,
    pub waiting: Vec<Waiting>,
    pub outbox: Vec<(usize, Message)>,
    /// Of the next heartbeat or election.
    pub deadline: Instant,
    heard_leader: Instant,
    role: Role,
    commit: u64,
    progress: Vec<Progress>,
    rng: Rng,
}

impl Node {
    pub fn open(options: &'static Options, id: usize, rng: Rng) -> io::Result<Self> {
        let (storage, Snapshot { at, machine }) = Storage::open(options)?;
        println!(
            "{} of {} has entries to {}",
            options.node,
            options.cluster_name,
            storage.last().index
        );
        println!("follower in term {}", storage.term);
        let mut node = Self {
            options,
            id,
            storage,
            machine,
            leader: None,
            applied: at.index,
            round: 0,
            wanted_round: 0,
            waiting: Vec::new(),
            outbox: Vec::new(),
            deadline: Instant::now(),
            heard_leader: Instant::now(),
            role: Role::Follower,
            commit: at.index,
            progress: Vec::new(),
            rng,
        };
        node.put_off_election();
        Ok(node)
    }

    pub fn leads(&self) -> bool {
        matches!(self.role, Role::Leader)
    }

    /// Whether this leader and the followers that pass the test are a majority.
    pub fn majority(&self, test: impl Fn(&Progress) -> bool) -> bool {
        1 + self.peers().filter(|&peer| test(&self.progress[peer])).count() >= self.quorum()
    }

    pub fn send(&mut self, to: usize, body: Body) {
        self.outbox.push((to, Message { term: self.storage.term, from: self.id, body }));
    }

    pub fn on_deadline(&mut self) -> io::Result<()> {
        if self.leads() {
            return self.heartbeat();
        }
        self.storage.save_vote(self.storage.term + 1, Some(self.id))?;
        (self.role, self.leader) = (Role::Candidate { votes: BTreeSet::new() }, None);
        println!("candidate in term {}", self.storage.term);
        self.put_off_election();
        let last = self.storage.last();
        self.peers().for_each(|peer| self.send(peer, Body::RequestVote { last }));
        self.count_vote(self.id)
    }

    pub fn on_message(&mut self, Message { term, from, body }: Message) -> io::Result<()> {
        // A lease rests on the followers' promise to elect nobody while it runs.
        if self.options.bug == Bug::StaleLeaseRead
            && matches!(body, Body::RequestVote { .. })
            && self.heard_leader.elapsed() < self.options.lease()
        {
            return Ok(());
        }
        if term > self.storage.term {
            self.storage.save_vote(term, None)?;
            self.follow(None);
        }
        if term < self.storage.term {
            if matches!(body, Body::Append { .. } | Body::Install { .. }) {
                self.send(from, Body::Outdated);
            }
            return Ok(());
        }
        match body {
            Body::RequestVote { last } => self.vote(from, last)?,
            Body::Vote { granted: true } => self.count_vote(from)?,
            Body::Append { round, prev, entries, commit } => {
                self.follow(Some(from));
                let answer = self.accept(round, prev, entries, commit)?;
                self.send(from, answer);
            }
            Body::Install { round, snapshot } => {
                self.follow(Some(from));
                let matched = snapshot.at.index;
                if matched > self.applied {
                    self.storage.install(&snapshot)?;
                    println!("installed a snapshot at {matched}");
                    (self.machine, self.applied) = (snapshot.machine, matched);
                    self.commit_to(matched)?;
                }
                self.send(from, Body::Accepted { round, matched });
            }
            Body::Accepted { round, matched } if self.leads() => {
                let progress = self.answered(from, round);
                progress.matched = progress.matched.max(matched);
                progress.prev = progress.prev.max(matched);
                self.advance_commit()?;
            }
            Body::Rejected { round, retry_after } if self.leads() => {
                let progress = self.answered(from, round);
                progress.prev = progress.prev.min(retry_after);
            }
            Body::Forward { command } if self.leads() => self.propose(Some(command))?,
            _ => {}
        }
        Ok(())
    }

    pub fn propose(&mut self, command: Option<Command>) -> io::Result<()> {
        let at = Position { term: self.storage.term, index: self.storage.last().index + 1 };
        self.storage.append(vec![Entry { at, command }])?;
        self.advance_commit()
    }

    /// Sends news to each follower that has answered its last message. Heartbeats repair losses.
    pub fn replicate(&mut self) -> io::Result<()> {
        if !self.leads() {
            return Ok(());
        }
        for peer in self.peers() {
            let progress = &self.progress[peer];
            let news = progress.prev < self.storage.last().index
                || progress.told_commit < self.commit
                || progress.sent_round < self.wanted_round;
            if news && progress.answered_round == progress.sent_round {
                self.update(peer)?;
            }
        }
        Ok(())
    }

    fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        let id = self.id;
        (0..self.options.nodes.len()).filter(move |&peer| peer != id)
    }

    fn quorum(&self) -> usize {
        self.options.nodes.len() / 2 + 1
    }

    fn put_off_election(&mut self) {
        let least = self.options.election_ms;
        self.deadline = Instant::now() + Duration::from_millis(self.rng.within(least..=2 * least));
    }

    fn follow(&mut self, leader: Option<usize>) {
        if leader.is_some() {
            self.heard_leader = Instant::now();
        }
        // A mere higher term does not put off an election, or a node that cannot win would
        // keep those that can from trying.
        if leader.is_some() || self.leads() {
            self.put_off_election();
        }
        if !matches!(self.role, Role::Follower) || leader != self.leader {
            println!("follower in term {}", self.storage.term);
        }
        (self.role, self.leader) = (Role::Follower, leader);
    }

    fn vote(&mut self, candidate: usize, last: Position) -> io::Result<()> {
        let up_to_date = match self.options.bug {
            Bug::VoteIgnoresIndex => last.term >= self.storage.last().term,
            _ => last >= self.storage.last(),
        };
        let granted = up_to_date && self.storage.vote.is_none_or(|vote| vote == candidate);
        if granted {
            self.storage.save_vote(self.storage.term, Some(candidate))?;
            self.put_off_election();
        }
        self.send(candidate, Body::Vote { granted });
        Ok(())
    }

    fn count_vote(&mut self, voter: usize) -> io::Result<()> {
        let Role::Candidate { votes } = &mut self.role else { return Ok(()) };
        votes.insert(voter);
        if votes.len() < self.quorum() {
            return Ok(());
        }
        (self.role, self.leader) = (Role::Leader, Some(self.id));
        println!("leader in term {}", self.storage.term);
        let progress = Progress { prev: self.storage.last().index, ..Progress::default() };
        self.progress = vec![progress; self.options.nodes.len()];
        self.propose(None)?;
        self.heartbeat()
    }

    fn heartbeat(&mut self) -> io::Result<()> {
        self.deadline = Instant::now() + Duration::from_millis(self.options.heartbeat_ms);
        self.peers().try_for_each(|peer| self.update(peer))
    }

    fn update(&mut self, peer: usize) -> io::Result<()> {
        self.round += 1;
        let (round, commit) = (self.round, self.commit);
        let progress = &mut self.progress[peer];
        (progress.sent_round, progress.told_commit) = (round, commit);
        progress.sent_at = Some(SystemTime::now());
        let body = match self.storage.position(progress.prev) {
            Some(prev) => {
                let batch =
                    self.storage.after(prev.index).iter().take(self.options.max_batch.get());
                Body::Append { round, prev, entries: batch.cloned().collect(), commit }
            }
            None => Body::Install { round, snapshot: self.storage.snapshot()? },
        };
        self.send(peer, body);
        Ok(())
    }

    fn answered(&mut self, peer: usize, round: u64) -> &mut Progress {
        let progress = &mut self.progress[peer];
        progress.answered_round = progress.answered_round.max(round);
        if round == progress.sent_round {
            progress.lease_from = progress.sent_at;
        }
        progress
    }

    fn accept(
        &mut self,
        round: u64,
        prev: Position,
        mut entries: Vec<Entry>,
        commit: u64,
    ) -> io::Result<Body> {
        // What the snapshot covers is committed, so every leader has the same.
        let known = |at: Position| at.index < self.storage.base.index || self.storage.holds(at);
        if !known(prev) {
            let last = self.storage.last().index;
            let retry_after =
                if prev.index > last { last } else { self.applied.min(prev.index - 1) };
            return Ok(Body::Rejected { round, retry_after });
        }
        let matched = prev.index + entries.len() as u64;
        entries.retain(|entry| !known(entry.at));
        if let Some(first) = entries.first() {
            assert!(first.at.index > self.applied, "the leader overwrites a committed entry");
            self.storage.append(entries)?;
        }
        let commit = commit.min(matched);
        if commit > self.commit || commit < self.commit && self.options.bug == Bug::CommitGoesBack {
            self.commit_to(commit)?;
        }
        Ok(Body::Accepted { round, matched })
    }

    fn advance_commit(&mut self) -> io::Result<()> {
        // A majority holding an older term's entry does not keep a later leader from replacing it.
        let counts = |at: &Position| {
            (at.term == self.storage.term || self.options.bug == Bug::CommitOldTerm)
                && self.majority(|progress| progress.matched >= at.index)
        };
        let open = self.storage.after(self.applied).iter().map(|entry| entry.at);
        open.rev().find(counts).map_or(Ok(()), |at| self.commit_to(at.index))
    }

    fn commit_to(&mut self, commit: u64) -> io::Result<()> {
        self.commit = commit;
        println!("commit {commit}");
        let snapshot_early = self.options.bug == Bug::SnapshotIndexAhead;
        while self.applied < commit {
            let Entry { at, command } = self.storage.after(self.applied)[0].clone();
            if snapshot_early {
                self.snapshot_if_due(at)?;
            }
            let deduplicate = self.options.bug != Bug::RetryAppliedTwice;
            if let Some(command) = command
                && let Some(answer) = self.machine.apply(&command, deduplicate)
            {
                self.answer(&command, answer);
            }
            self.applied = at.index;
            if self.options.log_level == LogLevel::Debug {
                println!("applied entry {} of term {}", at.index, at.term);
            }
            if !snapshot_early {
                self.snapshot_if_due(at)?;
            }
        }
        Ok(())
    }

    fn snapshot_if_due(&mut self, at: Position) -> io::Result<()> {
        if at.index - self.storage.base.index >= self.options.snapshot_every {
            self.storage.compact(&Snapshot { at, machine: self.machine.clone() })?;
            println!("took a snapshot at {}", at.index);
        }
        Ok(())
    }
}
