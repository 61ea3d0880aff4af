//! Turns. In one turn, either a thread's system call is handled, or the thread leaves its call and
//! runs to its next stop.

use std::io::ErrorKind;

use crate::model::id::Tid;
use crate::model::thread::{NextAction, WaitReason};
use crate::os::memory::Errno;
use crate::os::ptrace::Stop;
use crate::os::timestamp;
use crate::sim::Sim;
use crate::spec::{Abort, ExitStatus};
use crate::syscall::{Reply, SyscallError, table};

/// Virtual nanoseconds that a stop costs, and a clock read. They make polling loops end.
pub const STOP_COST: u64 = 2_000;
const READ_COST: u64 = 200;
/// Clock reads after which a thread has to yield.
pub const READS_PER_TURN: u64 = 2_000;

impl Sim {
    pub(super) fn turn(&mut self, tid: Tid) -> Result<(), Abort> {
        match self.threads[tid].next {
            NextAction::Dispatch => self.dispatch(tid),
            NextAction::Return(result) => self.leave_call(tid, result, false),
            NextAction::Interrupted { restartable } => {
                self.leave_call(tid, -i64::from(libc::EINTR), restartable)
            }
        }
    }

    fn dispatch(&mut self, tid: Tid) -> Result<(), Abort> {
        let call = self.trapped_call(tid);
        self.open_guards(tid, |guarded| call.args.iter().any(|it| guarded.contains(it)))?;
        let next = match self.handle(&call) {
            Ok(Reply::Return(result)) => NextAction::Return(result),
            Err(SyscallError::Errno(Errno(errno))) => NextAction::Return(-i64::from(errno)),
            Err(SyscallError::Abort(abort)) => return Err(abort),
            Ok(Reply::Native) if self.threads[tid].tracee.holds_call() && !self.signalled(tid) => {
                self.trace_call(tid, 0);
                self.end_call(tid);
                return self.run(tid, 0);
            }
            Ok(Reply::Native) => {
                NextAction::Return(self.threads[tid].tracee.invoke(call.number, &call.args)?)
            }
            Ok(Reply::Park { on, restartable }) => {
                if matches!(on, WaitReason::Device | WaitReason::Vfork) || !self.signalled(tid) {
                    self.park(tid, on);
                    return Ok(());
                }
                NextAction::Interrupted { restartable }
            }
            Ok(Reply::Hold) => {
                self.held = Some(tid);
                return Ok(());
            }
            Ok(Reply::Handled) => return Ok(()),
        };
        // The call may have killed its own process.
        if let Some(thread) = self.threads.get_mut(tid) {
            thread.next = next;
            if let NextAction::Return(result) = thread.next {
                self.keep_pace(tid, call.number, result);
            }
        }
        Ok(())
    }

    fn trace_call(&mut self, tid: Tid, result: i64) {
        let name = table::name(self.threads[tid].tracee.regs.orig_rax as i64).unwrap_or("run");
        self.trace_event(tid, name, result);
    }

    fn leave_call(&mut self, tid: Tid, result: i64, restartable: bool) -> Result<(), Abort> {
        self.trace_call(tid, result);
        let interrupted = matches!(self.threads[tid].next, NextAction::Interrupted { .. });
        if !interrupted {
            self.threads[tid].call.mask = None;
        }
        let Some(info) = self.take_signal(tid) else {
            if interrupted {
                // Another thread took the signal first.
                self.threads[tid].next = NextAction::Dispatch;
                return Ok(());
            }
            self.end_call(tid);
            self.look_for_shortcut(tid, result)?;
            self.threads[tid].tracee.set_result(result)?;
            return self.run(tid, 0);
        };
        if self.enter_handler(tid, info, result, restartable)? {
            self.run(tid, info.signal)?;
        }
        Ok(())
    }

