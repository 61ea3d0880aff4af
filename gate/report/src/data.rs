//! The data of the report that no record holds, such as the sentences of shrunk findings.
//!
//! A bundle keeps this data so that the report can be made again. No verdict rests on it.

use faultgate_campaign::{Artifacts, Cause};
use faultgate_corpus::entry::Signature;
use faultgate_corpus::explanation::Explanation;
use faultgate_corpus::model::Model;
use faultgate_corpus::record::Slot;
use faultgate_corpus::scenario::Step;
use faultgate_policies::{Decision, Group};
use serde::{Deserialize, Serialize};

use crate::breaks::{cause_path, same_cause, shrunk_path};
use crate::figures::learned;

const VERSION: u32 = 1;

/// `ReportData` is the content of a bundle's `story.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct ReportData {
    version: u32,
    breaks: Vec<ShrunkFinding>,
    /// Each is a name and a sentence.
    pub learned: Vec<(String, String)>,
    /// For each island, its fault-handling coverage after each scenario.
    pub growth: Vec<Vec<u32>>,
    /// With this campaign's observations.
    pub model: Model,
}

/// `ShrunkFinding` describes the smallest scenario that showed a finding or a hazard.
#[derive(Serialize, Deserialize)]
pub struct ShrunkFinding {
    signature: Signature,
    example: Slot,
    pub sentence: String,
    pub steps: Vec<String>,
    /// Its file, if shrinking ran.
    pub shrunk: Option<String>,
    /// The index of an earlier finding whose shrunk scenario shows this one too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_cause: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<FurtherCause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

/// A `FurtherCause` is another way in which a finding came about.
#[derive(Serialize, Deserialize)]
pub struct FurtherCause {
    pub sentence: String,
    pub count: u32,
    pub file: String,
}

pub fn further_causes(artifacts: &Artifacts, group: &Group) -> Vec<FurtherCause> {
    let further = |cause: &Cause| FurtherCause {
        sentence: cause.reduced.sentence.clone(),
        count: cause.count,
        file: cause_path(artifacts, cause),
    };
    artifacts.causes_of(group).map(further).collect()
}

pub fn explanation_of<'a>(artifacts: &'a Artifacts, group: &Group) -> Option<&'a Explanation> {
    let mut all = artifacts.explanations.iter();
    all.find(|(slot, it)| *slot == group.example && it.signature == group.signature())
        .map(|it| &it.1)
}

impl ReportData {
    pub fn new(decision: &Decision, artifacts: &Artifacts) -> Self {
        let shrunk = |group: &Group| {
            let (_, reduced) = artifacts.reduction(group)?;
            Some(ShrunkFinding {
                signature: group.signature(),
                example: group.example,
                sentence: reduced.sentence.clone(),
                steps: reduced.scenario.steps.iter().map(Step::sentence).collect(),
                shrunk: shrunk_path(artifacts, group),
                same_cause: same_cause(artifacts, &decision.findings, group),
                causes: further_causes(artifacts, group),
                explanation: explanation_of(artifacts, group).cloned(),
            })
        };
        let learned = learned(decision, artifacts).into_iter();
        Self {
            version: VERSION,
            breaks: decision.findings.iter().chain(&decision.hazards).filter_map(shrunk).collect(),
            learned: learned.map(|(name, text)| (name.into(), text)).collect(),
            growth: artifacts.growth.clone(),
            model: artifacts.model.clone(),
        }
    }

    pub fn of(&self, group: &Group) -> Option<&ShrunkFinding> {
        self.breaks
            .iter()
            .find(|it| it.example == group.example && it.signature == group.signature())
    }
}
