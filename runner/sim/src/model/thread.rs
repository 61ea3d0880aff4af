//! Guest threads, and the state of the system call that each is in.

use std::collections::BTreeSet;
use std::ops::Range;

use super::futex::FutexKey;
use super::id::{IpcId, ObjectId, Pid, TimerKey};
use super::ipc::Operation;
use super::signal::SigInfo;
use crate::clock::Deadline;
use crate::os::tracee::Tracee;
use crate::spec::HostId;

/// A `Thread` is a guest thread. Between its turns it is stopped, usually in a system call.
pub struct Thread {
    pub pid: Pid,
    pub host: HostId,
    pub tracee: Tracee,
    pub state: ThreadState,
    pub next: NextAction,
    pub call: CallState,
    pub mask: u64,
    pub pending: Vec<SigInfo>,
    /// The frames of its latest signal handlers that have not returned.
    pub frames: Vec<Range<u64>>,
    pub clear_tid: u64,
    /// The address of its list of the robust futexes that it holds, or 0.
    pub robust_list: u64,
    pub scheduling: Scheduling,
    /// The virtual time that it has been charged for its calls.
    pub cpu: u64,
    /// How many of its latest calls were yields.
    pub yields: u32,
    /// How often it has been caught spinning since its latest call.
    pub spins: u32,
    /// Which of the run's stops was its latest.
    pub stop: u64,
    /// Whether it is one of the slow ones. This is drawn when its host first has slow threads.
    pub is_slow: Option<bool>,
    /// It does not run before this time.
    pub lags_until: u64,
    /// When the rounds of its event loop would have ended, at the [pace](crate::Sim::pace_loops).
    pub paced_until: u64,
    /// What it has printed lately, and when its reprints of that would have ended, at the pace.
    pub printed: BTreeSet<u64>,
    pub reprints_until: u64,
}

impl Thread {
    pub fn new(pid: Pid, host: HostId, tracee: Tracee, mask: u64) -> Self {
        Self {
            pid,
            host,
            tracee,
            state: ThreadState::Runnable,
            next: NextAction::Return(0),
            call: CallState::default(),
            mask,
            pending: Vec::new(),
            frames: Vec::new(),
            clear_tid: 0,
            robust_list: 0,
            scheduling: Scheduling::default(),
            cpu: 0,
            yields: 0,
            spins: 0,
            stop: 0,
            is_slow: None,
            lags_until: 0,
            paced_until: 0,
            printed: BTreeSet::new(),
            reprints_until: 0,
        }
    }
}

/// `Scheduling` holds a thread's priorities. A guest can read them back, but they do not bias the
/// scheduler, because a real machine with several CPUs may run threads in any order too.
#[derive(Clone, Copy, Default)]
pub struct Scheduling {
    pub nice: i32,
    pub policy: i32,
    pub io_priority: i32,
    /// 0 for the default.
    pub timer_slack: u64,
}

/// A `ThreadState` says whether the scheduler can pick a thread.
pub enum ThreadState {
    Runnable,
    /// Could run, but it lags, its process is stopped or its host is paused.
    Frozen,
    Parked {
        on: WaitReason,
        timer: Option<TimerKey>,
    },
    /// A leader that exited before its other threads.
    Finished,
}

/// A `NextAction` is what happens to a thread on its next turn.
#[derive(Clone, Copy)]
pub enum NextAction {
    /// Has its trapped call handled, for the first time or again.
    Dispatch,
    Return(i64),
    /// Leaves a call that a signal cut short.
    Interrupted {
        restartable: bool,
    },
}

/// A `WaitReason` is what a parked thread waits for. The deadline of its call, if there is one,
/// also wakes it.
pub enum WaitReason {
    /// Only its deadline, or a signal.
    Time,
    /// A deadline that no signal brings forward, as in a sync.
    Device,
    Object(ObjectId),
    Objects(Vec<ObjectId>),
    Futex(FutexKey),
    Child,
    /// With the process that has the lock if it is a POSIX lock, and otherwise 0.
    FileLock {
        holder: Pid,
    },
    Vfork,
    Aio,
    /// With what it wants to do to the semaphores, if the object is a set of them.
    Ipc {
        on: IpcId,
        operations: Vec<Operation>,
    },
}

/// A `CallState` is what a handler remembers between attempts at one call. It is reset when the
/// call ends. For example, a `write` that filled a pipe notes its `progress`, and goes on from
/// there when it is woken.
#[derive(Default)]
pub struct CallState {
    pub deadline: Option<Deadline>,
    /// Bytes moved so far.
    pub progress: usize,
    /// Where in its file a write began.
    pub offset: u64,
    /// Whether the I/O point before the call has been reported.
    pub announced: bool,
    /// Held open while the call waits, even if another thread closes its descriptor.
    pub pinned: Option<ObjectId>,
    /// Replaces the thread's mask during the call.
    pub mask: Option<u64>,
    /// The signals that `sigtimedwait` waits for.
    pub awaited: u64,
    /// How many of the requests in its list an `io_submit` has carried out.
    pub requests: usize,
    /// Whether it goes on after a signal's handler even without `SA_RESTART`.
    pub always_restarts: bool,
}
