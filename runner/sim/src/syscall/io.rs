//! Handlers of `read`, `write` and their variants, which choose what to do by the kind of object.

use std::io::BufRead;

use super::common::buffers::{Buffers, LARGEST_TRANSFER};
use super::common::call::{Call, Reply, SyscallError, SyscallResult, fail, give};
use super::net::{receive, send};
use super::{file, inotify, pipe, terminal};
use crate::model::id::{ObjectId, Tid};
use crate::model::object::{FileArea, IN, OUT, ObjectKind};
use crate::os::files::status_flags;
use crate::os::memory::Errno;
use crate::sim::Sim;
use crate::spec::{Event, GuestId, Stream};

impl Sim {
    /// The writer stands still until the caller has seen the bytes.
    fn output(
        &mut self,
        tid: Tid,
        (guest, stream): (GuestId, Stream),
        buffers: &Buffers,
    ) -> SyscallResult {
        let bytes = buffers.gather(0, LARGEST_TRANSFER)?;
        let len = bytes.len();
        self.trace.bytes(&bytes);
        if !matches!(stream, Stream::Reports { .. }) {
            self.pace_reprints(tid, &bytes);
        }
        self.events.push_back(Event::Output { guest, stream, bytes });
        give(len)
    }
}

/// Returns the buffers in the second and third arguments of a `read`, a `write` or one of their
/// kin.
fn buffers_of(call: &Call) -> Result<Buffers, Errno> {
    match call.number {
        libc::SYS_readv
        | libc::SYS_preadv2
        | libc::SYS_writev
        | libc::SYS_pwritev
        | libc::SYS_pwritev2 => Buffers::vector(call.memory, call.args[1], call.args[2]),
        _ => Ok(Buffers::single(call.memory, call.args[1], call.args[2])),
    }
}

pub fn read(sim: &mut Sim, call: &Call) -> SyscallResult {
    let id = sim.object_of(call, call.int(0))?;
    if call.number == libc::SYS_preadv2 {
        as_open_flags(call.int(5))?;
    }
    if let ObjectKind::File(file) = &sim.objects[id].kind {
        if !file.is_directory && sim.has_watches(call.host) {
            sim.note_file(call.host, &file.handle.try_clone()?, libc::IN_ACCESS);
        }
        return Ok(Reply::Native);
    } else if call.number == libc::SYS_preadv2 && call.args[3] != u64::MAX {
        return fail(libc::ESPIPE);
    }
    read_object(sim, call, id, &buffers_of(call)?)
}

/// Reads from an object that is not a real file.
pub fn read_object(sim: &mut Sim, call: &Call, id: ObjectId, buffers: &Buffers) -> SyscallResult {
    let word = |value: u64| match buffers.len() {
        ..8 => fail(libc::EINVAL),
        _ => give(buffers.scatter(0, &value.to_le_bytes())?),
    };
    match &mut sim.objects[id].kind {
        ObjectKind::Socket(_) => receive::read(sim, call, id, buffers),
        ObjectKind::Inotify(_) => inotify::read(sim, call, id, buffers),
        &mut ObjectKind::Terminal { terminal, is_master } => {
            terminal::read(sim, call, id, (terminal, is_master), buffers)
        }
        ObjectKind::Timer { jumped: Some(jumped @ true), .. } => {
            *jumped = false;
            fail(libc::ECANCELED)
        }
        ObjectKind::Random => sim.random_bytes(buffers),
        ObjectKind::Input { real: false } => give(0),
        ObjectKind::Input { real: true } => give(buffers.scatter(0, &input_line(buffers.len())?)?),
        &mut ObjectKind::Pipe(end) => pipe::read(sim, call, (id, end), buffers),
        ObjectKind::Counter { value: 0, .. } | ObjectKind::Timer { expired: 0, .. } => {
            sim.wait_for(call, id, false)
        }
        ObjectKind::Counter { value, semaphore } => {
            let taken = if *semaphore { 1 } else { *value };
            let reply = word(taken)?;
            *value -= taken;
            sim.notify(id, OUT);
            Ok(reply)
        }
        ObjectKind::Timer { expired, .. } => word(*expired).inspect(|_| *expired = 0),
        &mut ObjectKind::Signals { set } => {
            super::signal::read_signals(sim, call, id, set, buffers)
        }
        ObjectKind::Epoll(_) | ObjectKind::Process(_) => fail(libc::EINVAL),
        ObjectKind::File(_) | ObjectKind::Console { .. } => fail(libc::EBADF),
    }
}

