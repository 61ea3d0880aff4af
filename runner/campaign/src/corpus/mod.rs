//! The replay corpus: the findings, seeds and model that campaigns leave for later ones.

mod folder;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use faultgate_corpus::Digest;
use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_corpus::entry::{About, Entry};
use faultgate_corpus::model::Model;
use faultgate_corpus::record::Fingerprint;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{Expected, SCENARIO_VERSION, ScenarioFile};
use faultgate_corpus::toml_file::suggest;
use faultgate_policies::Replayed;

use crate::image::is_file_name;
use crate::{Reduced, SetupError, tries};
use folder::Folder;

/// The most live seeds, and live findings of one signature, up to which a run adds any.
const SEEDS: usize = 8;
const PER_SIGNATURE: usize = 3;
/// A seed has no break to find again, so it gets fewer tries.
const SEED_TRIES: usize = 2;

/// One system's corpus. What it gives is as it was when opened; what it writes takes account of
/// what other processes have written since.
///
/// A run opens it, takes [`model`](Self::model), [`replays`](Self::replays) and
/// [`seeds`](Self::seeds), and at its end calls [`keep`](Self::keep) and [`learn`](Self::learn).
/// `origin` names the run, and is the same whenever the same command is repeated.
#[derive(Clone, Debug)]
pub struct Corpus {
    folder: Folder,
    entries: BTreeMap<String, Entry>,
    model: Model,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replays {
    /// Findings first. Every step of a finding's later tries once fired, so the entry is stale if
    /// no try fires all of its steps.
    pub entries: Vec<Replayed>,
    /// Each entry that this campaign cannot run, and why.
    pub left_out: BTreeMap<String, String>,
}

/// The run that takes or offers entries.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub campaign: &'a Campaign,
    pub subjects: &'a [Subject],
    pub fingerprint: &'a Fingerprint,
    pub origin: Digest,
}

#[derive(Clone, Copy)]
pub enum Offer<'a> {
    /// `replayed` says that this run's replay phase showed the signature too. If it did not, the
    /// entries of other builds are about some other bug, and do not count against the cap.
    Finding {
        reduced: &'a Reduced,
        replayed: bool,
    },
    Seed(&'a Scenario),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept {
    /// With its id.
    New(String),
    /// With the id of the entry that it would repeat.
    Known(String),
    /// There are enough seeds, or entries of its signature.
    Full,
}

impl Source<'_> {
    pub fn entry(self, offer: Offer) -> Entry {
        let (scenario, reduced) = match offer {
            Offer::Finding { reduced, .. } => (&reduced.scenario, Some(reduced)),
            Offer::Seed(scenario) => (scenario, None),
        };
        let file = ScenarioFile {
            version: SCENARIO_VERSION,
            scenario: scenario.clone(),
            expected: reduced.map(|it| Expected::of(&it.facts, self.fingerprint.clone())),
            subjects: self.subjects.to_vec(),
            campaign: self.campaign.clone(),
        };
        let about = About {
            origin: self.origin,
            sentence: reduced.map(|it| it.sentence.clone()),
            tags: [].into(),
            retired: None,
            retired_by: None,
            finding: reduced.map(|it| it.signature.clone()),
        };
        Entry { file, about }
    }
}

impl Corpus {
    pub const DEFAULT_DIR: &str = "faultgate-corpus";

    /// Reads the folder of the campaign's system, and creates nothing. A damaged file is an error.
    pub fn open(dir: &Path, campaign: &Campaign) -> Result<Self, SetupError> {
        let name = &campaign.system.name;
        if !is_file_name(name) || name.starts_with('.') {
            let why = format!("the system's name {name:?} cannot name a folder of the corpus");
            return Err(SetupError::BadInput(why));
        }
        Self::read(Folder(dir.join(name)))
    }

    /// The corpus of each system in a directory.
    pub fn all(dir: &Path) -> Result<Vec<Self>, SetupError> {
        let folders = folder::listing(dir)?.into_iter().filter(|path| path.is_dir());
        folders.map(Folder).map(Self::read).collect()
    }

    fn read(folder: Folder) -> Result<Self, SetupError> {
        Ok(Self { entries: folder.entries()?, model: folder.model()?, folder })
    }

