//! `faultgate run`: a campaign, from its file to a signed verdict.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use faultgate_campaign::{Abort, Halt, Image, Job, Loaded, Phases, Ran};
use faultgate_corpus::Seed;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::record::{Details, Record, Slot};
use faultgate_corpus::search::Strategy;
use faultgate_policies::{Budget, Decision, Plan, Verdict, decide, default_seed, plan};
use faultgate_search::{Brief, Covered};

use crate::evidence::{self, Evidence, Signer, Timings};
use crate::exit::{Exit, Stop};
use crate::progress::Progress;
use crate::verdict::{self, Summary, terminal_text};

#[derive(clap::Args)]
pub struct Args {
    /// A shipped target or a campaign file [default: faultgate.toml]
    #[arg(value_name = "TARGET|FILE")]
    source: Option<String>,
    /// Pin a parameter's only ship value, or pick a workload with workload=NAME
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::assignment)]
    set: Vec<(String, String)>,
    /// The directory with the binaries under test
    #[arg(long, value_name = "DIR")]
    bin: Option<PathBuf>,
    /// quick, pull-request, release, or a policy file
    #[arg(long, value_name = "NAME|FILE", default_value = "quick")]
    policy: String,
    /// [default: derived from the binaries and the campaign]
    #[arg(long, value_name = "N")]
    seed: Option<Seed>,
    /// A fault profile of the campaign, or a fault family
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Independent scenarios that bound P; 0 skips the phase
    #[arg(long, value_name = "N")]
    estimate: Option<u32>,
    /// Scenarios that fill U's cells; 0 skips the phase
    #[arg(long, value_name = "N")]
    cover: Option<u32>,
    /// Scenarios that the search picks; 0 skips the phase [default: the policy's]
    #[arg(long, value_name = "N")]
    search: Option<u32>,
    /// How the search picks them: guided, random, exhaustive, no-model or no-feedback
    #[arg(long, value_name = "NAME", default_value = "guided", value_parser = strategy)]
    strategy: Strategy,
    /// Stop at the first finding
    #[arg(long)]
    fail_fast: bool,
    /// Scenarios run at once [default: one a core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// The private key that signs [default: your local key, made on first use]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Where the bundle goes
    #[arg(long, value_name = "DIR", default_value = "faultgate-out")]
    out: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit, Stop> {
    let (started, clock) = (SystemTime::now(), Instant::now());
    let choices =
        faultgate_campaign::Overrides { set: args.set.clone(), profile: args.profile.clone() };
    let Loaded { mut campaign, bin } =
        faultgate_campaign::load(args.source.as_deref(), &choices).map_err(Stop::bad_input)?;
    let policy = verdict::policy(&args.policy)?;
    evidence::check_out(&args.out)?;
    let signer = Signer::choose(args.key.as_deref())?;
    let image = Image::prepare(&campaign, args.bin.as_deref().or(bin.as_deref()))?;
    if let Some(script) = image.script().filter(|_| campaign.system.mounts.is_empty()) {
        eprintln!("{script} is a script, so guests also see /usr");
        campaign.system.mounts.push("/usr".into());
        faultgate_campaign::validate(&campaign).map_err(Stop::bad_input)?;
    }
    args.key.as_deref().map_or(Ok(()), |key| refuse_mounted_key(&campaign, key))?;
    let fingerprint =
        faultgate_campaign::fingerprint(&campaign, &image).map_err(Stop::undecided)?;

    let seed = args.seed.unwrap_or_else(|| default_seed(&campaign, &image.subjects));
    let budget = Budget { estimate: args.estimate, cover: args.cover, search: args.search };
    let plan = plan(&campaign, &policy, seed, budget).map_err(Stop::bad_input)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = args.jobs.map_or(cores, |jobs| jobs.get().into());
    let origin = faultgate_corpus::Digest::of_json(&(
        &image.subjects,
        &campaign,
        &policy,
        seed,
        budget,
        args.strategy,
    ));
    let brief = Brief {
        campaign: &campaign,
        strategy: args.strategy,
        seed,
        budget: plan.search_budget(),
        model: plan.model(),
        seeds: &[],
        origin,
    };
    let phases = Phases { brief, image: &image, jobs, fail_fast: args.fail_fast, journal: None };
    let total = plan.len() + plan.search_budget() as usize;

    let title = format!(
        "{}: {} scenarios under policy {}, seed {seed}",
        campaign.system.name, total, policy.name
    );
    eprint!("{}", terminal_text(vec![title]));
    let mut progress = Progress::new(total);
    let Ran { plan, records, harvests, halt } = phases.run(&plan, |facts| progress.count(facts));
    drop(progress);
    let stopped = match halt {
        None => None,
        Some(Halt { abort: abort @ Abort::CannotStart(_), .. }) => return Err(abort.into()),
        Some(Halt { slot, abort }) => {
            Some(format!("the campaign stopped at scenario {slot}: {abort}"))
        }
    };
    if let Some(why) = stopped.as_ref().filter(|_| records.is_empty()) {
        return Err(Stop::undecided(why));
    }

    let decision = decide(&campaign, &policy, &plan, &records);
    let set = args.set.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let commit = commit();
    let evidence = Evidence {
        campaign: &campaign,
        policy: &policy,
        overrides: &evidence::Overrides { set, profile: args.profile, budget },
        commit: commit.as_deref(),
        seed,
        subjects: &image.subjects,
        fingerprint: &fingerprint,
        details: &explain(&phases, &plan, &records, &decision)?,
        timings: Timings {
            started_unix_seconds: started
                .duration_since(SystemTime::UNIX_EPOCH)
                .map_or(0, |t| t.as_secs()),
            wall_seconds: clock.elapsed().as_secs_f64(),
            jobs: jobs as u32,
        },
        plan: &plan,
        records: &records,
        decision: &decision,
    };
    let records_root = evidence::write_bundle(&args.out, &evidence, &signer)?;

    let summary = Summary {
        decision: &decision,
        policy: &policy,
        records_root,
        bundle: &args.out,
        signer: &signer,
        bin: args.bin.as_deref(),
    };
    if json {
        let mut object = summary.json();
        object["stopped"] = stopped.as_deref().into();
        let covered: std::collections::BTreeSet<_> =
            harvests.iter().flat_map(|h| &h.coverage).collect();
        let code = covered.iter().filter(|item| matches!(item, Covered::Code(_))).count();
        let mut model = plan.model().clone();
        harvests.iter().for_each(|harvest| model.absorb(harvest.model.clone()));
        let searched =
            || plan.iter().filter(|p| p.slot.phase == faultgate_corpus::record::Phase::Search);
        object["search"] = serde_json::json!({
            "strategy": args.strategy,
            "scenarios": searched().count(),
            "fault_free": searched().filter(|p| p.scenario.steps.is_empty()).count(),
            "stopped": plan.search().stopped(),
            "coverage": { "code": code, "log": covered.len() - code },
            "model": model.parameters(),
        });
        println!("{object}");
    } else {
        print!("{}", summary.text());
    }
    stopped.iter().for_each(|why| crate::exit::complain(why));
    Ok(summary.exit())
}

