//! `faultgate run`: a campaign, from its file to a signed verdict.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use faultgate_campaign::{Abort, Corpus, Halt, Image, Loaded, Order, Outcome, Phases};
use faultgate_corpus::Seed;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::search::Strategy;
use faultgate_corpus::toml_file::suggest;
use faultgate_policies::{Budget, Verdict, default_seed};

use crate::evidence::{self, Evidence, Signer, Timings};
use crate::exit::{Exit, Stop, complain};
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
    /// Scenarios for shrinking each finding and hazard; 0 skips it
    #[arg(long, value_name = "N", default_value_t = 24, value_parser = clap::value_parser!(u32).range(..=10_000))]
    shrink: u32,
    /// Findings and seeds to replay first, and the dependency model. The run adds to them
    #[arg(long, value_name = "DIR", default_value = Corpus::DEFAULT_DIR)]
    corpus: PathBuf,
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
    let variants = faultgate_campaign::variants(args.source.as_deref());
    let policy = verdict::policy(&args.policy)?;
    evidence::check_out(&args.out)?;
    if std::path::absolute(&args.corpus)
        .and_then(|corpus| Ok(corpus.starts_with(std::path::absolute(&args.out)?)))
        .map_err(Stop::bad_input)?
    {
        return Err(Stop::bad_input("--corpus is inside --out, which each run replaces"));
    }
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
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = args.jobs.map_or(cores, |jobs| jobs.get().into());
    let phases = Phases::prepare(Order {
        campaign: &campaign,
        variants: &variants,
        image: &image,
        fingerprint: &fingerprint,
        policy: &policy,
        seed,
        budget,
        strategy: args.strategy,
        fail_fast: args.fail_fast,
        shrink: args.shrink,
        jobs,
        corpus: &args.corpus,
    })?;
    let (system, size) = (&campaign.system.name, phases.size());
    let title = format!("{system}: {size} scenarios under policy {}, seed {seed}", policy.name);
    eprint!("{}", terminal_text(vec![title]));
    let mut progress = Progress::new(size);
    let outcome = phases.run(|report| progress.show(report));
    drop(progress);
    let Outcome { plan, records, decision, halt, account } =
        outcome.map_err(|halt| match halt.abort {
            Abort::CannotStart(_) => halt.abort.into(),
            _ => Stop::undecided(halted(&halt)),
        })?;
    match account.troubles.join("\n") {
        none if none.is_empty() => {}
        why if decision.verdict == Verdict::Ship => return Err(Stop::undecided(why)),
        why => complain(&why),
    }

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
        account: &account,
    };
    let records_root = evidence::write_bundle(&args.out, &evidence, &signer)?;
    phases.finish();

    let summary = Summary {
        decision: &decision,
        account: &account,
        policy: &policy,
        records_root,
        bundle: &args.out,
        signer: &signer,
        bin: args.bin.as_deref(),
    };
    let stopped = halt.as_ref().map(halted);
    if json {
        let mut object = summary.json();
        object["stopped"] = stopped.as_deref().into();
        println!("{object}");
    } else {
        print!("{}", summary.text());
    }
    stopped.iter().for_each(|why| complain(why));
    Ok(summary.exit())
}

fn halted(Halt { slot, abort }: &Halt) -> String {
    format!("the campaign stopped at scenario {slot}: {abort}")
}

fn strategy(name: &str) -> Result<Strategy, String> {
    let names = Strategy::ALL.map(|strategy| strategy.to_string());
    let found = names.iter().position(|known| known == name).map(|at| Strategy::ALL[at]);
    found.ok_or_else(|| suggest(name, names.iter().map(String::as_str)))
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

/// The commit of the working directory, if it is a checkout.
fn commit() -> Option<String> {
    let output =
        Command::new("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
