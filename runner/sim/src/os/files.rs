//! Opening and inspecting files as a guest would, without a stop for each step.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use super::{c_path, check, own};

const CAPABILITIES_V3: u32 = 0x2008_0522;

/// `resolve` holds `RESOLVE_*` flags, which bound where the path may lead from `base`.
pub fn open_within(base: &File, path: &Path, flags: i32, resolve: u64) -> io::Result<File> {
    let (how, path) = ([(flags | libc::O_CLOEXEC) as u64, 0, resolve], c_path(path)?);
    // SAFETY: `how` has the layout of `open_how`, both pointers outlive the call, and it returns a
    // new descriptor.
    unsafe { own(libc::syscall(libc::SYS_openat2, base.as_raw_fd(), path.as_ptr(), &how, 24)) }
}

/// Guests are our user, so without our capabilities we have exactly their rights.
pub fn with_guest_rights<T>(act: impl FnOnce() -> T) -> io::Result<T> {
    // Two halves, each with the effective, the permitted and the inheritable set.
    let exchange = |call, sets: &mut [[u32; 3]; 2]| {
        // SAFETY: the header and the sets have the layouts of their version, and outlive the call.
        check(unsafe { libc::syscall(call, &mut [CAPABILITIES_V3, 0], sets) })
    };
    let mut ours = [[0; 3]; 2];
    exchange(libc::SYS_capget, &mut ours)?;
    exchange(libc::SYS_capset, &mut ours.map(|[_, permitted, passed]| [0, permitted, passed]))?;
    let result = act();
    exchange(libc::SYS_capset, &mut ours).map(|_| result)
}

/// The kernel's `struct stat`, as words.
pub fn stat(file: &File) -> io::Result<[u64; 18]> {
    let mut words = [0; 18];
    // SAFETY: `words` has the size of that structure, and outlives the call.
    check(unsafe { libc::syscall(libc::SYS_fstat, file.as_raw_fd(), &mut words) }).map(|_| words)
}

/// An empty file that exists nowhere.
pub fn in_memory() -> io::Result<File> {
    // SAFETY: the name is a literal, and the call returns a new descriptor.
    unsafe { own(libc::memfd_create(c"".as_ptr(), libc::MFD_CLOEXEC).into()) }
}
