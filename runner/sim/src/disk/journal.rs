//! The journal holds the changes to directories and to files' lengths that are not yet durable, in
//! the order in which they were made.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::stamp::Stamp;
use crate::os::files::exchange;

/// A `Change` is an operation in the journal, with what is needed to undo it. Its paths are those
/// of the time of the change. They are valid again when it is undone, because changes are undone in
/// reverse order.
pub enum Change {
    Create(PathBuf),
    /// One more name for a file.
    Link(PathBuf),
    Remove(PathBuf, Removed),
    Rename {
        from: PathBuf,
        to: PathBuf,
        replaced: Option<Removed>,
    },
    Exchange(PathBuf, PathBuf),
    /// The file's `UnsyncedFile` know how to undo it.
    Resize,
    /// An extended attribute was set or removed. It holds the name and the value before.
    Attribute(Vec<u8>, Option<Vec<u8>>),
}

/// `Attributes` holds extended attributes by inode and name. A tmpfs cannot keep them on every kernel.
pub type Attributes = BTreeMap<(u64, Vec<u8>), Vec<u8>>;

/// An `Entry` is a change, with the inodes by which a sync finds it.
pub(super) struct Entry {
    pub stamp: Stamp,
    pub inode: u64,
    /// The inodes of the directories that it changed.
    pub parents: Vec<u64>,
    pub change: Change,
}

/// A `Removed` keeps what is needed to restore a removed directory entry. A file is kept alive by a
/// hard link in the trash directory, which guests cannot see.
pub enum Removed {
    Directory { inode: u64, mode: fs::Permissions },
    File { inode: u64, link: PathBuf },
}

/// A `Journal` is the queue of one disk's uncommitted changes. Committing one also commits all
/// earlier ones.
pub struct Journal {
    entries: VecDeque<Entry>,
    trash: PathBuf,
    hidden: BTreeMap<u64, u64>,
    kept: u64,
}

impl Journal {
    pub fn new(trash: PathBuf) -> Self {
        Self { entries: VecDeque::new(), trash, hidden: BTreeMap::new(), kept: 0 }
    }

    /// Call this right after the change, while its paths still hold.
    pub(super) fn push(&mut self, stamp: Stamp, inode: u64, change: Change) {
        let paths = match &change {
            Change::Create(path) | Change::Link(path) | Change::Remove(path, _) => vec![path],
            Change::Rename { from, to, .. } | Change::Exchange(from, to) => vec![from, to],
            Change::Resize | Change::Attribute(..) => Vec::new(),
        };
        let parents = paths.iter().filter_map(|path| Some(path.parent()?.metadata().ok()?.ino()));
        self.entries.push_back(Entry { stamp, inode, parents: parents.collect(), change });
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    pub fn orders(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().map(|entry| entry.stamp.order)
    }

    /// The place of the last change that matches; 0 if none does.
    pub(super) fn last_where(&self, matches: impl Fn(&Entry) -> bool) -> u64 {
        self.entries.iter().rev().find(|entry| matches(entry)).map_or(0, |entry| entry.stamp.order)
    }

    /// The place of the last change that was made at this time or earlier; 0 if none was.
    pub fn last_by(&self, time: u64) -> u64 {
        let old = self.entries.iter().take_while(|entry| entry.stamp.at <= time);
        old.last().map_or(0, |entry| entry.stamp.order)
    }

    pub fn keep(&mut self, path: &Path) -> io::Result<Option<Removed>> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(None) };
        if metadata.is_dir() {
            return Ok(Some(Removed::Directory {
                inode: metadata.ino(),
                mode: metadata.permissions(),
            }));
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

    /// Makes changes durable up to a place. Returns the inode of each resize among them.
    pub fn commit(&mut self, through: u64) -> io::Result<Vec<u64>> {
        let mut resized = Vec::new();
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.stamp.order <= through) {
            match entry.change {
                Change::Resize => resized.push(entry.inode),
                Change::Remove(_, removed) | Change::Rename { replaced: Some(removed), .. } => {
                    self.discard(removed)?;
                }
                _ => {}
            }
        }
        Ok(resized)
    }

    pub fn undo(&mut self, attributes: &mut Attributes) -> io::Result<()> {
        self.hidden.clear();
        // A directory comes back under a new inode.
        let mut moved = BTreeMap::new();
        let mut restore = |path: &Path, removed| match removed {
            Removed::Directory { inode, mode } => {
                fs::create_dir(path)?;
                moved.insert(inode, path.metadata()?.ino());
                fs::set_permissions(path, mode)
            }
            Removed::File { link, .. } => fs::rename(link, path),
        };
        while let Some(Entry { change, inode, .. }) = self.entries.pop_back() {
            match change {
                Change::Create(path) if path.symlink_metadata()?.is_dir() => fs::remove_dir(path)?,
                Change::Create(path) | Change::Link(path) => fs::remove_file(path)?,
                Change::Remove(path, removed) => restore(&path, removed)?,
                Change::Rename { from, to, replaced } => {
                    fs::rename(&to, from)?;
                    replaced.map_or(Ok(()), |removed| restore(&to, removed))?;
                }
                Change::Exchange(a, b) => exchange(&a, &b)?,
                Change::Resize => {}
                Change::Attribute(name, Some(value)) => {
                    drop(attributes.insert((inode, name), value))
                }
                Change::Attribute(name, None) => drop(attributes.remove(&(inode, name))),
            }
        }
        let follow = |((inode, name), value)| ((*moved.get(&inode).unwrap_or(&inode), name), value);
        *attributes = std::mem::take(attributes).into_iter().map(follow).collect();
        Ok(())
    }
}
