//! The state of one host's disk, and the methods through which handlers report changes to it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use faultgate_corpus::Rng;

use super::contents::file::{Resize, UnsyncedFile};
use super::journal::{Attributes, Change, Journal, Removed};
use super::stamp::Stamp;
use crate::clock::SECOND;

/// `SyncFailures` counts the failed syncs that have dropped pages of one file.
#[derive(Default)]
pub struct SyncFailures {
    pub(super) count: u64,
    /// Whether a descriptor of the file has reported the last.
    pub(super) reported: bool,
}

/// How often mapped files are compared.
pub const SCAN_INTERVAL: u64 = 5 * SECOND;
/// By this age the kernel has written a dirty page back, and XFS has committed its log.
const WRITEBACK_AGE: u64 = 30 * SECOND;

/// A `LossKind` is the way in which a power loss treats unsynced changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Nothing unsynced survives.
    Total,
    /// The disk is as it was at some earlier instant.
    Rewound,
    /// Each file and sector got as far as it did.
    Torn,
}

impl LossKind {
    pub fn draw(rng: &mut Rng) -> Self {
        *rng.pick(&[Self::Total, Self::Rewound, Self::Torn])
    }
}

/// `FileTimes` holds the times of a file on its host's wall clock. As with `noatime`, a read changes
/// none of them.
#[derive(Clone, Copy)]
pub struct FileTimes {
    pub accessed: u64,
    pub modified: u64,
    pub changed: u64,
}

impl FileTimes {
    pub fn all(time: u64) -> Self {
        Self { accessed: time, modified: time, changed: time }
    }
}

/// A `Disk` is the model of one host's data directory.
pub struct Disk {
    data: PathBuf,
    pub(super) journal: Journal,
    /// By inode, the files that have unsynced changes or a shared mapping.
    pub(super) files: BTreeMap<u64, UnsyncedFile>,
    pub(super) failures: BTreeMap<u64, SyncFailures>,
    pub(super) order: u64,
    /// By inode. Scratch files have times and attributes too.
    pub times: BTreeMap<u64, FileTimes>,
    pub attributes: Attributes,
    pub scan_is_due: bool,
}

impl Disk {
    /// `root` holds `data`, and `trash` for files whose removal may yet be undone.
    pub fn new(root: PathBuf) -> Self {
        Self {
            data: root.join("data"),
            journal: Journal::new(root.join("trash")),
            files: BTreeMap::new(),
            failures: BTreeMap::new(),
            order: 0,
            times: BTreeMap::new(),
            attributes: Attributes::new(),
            scan_is_due: false,
        }
    }

    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    /// The handles that the disk keeps on its files.
    pub fn handles(&mut self) -> impl Iterator<Item = &mut File> {
        self.files.values_mut().map(|contents| &mut contents.file)
    }

    pub(super) fn stamp(&mut self, at: u64) -> Stamp {
        self.order += 1;
        Stamp { order: self.order, at }
    }

    /// Makes durable what is old enough to be.
    pub fn age(&mut self, now: u64) -> io::Result<()> {
        if let Some(time) = now.checked_sub(WRITEBACK_AGE) {
            self.commit(self.journal.last_by(time))?;
            self.files.values_mut().for_each(|contents| contents.settle(time));
        }
        self.files.retain(|_, contents| contents.matters());
        Ok(())
    }

    pub(super) fn commit(&mut self, through: u64) -> io::Result<()> {
        for inode in self.journal.commit(through)? {
            self.files.entry(inode).and_modify(UnsyncedFile::commit_resize);
        }
        Ok(())
    }

