//! `faultgate replay`: one scenario again, with the story of what broke.

use std::path::Path;
use std::{fs, io};

use faultgate_campaign::{Execution, Image, Job, dirs};
use faultgate_corpus::history::Event;
use faultgate_corpus::record::{Details, Facts, Fingerprint};
use faultgate_corpus::scenario_file::ScenarioFile;

use crate::evidence;
use crate::exit::{Exit, Stop};
use crate::verdict::terminal_text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: crate::scenario::Args,
    /// Also write trace.log, with a line for each supervised call, beside the logs
    #[arg(long)]
    trace: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit, Stop> {
    let (file, image, fingerprint) = args.scenario.open()?;

    // Not beside the scenario: a file added to a bundle would make it invalid.
    let cannot_write = |error| Stop::undecided(format!("cannot write the replay's logs: {error}"));
    let identity =
        faultgate_corpus::Digest::of_json(&(&file.scenario, &file.campaign, &image.subjects));
    let dir = dirs::cache_dir().map_err(cannot_write)?.join("replays").join(identity.short());
    fs::create_dir_all(&dir).map_err(cannot_write)?;
    let mut job = Job::new(&file.campaign, &file.scenario, &image);
    (job.details, job.trace) = (true, args.trace.then(|| dir.join("trace.log")));
    let Execution { facts, details, .. } = job.run()?;
    let details = details.unwrap_or_default();
    save(&dir, &details).map_err(cannot_write)?;

    let reproduced = file.expected.as_ref().map(|expected| expected.trace_hash == facts.trace_hash);
    let comparison = compare(&file, &image, &fingerprint, &facts);
    let broken: Vec<_> = facts.breaks().map(|(name, _)| name).collect();
    if json {
        let object = serde_json::json!({
            "trace_hash": facts.trace_hash,
            "broken": broken,
            "reproduced": reproduced,
            "history_hash": facts.history_hash,
            "logs_hash": facts.logs_hash,
            "inconclusive": facts.doubt(),
            "fired": facts.fired,
            "invariants": facts.invariants,
            "virtual_seconds": facts.virtual_time.as_secs_f64(),
            "logs": dir.to_string_lossy(),
        });
        println!("{object}");
    } else {
        let mut lines = story(&facts, &details);
        lines.push(format!("node logs and history: {}", dir.display()));
        lines.push(format!("trace hash: {}{comparison}", facts.trace_hash));
        print!("{}", terminal_text(lines));
    }
    Ok(match facts.doubt() {
        _ if !broken.is_empty() => Exit::FAIL,
        Some(_) => Exit::UNDECIDED,
        None => Exit::PASS,
    })
}

fn save(dir: &Path, details: &Details) -> io::Result<()> {
    for (name, text) in evidence::detail_files(details) {
        let path = dir.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)?;
    }
    Ok(())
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
        " (not as recorded: these are other binaries)".into()
    } else if !changed.is_empty() {
        format!(" (not as recorded: the environment differs in {})", changed.join(", "))
    } else {
        " (not as recorded: the file was edited, or the system is not deterministic)".into()
    }
}

fn story(facts: &Facts, details: &Details) -> Vec<String> {
    let at = |time: faultgate_corpus::VirtualTime| format!("{:9.3}s", time.as_secs_f64());
    let mut lines: Vec<_> =
        details.timeline.iter().map(|(time, what)| format!("{}  {what}", at(*time))).collect();
    lines.push(String::new());
    for (name, broken) in facts.breaks() {
        lines.push(format!("broken: {name}: {}", broken.symptom));
        lines.push(format!("  {}", broken.detail));
        for event in broken.events.iter().filter_map(|&line| details.history.get(line)) {
            lines.push(format!("{}  {}", at(event.at.unwrap_or_default()), operation(event)));
        }
        lines.push(String::new());
    }
    if let Some(why) = facts.doubt() {
        lines.extend(format!("inconclusive: {why}").lines().map(String::from));
    } else if facts.breaks().next().is_none() {
        lines.push("every invariant holds".into());
    }
    lines.push(format!(
        "{} of {} operations were acknowledged",
        facts.acknowledged, facts.attempted
    ));
    lines
}

fn operation(Event { process, kind, f, key, value, node, .. }: &Event) -> String {
    const SHOWN: usize = 60;
    let value = value.to_string();
    let cut = if value.chars().count() > SHOWN { "…" } else { "" };
    let key = key.as_ref().map(|key| format!(" {key}")).unwrap_or_default();
    let node = node.map(|node| format!(" on {node}")).unwrap_or_default();
    format!("process {process} {:6} {f}{key} {value:.SHOWN$}{cut}{node}", kind.to_string())
}
