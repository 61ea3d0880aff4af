//! The types with which a caller configures the supervisor, and the events that it gets back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, fs};

pub use faultgate_corpus::campaign::Volume;
use faultgate_corpus::record::Facts;
use faultgate_corpus::scenario::{Edge, IoKind, Messages};
use faultgate_corpus::{ByteSize, Seed, VirtualTime};
use serde::{Deserialize, Serialize};

/// Where each host's own durable directory appears to its guests.
pub const DATA_DIR: &str = "/data";
/// A file that stays empty: what guests write to it comes as [`Stream::Reports`].
pub const REPORT_FILE: &str = "/dev/reports/sdk.jsonl";
pub const REPORT_DIR: &str = "/dev/reports";
/// Zeros at first, for a host's guests to map and mark. No fault touches it.
pub const PROBES_FILE: &str = "/dev/probes";

/// A `Spec` is the configuration of a simulation.
pub struct Spec {
    pub seed: Seed,
    pub hosts: Vec<HostSpec>,
    /// All that guests see of the real machine, read-only.
    pub mounts: Vec<Mount>,
    /// Symbolic links in every guest's root, as (path, target).
    pub links: Vec<(PathBuf, PathBuf)>,
    /// What guests do not see until [`Sim::show_tools`](crate::Sim::show_tools).
    pub tools: Vec<Mount>,
    pub limits: Limits,
    /// Which of the allowed cores to run on, counted from 0; the current one if `None`.
    pub core: Option<usize>,
    /// Receives the trace as text, a line for each call.
    pub trace: Option<fs::File>,
    /// Every call stops by `ptrace`, and guests follow their paths themselves. That is slower, and
    /// has to give the same run.
    pub plain: bool,
    /// What earlier tries of this very run have ended with, in order.
    pub busy_loops: Vec<BusyLoop>,
}

/// A `BusyLoop` identifies a loop without system calls that a run got stuck in. It holds the
/// process, the number of stops before the loop began, and an address in the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusyLoop {
    pub(crate) process: i32,
    pub(crate) stop: u64,
    pub(crate) address: u64,
}

/// A `HostSpec` names a virtual host and gives it an address.
#[derive(Clone)]
pub struct HostSpec {
    pub name: String,
    pub address: Ipv4Addr,
    /// Further names. Several hosts may have the same one.
    pub aliases: Vec<String>,
    /// What its guests see in place of [`Spec::mounts`], `/config` and `/data`.
    pub container: Option<Container>,
}

impl HostSpec {
    pub fn new(name: String, address: Ipv4Addr) -> Self {
        Self { name, address, aliases: Vec::new(), container: None }
    }

    pub fn names(&self) -> Vec<String> {
        [std::slice::from_ref(&self.name), &self.aliases].concat()
    }
}

/// A `Container` gives a host a root file system of its own, which its guests may change. Only its
/// volumes survive a power loss. All paths but `image` are absolute, as guests see them.
#[derive(Clone, Debug)]
pub struct Container {
    /// The unpacked image on the real machine.
    pub image: PathBuf,
    /// The files and directories of the image that are too large to copy, and so are read-only.
    pub shared: BTreeSet<PathBuf>,
    /// Directories in which nothing is shared.
    pub writable: BTreeSet<PathBuf>,
    /// The working directory. It is made if it is missing, and is writable even in a shared one.
    pub directory: PathBuf,
    pub volumes: BTreeMap<PathBuf, Volume>,
    /// The texts and modes of files that are added to the image's, or to a new volume.
    pub files: BTreeMap<PathBuf, (String, u32)>,
    pub hostname: String,
    pub credentials: Credentials,
    /// What [`Sim::terminate`](crate::Sim::terminate) sends.
    pub stop_signal: i32,
}

/// `Credentials` are the user and the groups of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub user: Ids,
    pub group: Ids,
    /// The supplementary groups.
    pub groups: Vec<u32>,
}

/// `Ids` are the three user ids of a process, or its three group ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
    pub saved: u32,
}

impl Ids {
    pub fn all(id: u32) -> Self {
        Self { real: id, effective: id, saved: id }
    }
}

impl Credentials {
    pub fn new(user: u32, group: u32) -> Self {
        Self { user: Ids::all(user), group: Ids::all(group), groups: Vec::new() }
    }
}

/// A `Mount` makes the file or directory `source` visible at `target`.
#[derive(Clone, Debug)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
}

/// `Limits` bounds the resources of a run. Passing a bound ends the run with an [`Abort`].
#[derive(Clone, Copy)]
pub struct Limits {
    pub stops: u64,
    pub processes: u32,
    pub disk: ByteSize,
    pub memory: ByteSize,
    pub wall: Option<Duration>,
}

/// A `HostId` is an index into [`Spec::hosts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(pub usize);

/// A `GuestId` identifies a spawned program, together with all its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GuestId(pub(crate) i32);

/// A `Command` is a program to spawn, with its arguments and environment.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// If `None`, the data directory or the container's working directory.
    pub directory: Option<PathBuf>,
    /// Whether the guest reads the supervisor's standard input, and not an empty one.
    pub stdin: bool,
    /// Whether all that the guest does before its first `sched_yield` takes no time and stays out of
    /// the trace. A run then does not depend on how the program was built and linked.
    pub hides_start: bool,
}

