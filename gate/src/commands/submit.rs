//! `faultgate submit`: a campaign of this checkout, run by a service.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use faultgate_campaign::{Image, Loaded, Overrides};
use faultgate_policies::Verdict;
use faultgate_service::{Client, Repo, Request, Source, block_on, step};
use serde_json::json;

use super::Answer;
use super::ci::{self, reports::Report};
use crate::exit::{Exit, Stop};
use crate::{archive, evidence};

/// The endings of campaigns, policies, corpora, signed statements and public keys.
const RULES: [&str; 4] = ["*.toml", "*.json", "*.pub", "*.pem"];
/// faultgate reads none that is larger, but for a corpus's model.
const LARGEST: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A shipped target, or a campaign file below this directory
    #[arg(value_name = "TARGET|FILE", default_value = "faultgate.toml")]
    source: String,
    /// The service. The token comes from FAULTGATE_TOKEN, or from GitHub Actions
    #[arg(long, value_name = "URL")]
    server: String,
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Repo,
    /// [default: the service's for this repository]
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<String>,
    /// Whose corpus to use: branch/NAME or pull/NUMBER [default: manual]
    #[arg(long, value_name = "LINE")]
    line: Option<String>,
    /// The directory with the binaries under test [default: the campaign's]
    #[arg(long, value_name = "DIR")]
    bin: Option<PathBuf>,
    /// For a pull request: this directory as the base branch has it
    #[arg(long, value_name = "DIR")]
    base_checkout: Option<PathBuf>,
    /// The directory with the base branch's binaries
    #[arg(long, value_name = "DIR", requires = "base_checkout")]
    base_bin: Option<PathBuf>,
    /// Where the bundle goes
    #[arg(long, value_name = "DIR", default_value = "faultgate-out")]
    out: PathBuf,
    /// Where summary.md, junit.xml, check.json and outputs go
    #[arg(long, value_name = "DIR")]
    reports: Option<PathBuf>,
    /// An option of `run` that says what is to run, such as --with=--profile=disk (may be repeated)
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    with: Vec<String>,
}

pub fn run(args: &Args) -> Result<Answer, Stop> {
    let result = submit(args).map_err(crate::session::undecided);
    if let (Err(stop), Some(dir)) = (&result, &args.reports) {
        Report::failed(stop).write(dir)?;
    }
    result
}

fn submit(args: &Args) -> Result<Answer, Stop> {
    evidence::check_out(&args.out)?;
    let (scratch, here) = (tempfile::tempdir().map_err(Stop::undecided)?, Path::new("."));
    let place = |name: &str| scratch.path().join(name);
    let is_bare = faultgate_campaign::is_shipped(&args.source)
        && args.base_checkout.is_none()
        && tracked(here, &[]).is_err();
    let base = args.base_checkout.as_deref();
    // The base's campaign also reads the head's version of its deployed files.
    let checkouts = [here].into_iter().chain(base);
    let deployed: Vec<_> = checkouts.flat_map(|dir| deployed_files(&args.source, dir)).collect();
    let archives = [
        (!is_bare).then(|| pack_rules(here, &deployed, place("head.tar.gz"))).transpose()?,
        base.map(|dir| pack_rules(dir, &deployed, place("base.tar.gz"))).transpose()?,
        pack_binaries(args, here, args.bin.as_deref(), &place("bin"))?,
        // A base that lacks the campaign has nothing to compare with.
        base.zip(args.base_bin.as_deref())
            .filter(|(dir, _)| {
                faultgate_campaign::is_shipped(&args.source) || dir.join(&args.source).exists()
            })
            .map(|(dir, bin)| pack_binaries(args, dir, Some(bin), &place("base-bin")))
            .transpose()?
            .flatten(),
    ];
    let (id, outcome) = block_on(async {
        let (client, mut digests) = (Client::from_environment(&args.server)?, [None; 4]);
        for (digest, file) in digests.iter_mut().zip(&archives) {
            if let Some(file) = file {
                *digest = Some(client.put_artifact(&args.repository, file).await?);
            }
        }
        let [head, base, bin, base_bin] = digests;
        let request = Request {
            campaign: args.source.clone(),
            policy: args.policy.clone().unwrap_or_default(),
            arguments: args.with.clone(),
            source: head.map(Source::Artifact),
            base: base.map(Source::Artifact),
            line: args.line.clone().unwrap_or_default(),
            bin,
            base_bin,
            ..Request::default()
        };
        client.submit(&args.repository, &request, scratch.path()).await
    })?;
    if let Some(why) = &outcome.error {
        return Err(Stop::undecided(format!("campaign {id}: {why}")));
    }

    evidence::unpack(&place(step::BUNDLE), &args.out)?;
    if let Some(dir) = &args.reports {
        step::REPORTS.into_iter().try_for_each(|name| ci::copy(&place(name), &dir.join(name)))?;
    }
    let mut lines = Vec::new();
    for it in &outcome.findings {
        lines.push(format!("{}: {}: {}", it.label.to_lowercase(), it.invariant, it.sentence));
        lines.extend(it.pardon.iter().chain([&it.replay]).map(|text| format!("  {text}")));
    }
    lines.push(format!("report: {}", args.out.join(step::PAGE).display()));
    lines.push(format!("verdict of campaign {id}: {}", outcome.verdict));
    let exit = match outcome.verdict {
        _ if outcome.excused => Exit::PASS,
        Verdict::Ship => Exit::PASS,
        Verdict::Block => Exit::FAIL,
        Verdict::Undecided => Exit::UNDECIDED,
    };
    let mut object = json!(outcome);
    (object["campaign"], object["bundle"]) = (id.into(), args.out.to_string_lossy().into());
    Ok(Answer { object, lines, exit })
}

