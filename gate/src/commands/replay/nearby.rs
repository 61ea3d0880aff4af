//! Looks for a recorded break in scenarios near one that no longer shows it.

use std::path::Path;

use faultgate_campaign::{many_tries, tries};
use faultgate_corpus::record::Facts;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{Expected, ScenarioFile};
use faultgate_image::Image;
use faultgate_policies::ReplayStatus;
use faultgate_report::{CliError, quoted};

use crate::scenario::rig;

/// The file, beside its logs, of the nearby scenario that broke.
pub const NEARBY: &str = "scenario.toml";

/// `Nearby` is the result of looking for a recorded break in scenarios close to one that no longer
/// shows it.
#[derive(serde::Serialize)]
pub struct Nearby {
    /// The scenario as it is counts as the first.
    pub tries: usize,
    /// The number of the try that broke.
    pub broke: Option<usize>,
    /// No try fired all the steps that once did.
    pub stale: bool,
    /// Some try fired them and was conclusive, and none ran away.
    pub conclusive: bool,
    /// Why the first try that ran away had to be ended.
    pub runaway: Option<String>,
    /// The binaries are those that broke, so the bug is still there whatever the tries show.
    pub unfixed: bool,
    /// The file was recorded on an earlier version of the simulated machine.
    pub outdated: bool,
}

pub fn breaks_any(facts: &Facts, invariants: &[String]) -> bool {
    facts.breaks().any(|(name, _)| invariants.iter().any(|wanted| wanted == name))
}

/// Gives the first try that breaks what the file recorded or, if none does, anything else.
pub fn look_nearby(
    file: &ScenarioFile,
    image: &Image,
    first: &Facts,
    recorded: &[String],
    count: Option<u16>,
) -> Result<(Nearby, Option<Scenario>), CliError> {
    let unfixed = file.subjects == image.subjects;
    let mut all = match count {
        Some(count) => many_tries(&file.campaign, &file.scenario, file.fired(), count.into()),
        None => tries(&file.campaign, &file.scenario, file.fired(), unfixed),
    };
    let mut runs = vec![first.clone()];
    let found = rig(&file.campaign, image).first_where(None, &all[1..], |facts| {
        runs.push(facts.clone());
        breaks_any(facts, recorded)
    })?;
    let other_break = runs.iter().position(|facts| facts.breaks().next().is_some());
    let broke = found.map(|(at, _)| at + 1).or(other_break);
    let standing = ReplayStatus::of(&file.campaign, all.iter().zip(&runs));
    let runaway = runs.iter().find(|it| it.is_runaway()).and_then(|it| it.inconclusive.clone());
    let nearby = Nearby {
        tries: runs.len(),
        broke: broke.map(|at| at + 1),
        stale: broke.is_none() && standing == ReplayStatus::Stale,
        conclusive: standing.doubt().is_none() && runaway.is_none(),
        runaway,
        unfixed,
        outdated: file.expected.as_ref().is_some_and(Expected::is_outdated),
    };
    Ok((nearby, broke.map(|at| all.swap_remove(at))))
}

impl Nearby {
    pub fn lines(&self, dir: &Path) -> Vec<String> {
        let tries = format!("{} tries with nearby seeds and triggers", self.tries);
        let mut lines = match self.broke {
            Some(number) => vec![
                format!("the recorded break did not show at once, but nearby try {number} broke"),
                format!("  faultgate replay {}", quoted(&dir.join(NEARBY))),
            ],
            None if self.stale => {
                vec![format!("stale: the recorded steps fired in none of {tries}; aim them anew")]
            }
            None if self.conclusive => vec![format!("none of {tries} broke")],
            None => vec![match &self.runaway {
                Some(why) => format!("none of {tries} broke, but one had to be ended: {why}"),
                None => format!("none of {tries} broke, but none was conclusive"),
            }],
        };
        let outdated =
            "it was recorded by an earlier faultgate, whose simulated machine ran otherwise";
        lines.extend(self.outdated.then(|| outdated.into()));
        let unfixed = "these binaries broke then, so this is no sign of a fix";
        lines.extend((self.unfixed && self.broke.is_none()).then(|| unfixed.into()));
        lines
    }
}
