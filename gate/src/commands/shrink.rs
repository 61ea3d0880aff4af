//! `faultgate shrink`: the least of a scenario that still breaks the same invariant.

use std::io::Write;
use std::path::PathBuf;

use faultgate_campaign::{Abort, Image, Job};
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Break, Facts};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{Expected, ScenarioFile};
use faultgate_search::{Case, needs, shrink};

use crate::exit::{Exit, Stop};
use crate::verdict::{quoted, terminal_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: crate::scenario::Args,
    /// The invariant that has to stay broken [default: the first that breaks]
    #[arg(long, value_name = "NAME")]
    invariant: Option<String>,
    /// Where the smaller scenario goes
    #[arg(long, value_name = "FILE", default_value = "shrunk.toml")]
    out: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit, Stop> {
    let out = args.out.display();
    if args.out.exists() {
        return Err(Stop::bad_input(format!(
            "{out} exists; remove it, or name another file with --out"
        )));
    }
    let (file, image, fingerprint) = args.scenario.open()?;
    let mut facts = Job::new(&file.campaign, &file.scenario, &image).run()?.facts;
    let wanted =
        |(name, _): &(&str, &Break)| args.invariant.as_deref().is_none_or(|only| only == *name);
    let Some((invariant, symptom)) =
        facts.breaks().find(wanted).map(|(name, b)| (name.to_owned(), b.symptom.clone()))
    else {
        let what = args.invariant.as_deref().unwrap_or("an invariant");
        return Err(Stop::bad_input(format!(
            "the scenario does not break {what}, so there is nothing to shrink"
        )));
    };

    let same_break =
        |facts: &Facts| facts.breaks().any(|(name, b)| name == invariant && b.symptom == symptom);
    let original = Case { campaign: file.campaign, scenario: file.scenario };
    let case = shrink(original.clone(), |campaign, tries| {
        let found = first_where(campaign, tries, &image, same_break)?;
        let size =
            format!("{} steps, {} operations", tries[0].steps.len(), campaign.workload.operations);
        eprintln!("{size}: {}", if found.is_some() { "still breaks" } else { "holds" });
        Ok::<_, Abort>(found.map(|(at, latest)| {
            facts = latest;
            at
        }))
    })?;

    let sentence = format!("{symptom}: {}", needs(&case, &facts.fired));
    let size = |case: &Case| (case.scenario.steps.len(), case.campaign.workload.operations);
    let ((steps_before, operations_before), (steps, operations)) = (size(&original), size(&case));
    let shrunk = ScenarioFile {
        version: file.version,
        scenario: case.scenario,
        expected: Some(Expected::of(&facts, fingerprint)),
        subjects: image.subjects,
        campaign: case.campaign,
    };
    std::fs::File::create_new(&args.out)
        .and_then(|mut file| file.write_all(shrunk.to_toml().as_bytes()))
        .map_err(|error| Stop::bad_input(format!("{out}: {error}")))?;
    if json {
        let object = serde_json::json!({
            "invariant": invariant,
            "sentence": sentence,
            "scenario": args.out.to_string_lossy(),
            "trace_hash": facts.trace_hash,
            "steps": steps,
            "operations": operations,
        });
        println!("{object}");
    } else {
        let sizes = format!(
            "{steps} of {steps_before} steps, {operations} of {operations_before} operations"
        );
        let replay = format!("  faultgate replay {}", quoted(&args.out));
        print!("{}", terminal_text(vec![sentence, sizes, replay]));
    }
    Ok(Exit::PASS)
}

/// The first scenario whose run is `wanted`, however many run at once.
fn first_where(
    campaign: &Campaign,
    tries: &[Scenario],
    image: &Image,
    wanted: impl Fn(&Facts) -> bool,
) -> Result<Option<(usize, Facts)>, Abort> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for (batch, scenarios) in tries.chunks(cores).enumerate() {
        let jobs: Vec<_> =
            scenarios.iter().map(|scenario| Job::new(campaign, scenario, image)).collect();
        for (lane, execution) in Job::run_together(jobs).into_iter().enumerate() {
            let facts = execution?.facts;
            if wanted(&facts) {
                return Ok(Some((batch * cores + lane, facts)));
            }
        }
    }
    Ok(None)
}