/// As patterns for git. What is wrong with a campaign is for the service to say.
fn deployed_files(source: &str, checkout: &Path) -> Vec<String> {
    let file = checkout.join(source).display().to_string();
    let loaded = faultgate_campaign::load(Some(&file), &Overrides::default()).ok();
    let names = loaded.and_then(|it| it.campaign.deployed).into_iter().flat_map(|it| it.files);
    let dir = faultgate_campaign::directory_of(source);
    names.map(|name| format!(":(literal){}", dir.join(name).display())).collect()
}

/// Only what git tracks leaves the machine.
fn tracked(dir: &Path, more: &[String]) -> Result<String, Stop> {
    let mut git = Command::new("git");
    let listed =
        git.current_dir(dir).args(["ls-files", "-z", "--"]).args(RULES).args(more).output();
    let listed = listed
        .ok()
        .filter(|output| output.status.success())
        .and_then(|output| String::from_utf8(output.stdout).ok());
    listed.ok_or_else(|| {
        Stop::bad_input(format!(
            "git cannot list the files of {}; is it a checkout?",
            dir.display()
        ))
    })
}

fn pack_rules(dir: &Path, deployed: &[String], out: PathBuf) -> Result<PathBuf, Stop> {
    let root = dir.canonicalize().map_err(Stop::bad_input)?;
    let fits = |name: &&str| {
        let real = dir.join(name).canonicalize().ok().filter(|real| real.starts_with(&root));
        real.and_then(|real| real.metadata().ok())
            .is_some_and(|it| it.is_file() && it.len() <= LARGEST)
    };
    archive::pack_whole(
        dir,
        tracked(dir, deployed)?.split_terminator('\0').filter(fits).map(String::from),
        &out,
    )
    .map(|()| out)
}

/// Nothing, if they come from packages.
fn pack_binaries(
    args: &Args,
    checkout: &Path,
    bin: Option<&Path>,
    dir: &Path,
) -> Result<Option<PathBuf>, Stop> {
    let file = if faultgate_campaign::is_shipped(&args.source) {
        args.source.clone()
    } else {
        checkout.join(&args.source).display().to_string()
    };
    let Loaded { campaign, bin: own, .. } =
        faultgate_campaign::load(Some(&file), &Overrides::default()).map_err(Stop::bad_input)?;
    let Some(bin) = bin.or(own.as_deref()) else { return Ok(None) };
    let (names, out) =
        (copy_binaries(&Image::prepare(&campaign, Some(bin))?, dir)?, dir.with_extension("tar.gz"));
    archive::pack_whole(dir, names, &out).map(|()| Some(out))
}

/// Copies the binaries under test and their libraries, and gives their paths below `dir`.
pub fn copy_binaries(image: &Image, dir: &Path) -> Result<Vec<String>, Stop> {
    let names: Vec<_> =
        image.subjects.iter().map(|it| it.name.trim_start_matches("/app/").to_owned()).collect();
    let copy = |name: &String| {
        fs::create_dir_all(dir.join("lib"))
            .and_then(|()| fs::copy(image.dir.join(name), dir.join(name)))
            .map(drop)
    };
    names.iter().try_for_each(copy).map(|()| names).map_err(Stop::undecided)
}
