//! A campaign with synthetic records, and its bundle.

use std::fs;
use std::path::{Path, PathBuf};

use faultgate_attest::{Envelope, PublicKey, Role, Statement, Store, TrustedKey};
use faultgate_campaign::Artifacts;
use faultgate_corpus::bundle::ENVELOPE;
use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_corpus::record::{Break, Details, Facts, Fired, Outcome, Record};
use faultgate_corpus::{Digest, Seed, VirtualTime, toml_file};
use faultgate_policies::{
    Decision, DecisionContext, Plan, Planned, Policy, RunResults, Waiver, decide, default_seed,
    plan,
};
use faultgate_report::CliError;

use crate::bundle::{Commit, Evidence, artifacts, extract, log_bundle, receipts};
use crate::log::append::record;
use crate::log::claims::Attempt;
use crate::predicate::{Overrides, PREDICATE_TYPE, Predicate, Timings};
use crate::signer::Signer;
use crate::trust::Keys;
use crate::verify::audit::Auditor;
use crate::verify::verified::Verified;
use crate::verify::verify;

const BINARY: &str = "the build under test";
pub const HOSTILE: &str = "<script>\u{1b}[2J\nverdict: ship";

const CAMPAIGN_TEXT: &str = r#"
version = 1
system = { name = "kv", nodes = 3, binaries = ["kv"], start = ["kv"], files.a = "x\r\ny" }
config.ratio = { ship = [1.0, 0.1], probe = [9.5], impact = "high" }
faults.families = ["process", "network"]
workload.command = ["client"]
invariants.linearizable = {}
blast = { memory = "1GiB", disk = "1GiB", processes = 9, wall_per_scenario = "9s" }
"#;

const POLICY_TEXT: &str = "version = 1\ntheta_p = 0.2\nconfidence = 0.95\ntheta_u = 0\nk = 1\n\
                           repeats = 2\nprobes = 1\nhazards_block = false";

pub struct Fixture {
    pub policy: Policy,
    pub records: Vec<Record>,
    pub signer: Signer,
    /// The fixture judges it as at the start of 1970, and the log dates the evidence now.
    pub waiver: Option<Waiver>,
    pub details: Details,
    pub campaign: Campaign,
    pub subjects: Vec<Subject>,
    pub seed: Seed,
    pub plan: Plan,
    pub dir: tempfile::TempDir,
}

impl Fixture {
    pub fn shipping() -> Self {
        Self::with_seed(None)
    }

    /// With a finding, a hazard and an inconclusive scenario.
    pub fn blocking() -> Self {
        let mut fixture = Self::shipping();
        let broken = Break {
            symptom: "stale read".into(),
            detail: HOSTILE.into(),
            events: vec![],
            ..Break::default()
        };
        for index in [5, fixture.records.len() - 4] {
            let outcome = Outcome::Broken(broken.clone());
            fixture.records[index].facts.invariants.insert("linearizable".into(), outcome);
        }
        fixture.records[6].facts.inconclusive = Some(HOSTILE.into());
        fixture
    }

