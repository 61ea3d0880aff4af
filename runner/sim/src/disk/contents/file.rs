//! The record of a file's unsynced changes, and how writes, resizes and syncs update it.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::disk::stamp::Stamp;
use crate::os::files::{handle_path, seek_sparse};

/// `Sectors` holds the contents of a file's sectors by their numbers.
pub(super) type Sectors = BTreeMap<u64, Vec<u8>>;

/// A `MappedFile` is what the last scan saw of a file that has a shared mapping.
pub struct MappedFile {
    /// Once a mapping has been writable: the sectors that were not all zeros at the last scan.
    pub(super) seen: Option<Sectors>,
    pub(super) scanned_at: u64,
}

pub(super) const SECTOR: u64 = 512;
pub(super) const PAGE: u64 = 4096;

/// A `Write` is the undo record of a write that is not yet durable.
pub(super) struct Write {
    pub(super) stamp: Stamp,
    pub(super) range: Range<u64>,
    /// The bytes that it overwrote. The rest of the range lay past the end of the file.
    pub(super) old: Vec<u8>,
    /// Whether it may have needed a new block or length, which only the journal can record.
    pub(super) allocates: bool,
}

impl Write {
    pub(super) fn part(&self, within: Range<u64>) -> Option<Self> {
        let range = self.range.start.max(within.start)..self.range.end.min(within.end);
        let at = |offset: u64| ((offset - self.range.start) as usize).min(self.old.len());
        (!range.is_empty()).then(|| Self {
            old: self.old[at(range.start)..at(range.end)].into(),
            range,
            ..*self
        })
    }
}

/// An `Append` is the undo record of the growth that a write caused. It is separate from the
/// [`Write`], because the data and the new length can reach the disk at different times.
pub(super) struct Append {
    pub(super) stamp: Stamp,
    pub(super) before: u64,
    pub(super) after: u64,
}

/// A `Resize` is the undo record of a truncation, an allocation or a punched hole. The change is
/// durable when its entry in the journal is.
pub struct Resize {
    pub order: u64,
    pub(super) before: u64,
    pub(super) after: u64,
    pub emptied: Range<u64>,
    /// The data that was in `emptied`, by offset.
    pub removed: Vec<(u64, Vec<u8>)>,
}

/// An `UnsyncedFile` records how a file in the page cache differs from the file on the simulated
/// disk.
pub struct UnsyncedFile {
    /// Read-only, because a file that anyone has open for writing cannot be executed.
    pub file: File,
    pub(super) writes: VecDeque<Write>,
    pub(super) appends: VecDeque<Append>,
    pub(super) resizes: VecDeque<Resize>,
    /// By offset, the pages that a failed sync left in the cache, each as the disk has it.
    pub(super) unwritten: BTreeMap<u64, Vec<u8>>,
    /// The length on the disk, if a failed sync has left it shorter than the one in the cache.
    pub(super) short: Option<u64>,
    pub mapped: Option<MappedFile>,
}

