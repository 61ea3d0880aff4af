//! `faultgate replay`: one scenario again, with the story of what broke.

mod nearby;
mod parting;
mod recording;
mod story;
mod until;

use std::fs;

use faultgate_corpus::bundle::MARKS;
use faultgate_corpus::record::{Facts, Fingerprint};
use faultgate_corpus::scenario_file::{Expected, ScenarioFile};
use faultgate_image::Image;
use faultgate_report::{Answer, CliError, Exit};
use faultgate_sim::Marks;

use self::nearby::{NEARBY, breaks_any, look_nearby};
use self::parting::FirstDifference;
use self::recording::{OTHER_BINARIES, Recording, TRACE, cannot_write, is_on_others, record};
use self::story::narrate;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: crate::scenario::Args,
    /// Also write trace.log, with a line for each supervised call, beside the logs
    #[arg(long)]
    trace: bool,
    /// How many nearby scenarios to try if the recorded break does not show [default: 8, or 32 on the binaries that broke]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=10_000))]
    tries: Option<u16>,
    #[command(flatten)]
    until: until::Args,
}

pub fn run(args: Args, json: bool) -> Result<Answer, CliError> {
    let (file, image, fingerprint) = args.scenario.open()?;
    if let Some(at) = args.until.until {
        return until::run((&file, &image, &fingerprint), (at, &args.until), args.trace, json);
    }
    let marks = fs::read_to_string(args.scenario.path().with_extension(MARKS)).ok();
    replay(
        file,
        image,
        fingerprint,
        (args.trace, args.tries),
        marks.and_then(|it| Marks::parse(&it)),
    )
}

/// `recorded` are the marks that came with the file.
pub fn replay(
    file: ScenarioFile,
    image: Image,
    fingerprint: Fingerprint,
    (trace, tries): (bool, Option<u16>),
    recorded: Option<Marks>,
) -> Result<Answer, CliError> {
    let other_binaries = is_on_others(&file, &image);
    let Recording { mut dir, mut facts, mut details, marks } = record(&file, &image, trace, None)?;
    let mut comparison = compare(&file, &image, &fingerprint, &facts);
    let has_parted = file.expected.as_ref().is_some_and(|it| it.trace_hash != facts.trace_hash);
    let mut difference = None;
    // The marks say nothing of a file that has been edited.
    let recorded = recorded.filter(|it| it.run == marks.run && has_parted && !other_binaries);
    if let Some(recorded) = &recorded {
        let Recording { dir, marks, .. } = record(&file, &image, true, None)?;
        difference =
            FirstDifference::find(recorded, &marks, &dir.join(TRACE)).map_err(cannot_write)?;
    }

    let mut nearby = None;
    if let Some(expected) = &file.expected
        && (other_binaries || expected.fingerprint != fingerprint || recorded.is_some())
        && expected.trace_hash != facts.trace_hash
        && !expected.broken.is_empty()
        && !breaks_any(&facts, &expected.broken)
    {
        let (outcome, found) = look_nearby(&file, &image, &facts, &expected.broken, tries)?;
        if let Some(scenario) = found {
            let subjects = image.subjects.clone();
            let mut near = ScenarioFile { scenario, subjects, ..file.clone() };
            Recording { dir, facts, details, .. } = record(&near, &image, trace, None)?;
            near.expected = Some(Expected::of(&facts, fingerprint));
            fs::write(dir.join(NEARBY), near.to_toml()).map_err(cannot_write)?;
            comparison = " (of the try that broke)".into();
        }
        nearby = Some(outcome);
    }

    let reproduced = file.expected.as_ref().map(|expected| expected.trace_hash == facts.trace_hash);
    let mut broken: Vec<_> = facts.breaks().map(|(name, _)| name).collect();
    broken.dedup();
    let mut object = serde_json::json!({
        "trace_hash": facts.trace_hash,
        "broken": broken,
        "reproduced": reproduced,
        "other_binaries": other_binaries,
        "nearby": nearby,
        "first_difference": difference,
        "history_hash": facts.history_hash,
        "logs_hash": facts.logs_hash,
        "inconclusive": facts.doubt(),
        "fired": facts.fired,
        "invariants": facts.invariants,
        "virtual_seconds": facts.virtual_time.as_secs_f64(),
        "logs": dir.to_string_lossy(),
    });
    if nearby.as_ref().is_some_and(|nearby| nearby.broke.is_some()) {
        object["nearby"]["scenario"] = dir.join(NEARBY).to_string_lossy().into();
    }
    let mut lines = narrate(&facts, &details);
    let has_fired = |step: &usize| facts.fired.iter().any(|fired| fired.step == *step);
    lines.extend((1..=file.scenario.steps.len()).filter(|step| !has_fired(step)).map(|step| {
        format!("step {step} did not fire: it touched nothing, or was not due before the heal")
    }));
    object["story"] = lines.clone().into();
    lines.push(format!("node logs and history: {}", dir.display()));
    lines.push(format!("trace hash: {}{comparison}", facts.trace_hash));
    lines.extend(difference.iter().flat_map(FirstDifference::lines));
    if other_binaries {
        lines.push(OTHER_BINARIES.into());
    }
    lines.extend(nearby.iter().flat_map(|nearby| nearby.lines(&dir)));
    let conclusive = nearby.map_or(facts.doubt().is_none(), |it| it.conclusive && !it.unfixed);
    let exit = match conclusive {
        _ if !broken.is_empty() => Exit::FAIL,
        true => Exit::PASS,
        false => Exit::UNDECIDED,
    };
    Ok(Answer { object, lines, exit })
}

/// How the run relates to the one that the file recorded.
fn compare(file: &ScenarioFile, image: &Image, fingerprint: &Fingerprint, facts: &Facts) -> String {
    let Some(expected) = &file.expected else { return String::new() };
    let keys = expected
        .fingerprint
        .keys()
        .filter(|key| expected.fingerprint.get(*key) != fingerprint.get(*key));
    let changed: Vec<_> = keys.map(String::as_str).collect();
    if expected.trace_hash == facts.trace_hash {
        " (as recorded)".into()
    } else if file.subjects != image.subjects {
        " (not as recorded)".into()
    } else if !changed.is_empty() {
        format!(" (not as recorded: the environment differs in {})", changed.join(", "))
    } else {
        " (not as recorded: the file was edited, or the system can tell one run from another)"
            .into()
    }
}