/// A line at a time, so that what a guest gets does not depend on how the real input arrives.
fn input_line(most: usize) -> Result<Vec<u8>, SyscallError> {
    let mut line = Vec::new();
    std::io::Read::take(std::io::stdin().lock(), most as u64).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// The flags of `open` that do for every write what those of `pwritev2` do for one.
pub fn as_open_flags(flags: i32) -> Result<i32, Errno> {
    let known = [
        (libc::RWF_HIPRI, 0),
        (libc::RWF_DSYNC, libc::O_DSYNC),
        (libc::RWF_SYNC, libc::O_SYNC),
        (libc::RWF_APPEND, libc::O_APPEND),
    ];
    let given = known.into_iter().filter(|(flag, _)| flags & flag != 0);
    match given.fold((flags, 0), |(left, all), (flag, same)| (left & !flag, all | same)) {
        (0, all) => Ok(all),
        _ => Err(Errno(libc::EOPNOTSUPP)),
    }
}

pub fn write(sim: &mut Sim, call: &Call) -> SyscallResult {
    let id = sim.object_of(call, call.int(0))?;
    let (offset, flags) = match call.number {
        libc::SYS_pwrite64 | libc::SYS_pwritev => (Some(call.args[3]), 0),
        libc::SYS_pwritev2 => {
            (Some(call.args[3]).filter(|&at| at != u64::MAX), as_open_flags(call.int(5))?)
        }
        _ => (None, 0),
    };
    match &sim.objects[id].kind {
        ObjectKind::File(file) if file.area == FileArea::Elsewhere && !file.takes_reports() => {
            Ok(Reply::Native)
        }
        _ => write_object(sim, call, id, &buffers_of(call)?, (offset, flags)),
    }
}

/// Writes to any object: at `offset` if there is one, and as if it had been opened with `flags` too.
pub fn write_object(
    sim: &mut Sim,
    call: &Call,
    id: ObjectId,
    buffers: &Buffers,
    (offset, flags): (Option<u64>, i32),
) -> SyscallResult {
    match &mut sim.objects[id].kind {
        ObjectKind::File(file) if file.takes_reports() => {
            if status_flags(&file.handle)? & libc::O_ACCMODE == libc::O_RDONLY {
                return fail(libc::EBADF);
            }
            let guest = sim.processes[call.pid].guest;
            sim.output(call.tid, (guest, Stream::Reports { process: call.pid }), buffers)
        }
        ObjectKind::File(_) => file::write(sim, call, id, buffers, offset, flags),
        _ if offset.is_some() => fail(libc::ESPIPE),
        ObjectKind::Socket(_) => send::write(sim, call, id, buffers),
        &mut ObjectKind::Terminal { terminal, is_master } => {
            terminal::write(sim, call, id, (terminal, is_master), buffers)
        }
        ObjectKind::Random => give(buffers.len()),
        &mut ObjectKind::Console { guest, stream } => {
            sim.output(call.tid, (guest, stream), buffers)
        }
        &mut ObjectKind::Pipe(end) => pipe::write(sim, call, (id, end), buffers),
        ObjectKind::Counter { value, .. } => {
            let word = buffers.gather(0, 8)?.try_into().map_err(|_| Errno(libc::EINVAL))?;
            match value.checked_add(u64::from_le_bytes(word)) {
                _ if word == [0xff; 8] => return fail(libc::EINVAL),
                None | Some(u64::MAX) => return sim.wait_for(call, id, false),
                Some(sum) => *value = sum,
            }
            sim.notify(id, IN);
            give(8)
        }
        ObjectKind::Input { .. } | ObjectKind::Inotify(_) => fail(libc::EBADF),
        ObjectKind::Timer { .. }
        | ObjectKind::Signals { .. }
        | ObjectKind::Epoll(_)
        | ObjectKind::Process(_) => fail(libc::EINVAL),
    }
}
