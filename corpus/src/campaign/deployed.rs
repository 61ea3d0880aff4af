//! The `[deployed]` section: the system's own configuration files, from which the baseline comes.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Campaign, Impact, Owner, Parameter, Value};
use crate::config_file::Format;
use crate::point::matches;
use crate::scenario::Configuration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deployed {
    /// That of the files.
    pub format: Format,
    /// Up to 32 files, relative to the file that names them. Without any, the section has no
    /// effect.
    #[serde(default)]
    pub files: Vec<String>,
    /// The one of `system.files` to whose end the undeclared keys are added. Without it they are
    /// passed by `system.flag`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub into: Option<String>,
    /// Patterns for the keys that the harness sets itself. `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// Patterns for the keys that cannot take effect in a scenario, such as a key store's path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untested: Vec<String>,

    /// What the files say. This and the rest are only in a resolved campaign.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub keys: BTreeMap<String, Setting>,
    /// The parameters that no campaign file declares.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(skip)]
    pub added: BTreeSet<String>,
    /// The base's value of each key that differs there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub before: Configuration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub value: Value,
    pub file: String,
    pub line: usize,
}

impl Deployed {
    pub fn overrides(&self, key: &str) -> bool {
        self.overrides.iter().any(|pattern| matches(pattern, key))
    }

    /// Whether the key is to be kept from the nodes.
    pub fn withholds(&self, key: &str) -> bool {
        self.overrides(key) || self.untested.iter().any(|pattern| matches(pattern, key))
    }

    pub fn value(&self, key: &str) -> Value {
        self.keys.get(key).map_or_else(Value::unset, |setting| setting.value.clone())
    }

    pub fn appends(&self, parameter: &str) -> bool {
        self.into.is_some() && self.added.contains(parameter)
    }

    /// Adds to a node's rendered files. The keys come last, where they win over the template's.
    pub fn append(&self, config: &Configuration, files: &mut BTreeMap<String, String>) {
        let Some(text) = self.into.as_ref().and_then(|name| files.get_mut(name)) else { return };
        text.push('\n');
        self.format.write(config.iter().filter(|(name, _)| self.added.contains(*name)), text);
    }
}

impl Parameter {
    /// For a deployed key that no campaign file declares.
    pub fn added(value: Value) -> Self {
        let (probe, witness, unpinned) = Default::default();
        Self { ship: vec![value], probe, impact: Impact::Low, of: Owner::System, witness, unpinned }
    }
}

impl Campaign {
    pub fn adds(&self, parameter: &str) -> bool {
        self.deployed.as_ref().is_some_and(|deployed| deployed.added.contains(parameter))
    }

    /// The parameter through which a deployed key reaches the nodes, if it does.
    pub fn carrier(&self, key: &str) -> Option<&Parameter> {
        let passed = self.deployed.as_ref().is_some_and(|deployed| !deployed.withholds(key));
        self.config.get(key).filter(|parameter| passed && parameter.of == Owner::System)
    }

    /// Notes which deployed keys differ from the base's, and has shrinking suspect only those.
    pub fn follow(&mut self, base: &Campaign) {
        let Some((new, old)) = self.deployed.as_mut().zip(base.deployed.as_ref()) else { return };
        let all: BTreeSet<_> = old.keys.keys().chain(new.keys.keys()).collect();
        let differs = |key: &&String| old.value(key).to_string() != new.value(key).to_string();
        new.before =
            all.into_iter().filter(differs).map(|it| (it.clone(), old.value(it))).collect();
        if new.before.is_empty() {
            return;
        }
        for key in new.before.keys().filter(|key| old.added.contains(*key)) {
            if !self.config.contains_key(key) && !new.keys.contains_key(key) {
                self.config.insert(key.clone(), Parameter::added(Value::unset()));
                new.added.insert(key.clone());
            }
        }
        let then = base.baseline();
        for (name, parameter) in &mut self.config {
            if new.before.contains_key(name) {
                let was = then.get(name).cloned().or(new.added.contains(name).then(Value::unset));
                parameter.unpinned = was.filter(|was| parameter.ship.first() != Some(was));
            } else if parameter.ship.first() == Some(&new.value(name)) {
                parameter.unpinned = None;
            }
        }
    }
}