    /// Lets the thread run, with a signal unless it is 0, until it stands at a scheduling point.
    fn run(&mut self, tid: Tid, mut signal: i32) -> Result<(), Abort> {
        loop {
            let stop = self.run_to_stop(tid, signal)?;
            let thread = &mut self.threads[tid];
            let pid = thread.pid;
            match stop {
                Stop::Call => {
                    let yielded = thread.tracee.regs.orig_rax == libc::SYS_sched_yield as u64;
                    thread.yields = if yielded { thread.yields.saturating_add(1) } else { 0 };
                    (thread.next, thread.spins) = (NextAction::Dispatch, 0);
                    return Ok(());
                }
                Stop::Spinning => return self.put_spinner_to_sleep(tid),
                Stop::Signal(libc::SIGSEGV) if self.finish_timestamp(tid)? => return Ok(()),
                Stop::Signal(raised) if self.handles_fault(tid, raised) => signal = raised,
                Stop::Died { signal: Some(libc::SIGKILL) } => {
                    return Err(Abort::Watchdog("a guest was killed from outside".into()));
                }
                Stop::Signal(raised) | Stop::Died { signal: Some(raised) } => {
                    if !crate::model::signal::is_fault(raised) {
                        let why = format!("a guest got signal {raised} from outside");
                        return Err(Abort::Watchdog(why));
                    }
                    return self.end_process(pid, ExitStatus::Signal(raised as u8));
                }
                other => return Err(Abort::Supervisor(format!("a guest stopped with {other:?}"))),
            }
        }
    }

    fn run_to_stop(&mut self, tid: Tid, signal: i32) -> Result<Stop, Abort> {
        self.offer_shortcuts(tid);
        self.watch_busy_loop(tid)?;
        let thread = &self.threads[tid];
        let (pid, host) = (thread.pid, thread.host);
        let clock = &self.hosts[host.0].clock;
        let offsets = clock.offsets(self.now, self.processes[pid].cpu, thread.cpu);
        self.page.fill(clock.monotonic(self.now), clock.scale(READ_COST), READS_PER_TURN, offsets);
        if signal != 0
            && let Some(stop) = self.build_frame(tid, signal)?
        {
            return self.count_stop(tid, READS_PER_TURN).map(|()| stop);
        }
        self.threads[tid].tracee.resume(0)?;
        let mut ticks = 0;
        let stop = loop {
            match self.threads[tid].tracee.wait() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    ticks += 1;
                    // A step would also end at a watched place.
                    if self.check_running_thread(tid, ticks)?
                        && self.threads[tid].tracee.watched.is_none()
                        && let Some(stop) = self.catch_spin(tid)?
                    {
                        break stop;
                    }
                }
                Ok(Stop::Call) if self.pass_quiet_call(tid)? => {}
                Ok(Stop::Signal(libc::SIGSEGV)) if self.pass_instruction(tid)? => {}
                Ok(Stop::Signal(libc::SIGTRAP)) if let Some(byte) = self.entered_busy_wait(tid) => {
                    if let Some(stop) = self.pass_busy_wait(tid, byte)? {
                        break stop;
                    }
                }
                Ok(Stop::Signal(libc::SIGTRAP)) if self.pass_breakpoint(tid)? => {}
                Ok(Stop::Signal(libc::SIGTRAP)) if self.threads[tid].tracee.is_at_watched() => {
                    if !self.pass_busy_loop(tid)? {
                        break Stop::Spinning;
                    }
                }
                other => break other?,
            }
        };
        self.replay_shortcuts(tid)?;
        self.count_stop(tid, self.page.reads_left()).map(|()| stop)
    }

    /// Charges the thread for a stop, and for the clock reads before it.
    pub(super) fn count_stop(&mut self, tid: Tid, reads_left: u64) -> Result<(), Abort> {
        let (pid, host) = (self.threads[tid].pid, self.threads[tid].host);
        // The last `rdtsc` may have taken more reads than were left.
        let reads = READS_PER_TURN.wrapping_sub(reads_left).min(READS_PER_TURN + timestamp::READS);
        let cost = STOP_COST + reads * READ_COST;
        self.now += cost;
        let cpu = self.hosts[host.0].clock.scale(cost);
        self.processes[pid].cpu += cpu;
        self.threads[tid].cpu += cpu;
        if self.processes[pid].has_cpu_timers {
            self.check_cpu_timers(pid);
        }
        if reads > 0 {
            self.clock_was_read(host);
        }
        self.stops += 1;
        self.threads[tid].stop = self.stops;
        if self.stops > self.limits.stops {
            let (limit, busiest) = (self.limits.stops, self.name_busiest());
            return Err(Abort::Blast(format!("more than {limit} stops; {busiest}")));
        }
        Ok(())
    }
}
