//! An entry of the replay corpus: a scenario file with an `[entry]` table.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::campaign::Campaign;
use crate::record::{Break, Facts, Fired};
use crate::scenario::{Scenario, Target};
use crate::scenario_file::ScenarioFile;
use crate::toml_file::{self, FileError, Invalid, printable};
use crate::{Digest, Size};

/// What tells breaks apart, on any build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub invariant: String,
    pub symptom: String,
}

impl Signature {
    pub fn of((invariant, broken): (&str, &Break)) -> Self {
        Self { invariant: invariant.into(), symptom: broken.symptom.clone() }
    }

    pub fn shows_in(&self, facts: &Facts) -> bool {
        facts.breaks().any(|broken| Self::of(broken) == *self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub file: ScenarioFile,
    pub about: About,
}

/// The `[entry]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct About {
    /// Names the run that added it.
    pub origin: Digest,
    /// What the break needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentence: Option<String>,
    /// Those that people gave it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tags: BTreeSet<String>,
    /// Why it no longer runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired: Option<String>,
    /// Names the run that retired a seed, to which it is still live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired_by: Option<Digest>,
    /// Of a seed that a run added: it is higher than that of every earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<u32>,
    /// A seed has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Added<T> {
    entry: T,
}

impl Entry {
    pub fn parse(name: &str, text: &str) -> Result<Self, FileError> {
        let file = ScenarioFile::parse(name, text)?;
        let Some(about) = toml_file::parse::<Added<Option<About>>>(name, text)?.entry else {
            let message = "it has no [entry]; move it away and use `faultgate corpus add`";
            return Err(FileError::new(name, message));
        };
        if about.retired.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            let invalid = Invalid::new(&["entry", "retired"], "retiring needs a reason");
            return Err(invalid.in_file(name, text));
        }
        Ok(Self { file, about })
    }

    pub fn to_toml(&self) -> String {
        let mut out = String::new();
        let retired = self.about.retired.as_ref().map(|reason| format!("Retired: {reason}"));
        for line in retired.iter().chain(&self.about.sentence) {
            out += &format!("# {}\n", printable(line));
        }
        let added = toml::to_string(&Added { entry: &self.about }).expect("TOML holds our types");
        format!("{out}{}\n{added}", self.file.to_toml())
    }

    pub fn is_live(&self) -> bool {
        self.about.retired.is_none()
    }

    /// The families of its faults.
    pub fn families(&self) -> BTreeSet<String> {
        self.file.scenario.steps.iter().map(|s| s.fault.kind().family().to_string()).collect()
    }

    /// Its families, and the tags that people gave it.
    pub fn tags(&self) -> BTreeSet<String> {
        &self.families() | &self.about.tags
    }

    /// The scenario as another campaign runs it, or what that campaign lacks for it.
    pub fn under(&self, today: &Campaign) -> Result<Scenario, String> {
        let ScenarioFile { scenario, campaign: then, .. } = &self.file;
        let kinds = today.search_kinds();
        for step in &scenario.steps {
            if !kinds.contains(&step.fault.kind()) {
                return Err(format!("this campaign has no `{}` fault", step.fault.kind()));
            }
            let of = step.when.awaited().and_then(|awaited| awaited.of);
            let missing = |target: &&Target| match target {
                Target::Node(node) => node.0 >= today.system.nodes,
                Target::Role(role) => {
                    !today.faults.roles.contains(role) && !today.system.roles.contains_key(role)
                }
                Target::Any => false,
            };
            if let Some(target) = [&step.on].into_iter().chain(of).find(missing) {
                return Err(format!("this campaign has no node or role `{target}`"));
            }
        }
        let name = scenario.workload.as_ref().unwrap_or(&then.workload.name);
        let workload = Some(name.clone()).filter(|name| *name != today.workload.name);
        if workload.is_some() && !today.workloads.contains_key(name) {
            return Err(format!("this campaign has no workload `{name}`"));
        }
        let mut config = today.baseline();
        for (name, value) in &scenario.config {
            if today.config.get(name).is_some_and(|parameter| parameter.ship.contains(value)) {
                config.insert(name.clone(), value.clone());
            }
        }
        let mut fitted = Scenario { config, workload, ..scenario.clone() };
        // Steps are timed for the workload that they ran with, whatever it has become since.
        let size = then.size_of(scenario);
        fitted.size = Some(size).filter(|size| *size != Size::of(today.workload_of(&fitted)));
        Ok(fitted)
    }
}

impl ScenarioFile {
    /// How the steps fired when the file was written, unless they have been edited since.
    pub fn fired(&self) -> &[Fired] {
        let fits = |fired: &Fired| {
            let step = fired.step.checked_sub(1).and_then(|at| self.scenario.steps.get(at));
            step.is_some_and(|step| step.fault.kind() == fired.kind)
        };
        let fired = self.expected.as_ref().map(|expected| &expected.fired[..]);
        fired.filter(|fired| fired.iter().all(fits)).unwrap_or_default()
    }
}
