//! Lists the changes to a disk that are not yet durable, and tells which of them a power loss took.
//! It only looks, so a run is the same with and without it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use faultgate_corpus::VirtualTime;
use faultgate_corpus::inspection::UnsyncedChange;

use super::journal::{Change, Entry};
use super::stamp::Stamp;
use super::state::Disk;
use crate::os::files::handle_path;

/// `Unsynced` holds a disk's unsynced changes as they were at one instant.
pub struct Unsynced {
    /// The changes to names and lengths, each with its place in the journal.
    names: Vec<(u64, UnsyncedChange)>,
    writes: Vec<Write>,
}

struct Write {
    stamp: Stamp,
    file: Rc<(String, File)>,
    range: Range<u64>,
    /// What the file held in that range.
    bytes: Option<Vec<u8>>,
}

/// Our paths are `/hosts/NAME/…` or `/disks/NAME/…`, and the guest sees the rest.
fn as_seen(path: &Path) -> String {
    Path::new("/").join(path.iter().skip(3).collect::<std::path::PathBuf>()).display().to_string()
}

fn read(file: &File, range: &Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
}

fn change(stamp: Stamp, file: String, what: String) -> UnsyncedChange {
    UnsyncedChange { at: VirtualTime(stamp.at), file, what, is_lost: false, site: None }
}

impl Disk {
    pub fn unsynced(&self) -> io::Result<Unsynced> {
        let mut writes = Vec::new();
        for contents in self.files.values() {
            let path = as_seen(&fs::read_link(handle_path(&contents.file))?);
            let file = Rc::new((path, contents.file.try_clone()?));
            writes.extend(contents.written().map(|(stamp, range)| Write {
                bytes: read(&file.1, &range),
                file: file.clone(),
                stamp,
                range,
            }));
        }
        let names = self.journal.entries().filter_map(|entry| self.describe(entry));
        Ok(Unsynced { names: names.collect(), writes })
    }

    fn describe(
        &self,
        Entry { stamp, inode, change: made, .. }: &Entry,
    ) -> Option<(u64, UnsyncedChange)> {
        let is_empty = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.len() == 0);
        let (path, what) = match made {
            Change::Create(path) if is_empty(path) => {
                (path.clone(), "its creation (it is empty)".into())
            }
            Change::Create(path) | Change::Link(path) => (path.clone(), "its creation".into()),
            Change::Remove(path, _) => (path.clone(), "its removal".into()),
            Change::Rename { from, to, .. } | Change::Exchange(from, to) => {
                (to.clone(), format!("its renaming from {}", as_seen(from)))
            }
            Change::Resize => {
                let path = fs::read_link(handle_path(&self.files.get(inode)?.file)).ok()?;
                (path, "a change of its length".into())
            }
            Change::Attribute(..) => return None,
        };
        Some((stamp.order, change(*stamp, as_seen(&path), what)))
    }
}

impl Unsynced {
    /// The changes, with neighbouring writes joined. `cut` is what the power loss since has returned,
    /// if there was one.
    pub fn into_changes(self, cut: Option<u64>) -> Vec<UnsyncedChange> {
        let mut joined: Vec<(Write, bool)> = Vec::new();
        for write in self.writes {
            let is_lost = cut.is_some() && read(&write.file.1, &write.range) != write.bytes;
            match joined.last_mut() {
                Some((last, was_lost))
                    if Rc::ptr_eq(&last.file, &write.file)
                        && *was_lost == is_lost
                        && (last.range.start..=last.range.end).contains(&write.range.start) =>
                {
                    last.range.end = last.range.end.max(write.range.end);
                }
                _ => joined.push((write, is_lost)),
            }
        }
        let writes = joined.into_iter().map(|(Write { stamp, file, range, .. }, is_lost)| {
            let what = format!("bytes {} to {}", range.start, range.end);
            UnsyncedChange { is_lost, ..change(stamp, file.0.clone(), what) }
        });
        let names = self.names.into_iter().map(|(order, change)| UnsyncedChange {
            is_lost: cut.is_some_and(|cut| order >= cut),
            ..change
        });
        names.chain(writes).collect()
    }
}
