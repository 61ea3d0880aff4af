//! The contents of a bundle, as the report's parts read them.

use std::collections::BTreeMap;

use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_corpus::{Digest, Seed};
use faultgate_policies::{Decision, DecisionContext, Plan, Policy, RunResults};

use crate::data::ReportData;

/// `Bundle` holds the parts of a bundle that the report shows.
pub struct Bundle<'a> {
    pub campaign: &'a Campaign,
    pub policy: &'a Policy,
    pub plan: &'a Plan,
    pub results: &'a RunResults,
    pub context: &'a DecisionContext,
    pub decision: &'a Decision,
    pub data: &'a ReportData,
    pub subjects: &'a [Subject],
    pub commit: Option<&'a str>,
    /// In seconds since 1970.
    pub started: u64,
    pub seed: Seed,
    /// The options that changed the campaign, as they were typed.
    pub flags: Vec<String>,
    pub records_root: Digest,
    pub key: String,
    pub unlearned: &'a [String],
    /// At least those below `scenarios/`, by path.
    pub files: &'a BTreeMap<String, String>,
}
