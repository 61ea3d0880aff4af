//! Each test makes changes as the call handlers would, and lists what power losses can leave.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileExt, MetadataExt};

use faultgate_corpus::Seed;

use super::*;

struct Bench {
    disk: Disk,
    now: u64,
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.disk.data_dir().join(name)
    }

    fn open(&mut self, name: &str) -> (u64, File) {
        let (path, mut options) = (self.path(name), File::options());
        let new = !path.exists();
        let file = options.write(true).create(true).truncate(false).open(&path).unwrap();
        let inode = file.metadata().unwrap().ino();
        if new {
            self.disk.changed(self.now, inode, Change::Create(path)).unwrap();
        }
        (inode, file)
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) {
        let (inode, file) = self.open(name);
        self.disk.will_write(self.now, (inode, &file), offset, bytes).unwrap();
        file.write_all_at(bytes, offset).unwrap();
    }

    fn sync(&mut self, name: &str) {
        let (inode, _) = self.open(name);
        self.disk.sync_file(self.now, inode).unwrap();
    }

    fn rename(&mut self, from: &str, to: &str) {
        let (inode, from, to) = (self.open(from).0, self.path(from), self.path(to));
        let replaced = self.disk.keep(&to).unwrap();
        fs::rename(&from, &to).unwrap();
        self.disk.changed(self.now, inode, Change::Rename { from, to, replaced }).unwrap();
    }
}

/// Every state seen over many seeds: each file as `name=contents`, with runs of a byte counted.
fn outcomes(work: impl Fn(&mut Bench)) -> Vec<String> {
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        let root = tempfile::tempdir().unwrap();
        for dir in ["data", "trash"] {
            fs::create_dir(root.path().join(dir)).unwrap();
        }
        let mut bench = Bench { disk: Disk::new(root.path().into()), now: 0 };
        work(&mut bench);
        let mut rng = Rng::new(Seed(seed));
        bench.disk.lose_power(bench.now, Damage::draw(&mut rng), &mut rng).unwrap();
        let files = fs::read_dir(bench.disk.data_dir()).unwrap().map(|entry| {
            let entry = entry.unwrap();
            let bytes = fs::read(entry.path()).unwrap();
            let runs = bytes.chunk_by(u8::eq).map(|run| format!("{}{}", run[0] as char, run.len()));
            format!("{}={}", entry.file_name().display(), runs.collect::<String>())
        });
        seen.insert(Vec::from_iter(files.collect::<BTreeSet<_>>()).join(" "));
    }
    seen.into_iter().collect()
}

#[test]
fn a_synced_file_survives_with_its_name() {
    let seen = outcomes(|bench| {
        bench.write("f", 0, b"aaa");
        bench.sync("f");
    });
    assert_eq!(seen, ["f=a3"]);
}

#[test]
fn appends_survive_as_a_prefix() {
    let seen = outcomes(|bench| {
        bench.write("f", 0, b"aa");
        bench.write("f", 2, &[b'b'; 8000]);
    });
    assert_eq!(seen, ["", "f=", "f=a2", "f=a2b4094", "f=a2b8000"]);
}

#[test]
fn overwrites_tear_at_sectors() {
    let seen = outcomes(|bench| {
        bench.write("f", 0, &[b'a'; 1024]);
        bench.sync("f");
        bench.write("f", 500, &[b'b'; 20]);
    });
    assert_eq!(seen, ["f=a1024", "f=a500b12a512", "f=a500b20a504", "f=a512b8a504"]);
}

#[test]
fn a_rename_over_a_file_gives_the_old_contents_or_the_new() {
    let seen = outcomes(|bench| {
        bench.write("f", 0, b"a");
        bench.sync("f");
        bench.write("new", 0, b"b");
        bench.rename("new", "f");
    });
    assert_eq!(seen, ["f=a1", "f=a1 new=", "f=a1 new=b1", "f=b1"]);
}

#[test]
fn a_rename_to_a_new_name_may_outrun_the_contents() {
    let seen = outcomes(|bench| {
        bench.write("new", 0, b"b");
        bench.rename("new", "f");
    });
    assert_eq!(seen, ["", "f=", "f=b1", "new=", "new=b1"]);
}

#[test]
fn names_are_durable_after_five_seconds_and_contents_after_thirty() {
    let after = |seconds: u64| {
        outcomes(|bench| {
            bench.write("f", 0, b"a");
            bench.now = seconds * SECOND;
        })
    };
    assert_eq!(after(5), ["f=", "f=a1"]);
    assert_eq!(after(30), ["f=a1"]);
}

#[test]
fn writes_through_a_mapping_are_lost_until_synced() {
    let mapped = |sync: bool| {
        outcomes(|bench| {
            bench.write("f", 0, b"aa");
            bench.sync("f");
            let (inode, file) = bench.open("f");
            bench.disk.mapped(0, inode, &file).unwrap();
            file.write_all_at(b"b", 0).unwrap();
            if sync {
                bench.sync("f");
            }
        })
    };
    assert_eq!(mapped(false), ["f=a2", "f=b1a1"]);
    assert_eq!(mapped(true), ["f=b1a1"]);
}
