//! The scheduler keeps the run queue and picks the next thread. A thread whose call has to wait is
//! *parked* until something wakes it.

use faultgate_corpus::profile::log_uniform;

use crate::model::id::{ObjectId, Tid};
use crate::model::object::Watcher;
use crate::model::thread::{CallState, NextAction, ThreadState, WaitReason};
use crate::model::timer::Timer;
use crate::sim::Sim;

/// A thread that could go on is preempted at one in this many scheduling points. Switching more
/// often explores little more, and costs the real machine's caches.
const PREEMPT_ONE_IN: u64 = 16;
/// On a host with slow threads, one thread in this many is slow. A race needs one side to lag while
/// the other does not.
const SLOW_ONE_IN: u64 = 3;
/// There, a slow thread lags at one in this many turns, and any other at one in that many.
const LAG_ONE_IN: (u64, u64) = (8, 256);
/// The shortest lag is this fraction of the longest.
const LAG_RANGE: u64 = 32;

impl Sim {
    pub(crate) fn pick(&mut self) -> Option<Tid> {
        self.current = match self.runnable[..] {
            [] => return None,
            [only] => only,
            _ if self.runnable.contains(&self.current) && !self.rng.chance(1, PREEMPT_ONE_IN) => {
                self.current
            }
            _ => *self.rng.pick(&self.runnable),
        };
        Some(self.current)
    }

    /// How many times in a row, up to `most`, the current thread would be picked among others.
    pub(crate) fn picks_to_come(&self, most: usize) -> usize {
        let mut rng = self.rng.clone();
        (0..most).take_while(|_| !rng.chance(1, PREEMPT_ONE_IN)).count()
    }

    /// Call this on a thread that has been picked. If it returns true, the thread misses its turn
    /// and waits, as if for a processor.
    pub(crate) fn lag(&mut self, tid: Tid) -> bool {
        if self.stall(tid) {
            return true;
        }
        let host = self.threads[tid].host;
        let Some(longest) = self.longest_lag(host) else { return false };
        let (thread, rng) = (&mut self.threads[tid], &mut self.rng);
        let is_slow = *thread.is_slow.get_or_insert_with(|| rng.chance(1, SLOW_ONE_IN));
        if !rng.chance(1, if is_slow { LAG_ONE_IN.0 } else { LAG_ONE_IN.1 }) {
            return false;
        }
        let length = log_uniform(rng, longest.div_ceil(LAG_RANGE), longest);
        self.hold_back(tid, length);
        self.thread_has_lagged(host);
        true
    }

    /// Keeps a runnable thread from running for so long.
    pub(super) fn hold_back(&mut self, tid: Tid, length: u64) {
        self.threads[tid].lags_until = self.now + length;
        self.timers.set(self.now + length, Timer::EndLag);
        self.withdraw(tid);
        self.enqueue(tid);
    }

    /// Puts a thread that waits for nothing in the run queue, unless it is frozen.
    pub(crate) fn enqueue(&mut self, tid: Tid) {
        let thread = &mut self.threads[tid];
        let lags = self.now < thread.lags_until;
        if lags || self.hosts[thread.host.0].paused || self.processes[thread.pid].stopped {
            thread.state = ThreadState::Frozen;
        } else {
            thread.state = ThreadState::Runnable;
            self.runnable.push(tid);
        }
    }

    /// Call this after a pause, a stop signal or a lag has begun or ended.
    pub(crate) fn refreeze(&mut self) {
        for tid in self
            .threads
            .ids_where(|t| matches!(t.state, ThreadState::Runnable | ThreadState::Frozen))
        {
            self.withdraw(tid);
            self.enqueue(tid);
        }
    }

    pub(crate) fn park(&mut self, tid: Tid, on: WaitReason) {
        self.withdraw(tid);
        match &on {
            WaitReason::Object(id) => {
                self.objects[*id].watchers.push(Watcher::Thread(tid));
                self.pin(tid, *id);
            }
            WaitReason::Objects(ids) => {
                ids.iter().for_each(|&id| self.objects[id].watchers.push(Watcher::Thread(tid)));
            }
            _ => {}
        }
        self.threads[tid].state = ThreadState::Parked { on, timer: None };
        self.set_wake_timer(tid);
    }

    /// Keeps an object open until the thread's call ends.
    pub(crate) fn pin(&mut self, tid: Tid, id: ObjectId) {
        if self.threads[tid].call.pinned.replace(id).is_none() {
            self.objects[id].holders += 1;
        }
    }

    pub(crate) fn unpin(&mut self, tid: Tid) {
        if let Some(id) = self.threads[tid].call.pinned.take() {
            self.release(id);
        }
    }

    /// Also moves the timer after the host's clock was changed.
    pub(super) fn set_wake_timer(&mut self, tid: Tid) {
        let thread = &mut self.threads[tid];
        if let (ThreadState::Parked { timer, .. }, Some(deadline)) =
            (&mut thread.state, thread.call.deadline)
        {
            self.timers.cancel(timer.take());
            let at = self.hosts[thread.host.0].clock.when(deadline);
            *timer = Some(self.timers.set(at, Timer::Wake(tid)));
        }
    }

    /// Takes a thread out of the run queue, or out of whatever it waits in.
    pub(crate) fn withdraw(&mut self, tid: Tid) {
        match std::mem::replace(&mut self.threads[tid].state, ThreadState::Finished) {
            ThreadState::Runnable => self.runnable.retain(|&other| other != tid),
            ThreadState::Parked { on, timer } => {
                self.timers.cancel(timer);
                match on {
                    WaitReason::Object(id) => self.unwatch(id, Watcher::Thread(tid)),
                    WaitReason::Objects(ids) => {
                        ids.into_iter().for_each(|id| self.unwatch(id, Watcher::Thread(tid)));
                    }
                    WaitReason::Futex(key) => self.futexes.leave(key, tid),
                    _ => {}
                }
            }
            ThreadState::Frozen | ThreadState::Finished => {}
        }
    }

    /// Lets a parked thread try its call again.
    pub(crate) fn wake(&mut self, tid: Tid) {
        if self
            .threads
            .get(tid)
            .is_some_and(|thread| matches!(thread.state, ThreadState::Parked { .. }))
        {
            self.withdraw(tid);
            self.enqueue(tid);
        }
    }

    /// Ends a parked thread's call with a result.
    pub(crate) fn complete(&mut self, tid: Tid, result: i64) {
        if let Some(thread) = self.threads.get_mut(tid) {
            thread.next = NextAction::Return(result);
            self.wake(tid);
        }
    }

    pub(crate) fn wake_if(&mut self, tid: Tid, waits: impl Fn(&WaitReason) -> bool) {
        if matches!(&self.threads[tid].state, ThreadState::Parked { on, .. } if waits(on)) {
            self.wake(tid);
        }
    }

    pub(crate) fn end_call(&mut self, tid: Tid) {
        self.unpin(tid);
        self.threads[tid].call = CallState::default();
    }
}
