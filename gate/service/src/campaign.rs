//! The record of a campaign, as the service stores and shows it. Stored records must stay readable,
//! so these types may only gain optional fields.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use faultgate_corpus::Digest;
use faultgate_policies::{Policy, Verdict};
use faultgate_report::Break;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Repo, Request, Source, now};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// A fork's, until a maintainer approves.
    Held,
    /// Waiting, or being built and planned.
    Queued,
    Running,
    Paused,
    Merging,
    Done,
    Cancelled,
}

impl State {
    pub const ACTIVE: [Self; 4] = [Self::Queued, Self::Running, Self::Paused, Self::Merging];

    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Campaign {
    pub id: u64,
    pub repository: Repo,
    pub request: Request,
    /// What started it.
    pub cause: String,
    /// The commit whose check it is part of.
    pub check: Option<String>,
    pub state: State,
    /// In seconds since 1970. Its time limit counts from `since`.
    pub created: u64,
    pub since: u64,
    pub plan: Option<Plan>,
    pub shards: Vec<Shard>,
    /// What went wrong on the way, and was made good.
    pub notes: Vec<String>,
    pub result: Option<Outcome>,
    /// Its place among the campaigns that have ended with a result, from 1.
    pub ended: Option<u64>,
    /// By name: each can be downloaded.
    pub files: BTreeMap<String, Digest>,
}

impl Campaign {
    /// Returns the message that is signed in the campaign's links. The id alone would not do,
    /// because after a restore it may belong to another campaign.
    pub fn link_message(&self) -> String {
        format!("link {} {} {}", self.repository, self.id, self.created)
    }

    /// Sets the state that the plan and the shards call for, and restarts the time limit.
    pub fn resume(&mut self) {
        self.since = now();
        self.state = match &self.plan {
            None => State::Queued,
            Some(_) if self.shards.iter().all(|shard| shard.runner.is_some()) => State::Merging,
            Some(_) => State::Running,
        };
    }

    pub fn commit(&self) -> Option<&str> {
        let asked = match &self.request.source {
            Some(Source::Commit(hash)) => Some(hash),
            _ => self.request.commit.as_ref(),
        };
        self.plan.as_ref().and_then(|plan| plan.commit.as_ref()).or(asked).map(String::as_str)
    }

    /// Returns the digests of the binaries under test. A campaign has none until it is planned.
    pub fn binaries(&self) -> BTreeSet<Digest> {
        self.plan.iter().flat_map(|plan| plan.subjects.values().copied()).collect()
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The most that will run.
    pub scenarios: u64,
    /// The binaries under test.
    pub subjects: BTreeMap<String, Digest>,
    /// Of all that can change its verdict.
    pub inputs: Digest,
    /// How many campaigns had ended when it took its corpus.
    pub after: u64,
    /// The commit that it is of, if that is known.
    pub commit: Option<String>,
    /// Its entry in the log; none if it reuses evidence.
    pub attempt: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Whose result the gate has.
    pub runner: Option<Signatory>,
    /// Runs that failed, or were caught.
    pub failures: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signatory {
    /// Its token's.
    pub name: String,
    pub key: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    pub verdict: Verdict,
    /// It blocks, and the policy is advisory.
    pub excused: bool,
    /// Why there is no evidence.
    pub error: Option<String>,
    pub untested_high_risk: Option<f64>,
    pub p_invariant_break: Option<f64>,
    /// P if waived and inherited breaks counted too.
    pub p_with_pardoned: Option<f64>,
    /// P for any boot, and not only for those that the campaign drew.
    pub p_any_boot: Option<f64>,
    pub system: Option<String>,
    pub assurance: Option<f64>,
    /// The slowest, in seconds.
    pub convergence: Option<f64>,
    /// With the hazards.
    pub findings: Vec<Break>,
    /// The evidence's entry in the log.
    pub entry: Option<u64>,
    pub records_root: Option<Digest>,
    /// The earlier campaign whose evidence this is.
    pub reuses: Option<u64>,
    pub limits: Option<Limits>,
}

/// The limits of the policy that a campaign ran under.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    pub theta_p: f64,
    pub theta_u: f64,
    /// In seconds.
    pub convergence: Option<f64>,
}

impl Limits {
    pub fn of(policy: &Policy) -> Self {
        let convergence = policy.convergence_slo.map(|time| time.as_secs_f64());
        Self { theta_p: policy.theta_p, theta_u: policy.theta_u, convergence }
    }
}

impl Outcome {
    /// Returns the chance of a break with waived and inherited breaks counted, if that is known.
    pub(crate) fn whole_p(&self) -> Option<f64> {
        self.p_with_pardoned.or(self.p_invariant_break.filter(|_| !self.has_pardons()))
    }

    pub(crate) fn has_pardons(&self) -> bool {
        self.findings.iter().any(|it| it.pardon.is_some())
    }

    /// Returns the outcome of a campaign that ended with an error, and so has no evidence.
    pub fn failed(why: impl fmt::Display) -> Self {
        Self {
            verdict: Verdict::Undecided,
            excused: false,
            error: Some(why.to_string()),
            untested_high_risk: None,
            p_invariant_break: None,
            p_with_pardoned: None,
            p_any_boot: None,
            system: None,
            assurance: None,
            convergence: None,
            findings: Vec::new(),
            entry: None,
            records_root: None,
            reuses: None,
            limits: None,
        }
    }
}
