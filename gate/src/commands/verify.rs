//! `faultgate verify`: is a bundle genuine, and does it allow a deployment?

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use faultgate_attest::PublicKey;
use faultgate_corpus::Digest;
use faultgate_policies::Verdict;
use serde_json::json;

use crate::evidence::{self, Verified};
use crate::exit::{Exit, Stop};
use crate::verdict::{self, figure_lines, left_out, terminal_text, verdict_lines};

/// A bundle that lost its records has a problem for each.
const MAX_PROBLEMS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `faultgate run` wrote
    bundle: PathBuf,
    /// The public key to trust
    #[arg(long, value_name = "PUBLIC")]
    key: PathBuf,
    /// Pass only if the records ship under this policy, and the seed was not chosen
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<String>,
    /// Pass only if the evidence is about this file (may be repeated)
    #[arg(long, value_name = "FILE")]
    subject: Vec<PathBuf>,
}

struct Answer {
    /// The command passes only if there are none.
    problems: Vec<String>,
    lines: Vec<String>,
    object: serde_json::Value,
}

pub fn run(args: Args, json: bool) -> Result<Exit, Stop> {
    let Answer { mut problems, mut lines, mut object } = answer(&args)?;
    let passed = problems.is_empty();
    if problems.len() > MAX_PROBLEMS {
        let more = problems.split_off(MAX_PROBLEMS).len();
        problems.push(format!("and {more} more"));
    }
    if json {
        object["passed"] = json!(passed);
        object["problems"] = json!(problems);
        println!("{object}");
    } else {
        let label = if object["valid"] == true { "refused" } else { "invalid" };
        lines.extend(problems.iter().map(|problem| format!("{label}: {problem}")));
        print!("{}", terminal_text(lines));
    }
    Ok(if passed { Exit::PASS } else { Exit::FAIL })
}

fn answer(args: &Args) -> Result<Answer, Stop> {
    let key = PublicKey::read(&args.key).map_err(Stop::bad_input)?;
    let own_policy = args.policy.as_deref().map(verdict::policy).transpose()?;
    let digests = args.subject.iter().map(|path| digest(path)).collect::<Result<Vec<_>, _>>()?;
    fs::read_dir(&args.bundle).map_err(|error| {
        Stop::bad_input(format!("{} is not a bundle's directory: {error}", args.bundle.display()))
    })?;
    let verified = match evidence::verify(&args.bundle, &key) {
        Ok(verified) => verified,
        Err(problems) => {
            return Ok(Answer { problems, lines: Vec::new(), object: json!({ "valid": false }) });
        }
    };

    let predicate = &verified.predicate;
    let (mut problems, mut lines) = (Vec::new(), provenance(&verified, &key));
    for (path, digest) in args.subject.iter().zip(digests) {
        match verified.subjects.iter().find(|subject| subject.sha256 == digest) {
            Some(subject) => {
                lines.push(format!("{} is the tested {}", path.display(), subject.name))
            }
            None => problems.push(format!("{} is not a subject of this evidence", path.display())),
        }
    }
    let (policy, decision) = match &own_policy {
        Some(policy) => (policy, &verified.decide_under(policy)),
        None => (&verified.policy, &verified.decision),
    };
    if own_policy.is_some() && decision.verdict != Verdict::Ship {
        problems.push(format!("under {} the verdict is {}", policy.name, decision.verdict));
    }
    if own_policy.is_some() && !predicate.seed_derived {
        problems.push("the seed was chosen, not derived from the campaign and binaries".into());
    }
    if own_policy.is_some() && decision.verdict == Verdict::Ship {
        problems.extend(policy.shortfalls(decision));
    }
    lines.extend(figure_lines(decision, policy));
    lines.extend(left_out(decision, policy));
    lines.extend(verdict_lines(decision, policy));
    let object = json!({
        "valid": true,
        "verdict": decision.verdict,
        "policy": policy.name,
        "untested_high_risk": decision.untested_high_risk,
        "p_invariant_break": decision.p_invariant_break,
        "search": decision.search,
        "not_replayed": verdict::not_replayed(decision),
        "reasons": decision.reasons,
        "subjects": verified.subjects,
        "signed": predicate,
    });
    Ok(Answer { problems, lines, object })
}

fn provenance(verified: &Verified, key: &PublicKey) -> Vec<String> {
    let predicate = &verified.predicate;
    let label = if predicate.self_attested { " (self-attested)" } else { "" };
    let origin = if predicate.seed_derived { "derived" } else { "chosen" };
    let mut lines = vec![
        format!("valid: evidence on {}, signed by key {}{label}", predicate.system, key.id()),
        format!("signed verdict: {} (policy {})", predicate.verdict, predicate.policy),
        format!("seed: {} ({origin})", predicate.seed),
    ];
    lines.extend(predicate.commit.iter().map(|commit| format!("commit: {commit}")));
    lines.extend(predicate.overrides.flags().iter().map(|flag| format!("override: {flag}")));
    lines
}

fn digest(path: &Path) -> Result<Digest, Stop> {
    let digest = File::open(path).and_then(Digest::of_reader);
    digest.map_err(|error| Stop::bad_input(format!("{}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::Seed;

    use super::*;
    use crate::evidence::tests::{BINARY, Fixture};

    fn args(fixture: &Fixture, policy: Option<&str>) -> Args {
        fixture.write();
        let key = fixture.signer.local_public_path().unwrap().into();
        Args { bundle: fixture.bundle(), key, policy: policy.map(Into::into), subject: Vec::new() }
    }

    fn problems(args: &Args) -> String {
        answer(args).unwrap().problems.join("\n")
    }

    fn own_policy(fixture: &Fixture) -> String {
        fixture.bundle().join("policy.toml").display().to_string()
    }

    #[test]
    fn a_signed_block_is_valid_but_allows_no_deployment() {
        let fixture = Fixture::blocking();
        assert_eq!(run(args(&fixture, None), false).unwrap(), Exit::PASS);
        assert_eq!(run(args(&fixture, Some(&own_policy(&fixture))), true).unwrap(), Exit::FAIL);
    }

    #[test]
    fn the_callers_policy_decides() {
        let fixture = Fixture::shipping();
        assert_eq!(problems(&args(&fixture, Some(&own_policy(&fixture)))), "");
        assert_eq!(
            problems(&args(&fixture, Some("release"))),
            "under release the verdict is undecided"
        );
    }

    #[test]
    fn a_chosen_seed_is_valid_but_allows_no_deployment() {
        let fixture = Fixture::with_seed(Some(Seed(1)));
        assert_eq!(problems(&args(&fixture, None)), "");
        assert!(problems(&args(&fixture, Some(&own_policy(&fixture)))).contains("seed was chosen"));
    }

    #[test]
    fn the_subject_must_be_the_file_that_was_tested() {
        let fixture = Fixture::shipping();
        let binary = fixture.bundle().with_file_name("renamed");
        let args = Args { subject: vec![binary.clone()], ..args(&fixture, None) };
        fs::write(&binary, BINARY).unwrap();
        assert_eq!(problems(&args), "");
        fs::write(&binary, "another build").unwrap();
        assert!(problems(&args).contains("renamed is not a subject"));
    }
}
