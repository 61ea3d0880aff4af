//! The disk model: what of a host's data directory would survive a power loss.
//!
//! Guests work on real files in memory. Beside them we keep how to undo each change that is not
//! yet durable. A power loss undoes a seeded part, and only in ways that ext4 allows in its
//! default mode:
//!
//! - Changes to directories reach the disk in order, within five seconds, and before a later
//!   change to a file's contents does.
//! - Syncing a file also persists its name, and all directory changes before its last change.
//! - Contents reach the disk within thirty seconds. An append survives up to a write or a page
//!   boundary, and never leaves a hole. Each 512-byte sector of an overwrite survives on its own.
//! - A file that replaces another, by a rename or by truncating it, has its contents on disk
//!   before that rename or its close is.

mod contents;
mod journal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use faultgate_corpus::Rng;

use crate::clock::SECOND;
use contents::Contents;
use journal::Journal;
pub use journal::{Change, Removed};

pub const COMMIT_INTERVAL: u64 = 5 * SECOND;
const WRITEBACK_AGE: u64 = 30 * SECOND;

/// When a change was made: its place among all of this disk's, and the time.
#[derive(Clone, Copy)]
struct Stamp {
    order: u64,
    at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// Nothing unsynced survives.
    Total,
    /// The disk is as it was at some earlier instant.
    Rewound,
    /// Each file and sector got as far as it did.
    Torn,
}

impl Damage {
    pub fn draw(rng: &mut Rng) -> Self {
        *rng.pick(&[Self::Total, Self::Rewound, Self::Torn])
    }
}

pub struct Disk {
    data: PathBuf,
    journal: Journal,
    /// By inode, the files that have unsynced changes or a writable mapping.
    files: BTreeMap<u64, Contents>,
    /// Files that were truncated to nothing and are not yet closed.
    replaced: BTreeSet<u64>,
    order: u64,
    /// Modification times on the host's wall clock, by inode; scratch files have them too.
    pub modified: BTreeMap<u64, u64>,
    pub scan_is_due: bool,
}

pub fn empty(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    Ok(())
}

impl Disk {
    /// `root` holds `data`, and `trash` for files whose removal may yet be undone.
    pub fn new(root: PathBuf) -> Self {
        Self {
            data: root.join("data"),
            journal: Journal::new(root.join("trash")),
            files: BTreeMap::new(),
            replaced: BTreeSet::new(),
            order: 0,
            modified: BTreeMap::new(),
            scan_is_due: false,
        }
    }

    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    fn stamp(&mut self, at: u64) -> Stamp {
        self.order += 1;
        Stamp { order: self.order, at }
    }

    /// Makes durable what is old enough to be.
    pub fn age(&mut self, now: u64) -> io::Result<()> {
        self.commit(self.journal.last_where(|stamp, _| stamp.at + COMMIT_INTERVAL <= now))?;
        for contents in self.files.values_mut() {
            contents.settle(|stamp| stamp.at + WRITEBACK_AGE <= now);
        }
        self.files.retain(|_, contents| contents.matters());
        Ok(())
    }

    fn commit(&mut self, through: u64) -> io::Result<()> {
        for (inode, order) in self.journal.commit(through)? {
            if let Some(contents) = self.files.get_mut(&inode) {
                contents.settle(|stamp| stamp.order < order);
            }
        }
        Ok(())
    }

    fn contents(&mut self, now: u64, inode: u64, file: &File) -> io::Result<&mut Contents> {
        use std::collections::btree_map::Entry;
        Ok(match self.files.entry(inode) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Contents::new(file, now)?),
        })
    }

    /// Comes before the write itself.
    pub fn will_write(
        &mut self,
        now: u64,
        (inode, file): (u64, &File),
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let stamp = self.stamp(now);
        let contents = self.contents(now, inode, file)?;
        contents.settle(|stamp| stamp.at + WRITEBACK_AGE <= now);
        contents.will_write(stamp, offset, bytes)
    }

    /// Comes after a truncation or an allocation. Both are taken to commit the journal at once,
    /// as it may at any time.
    pub fn resized(&mut self, inode: u64, old: u64, new: u64) -> io::Result<()> {
        if new == 0 && old > 0 {
            self.replaced.insert(inode);
        }
        if let Some(contents) = self.files.get_mut(&inode) {
            contents.resized(old, new);
        }
        self.commit(self.order)
    }

    pub fn mapped(&mut self, now: u64, inode: u64, file: &File) -> io::Result<()> {
        self.contents(now, inode, file)?.watch_mapping()
    }

    /// Finds what was written through mappings. Says whether any file is mapped.
    pub fn scan(&mut self, now: u64) -> io::Result<bool> {
        let stamp = self.stamp(now);
        self.files.values_mut().try_fold(false, |any, contents| Ok(contents.scan(stamp)? | any))
    }

    pub fn closed(&mut self, now: u64, inode: u64) {
        if self.replaced.remove(&inode) {
            let stamp = self.stamp(now);
            self.journal.push(stamp, inode, Change::Flush);
        }
    }

    pub fn forget_open_files(&mut self) {
        self.replaced.clear();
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
        if matches!(change, Change::Rename { replaced: Some(_), .. }) {
            self.scan(now)?;
        }
        let stamp = self.stamp(now);
        self.journal.push(stamp, inode, change);
        Ok(())
    }

    pub fn sync_file(&mut self, now: u64, inode: u64) -> io::Result<()> {
        let stamp = self.stamp(now);
        let mut through = self.journal.last_where(|_, changed| changed == inode);
        if let Some(contents) = self.files.get_mut(&inode) {
            contents.scan(stamp)?;
            through = through.max(contents.orders().last().unwrap_or(0));
            contents.settle(|_| true);
        }
        self.commit(through)
    }

    /// What syncing any directory does.
    pub fn sync_names(&mut self) -> io::Result<()> {
        self.commit(self.order)
    }

    pub fn sync_all(&mut self, now: u64) -> io::Result<()> {
        self.scan(now)?;
        self.files.values_mut().for_each(|contents| contents.settle(|_| true));
        self.sync_names()
    }

    pub fn has_unsynced_data(&mut self, now: u64) -> io::Result<bool> {
        self.scan(now)?;
        self.age(now)?;
        Ok(self.files.values().any(|contents| contents.orders().next().is_some()))
    }

    pub fn lose_power(&mut self, now: u64, damage: Damage, rng: &mut Rng) -> io::Result<()> {
        self.scan(now)?;
        self.age(now)?;
        // The first change that may be lost; all that follow a lost directory change are.
        let mut cuts: Vec<u64> = self.journal.orders().chain([u64::MAX]).collect();
        if damage == Damage::Rewound {
            cuts.extend(self.files.values().flat_map(Contents::orders));
        }
        let cut = if damage == Damage::Total { 0 } else { *rng.pick(&cuts) };
        self.commit(cut.saturating_sub(1))?;
        for contents in std::mem::take(&mut self.files).into_values() {
            contents.lose(cut, (damage == Damage::Torn).then_some(&mut *rng))?;
        }
        self.journal.undo()
    }

    pub fn wipe(&mut self) -> io::Result<()> {
        self.sync_names()?;
        self.files.clear();
        empty(&self.data)
    }
}
