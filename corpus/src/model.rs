//! The dependency model: which values of which parameters change how faults are handled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::campaign::Value;
use crate::fault::Family;

pub const MODEL_VERSION: u32 = 1;

/// A run loads this many of an edge's latest observations.
const REMEMBERED: usize = 12;
/// Agreeing observations before an edge is called irrelevant, and before it is called relevant.
const TO_EXCUSE: usize = 3;
const TO_ACCUSE: usize = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub version: u32,
    pub edges: Vec<Edge>,
}

/// From one value of a parameter, set against its baseline, to a fault family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    pub parameter: String,
    pub baseline: Value,
    pub value: Value,
    pub family: Family,
    pub observations: Vec<Comparison>,
}

/// One schedule and seed, run with the baseline and with the value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    /// Names the campaign run that made it.
    pub origin: Digest,
    /// The scenario with the value.
    pub scenario: Digest,
    /// How much fault-handling coverage the value changed.
    pub change: u32,
    /// The most that reseeding alone changed under this schedule.
    pub noise: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relevance {
    Irrelevant,
    Unknown,
    Relevant,
}

crate::text_form::display_as_in_files!(Relevance);

impl Comparison {
    /// With a margin, since `noise` is the most of only a few runs.
    fn is_above_noise(&self) -> bool {
        self.change > self.noise.saturating_mul(2).saturating_add(4)
    }
}

impl Edge {
    pub fn relevance(&self) -> Relevance {
        let above = self.observations.iter().filter(|seen| seen.is_above_noise()).count();
        match self.observations.len() {
            all if above >= TO_ACCUSE && 2 * above > all => Relevance::Relevant,
            all if all >= TO_EXCUSE => Relevance::Irrelevant,
            _ => Relevance::Unknown,
        }
    }
}

impl Default for Model {
    fn default() -> Self {
        Self { version: MODEL_VERSION, edges: Vec::new() }
    }
}

impl Model {
    /// Whether the value was seen to make no difference from this baseline under this family.
    pub fn excuses(
        &self,
        parameter: &str,
        baseline: &Value,
        value: &Value,
        family: Family,
    ) -> bool {
        self.edges.iter().any(|edge| {
            (&*edge.parameter, &edge.baseline, &edge.value) == (parameter, baseline, value)
                && edge.family == family
                && edge.relevance() == Relevance::Irrelevant
        })
    }

    /// Each parameter that has an edge, as relevant as its most relevant one.
    pub fn parameters(&self) -> BTreeMap<&str, Relevance> {
        let mut all = BTreeMap::new();
        for edge in &self.edges {
            let most = all.entry(&*edge.parameter).or_insert(Relevance::Irrelevant);
            *most = edge.relevance().max(*most);
        }
        all
    }

    /// Adds another model's observations to this one's.
    pub fn absorb(&mut self, other: Self) {
        for new in other.edges {
            let same = |edge: &&mut Edge| {
                (&edge.parameter, &edge.baseline, &edge.value, edge.family)
                    == (&new.parameter, &new.baseline, &new.value, new.family)
            };
            match self.edges.iter_mut().find(same) {
                Some(Edge { observations, .. }) => {
                    let known = |seen: &Comparison| new.observations.contains(seen);
                    observations.retain(|seen| !known(seen));
                    // What this run loaded stays, so that running it again loads the same.
                    let own = |seen: &Comparison| {
                        new.observations.iter().any(|n| n.origin == seen.origin)
                    };
                    let older = observations.iter().filter(|seen| !own(seen)).count();
                    let excess = older.saturating_sub(REMEMBERED);
                    observations.extract_if(.., |seen| !own(seen)).take(excess).for_each(drop);
                    observations.extend(new.observations);
                }
                None => self.edges.push(new),
            }
        }
    }

    /// The model as it would be had this campaign run not added to it.
    pub fn without(mut self, origin: Digest) -> Self {
        for edge in &mut self.edges {
            edge.observations.retain(|seen| seen.origin != origin);
            edge.observations.drain(..edge.observations.len().saturating_sub(REMEMBERED));
        }
        self.edges.retain(|edge| !edge.observations.is_empty());
        self
    }
}
