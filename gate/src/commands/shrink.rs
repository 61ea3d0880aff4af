//! `faultgate shrink`: the least of a scenario that still breaks the same invariant.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use faultgate_campaign::{Reduced, ScenarioRunner, reduce};
use faultgate_corpus::entry::Signature;
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{Expected, ScenarioFile};
use faultgate_report::{CliError, Exit, listing, quoted, terminal_text};
use faultgate_scenario::Job;

use crate::scenario::{BUDGET, rig};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: crate::scenario::Args,
    /// The invariant that has to stay broken [default: the first that breaks]
    #[arg(long, value_name = "NAME")]
    invariant: Option<String>,
    /// The most scenarios to run
    #[arg(long, value_name = "N", default_value_t = BUDGET)]
    budget: u32,
    /// Where the smaller scenario goes
    #[arg(long, value_name = "FILE", default_value = "shrunk.toml")]
    out: PathBuf,
    /// Boot every scenario, and start none from a snapshot. The result is the same
    #[arg(long)]
    cold: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit, CliError> {
    let out = args.out.display();
    if args.out.exists() {
        return Err(CliError::bad_input(format!(
            "{out} exists; remove it, or name another file with --out"
        )));
    }
    let (file, image, fingerprint) = args.scenario.open()?;
    let facts = Job::new(&file.campaign, &file.scenario, &image).run()?.facts;
    let wanted = |it: &Signature| args.invariant.as_ref().is_none_or(|only| *only == it.invariant);
    let Some(signature) = facts.breaks().map(Signature::of).find(wanted) else {
        let what = args.invariant.as_deref().unwrap_or("an invariant");
        return Err(CliError::bad_input(format!(
            "the scenario does not break {what}, so there is nothing to shrink"
        )));
    };

    let title = format!("shrinking {}, in at most {} scenarios", signature.symptom, args.budget);
    let others = facts.breaks().map(|(name, _)| name).filter(|name| **name != signature.invariant);
    let others =
        listing("it also breaks these, which --invariant can pick", BTreeSet::from_iter(others));
    eprint!("{}", terminal_text([title].into_iter().chain(others).collect()));
    let runner = ScenarioRunner { cold: args.cold, ..rig(&file.campaign, &image) };
    let Reduced { scenario, facts, sentence, spent, finished, .. } =
        reduce(runner, (&file.scenario, &facts), &signature, args.budget)?;
    let size = |it: &Scenario| (it.steps.len(), file.campaign.size_of(it).operations);
    let ((steps_before, operations_before), (steps, operations)) =
        (size(&file.scenario), size(&scenario));
    let expected = Some(Expected::of(&facts, fingerprint));
    let shrunk = ScenarioFile { scenario, expected, subjects: image.subjects, ..file };
    std::fs::File::create_new(&args.out)
        .and_then(|mut file| file.write_all(shrunk.to_toml().as_bytes()))
        .map_err(|error| CliError::bad_input(format!("{out}: {error}")))?;
    if json {
        let object = serde_json::json!({
            "invariant": signature.invariant,
            "sentence": sentence,
            "scenario": args.out.to_string_lossy(),
            "trace_hash": facts.trace_hash,
            "steps": steps,
            "operations": operations,
            "scenarios": spent,
            "finished": finished,
        });
        println!("{object}");
    } else {
        let more = if finished { "" } else { "; a larger --budget may cut more" };
        let sizes = format!(
            "{steps} of {steps_before} steps, {operations} of {operations_before} operations, \
             after {spent} scenarios{more}"
        );
        let replay = format!("  faultgate replay {}", quoted(&args.out));
        print!("{}", terminal_text(vec![sentence, sizes, replay]));
    }
    Ok(Exit::PASS)
}
