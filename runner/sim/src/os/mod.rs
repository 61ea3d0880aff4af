//! Wrappers for the real kernel. All of faultgate's `unsafe` code is below this module.

pub mod core_file;
pub mod cpu;
mod ffi;
pub mod files;
pub mod launch;
pub mod layout;
pub mod listener;
pub mod maps;
pub mod memory;
pub mod pids;
pub mod process;
pub mod ptrace;
pub mod rewrite;
pub mod rights;
pub mod sandbox;
pub mod seccomp;
pub mod shm;
pub mod shortcut;
pub mod signal_frame;
pub mod stat;
pub mod thread_image;
pub mod time;
pub mod timestamp;
pub mod tracee;
pub mod trampoline;
pub mod vdso;
pub mod vdso_image;
