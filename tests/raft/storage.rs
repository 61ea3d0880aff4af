//! What a node must remember. Each change is durable when its method returns.
//!
//! `vote` and `snapshot` are replaced whole. `log.wal` has the position that it starts after, then
//! an entry a line; an entry replaces any earlier one at or after its index.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::options::{Bug, Options};
use crate::wire::{Entry, Position, Snapshot, line};

const VOTE: &str = "vote";
const SNAPSHOT: &str = "snapshot";
const LOG: &str = "log.wal";

pub struct Storage {
    options: &'static Options,
    pub term: u64,
    pub vote: Option<usize>,
    /// The snapshot's last entry.
    pub base: Position,
    entries: Vec<Entry>,
    file: File,
}

impl Storage {
    pub fn open(options: &'static Options) -> io::Result<(Self, Snapshot)> {
        let dir = &options.data;
        // A killed process may have renamed a file and not yet made that durable.
        File::open(dir)?.sync_all()?;
        let (term, vote) = match read(dir.join(VOTE))? {
            Some(bytes) => serde_json::from_slice(&bytes)?,
            None => (0, None),
        };
        let snapshot = match read(dir.join(SNAPSHOT))? {
            Some(bytes) => serde_json::from_slice(&bytes)?,
            None => Snapshot::default(),
        };
        let bytes = read(dir.join(LOG))?.unwrap_or_default();
        // A last line without its end was never synced, so never acknowledged.
        let mut lines = bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n") || options.bug == Bug::TornTailFatal);
        let base: Position =
            lines.next().map_or(Ok(Position::default()), serde_json::from_slice)?;
        assert!(base.index <= snapshot.at.index, "the log starts after the snapshot ends");

        let file = open_log(dir)?;
        let mut storage = Self { options, term, vote, base, entries: Vec::new(), file };
        for line in lines {
            storage.place(serde_json::from_slice(line)?);
        }
        // This finishes an interrupted compaction, cuts a torn tail and syncs the rest.
        storage.restart_log(snapshot.at)?;
        Ok((storage, snapshot))
    }

    pub fn last(&self) -> Position {
        self.entries.last().map_or(self.base, |entry| entry.at)
    }

    /// The entries after an index, which is at least the base's.
    pub fn after(&self, index: u64) -> &[Entry] {
        self.entries.get((index - self.base.index) as usize..).unwrap_or_default()
    }

    pub fn position(&self, index: u64) -> Option<Position> {
        match index.checked_sub(self.base.index)? {
            0 => Some(self.base),
            offset => self.entries.get(offset as usize - 1).map(|entry| entry.at),
        }
    }

    pub fn holds(&self, at: Position) -> bool {
        self.position(at.index) == Some(at)
    }

    pub fn save_vote(&mut self, term: u64, vote: Option<usize>) -> io::Result<()> {
        (self.term, self.vote) = (term, vote);
        let vote = vote.filter(|_| self.options.bug != Bug::VoteNotPersisted);
        self.replace(VOTE, &line(&(term, vote)))
    }

    pub fn append(&mut self, entries: Vec<Entry>) -> io::Result<()> {
        let sync_late = self.options.bug == Bug::AckBeforeSync;
        if sync_late {
            self.file.sync_data()?;
        }
        let bytes: Vec<u8> = entries.iter().flat_map(line).collect();
        for chunk in bytes.chunks(self.options.write_chunk.get()) {
            self.file.write_all(chunk)?;
        }
        entries.into_iter().for_each(|entry| self.place(entry));
        if sync_late { Ok(()) } else { self.file.sync_data() }
    }

    /// Saves a snapshot, and only then drops the entries that it covers.
    pub fn compact(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        self.replace(SNAPSHOT, &line(snapshot))?;
        self.restart_log(snapshot.at)
    }

    /// Takes a leader's snapshot.
    pub fn install(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        if self.options.bug == Bug::InstallNotAtomic {
            self.restart_log(snapshot.at)?;
            return self.replace(SNAPSHOT, &line(snapshot));
        }
        self.compact(snapshot)
    }

    pub fn snapshot(&self) -> io::Result<Snapshot> {
        Ok(serde_json::from_slice(&fs::read(self.options.data.join(SNAPSHOT))?)?)
    }

    fn place(&mut self, entry: Entry) {
        self.entries.truncate((entry.at.index - self.base.index - 1) as usize);
        self.entries.push(entry);
    }

    fn restart_log(&mut self, base: Position) -> io::Result<()> {
        self.entries = if self.holds(base) { self.after(base.index).to_vec() } else { Vec::new() };
        self.base = base;
        let mut bytes = line(&base);
        bytes.extend(self.entries.iter().flat_map(line));
        self.replace(LOG, &bytes)?;
        self.file = open_log(&self.options.data)?;
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let dir = &self.options.data;
        let fresh = dir.join(format!("{name}.new"));
        let mut file = File::create(&fresh)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(fresh, dir.join(name))?;
        File::open(dir)?.sync_all()
    }
}

fn open_log(dir: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(dir.join(LOG))
}

fn read(path: PathBuf) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
