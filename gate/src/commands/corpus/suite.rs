//! `faultgate corpus suite`: the replay suites of `corpus/suites`, which the binary carries.

use std::collections::BTreeSet;
use std::path::Path;

use faultgate_campaign::{Corpus, Kept};
use faultgate_corpus::entry::Entry;
use faultgate_corpus::toml_file::suggest;
use serde_json::json;

use super::{Answer, Clerk, shown};
use crate::exit::Stop;

/// Each entry's target and text.
const SUITES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

pub fn add(dir: &Path, target: &str, clerk: &Clerk) -> Result<Answer, Stop> {
    let (mut objects, mut lines) = (Vec::new(), Vec::new());
    for (_, text) in SUITES.iter().filter(|(name, _)| *name == target) {
        let entry = Entry::parse(target, text).map_err(Stop::bad_input)?;
        let corpus = Corpus::open(dir, &entry.file.campaign)?;
        if let Kept::New(id) = corpus.adopt(entry.clone(), &clerk.scribe())? {
            clerk.record(&corpus, &entry, format!("added {id} from the shipped suite"))?;
            let answer =
                shown(&corpus, &id, &Corpus::open(dir, &entry.file.campaign)?.entries()[&id]);
            objects.push(answer.object);
            lines.extend(answer.lines);
        }
    }
    let targets: BTreeSet<&str> = SUITES.iter().map(|(name, _)| *name).collect();
    if !targets.contains(target) {
        return Err(Stop::bad_input(format!("no suite `{target}`; {}", suggest(target, targets))));
    }
    lines.push(format!("added {} entries to {}", objects.len(), dir.display()));
    Ok(Answer::new(json!({ "entries": objects }), lines))
}