    /// By id, retired ones too.
    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.folder.path(id)
    }

    /// A run takes its own observations out with [`Model::without`].
    pub fn model(&self) -> Model {
        self.model.clone()
    }

    /// What the replay phase runs. An entry runs once on the binaries, campaign and environment
    /// that it was made with, and otherwise also under other seeds and with nearby triggers.
    pub fn replays(&self, Source { campaign, subjects, fingerprint, origin }: Source) -> Replays {
        let mut replays = Replays::default();
        for (id, entry @ Entry { file, about }) in self.live(origin) {
            let scenario = match entry.under(campaign) {
                Ok(scenario) => scenario,
                Err(why) => {
                    replays.left_out.insert(id.clone(), why);
                    continue;
                }
            };
            let finding = about.finding.is_some();
            let mut tries = tries(campaign, &scenario, file.fired());
            let same_place = file.expected.iter().all(|then| then.fingerprint == *fingerprint);
            if file.subjects == subjects && file.campaign == *campaign && same_place {
                tries.truncate(1);
            } else if !finding {
                tries.truncate(SEED_TRIES);
            }
            replays.entries.push(Replayed { name: id.clone(), finding, tries });
        }
        replays.entries.sort_by_key(|entry| !entry.finding);
        replays
    }

    /// The entries that fit the campaign, with its own size of workload, for a search to build on.
    pub fn seeds(&self, campaign: &Campaign, origin: Digest) -> Vec<Scenario> {
        let fitting = self.live(origin).filter_map(|(_, entry)| entry.under(campaign).ok());
        fitting.map(|scenario| Scenario { size: None, ..scenario }).collect()
    }

    fn live(&self, origin: Digest) -> impl Iterator<Item = (&String, &Entry)> {
        let live = move |it: &Entry| it.is_live() || it.about.retired_by == Some(origin);
        self.entries.iter().filter(move |(_, it)| live(it) && it.about.origin != origin)
    }

    /// Adds an entry unless it is known or a cap is reached. It never evicts one, so that repeating
    /// a command finds the corpus as it was.
    pub fn keep(&self, source: Source, offer: Offer) -> Result<Kept, SetupError> {
        let new = source.entry(offer);
        self.insert(&new, |live| {
            let alike = live.iter().filter(|old| old.about.finding == new.about.finding);
            match offer {
                Offer::Seed(_) => alike.count() >= SEEDS,
                Offer::Finding { replayed, .. } => {
                    alike.filter(|old| replayed || same_build(old, &new)).count() >= PER_SIGNATURE
                }
            }
        })
    }

    /// Adds an entry that a person asks for, whatever the caps say.
    pub fn add(&self, entry: &Entry) -> Result<Kept, SetupError> {
        self.insert(entry, |_| false)
    }

    fn insert(&self, new: &Entry, full: impl Fn(&[&Entry]) -> bool) -> Result<Kept, SetupError> {
        let Entry { file, about } = new;
        let identity = (&file.scenario, &about.finding, &file.subjects, &file.campaign);
        let id = Digest::of_json(&identity).short();
        let writer = self.folder.writer()?;
        let entries = self.folder.entries()?;
        let repeats = |(old_id, old): &(&String, &Entry)| {
            **old_id == id
                || old.is_live()
                    && old.file.scenario == file.scenario
                    && (about.finding.is_none() || old.about.finding == about.finding)
        };
        if let Some((known, _)) = entries.iter().find(repeats) {
            return Ok(Kept::Known(known.clone()));
        }
        if full(&entries.values().filter(|old| old.is_live()).collect::<Vec<_>>()) {
            return Ok(Kept::Full);
        }
        writer.entry(&id, new)?;
        Ok(Kept::New(id))
    }

    /// Stops an entry from running. Its file stays, with the reason.
    pub fn retire(&self, id: &str, reason: &str) -> Result<Entry, SetupError> {
        self.change(id, |entry| match (&entry.about.retired, reason.trim()) {
            (_, "") => Err("retiring needs a reason".into()),
            (Some(earlier), _) => Err(format!("{id} is already retired: {earlier}")),
            (None, reason) => {
                entry.about.retired = Some(reason.into());
                Ok(())
            }
        })
    }

    /// Rewrites an entry, unless `change` refuses.
    pub fn change(
        &self,
        id: &str,
        change: impl FnOnce(&mut Entry) -> Result<(), String>,
    ) -> Result<Entry, SetupError> {
        let writer = self.folder.writer()?;
        let mut entries = self.folder.entries()?;
        let mut entry = entries.remove(id).ok_or_else(|| {
            SetupError::BadInput(format!("no entry `{id}`; {}", suggest(id, entries.keys())))
        })?;
        change(&mut entry).map_err(SetupError::BadInput)?;
        writer.entry(id, &entry)?;
        Ok(entry)
    }

    /// Adds a run's observations to the stored model.
    pub fn learn(&self, observed: Model) -> Result<(), SetupError> {
        if observed.edges.is_empty() {
            return Ok(());
        }
        let writer = self.folder.writer()?;
        let mut model = self.folder.model()?;
        model.absorb(observed);
        writer.model(&model)
    }
}

fn same_build(one: &Entry, other: &Entry) -> bool {
    one.file.subjects == other.file.subjects && one.file.campaign == other.file.campaign
}
