//! Pacing of loops that never rest.
//!
//! A server that retries without a pause does so as fast as the machine allows. Computation is free
//! here, so that would be up to a hundred thousand tries in a virtual second, which all test the
//! same. After a while its thread therefore wakes late, and its connections take longer to open, as
//! they would on a busy machine.

use faultgate_corpus::VirtualTime;

use crate::model::id::Tid;
use crate::sim::Sim;
use crate::spec::HostId;

/// A thread may be this many rounds ahead of the pace.
const FREE_ROUNDS: u64 = 2_000;
/// A new connection counts as this many rounds, of its host.
const ROUNDS_PER_CONNECTION: u64 = 20;
/// Some connections are never late, or a loop with a short timeout would not connect again.
const PROMPT_ONE_IN: u64 = 4;
/// A transfer of so many bytes is work, and pays for a round.
const BULK: i64 = 4_096;

/// `Pace` holds the arguments of [`Sim::pace_loops`], and when the pacing ends.
#[derive(Default)]
pub(crate) struct Pace {
    pub(super) period: u64,
    length: u64,
    until: u64,
    pub(super) nodes: Vec<HostId>,
    /// See [`Sim::reprinter`].
    pub(super) reprinter: Option<String>,
}

impl Sim {
    /// For `length`, a thread that keeps finding events at once gets one round in each `period`.
    /// A thread on one of `nodes` is also held back if it keeps printing the same.
    pub fn pace_loops(&mut self, period: VirtualTime, length: VirtualTime, nodes: Vec<HostId>) {
        let (period, length) = (period.0, length.0);
        self.pace = Pace { period, length, until: self.now + length, nodes, reprinter: None };
    }

    /// Lets the pace last for its whole length from now on.
    pub fn renew_pace(&mut self) {
        self.pace.until = self.now + self.pace.length;
    }

    fn period(&self) -> Option<u64> {
        Some(self.pace.period).filter(|_| self.now < self.pace.until)
    }

    /// How much longer than usual the connection takes that this host opens now.
    pub(crate) fn pace_connection(&mut self, host: HostId) -> u64 {
        let Some(period) = self.period() else { return 0 };
        let paced_until = self.network.paced_until.entry(host).or_default();
        let late = advance(paced_until, self.now, period, (ROUNDS_PER_CONNECTION, FREE_ROUNDS));
        late.filter(|_| !self.rng.chance(1, PROMPT_ONE_IN)).unwrap_or(0)
    }

    /// Call this with the result of each call that the supervisor has handled.
    pub(crate) fn keep_pace(&mut self, tid: Tid, number: i64, result: i64) {
        use libc::*;
        let Some(period) = self.period() else { return };
        let thread = &mut self.threads[tid];
        #[expect(non_upper_case_globals)]
        match number {
            SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_poll | SYS_ppoll
            | SYS_select | SYS_pselect6
                if result > 0 =>
            {
                let late = advance(&mut thread.paced_until, self.now, period, (1, FREE_ROUNDS));
                late.into_iter().for_each(|length| self.hold_back(tid, length));
            }
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_write | SYS_writev
            | SYS_sendto | SYS_sendmsg | SYS_pwrite64 | SYS_sendfile | SYS_splice
                if result >= BULK =>
            {
                thread.paced_until = thread.paced_until.saturating_sub(period);
            }
            _ => {}
        }
    }
}

/// Counts some rounds. Returns their length at the pace, if the loop is then more than `free`
/// rounds ahead of it.
pub(super) fn advance(
    paced_until: &mut u64,
    now: u64,
    pace: u64,
    (rounds, free): (u64, u64),
) -> Option<u64> {
    let (due, last_free) = (now.max(*paced_until) + rounds * pace, now + free * pace);
    // Loops that run side by side leave no debt behind.
    *paced_until = due.min(last_free + rounds * pace);
    (due > last_free).then_some(rounds * pace)
}
