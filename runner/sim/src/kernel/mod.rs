//! The simulated kernel: scheduling, signals, descriptors, timers and the network.
//!
//! Each file adds methods to [`Sim`](crate::Sim) for one subsystem. They do not decode the
//! arguments of system calls, which is the job of [`crate::syscall`], so timers and faults can use
//! them too.

mod breakpoint;
mod busy_wait;
mod disk;
mod exec;
mod futex;
mod generated;
mod impairment;
mod inotify;
mod io_signal;
mod ipc;
mod lifecycle;
mod mapped_files;
mod net;
mod object;
mod pace;
mod path;
mod pipe;
mod program;
mod reprints;
mod rewrite;
mod schedule;
mod shm;
mod signal;
mod signal_frame;
mod terminal;
mod timer;
mod trace;

pub(crate) use pace::Pace;
