//! Changes to directories that are not yet durable.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Stamp;

/// Paths are as they were at the time, which is right because changes are undone in reverse.
pub enum Change {
    Create(PathBuf),
    Remove(PathBuf, Removed),
    Rename {
        from: PathBuf,
        to: PathBuf,
        replaced: Option<Removed>,
    },
    Exchange(PathBuf, PathBuf),
    /// Changes no name, but the file's contents are on disk before it is.
    Flush,
}

pub enum Removed {
    Directory(fs::Permissions),
    File { inode: u64, link: PathBuf },
}

pub struct Journal {
    entries: VecDeque<(Stamp, u64, Change)>,
    trash: PathBuf,
    hidden: BTreeMap<u64, u64>,
    kept: u64,
}

impl Journal {
    pub fn new(trash: PathBuf) -> Self {
        Self { entries: VecDeque::new(), trash, hidden: BTreeMap::new(), kept: 0 }
    }

    pub(super) fn push(&mut self, stamp: Stamp, inode: u64, change: Change) {
        self.entries.push_back((stamp, inode, change));
    }

    pub fn orders(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().map(|(stamp, ..)| stamp.order)
    }

    /// The place of the last change whose stamp and inode match; 0 if none does.
    pub(super) fn last_where(&self, matches: impl Fn(Stamp, u64) -> bool) -> u64 {
        let last = self.entries.iter().rev().find(|(stamp, inode, _)| matches(*stamp, *inode));
        last.map_or(0, |(stamp, ..)| stamp.order)
    }

    pub fn keep(&mut self, path: &Path) -> io::Result<Option<Removed>> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(None) };
        if metadata.is_dir() {
            return Ok(Some(Removed::Directory(metadata.permissions())));
        }
        self.kept += 1;
        let (inode, link) = (metadata.ino(), self.trash.join(self.kept.to_string()));
        fs::hard_link(path, &link)?;
        *self.hidden.entry(inode).or_default() += 1;
        Ok(Some(Removed::File { inode, link }))
    }

    pub fn hidden_links(&self, inode: u64) -> u64 {
        self.hidden.get(&inode).copied().unwrap_or(0)
    }

    pub fn discard(&mut self, removed: Removed) -> io::Result<()> {
        let Removed::File { inode, link } = removed else { return Ok(()) };
        match self.hidden_links(inode) {
            0 | 1 => self.hidden.remove(&inode),
            links => self.hidden.insert(inode, links - 1),
        };
        fs::remove_file(link)
    }

    /// Makes changes durable up to a place. Gives the inodes whose contents must be durable too,
    /// each with the place up to which.
    pub fn commit(&mut self, through: u64) -> io::Result<Vec<(u64, u64)>> {
        let mut flushes = Vec::new();
        while let Some((stamp, inode, change)) =
            self.entries.pop_front_if(|(stamp, ..)| stamp.order <= through)
        {
            if matches!(change, Change::Flush | Change::Rename { replaced: Some(_), .. }) {
                flushes.push((inode, stamp.order));
            }
            if let Change::Remove(_, removed) | Change::Rename { replaced: Some(removed), .. } =
                change
            {
                self.discard(removed)?;
            }
        }
        Ok(flushes)
    }

    pub fn undo(&mut self) -> io::Result<()> {
        self.hidden.clear();
        while let Some((_, _, change)) = self.entries.pop_back() {
            match change {
                Change::Create(path) if path.symlink_metadata()?.is_dir() => fs::remove_dir(path)?,
                Change::Create(path) => fs::remove_file(path)?,
                Change::Remove(path, removed) => restore(&path, removed)?,
                Change::Rename { from, to, replaced } => {
                    fs::rename(&to, from)?;
                    replaced.map_or(Ok(()), |removed| restore(&to, removed))?;
                }
                Change::Exchange(a, b) => crate::os::exchange(&a, &b)?,
                Change::Flush => {}
            }
        }
        Ok(())
    }
}

fn restore(path: &Path, removed: Removed) -> io::Result<()> {
    match removed {
        Removed::Directory(mode) => {
            fs::create_dir(path).and_then(|()| fs::set_permissions(path, mode))
        }
        Removed::File { link, .. } => fs::rename(link, path),
    }
}
