//! The real kernel: all of faultgate's `unsafe` code is below this module.

pub mod files;
pub mod launch;
pub mod listener;
pub mod memory;
pub mod sandbox;
pub mod seccomp;
pub mod shortcut;
pub mod tracee;
pub mod vdso;

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// The one user and group id of all guests.
pub const GUEST_ID: u32 = 1000;

fn check(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

/// # Safety
/// `result` must come straight from a call that returns a new descriptor.
unsafe fn own(result: i64) -> io::Result<File> {
    // SAFETY: nothing else owns a descriptor that was just made.
    check(result).map(|fd| unsafe { File::from_raw_fd(fd as i32) })
}

pub fn pidfd_open(pid: i32) -> io::Result<File> {
    // SAFETY: takes no pointer, and returns a new descriptor.
    unsafe { own(libc::syscall(libc::SYS_pidfd_open, pid, 0)) }
}

/// A guest's open file, sharing its offset and flags.
pub fn pidfd_getfd(process: &File, fd: i32) -> io::Result<File> {
    // SAFETY: takes no pointer, and returns a new descriptor.
    unsafe { own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// A path that reaches an open file even after it was renamed or removed.
pub fn handle_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Resolves `path` as a guest whose root is `root` would, into a path of ours without links.
pub fn resolve_in(root: &File, path: &Path) -> io::Result<PathBuf> {
    loop {
        match files::open_within(root, path, libc::O_PATH, libc::RESOLVE_IN_ROOT) {
            // A rename anywhere on the real machine makes the kernel give up on `..`.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            other => return std::fs::read_link(handle_path(&other?)),
        }
    }
}

pub fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    let (a, b, here) = (c_path(a)?, c_path(b)?, libc::AT_FDCWD);
    // SAFETY: both strings outlive the call.
    check(unsafe { libc::renameat2(here, a.as_ptr(), here, b.as_ptr(), libc::RENAME_EXCHANGE) })
        .map(drop)
}

/// The next offset with data (`SEEK_DATA`) or without (`SEEK_HOLE`); `None` past the end.
pub fn seek_sparse(file: &File, from: u64, whence: i32) -> Option<u64> {
    // SAFETY: takes no pointer.
    u64::try_from(unsafe { libc::lseek(file.as_raw_fd(), from as i64, whence) }).ok()
}

pub fn status_flags(file: &File) -> io::Result<i32> {
    // SAFETY: `F_GETFL` takes no argument.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) }).map(|flags| flags as i32)
}

/// A System V segment that was marked for removal is gone once nobody has it attached.
pub fn segment_exists(id: i32) -> bool {
    // SAFETY: the description is plain integers, and outlives the call that fills it.
    let result = unsafe { libc::shmctl(id, libc::IPC_STAT, &mut std::mem::zeroed()) };
    result == 0
}

/// Does nothing if it is gone already.
pub fn remove_segment(id: i32) {
    // SAFETY: this command takes no description.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}

/// The position, among the cores that we may use, of the one that runs us.
pub fn current_core() -> usize {
    // SAFETY: takes no argument.
    let current = unsafe { libc::sched_getcpu() };
    allowed_cores().iter().position(|&core| core as i32 == current).unwrap_or(0)
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the size is the set's own, and indexes stay inside it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// Keeps us and our guests on one core, where a stop is a context switch and not an interrupt.
pub fn pin(position: usize) -> io::Result<()> {
    let cores = allowed_cores();
    let core = cores.get(position % cores.len().max(1)).ok_or(io::ErrorKind::NotFound)?;
    // SAFETY: as in `allowed_cores`; the parameter outlives its call.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(*core, &mut set);
        check(libc::sched_setaffinity(0, size_of_val(&set), &set))?;
        // A batch task never preempts its waker, which is about to sleep anyway. Only speed
        // depends on it.
        libc::sched_setscheduler(0, libc::SCHED_BATCH, &libc::sched_param { sched_priority: 0 });
    }
    Ok(())
}

/// Takes us and our guests out of the terminal's reach. Guests get no session each: the kernel may
/// schedule each session as a group, and a switch between groups costs more.
pub fn start_session() -> io::Result<()> {
    // SAFETY: takes no argument.
    check(unsafe { libc::setsid() }).map(drop)
}

/// Has the kernel kill this process when the thread that started it ends.
pub fn die_with_parent() {
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Makes `rdtsc` fault in guests, who inherit it, and in us. If we differed, each switch would
/// rewrite a control register, which under a hypervisor costs more than the rest of the stop.
///
/// From here on `std::time` would fault too: use [`real_time`].
pub fn trap_timestamps() -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV) }).map(drop)
}

/// The real monotonic clock, read by a system call.
pub fn real_time() -> std::time::Duration {
    let mut time = [0u64; 2];
    // SAFETY: `time` has the layout of a `timespec`, and outlives the call.
    unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, &mut time) };
    std::time::Duration::new(time[0], time[1] as u32)
}

static TICKED: AtomicBool = AtomicBool::new(false);

/// Interrupts our waits ten times a second, so that the watchdog runs while a guest spins.
pub fn start_ticking() -> io::Result<()> {
    extern "C" fn tick(_: i32) {
        TICKED.store(true, Ordering::Relaxed);
    }
    let period = libc::timeval { tv_sec: 0, tv_usec: 100_000 };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: the handler only stores to an atomic; zeros are an empty mask and no flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = tick as extern "C" fn(i32) as usize;
        check(libc::sigaction(libc::SIGALRM, &action, std::ptr::null_mut()))?;
        check(libc::sigprocmask(libc::SIG_SETMASK, &action.sa_mask, std::ptr::null_mut()))?;
        check(libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0)).map(drop)
    }
}

pub fn take_tick() -> bool {
    TICKED.load(Ordering::Relaxed) && TICKED.swap(false, Ordering::Relaxed)
}