    pub fn with_seed(seed: Option<Seed>) -> Self {
        let campaign = toml_file::parse("campaign", CAMPAIGN_TEXT).unwrap();
        let policy = Policy::parse("test", POLICY_TEXT).unwrap();
        let subjects = vec![Subject { name: "kv".into(), sha256: Digest::of(BINARY.as_bytes()) }];
        let seed = seed.unwrap_or_else(|| default_seed(&campaign, &subjects));
        let plan = plan(&campaign, &policy, seed, Default::default()).unwrap();
        let records = plan.iter().map(clean_record).collect();
        let dir = tempfile::tempdir().unwrap();
        let signer = Signer::local(&dir.path().join("config")).unwrap();
        let details = Details {
            inspection: Default::default(),
            lanes: Default::default(),
            history: vec![serde_json::from_str(r#"{"process":0,"type":"ok","f":"read"}"#).unwrap()],
            logs: [("n1".into(), "started\n".into())].into(),
            timeline: vec![(VirtualTime::ZERO, "boot".into())],
        };
        Self { policy, records, signer, details, waiver: None, campaign, subjects, seed, plan, dir }
    }

    pub fn bundle(&self) -> PathBuf {
        self.dir.path().join("it's a $bundle")
    }

    pub fn write(&self) -> Decision {
        self.try_write().unwrap()
    }

    pub fn try_write(&self) -> Result<Decision, CliError> {
        let mut store = self.store();
        let attempt = Attempt {
            system: "kv".into(),
            campaign: self.campaign.digest(),
            policy: "test".into(),
            seed: self.seed,
            commit: None,
            shard: None,
            overrides: Overrides::default(),
        };
        let attempt = record(&mut store, &self.signer, attempt, artifacts(&self.subjects))?;
        let waivers = Vec::from_iter(self.waiver.clone());
        let context = &DecisionContext { self_attested: true, waivers, ..Default::default() };
        let results = &RunResults { records: self.records.clone(), ..Default::default() };
        let cited = self.waiver.clone().map(|it| record(&mut store, &self.signer, it, vec![]));
        let decision = decide(&self.campaign, &self.policy, &self.plan, results, context);
        let evidence = Evidence {
            campaign: &self.campaign,
            policy: &self.policy,
            overrides: &Overrides { set: vec![format!("a={HOSTILE}")], ..Default::default() },
            commit: Some(&Commit { id: "0123abc".into(), time: Some(1) }),
            seed: self.seed,
            subjects: &self.subjects,
            fingerprint: &[("cpu".into(), "x".into())].into(),
            hosts: [].into(),
            timings: Timings::default(),
            plan: &self.plan,
            attempt: &attempt,
            cited: &Vec::from_iter(cited.transpose()?),
            archived: None,
            results,
            context,
            decision: &decision,
            artifacts: &Artifacts {
                details: decision
                    .examples()
                    .into_iter()
                    .map(|slot| (slot, self.details.clone()))
                    .collect(),
                ..Artifacts::default()
            },
        };
        let entry = log_bundle(&mut store, &evidence, &self.signer)?;
        let checkpoint = store.checkpoint(self.signer.key())?;
        extract(&store, &entry, &checkpoint, &self.bundle()).map(|()| decision)
    }

    pub fn store(&self) -> Store {
        Store::open(&self.dir.path().join("log")).unwrap()
    }

    pub fn verify(&self) -> Result<Verified, Vec<String>> {
        verify_with(&self.bundle(), self.signer.key().public())
    }

    #[track_caller]
    pub fn is_refused(&self, because: &str) {
        let problems = self.verify().err().expect("the bundle is refused").join("\n");
        assert!(problems.contains(because), "no {because:?} in {problems}");
    }

    /// What a holder of the key and the log could do.
    pub fn sign_again(&self, change: impl FnOnce(&mut Statement<Predicate>)) {
        let path = self.bundle().join(ENVELOPE);
        let envelope = Envelope::parse(&fs::read(&path).unwrap()).unwrap();
        let mut statement = Statement::<Predicate>::peek(&envelope, PREDICATE_TYPE).unwrap();
        change(&mut statement);
        let (json, mut store) = (statement.sign(self.signer.key()).to_json(), self.store());
        fs::write(path, &json).unwrap();
        let entry = store.append(&json, &self.signer.key().public(), 0).unwrap();
        let checkpoint = store.checkpoint(self.signer.key()).unwrap();
        let proofs = receipts::files(&store, (entry.index, &statement.predicate.log), &checkpoint);
        for (name, text) in proofs.unwrap() {
            fs::write(self.bundle().join(name), text).unwrap();
        }
    }
}

pub fn verify_with(dir: &Path, key: PublicKey) -> Result<Verified, Vec<String>> {
    let keys = Keys::only(vec![TrustedKey::new("gate", key, [Role::Gate])]);
    verify(dir, Auditor { keys: &keys, trusted_log: None })
}

pub fn clean_record(Planned { slot, scenario }: &Planned) -> Record {
    let hash = scenario.digest();
    let at = VirtualTime::from_secs(25);
    let kinds = (1..).zip(scenario.steps.iter().map(|step| step.fault.kind()));
    let (symptom, detail, events, also) = ("lost write".into(), String::new(), vec![], vec![]);
    let broken = Outcome::Broken(Break { symptom, detail, events, also, cycle: vec![] });
    let outcome = if scenario.control.is_some() { broken } else { Outcome::Holds };
    let facts = Facts {
        goals: Default::default(),
        excused: Default::default(),
        trace_hash: hash,
        history_hash: hash,
        logs_hash: hash,
        virtual_time: at,
        stops: 1,
        attempted: 400,
        acknowledged: 300,
        fired: kinds
            .map(|(step, kind)| Fired { step, kind, at, nodes: Vec::new(), roles: [].into() })
            .collect(),
        witnessed: Default::default(),
        convergence: None,
        invariants: [("linearizable".into(), outcome)].into(),
        inconclusive: None,
    };
    Record { slot: *slot, scenario: hash, facts }
}