impl UnsyncedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self {
            file: File::open(handle_path(file))?,
            writes: VecDeque::new(),
            appends: VecDeque::new(),
            resizes: VecDeque::new(),
            unwritten: BTreeMap::new(),
            short: None,
            mapped: None,
        })
    }

    pub fn matters(&self) -> bool {
        let pending = self.writes.len() + self.appends.len() + self.resizes.len();
        pending > 0 || self.has_failed() || self.mapped.is_some()
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.writes.iter().map(|write| write.stamp)
    }

    /// The writes that are not yet durable.
    pub fn written(&self) -> impl Iterator<Item = (Stamp, Range<u64>)> {
        self.writes.iter().map(|write| (write.stamp, write.range.clone()))
    }

    pub(super) fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub(super) fn writable(&self) -> io::Result<File> {
        File::options().write(true).open(handle_path(&self.file))
    }

    pub(super) fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }

    /// Reads only the parts that have data, so that a preallocated file stays cheap and sparse.
    pub(super) fn extents(&self, mut within: Range<u64>) -> io::Result<Vec<(u64, Vec<u8>)>> {
        let mut extents = Vec::new();
        while let Some(start) = seek_sparse(&self.file, within.start, libc::SEEK_DATA)
            && start < within.end
        {
            let hole = seek_sparse(&self.file, start, libc::SEEK_HOLE);
            within.start = hole.ok_or(io::ErrorKind::Other)?;
            extents.push((start, self.read(start..within.start.min(within.end))?));
        }
        Ok(extents)
    }

    pub fn will_write(&mut self, stamp: Stamp, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (len, range) = (self.len()?, offset..offset + bytes.len() as u64);
        self.dirty_again(stamp, &range);
        let before = self.short.take_if(|short| pages(&range).end > *short).unwrap_or(len);
        let after = range.end.max(len);
        if after > before {
            self.appends.push_back(Append { stamp, before, after });
        }
        let old = self.read(offset..range.end.min(len))?;
        let allocates = after > before || by_sector(offset, &old).any(|(_, old)| is_blank(old));
        self.writes.push_back(Write { stamp, range, old, allocates });
        self.expect(offset, bytes);
        Ok(())
    }

    /// What it would take to undo a change that leaves the file `after` bytes long and empties a
    /// range of it. `None` if that is no change.
    pub fn plan_resize(&mut self, after: u64, emptied: Range<u64>) -> io::Result<Option<Resize>> {
        self.evict()?;
        let (before, removed) = (self.len()?, self.extents(emptied.clone())?);
        let changes = before != after || !removed.is_empty();
        Ok(changes.then_some(Resize { order: 0, before, after, emptied, removed }))
    }

    pub fn resized(&mut self, order: u64, resize: Resize) {
        for (offset, bytes) in &resize.removed {
            self.expect(*offset, &vec![0; bytes.len()]);
        }
        let before = self.short.take().unwrap_or(resize.before);
        self.resizes.push_back(Resize { order, before, ..resize });
    }

    /// Makes the oldest resize durable. Earlier appends that do not reach the disk then leave
    /// zeros.
    pub fn commit_resize(&mut self) {
        let Some(Resize { order, before, after, emptied, .. }) = self.resizes.pop_front() else {
            return;
        };
        self.take(emptied, order);
        self.appends.retain(|append| before == after || append.stamp.order > order);
    }

    /// Takes out what was written to a range before a place in the order.
    fn take(&mut self, range: Range<u64>, before: u64) -> Vec<Write> {
        let mut taken = Vec::new();
        for write in std::mem::take(&mut self.writes) {
            let Range { start, end } = write.range;
            if write.stamp.order >= before || end <= range.start || range.end <= start {
                self.writes.push_back(write);
            } else if range.start <= start && end <= range.end {
                taken.push(write);
            } else {
                taken.extend(write.part(range.clone()));
                let rest = [write.part(start..range.start), write.part(range.end..end)];
                self.writes.extend(rest.into_iter().flatten());
            }
        }
        taken
    }

    /// Takes out the dirty pages that hold a range, and makes durable a length that reaches them.
    pub(super) fn write_back(&mut self, range: &Range<u64>) -> Vec<Write> {
        let taken = self.take(pages(range), u64::MAX);
        let reached = match range.end {
            u64::MAX => u64::MAX,
            _ => taken.iter().map(|write| pages(&write.range).end).max().unwrap_or(0),
        };
        self.appends.retain_mut(|append| {
            append.before = append.before.max(reached);
            append.before < append.after
        });
        taken
    }

    /// Makes a range durable. Returns the place up to which the journal has to be durable for that:
    /// every write changes the file's times, but only some need more than their own blocks.
    pub fn sync(&mut self, range: &Range<u64>, times: bool) -> u64 {
        let journaled = self.write_back(range).into_iter().filter(|write| times || write.allocates);
        journaled.map(|write| write.stamp.order).max().unwrap_or(0)
    }

    /// Makes durable what was written at this time or earlier.
    pub fn settle(&mut self, time: u64) {
        while self.writes.pop_front_if(|write| write.stamp.at <= time).is_some() {}
        while self.appends.pop_front_if(|append| append.stamp.at <= time).is_some() {}
    }
}

/// The whole pages that hold a range.
pub(super) fn pages(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Splits bytes that start at `offset` at sector boundaries.
pub(super) fn by_sector(offset: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let (head, rest) = bytes.split_at(bytes.len().min((SECTOR - offset % SECTOR) as usize));
    let rest =
        (offset + head.len() as u64..).step_by(SECTOR as usize).zip(rest.chunks(SECTOR as usize));
    [(offset, head)].into_iter().filter(|_| !head.is_empty()).chain(rest)
}
