//! Changing and syncing the contents of files.

use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use faultgate_corpus::scenario::IoKind;

use super::io::{Buffers, LARGEST_TRANSFER};
use super::{Answer, Call, OK, Reply, Trouble, fail, give};
use crate::disk::COMMIT_INTERVAL;
use crate::object::{Kind, ObjectId, OpenFile, Place};
use crate::os::memory::Errno;
use crate::os::{seek_sparse, status_flags};
use crate::sim::Sim;
use crate::spec::{Abort, HostId};
use crate::task::{Mapping, Wait};
use crate::timers::Timer;

/// A sync takes between these, in virtual nanoseconds.
const SYNC_TIME: std::ops::RangeInclusive<u64> = 250_000..=750_000;

fn open_file(kind: &Kind) -> Result<&OpenFile, Errno> {
    match kind {
        Kind::File(file) => Ok(file),
        _ => Err(Errno(libc::EINVAL)),
    }
}

impl Sim {
    pub(super) fn touch(&mut self, host: HostId, inode: u64) {
        let host = &mut self.hosts[host.0];
        host.disk.modified.insert(inode, host.clock.wall(self.now));
    }

    /// Fails the call if an injected disk fault applies to it.
    pub(super) fn check_disk(&mut self, call: &Call, needs_space: bool) -> Result<(), Errno> {
        self.disk_error(call.host, needs_space).map_or(Ok(()), |errno| Err(Errno(errno)))
    }

    /// Whether the call's wait for the disk, which begins at its first attempt, is over.
    fn disk_is_done(&mut self, call: &Call) -> Result<bool, Errno> {
        self.timed_out(call, |sim| {
            Ok(Some(sim.rng.within(SYNC_TIME).saturating_add(sim.added_sync_time(call.host))))
        })
    }

    pub(crate) fn scan_mapped_files(&mut self, host: HostId) -> Result<(), Abort> {
        let disk = &mut self.hosts[host.0].disk;
        disk.scan_is_due = disk.scan(self.now)?;
        disk.age(self.now)?;
        if disk.scan_is_due {
            self.timers.set(self.now + COMMIT_INTERVAL, Timer::ScanMappedFiles(host));
        }
        Ok(())
    }
}

const WAIT_FOR_DISK: Answer = Ok(Reply::Park { on: Wait::Device, restartable: false });

pub fn write(
    sim: &mut Sim,
    call: &Call,
    id: ObjectId,
    buffers: &Buffers,
    at: Option<u64>,
) -> Answer {
    let file = open_file(&sim.objects[id].kind)?;
    let (path, inode, durable) = (file.path.clone(), file.inode, file.place == Place::Data);
    let flags = status_flags(&file.handle)?;
    if flags & libc::O_ACCMODE == libc::O_RDONLY || buffers.len() == 0 {
        return Ok(Reply::Native);
    }
    if durable && sim.stands_before(call, IoKind::Write, Some(&path)) {
        return Ok(Reply::Hold);
    }
    if sim.threads[call.tid].call.progress == 0 {
        let bytes = buffers.gather(0, LARGEST_TRANSFER)?;
        put(sim, call, id, &bytes, at, flags)?;
        sim.threads[call.tid].call.progress = bytes.len();
    }
    if durable && flags & libc::O_DSYNC != 0 {
        if !sim.disk_is_done(call)? {
            sim.pin(call.tid, id);
            return WAIT_FOR_DISK;
        }
        sim.hosts[call.host.0].disk.sync_file(sim.now, inode)?;
    }
    if durable {
        sim.stands_after(call, IoKind::Write, Some(&path));
    }
    give(sim.threads[call.tid].call.progress)
}

/// We write for the guest, through its own open file, which saves it a second stop.
fn put(
    sim: &mut Sim,
    call: &Call,
    id: ObjectId,
    bytes: &[u8],
    at: Option<u64>,
    flags: i32,
) -> Result<(), Trouble> {
    let file = open_file(&sim.objects[id].kind)?;
    let (inode, durable) = (file.inode, file.place == Place::Data);
    let position = (&file.handle).stream_position()?;
    let offset = match flags & libc::O_APPEND {
        0 => at.unwrap_or(position),
        _ => file.handle.metadata()?.len(),
    };
    let end = offset.checked_add(bytes.len() as u64).filter(|&end| end as i64 >= 0);
    let end = end.ok_or(Errno(libc::EINVAL))?;
    if durable {
        // Preallocated files stay sparse, as on a thinly provisioned volume, so they can fill it.
        let needs_space = sim.disk_is_full(call.host) && {
            let hole = seek_sparse(&file.handle, offset, libc::SEEK_HOLE);
            (&file.handle).seek(SeekFrom::Start(position))?;
            hole.is_none_or(|hole| hole < end)
        };
        sim.check_disk(call, needs_space)?;
    }
    let mut handle = &open_file(&sim.objects[id].kind)?.handle;
    if durable {
        sim.hosts[call.host.0].disk.will_write(sim.now, (inode, handle), offset, bytes)?;
    }
    match handle.write_all_at(bytes, offset) {
        Err(error) if error.kind() == std::io::ErrorKind::StorageFull => Err(sim.disk_bound())?,
        other => other?,
    }
    if at.is_none() {
        handle.seek(SeekFrom::Start(end))?;
    }
    sim.trace.bytes(bytes);
    sim.touch(call.host, inode);
    Ok(())
}