/// An `Impairment` is a fault that lasts until it is repaired. Links are directed, as (from, to).
#[derive(Clone, Debug)]
pub enum Impairment {
    Cut(Vec<(HostId, HostId)>),
    Delay(Vec<(HostId, HostId)>, VirtualTime),
    Loss(Vec<(HostId, HostId)>, u8),
    SlowSync(HostId, VirtualTime),
    IoError(HostId),
    DiskFull(HostId),
    SlowThreads(HostId, VirtualTime),
    /// Holds back the host's thread that has just had a turn, or else its next to get one.
    Stall(HostId),
    FileLimit(HostId, u8),
    ClockOffset {
        host: HostId,
        millis: i64,
    },
    ClockRate {
        host: HostId,
        percent: i8,
    },
    Messages(HostId, Messages, MessageFault),
    /// Changes nothing, and touches when a guest of the host opens the file at this path of its
    /// own.
    Replaced(HostId, String),
}

/// A `MessageFault` is what a fault does to each message that it matches.
#[derive(Clone, Copy, Debug)]
pub enum MessageFault {
    Delay(VirtualTime),
    Drop,
    Duplicate,
    AddToTerm(i8),
    Refuse(Refusal),
}

/// A `Refusal` is what a proxy does in place of passing a message on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It tells the caller that the service is unavailable.
    Fail,
    Reset,
}

/// A `Corruption` is damage to one file that no crash can cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corruption {
    BitFlip,
    Truncation,
}

/// An `ImpairmentId` identifies an impairment that is in force, so that it can be repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImpairmentId(pub(crate) usize);

/// An `Event` is the reason why [`Sim::run_until`](crate::Sim::run_until) returned.
#[derive(Debug)]
pub enum Event {
    /// The time given to `run_until` has come.
    Deadline,
    Output {
        guest: GuestId,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// The guest's first process ended.
    Exited {
        guest: GuestId,
        status: ExitStatus,
    },
    /// Another of the guest's processes was killed by a signal that [is a
    /// crash](ExitStatus::is_crash).
    ChildCrashed {
        guest: GuestId,
        status: ExitStatus,
    },
    /// The calling thread stands still at this point until the next `run_until`.
    Io(IoPoint),
    /// The impairment touched its first byte, call or clock read.
    ImpairmentApplied(ImpairmentId),
    /// A call on this host's disk failed with an injected error.
    DiskError(HostId),
    /// This host's file limit refused it a socket.
    SocketError(HostId),
}

/// An `IoPoint` is the moment just before or just after a guest's write, sync, rename, send or
/// receive. The simulation pauses there, so that the caller can inject a fault at exactly that
/// moment.
#[derive(Debug)]
pub struct IoPoint {
    pub host: HostId,
    pub edge: Edge,
    pub kind: IoKind,
    pub file: Option<Rc<str>>,
    /// The type of the message that is sent or received, on a connection that has a framer.
    pub message: Option<Rc<str>>,
}

impl IoPoint {
    /// Before a message is received, it has reached the host, and no thread has asked for it yet.
    pub(crate) fn is_arrival(&self) -> bool {
        self.message.is_some() && (self.edge, self.kind) == (Edge::Before, IoKind::Receive)
    }
}

/// A `Stream` is a channel of a guest's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Out,
    Err,
    /// Each process has its own, so that the lines of several cannot mix.
    Reports {
        process: i32,
    },
}

/// An `ExitStatus` says how a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Code(u8),
    Signal(u8),
}

impl ExitStatus {
    /// The signal, also where a shell has turned it into a status of 128 more.
    fn signal(self) -> Option<i32> {
        match self {
            Self::Signal(signal) => Some(signal.into()),
            Self::Code(code) => code.checked_sub(128).map(i32::from),
        }
    }

    /// Whether the processor refused an instruction, which no program does on purpose.
    pub fn is_segfault(self) -> bool {
        matches!(self.signal(), Some(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE))
    }

    /// Whether it is that or an abort: no way to shut down, even when asked to.
    pub fn is_crash(self) -> bool {
        self.is_segfault() || self.signal() == Some(libc::SIGABRT)
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

/// An `Abort` is the reason why a run cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Abort {
    /// Happens at the same point of every run, as an unsupported call does.
    #[error("{0}")]
    Inconclusive(String),
    #[error("{}{}", Facts::BLAST, .0)]
    Blast(String),
    /// Depends on the real machine, so it says nothing of the scenario.
    #[error("{}{}", Facts::WATCHDOG, .0)]
    Watchdog(String),
    /// Likewise, but a try with this among its [`Spec::busy_loops`] may get further.
    #[error("{}{}", Facts::WATCHDOG, .0)]
    Busy(String, BusyLoop),
    #[error("{0}")]
    CannotStart(String),
    #[error("the supervisor failed: {0}")]
    Supervisor(String),
}

impl From<std::io::Error> for Abort {
    #[track_caller]
    fn from(error: std::io::Error) -> Self {
        Self::Supervisor(format!("{error} at {}", std::panic::Location::caller()))
    }
}

/// A `BusyWait` is the start of a function that a loop calls while it waits for another thread.
#[derive(Clone, Copy)]
pub struct BusyWait {
    /// Of the program's file.
    pub inode: u64,
    pub offset: u64,
    pub first_byte: u8,
}