    fn contents(&mut self, (inode, file): (u64, &File)) -> io::Result<&mut UnsyncedFile> {
        use std::collections::btree_map::Entry;
        Ok(match self.files.entry(inode) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(UnsyncedFile::new(file)?),
        })
    }

    /// Call this before the write itself.
    pub fn will_write(
        &mut self,
        now: u64,
        file: (u64, &File),
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let stamp = self.stamp(now);
        let contents = self.contents(file)?;
        if let Some(time) = now.checked_sub(WRITEBACK_AGE) {
            contents.settle(time);
        }
        contents.will_write(stamp, offset, bytes)
    }

    /// When the oldest write to a file that is not yet durable was made.
    pub fn dirty_since(&self, inode: u64) -> Option<u64> {
        Some(self.files.get(&inode)?.stamps().next()?.at)
    }

    /// Call this before a call that is to leave a file `len` bytes long, with nothing in `emptied`.
    pub fn plan_resize(
        &mut self,
        now: u64,
        file: (u64, &File),
        (len, emptied): (u64, Range<u64>),
    ) -> io::Result<Option<Resize>> {
        self.age(now)?;
        self.scan_file(now, file.0)?;
        self.contents(file)?.plan_resize(len, emptied)
    }

    /// Call this after that call, if it succeeded.
    pub fn resized(&mut self, now: u64, file: (u64, &File), resize: Resize) -> io::Result<()> {
        let stamp = self.stamp(now);
        self.contents(file)?.resized(stamp.order, resize);
        self.journal.push(stamp, file.0, Change::Resize);
        Ok(())
    }

    /// A file that is open for writing has got a shared mapping.
    pub fn mapped(&mut self, now: u64, file: (u64, &File), writable: bool) -> io::Result<()> {
        let contents = self.contents(file)?;
        contents.map(now)?;
        if writable { contents.watch() } else { Ok(()) }
    }

    /// Whether `mprotect` could let a guest write to a file that no scan compares.
    pub fn awaits_mprotect(&self) -> bool {
        self.files.values().any(UnsyncedFile::awaits_mprotect)
    }

    /// Call this before `mprotect` makes a mapping of the file writable.
    pub fn unprotect(&mut self, inode: u64) -> io::Result<()> {
        self.files.get_mut(&inode).map_or(Ok(()), UnsyncedFile::watch)
    }

    /// Finds what was written through mappings. Says whether any file is mapped.
    pub fn scan(&mut self, now: u64) -> io::Result<bool> {
        let stamp = self.stamp(now);
        self.files.values_mut().try_fold(false, |any, contents| Ok(contents.scan(stamp)? | any))
    }

    pub(super) fn scan_file(&mut self, now: u64, inode: u64) -> io::Result<()> {
        let stamp = self.stamp(now);
        self.files.get_mut(&inode).map_or(Ok(()), |contents| contents.scan(stamp).map(drop))
    }

    /// Keeps hold of what is at `path`, so that its removal can be undone.
    pub fn keep(&mut self, path: &Path) -> io::Result<Option<Removed>> {
        self.journal.keep(path)
    }

    /// Lets go of what `keep` kept, as the removal failed.
    pub fn discard(&mut self, removed: Removed) -> io::Result<()> {
        self.journal.discard(removed)
    }

    /// The links to an inode that only we can see.
    pub fn hidden_links(&self, inode: u64) -> u64 {
        self.journal.hidden_links(inode)
    }

    pub fn changed(&mut self, now: u64, inode: u64, change: Change) -> io::Result<()> {
        self.age(now)?;
        let stamp = self.stamp(now);
        self.journal.push(stamp, inode, change);
        Ok(())
    }

    pub fn has_unsynced_data(&mut self, now: u64) -> io::Result<bool> {
        self.scan(now)?;
        self.age(now)?;
        Ok(self.files.values().any(|contents| contents.stamps().next().is_some()))
    }

    /// Returns the place in the order from which the journal's changes are lost.
    pub fn lose_power(&mut self, now: u64, damage: LossKind, rng: &mut Rng) -> io::Result<u64> {
        self.scan(now)?;
        self.age(now)?;
        // Where the journal ends.
        let mut cuts: Vec<u64> = self.journal.orders().chain([u64::MAX]).collect();
        if damage == LossKind::Rewound {
            cuts.extend(
                self.files.values().flat_map(UnsyncedFile::stamps).map(|stamp| stamp.order),
            );
        }
        let cut = if damage == LossKind::Total { 0 } else { *rng.pick(&cuts) };
        self.commit(cut.saturating_sub(1))?;
        for contents in std::mem::take(&mut self.files).into_values() {
            contents.lose(cut, (damage == LossKind::Torn).then_some(&mut *rng))?;
        }
        self.failures.clear();
        self.journal.undo(&mut self.attributes).map(|()| cut)
    }

    pub fn wipe(&mut self) -> io::Result<()> {
        self.sync_names()?;
        self.files.clear();
        let root = self.data.metadata()?.ino();
        self.attributes.retain(|(inode, _), _| *inode != root);
        empty(&self.data)
    }
}

pub fn empty(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    Ok(())
}
