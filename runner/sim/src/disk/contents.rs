//! Changes to one file's contents that are not yet durable.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use faultgate_corpus::Rng;

use super::Stamp;
use crate::os::{handle_path, seek_sparse};

const SECTOR: u64 = 512;
const PAGE: u64 = 4096;

struct Write {
    stamp: Stamp,
    offset: u64,
    /// The bytes that it overwrote.
    old: Vec<u8>,
    /// The file's length before and after, if it grew.
    growth: Option<(u64, u64)>,
}

pub struct Contents {
    /// Read-only, because a file that anyone has open for writing cannot be executed.
    file: File,
    writes: VecDeque<Write>,
    /// If the file is mapped for writing: its sectors that were not all zeros at the last scan.
    seen: Option<BTreeMap<u64, Vec<u8>>>,
    scanned_at: u64,
}

impl Contents {
    pub fn new(file: &File, now: u64) -> io::Result<Self> {
        let file = File::open(handle_path(file))?;
        Ok(Self { file, writes: VecDeque::new(), seen: None, scanned_at: now })
    }

    pub fn matters(&self) -> bool {
        !self.writes.is_empty() || self.seen.is_some()
    }

    pub fn orders(&self) -> impl Iterator<Item = u64> {
        self.writes.iter().map(|write| write.stamp.order)
    }

    pub(super) fn settle(&mut self, durable: impl Fn(Stamp) -> bool) {
        while self.writes.pop_front_if(|write| durable(write.stamp)).is_some() {}
    }

    fn read(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub(super) fn will_write(&mut self, stamp: Stamp, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (len, end) = (self.file.metadata()?.len(), offset + bytes.len() as u64);
        let old = self.read(offset, end.min(len).saturating_sub(offset))?;
        self.writes.push_back(Write {
            stamp,
            offset,
            old,
            growth: (end > len).then_some((len, end)),
        });
        if let Some(seen) = &mut self.seen {
            for (at, piece) in by_sector(offset, bytes) {
                let sector = seen.entry(at / SECTOR).or_insert_with(|| vec![0; SECTOR as usize]);
                sector[(at % SECTOR) as usize..][..piece.len()].copy_from_slice(piece);
            }
        }
        Ok(())
    }

    pub fn resized(&mut self, old: u64, new: u64) {
        if new >= old {
            // The new length is durable, so no append before it may be lost.
            let last_append = self.writes.iter().rposition(|write| write.growth.is_some());
            self.writes.drain(..last_append.map_or(0, |last| last + 1));
            return;
        }
        for write in &mut self.writes {
            write.old.truncate(new.saturating_sub(write.offset) as usize);
            write.growth =
                write.growth.filter(|(before, _)| *before < new).map(|(a, b)| (a, b.min(new)));
        }
        if let Some(seen) = &mut self.seen {
            seen.split_off(&new.div_ceil(SECTOR));
            if let Some(last) = seen.get_mut(&(new / SECTOR)) {
                last[(new % SECTOR) as usize..].fill(0);
            }
        }
    }

    /// Reads only the parts that have data, so that a preallocated file stays cheap and sparse.
    fn sectors(&self) -> io::Result<BTreeMap<u64, Vec<u8>>> {
        let (mut sectors, mut from) = (BTreeMap::new(), 0);
        while let Some(start) = seek_sparse(&self.file, from, libc::SEEK_DATA) {
            from = seek_sparse(&self.file, start, libc::SEEK_HOLE).ok_or(io::ErrorKind::Other)?;
            for (at, piece) in by_sector(start, &self.read(start, from - start)?) {
                if piece.iter().any(|&byte| byte != 0) {
                    let mut sector = piece.to_vec();
                    sector.resize(SECTOR as usize, 0);
                    sectors.insert(at / SECTOR, sector);
                }
            }
        }
        Ok(sectors)
    }

    pub fn watch_mapping(&mut self) -> io::Result<()> {
        if self.seen.is_none() {
            self.seen = Some(self.sectors()?);
        }
        Ok(())
    }

    /// No call shows a write through a mapping, so we compare. False if the file is not mapped.
    pub(super) fn scan(&mut self, stamp: Stamp) -> io::Result<bool> {
        let Some(mut before) = self.seen.take() else { return Ok(false) };
        let (now, len) = (self.sectors()?, self.file.metadata()?.len());
        // They may be as old as the last scan, and must not be lost later than they could be.
        let stamp = Stamp { at: std::mem::replace(&mut self.scanned_at, stamp.at), ..stamp };
        for sector in now.keys() {
            before.entry(*sector).or_insert_with(|| vec![0; SECTOR as usize]);
        }
        for (sector, mut old) in before {
            if now.get(&sector) != Some(&old) {
                old.truncate(len.saturating_sub(sector * SECTOR) as usize);
                self.writes.push_back(Write { stamp, offset: sector * SECTOR, old, growth: None });
            }
        }
        self.seen = Some(now);
        Ok(true)
    }

    /// Undoes the writes from place `cut` on; with `tear`, a seeded part of the earlier ones too.
    pub fn lose(self, cut: u64, mut tear: Option<&mut Rng>) -> io::Result<()> {
        let file = File::options().write(true).open(handle_path(&self.file))?;
        let mut draw = |orders: &[u64]| {
            let choices: Vec<u64> =
                orders.iter().copied().filter(|&o| o < cut).chain([cut]).collect();
            tear.as_mut().map_or((cut, 0), |rng| (*rng.pick(&choices), rng.next_u64()))
        };
        let appends: Vec<_> = self
            .writes
            .iter()
            .filter_map(|write| Some((write.stamp.order, write.growth?)))
            .collect();
        let (growth_cut, part) = draw(&appends.iter().map(|(order, _)| *order).collect::<Vec<_>>());

        // For each sector its writes, as (place, offset, overwritten bytes).
        let mut history: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for write in &self.writes {
            for (at, old) in by_sector(write.offset, &write.old) {
                history.entry(at / SECTOR).or_default().push((write.stamp.order, at, old));
            }
        }
        let first_appended = appends.first().map_or(u64::MAX, |(_, (len, _))| len / SECTOR);
        for (sector, writes) in history {
            let (mut lost_from, _) = draw(&writes.iter().map(|write| write.0).collect::<Vec<_>>());
            if sector >= first_appended {
                // A surviving append brought the whole sector to the disk, as it was by then.
                lost_from = lost_from.max(growth_cut);
            }
            for (_, at, old) in writes.into_iter().rev().take_while(|write| write.0 >= lost_from) {
                file.write_all_at(old, at)?;
            }
        }
        if let Some(&(order, (before, after))) =
            appends.iter().find(|(order, _)| *order >= growth_cut)
        {
            let reached =
                if order < cut { (before + part % (after - before)) / PAGE * PAGE } else { 0 };
            file.set_len(before.max(reached))?;
        }
        Ok(())
    }
}

/// Splits bytes that start at `offset` at sector boundaries.
fn by_sector(offset: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let (head, rest) = bytes.split_at(bytes.len().min((SECTOR - offset % SECTOR) as usize));
    let rest =
        (offset + head.len() as u64..).step_by(SECTOR as usize).zip(rest.chunks(SECTOR as usize));
    [(offset, head)].into_iter().filter(|_| !head.is_empty()).chain(rest)
}