/// What all syncs share: the I/O points, the wait, the injected errors.
fn syncing(
    sim: &mut Sim,
    call: &Call,
    path: Option<std::rc::Rc<str>>,
    persist: impl FnOnce(&mut crate::disk::Disk, u64) -> std::io::Result<()>,
) -> Answer {
    if sim.stands_before(call, IoKind::Sync, path.as_ref()) {
        return Ok(Reply::Hold);
    } else if !sim.disk_is_done(call)? {
        return WAIT_FOR_DISK;
    }
    sim.check_disk(call, false)?;
    persist(&mut sim.hosts[call.host.0].disk, sim.now)?;
    sim.stands_after(call, IoKind::Sync, path.as_ref());
    OK
}

pub fn fsync(sim: &mut Sim, call: &Call) -> Answer {
    let id = sim.object_of(call, call.int(0))?;
    let file = open_file(&sim.objects[id].kind)?;
    if status_flags(&file.handle)? & libc::O_PATH != 0 {
        return fail(libc::EBADF);
    } else if file.place != Place::Data {
        return OK;
    }
    let (path, inode, is_directory) = (file.path.clone(), file.inode, file.is_directory);
    sim.pin(call.tid, id);
    syncing(sim, call, Some(path), |disk, now| match is_directory {
        true => disk.sync_names(),
        false => disk.sync_file(now, inode),
    })
}

pub fn sync(sim: &mut Sim, call: &Call) -> Answer {
    syncing(sim, call, None, crate::disk::Disk::sync_all)
}

pub fn msync(sim: &mut Sim, call: &Call) -> Answer {
    let (start, end) = (call.args[0], call.args[0].saturating_add(call.args[1]));
    let data = sim.hosts[call.host.0].root.join("data");
    let mut mappings = Mapping::all(call.pid)?;
    mappings.retain(|mapping| {
        let overlaps = mapping.start < end && start < mapping.end;
        overlaps && mapping.is_shared() && std::path::Path::new(&mapping.path).starts_with(&data)
    });
    let Some(first) = mappings.first().filter(|_| call.int(2) & libc::MS_SYNC != 0) else {
        return Ok(Reply::Native);
    };
    let path = sim.guest_path(call.host, first.path.as_ref());
    syncing(sim, call, Some(path), |disk, now| {
        mappings.iter().try_for_each(|mapping| disk.sync_file(now, mapping.inode))
    })
}

/// Only shared mappings stop here.
pub fn mmap(sim: &mut Sim, call: &Call) -> Answer {
    let address = sim.pass(call)?;
    sim.processes[call.pid].shared = None;
    if call.int(3) & libc::MAP_ANONYMOUS == 0 && call.int(2) & libc::PROT_WRITE != 0 {
        let file = open_file(&sim.objects[sim.object_of(call, call.int(4))?].kind)?;
        let disk = &mut sim.hosts[call.host.0].disk;
        if file.place == Place::Data {
            disk.mapped(sim.now, file.inode, &file.handle)?;
            if !disk.scan_is_due {
                sim.scan_mapped_files(call.host)?;
            }
        }
    }
    give(address)
}

pub fn truncate(sim: &mut Sim, call: &Call) -> Answer {
    let (place, inode, old) = if call.number == libc::SYS_ftruncate {
        let file = open_file(&sim.objects[sim.object_of(call, call.int(0))?].kind)?;
        (file.place, file.inode, file.handle.metadata()?.len())
    } else {
        let target = sim.real_stat(call, libc::AT_FDCWD as u64, call.args[0], 0)?;
        sim.guard_clock_file(target)?;
        let path = sim.resolve(call, libc::AT_FDCWD, &call.memory.path(call.args[0])?);
        let Some((path, metadata)) =
            path.and_then(|path| Some((path.clone(), path.metadata().ok()?)))
        else {
            return give(sim.pass(call)?);
        };
        (sim.place_of(call.host, &path), metadata.ino(), metadata.len())
    };
    if place == Place::Data {
        sim.check_disk(call, false)?;
    }
    sim.pass(call)?;
    resized(sim, call, (place, inode), old, call.args[1])
}

fn resized(sim: &mut Sim, call: &Call, (place, inode): (Place, u64), old: u64, new: u64) -> Answer {
    if place == Place::Data {
        sim.hosts[call.host.0].disk.resized(inode, old, new)?;
    }
    if place != Place::Elsewhere {
        sim.touch(call.host, inode);
    }
    OK
}

pub fn fallocate(sim: &mut Sim, call: &Call) -> Answer {
    let file = open_file(&sim.objects[sim.object_of(call, call.int(0))?].kind)?;
    let (place, inode, old) = (file.place, file.inode, file.handle.metadata()?.len());
    let (mode, offset, len) = (call.int(1), call.args[2] as i64, call.args[3] as i64);
    let end =
        offset.checked_add(len).filter(|_| offset >= 0 && len > 0).ok_or(Errno(libc::EINVAL))?;
    if status_flags(&file.handle)? & libc::O_ACCMODE == libc::O_RDONLY {
        return fail(libc::EBADF);
    }
    let allocates = mode & !libc::FALLOC_FL_KEEP_SIZE == 0;
    if place == Place::Data {
        sim.check_disk(call, allocates)?;
    }
    if !allocates {
        // Holes are not modelled: the file is taken to be durable as it now is.
        sim.pass(call)?;
        if place == Place::Data {
            sim.hosts[call.host.0].disk.sync_file(sim.now, inode)?;
        }
        return OK;
    } else if mode != 0 || end as u64 <= old {
        return OK;
    }
    sim.real(call, libc::SYS_ftruncate, &[call.args[0], end as u64])?;
    resized(sim, call, (place, inode), old, end as u64)
}