fn strategy(name: &str) -> Result<Strategy, String> {
    let names = Strategy::ALL.map(|strategy| strategy.to_string());
    let found = names.iter().position(|known| known == name).map(|at| Strategy::ALL[at]);
    found
        .ok_or_else(|| faultgate_corpus::toml_file::suggest(name, names.iter().map(String::as_str)))
}

fn refuse_mounted_key(campaign: &Campaign, key: &Path) -> Result<(), Stop> {
    let real = key.canonicalize().map_err(Stop::bad_input)?;
    let shows =
        |mount: &&String| Path::new(mount).canonicalize().is_ok_and(|dir| real.starts_with(dir));
    match campaign.system.mounts.iter().find(shows) {
        Some(mount) => Err(Stop::bad_input(format!(
            "the mount {mount} would show guests the key {}",
            key.display()
        ))),
        None => Ok(()),
    }
}

/// Runs the decision's examples again for their histories and logs, which no other run keeps.
fn explain(
    phases: &Phases,
    plan: &Plan,
    records: &[Record],
    decision: &Decision,
) -> Result<BTreeMap<Slot, Details>, Stop> {
    let examples = evidence::examples(decision);
    let wanted: Vec<_> =
        plan.iter().filter(|planned| examples.contains(&planned.slot)).cloned().collect();
    let (mut all, mut troubles) = (BTreeMap::new(), Vec::new());
    let job = |planned: &faultgate_policies::Planned| {
        let mut job = Job::new(phases.brief.campaign, &planned.scenario, phases.image);
        job.details = true;
        job
    };
    for (planned, result) in
        wanted.iter().zip(Job::run_on(phases.jobs, wanted.iter().map(job).collect()))
    {
        let slot = planned.slot;
        match result {
            Ok(again) if records.iter().any(|r| r.slot == slot && r.facts == again.facts) => {
                all.extend(again.details.map(|details| (slot, details)))
            }
            Ok(_) => troubles.push(format!("scenario {slot} went differently a second time")),
            Err(abort) => {
                troubles.push(format!("scenario {slot} could not be run a second time: {abort}"))
            }
        }
    }
    match troubles.join("\n") {
        none if none.is_empty() => {}
        why if decision.verdict == Verdict::Ship => return Err(Stop::undecided(why)),
        why => crate::exit::complain(&why),
    }
    Ok(all)
}

/// The commit of the working directory, if it is a checkout.
fn commit() -> Option<String> {
    let output =
        Command::new("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
