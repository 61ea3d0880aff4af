//! Damage to a file that is at rest: a flipped bit, or a lost end.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use faultgate_corpus::Rng;

use super::state::Disk;
use crate::os::files::seek_sparse;
use crate::spec::Corruption;

const CHUNK: usize = 1 << 16;

/// Each regular file below `dir`, in an order that does not depend on the real file system.
fn files(dir: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(dir)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        match entry.file_type()? {
            kind if kind.is_dir() => files(&entry.path(), found)?,
            kind if kind.is_file() => found.push(entry.path()),
            _ => {}
        }
    }
    Ok(())
}

/// A file's length without the zeros at its end, which are mostly room that was set aside.
fn used_length(file: &File) -> io::Result<u64> {
    let (mut used, mut offset, mut chunk) = (0, 0, vec![0; CHUNK]);
    while let Some(start) = seek_sparse(file, offset, libc::SEEK_DATA) {
        let length = file.read_at(&mut chunk, start)?;
        let last = chunk[..length].iter().rposition(|&byte| byte != 0);
        used = last.map_or(used, |last| start + last as u64 + 1);
        offset = start + length.max(1) as u64;
    }
    Ok(used)
}

impl Disk {
    /// Damages a file that the generator picks, and says what it did. `None` if no file has data.
    pub fn corrupt(
        &mut self,
        now: u64,
        how: Corruption,
        rng: &mut Rng,
    ) -> io::Result<Option<String>> {
        // A later power loss must not undo the damage, or trip over it.
        self.sync_all(now)?;
        let (mut paths, mut candidates) = (Vec::new(), Vec::new());
        files(self.data_dir(), &mut paths)?;
        for path in paths {
            let used = used_length(&File::open(&path)?)?;
            candidates.extend((used > 0).then_some((path, used)));
        }
        if candidates.is_empty() {
            return Ok(None);
        }
        let (path, used) = rng.pick(&candidates);
        let (file, at) = (File::options().read(true).write(true).open(path)?, rng.below(*used));
        let name = path.strip_prefix(self.data_dir()).unwrap_or(path).display();
        let done = match how {
            Corruption::Truncation => {
                file.set_len(at)?;
                format!("{name} is cut to {at} bytes")
            }
            Corruption::BitFlip => {
                let (mut byte, bit) = ([0], rng.below(8));
                file.read_exact_at(&mut byte, at)?;
                file.write_all_at(&[byte[0] ^ 1 << bit], at)?;
                format!("bit {bit} of byte {at} of {name} is flipped")
            }
        };
        self.sync_all(now).map(|()| Some(done))
    }
}
