//! `faultgate submit`: a campaign of this checkout, run by a service.

mod checkout;

use std::fs;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use faultgate_config::{Loaded, Overrides};
use faultgate_evidence::{archive, bundle};
use faultgate_image::Image;
use faultgate_pipeline::{checkout_commit, copy_file};
use faultgate_report::{Answer, CiReport, CliError, Exit};
use faultgate_service::stage::paths;
use faultgate_service::{Outcome, Repo, Request, Source, block_on, submit};
use serde_json::json;

use self::checkout::Checkout;
use super::serve::Server;

#[derive(clap::Args)]
pub struct Args {
    /// A shipped target, or a campaign file below this directory
    #[arg(value_name = "TARGET|FILE", default_value = "faultgate.toml")]
    source: String,
    #[command(flatten)]
    server: Server,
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

pub fn run(args: &Args) -> Result<Answer, CliError> {
    let result = submit(args).map_err(CliError::instead_of_verdict);
    if let (Err(error), Some(dir)) = (&result, &args.reports) {
        CiReport::failed(error).write(dir)?;
    }
    result
}

fn submit(args: &Args) -> Result<Answer, CliError> {
    bundle::check_destination(&args.out)?;
    let scratch = tempfile::tempdir().map_err(CliError::undecided)?;
    let place = |name: &str| scratch.path().join(name);
    let (id, outcome, reuse) = block_on(send(args, scratch.path()))?;
    if let Some(why) = &outcome.error {
        return Err(CliError::undecided(format!("campaign {id}: {why}")));
    }

    bundle::unpack(&place(paths::BUNDLE), &args.out)?;
    if let Some(dir) = &args.reports {
        paths::REPORTS.into_iter().try_for_each(|name| copy_file(&place(name), &dir.join(name)))?;
        if let Some(reuse) = &reuse {
            let (path, note) = (dir.join(paths::SUMMARY), format!("\nNote: {reuse}.\n"));
            let file = File::options().append(true).open(path);
            file.and_then(|mut it| it.write_all(note.as_bytes())).map_err(CliError::undecided)?;
        }
    }
    let mut lines = Vec::from_iter(reuse.clone());
    for it in &outcome.findings {
        lines.push(format!("{}: {}: {}", it.label.to_lowercase(), it.invariant, it.sentence));
        lines.extend(it.pardon.iter().chain([&it.replay]).map(|text| format!("  {text}")));
    }
    lines.push(format!("report: {}", args.out.join(paths::PAGE).display()));
    lines.push(format!("verdict of campaign {id}: {}", outcome.verdict));
    let exit = Exit::of(outcome.verdict, outcome.excused);
    let mut object = json!(outcome);
    (object["campaign"], object["bundle"]) = (id.into(), args.out.to_string_lossy().into());
    object["reuse"] = reuse.into();
    Ok(Answer { object, lines, exit })
}

/// Uploads what the campaign needs, waits for it, and leaves its files in `scratch`.
/// The text says whose evidence it reuses, if it does.
async fn send(args: &Args, scratch: &Path) -> Result<(u64, Outcome, Option<String>), CliError> {
    let (client, mut digests) = (args.server.client()?, [None; 4]);
    let policy = match &args.policy {
        Some(policy) => policy.clone(),
        None => submit::default_policy(&client, &args.repository).await?,
    };
    for (digest, file) in digests.iter_mut().zip(pack(args, &policy, scratch)?) {
        if let Some(file) = file {
            *digest = Some(submit::put_artifact(&client, &args.repository, &file).await?);
        }
    }
    let [head, base, bin, base_bin] = digests;
    // A repository that names its objects by SHA-256 has no commit that the service takes.
    let commit = checkout_commit().filter(|commit| commit.id.len() == 40);
    let request = Request {
        commit_time: commit.as_ref().and_then(|commit| commit.time),
        commit: commit.map(|commit| commit.id),
        campaign: args.source.clone(),
        policy,
        arguments: args.with.clone(),
        source: head.map(Source::Artifact),
        base: base.map(Source::Artifact),
        line: args.line.clone().unwrap_or_default(),
        bin,
        base_bin,
        ..Request::default()
    };
    let (id, outcome) = submit::submit(&client, &args.repository, &request, scratch).await?;
    let Some(earlier) = outcome.reuses else { return Ok((id, outcome, None)) };
    let on = |commit: Option<String>| {
        commit.map(|it| format!(" on the commit {it}")).unwrap_or_default()
    };
    let then = on(submit::commit_of(&client, &args.repository, earlier).await?);
    let reuse = format!(
        "the inputs{} have not changed, so this is the evidence of campaign {earlier}{then}",
        on(request.commit)
    );
    Ok((id, outcome, Some(reuse)))
}

/// The archives of the head's rules, the base's rules, the head's binaries and the base's binaries.
fn pack(args: &Args, policy: &str, scratch: &Path) -> Result<[Option<PathBuf>; 4], CliError> {
    let (here, source, base_dir) = (Path::new("."), &*args.source, args.base_checkout.as_deref());
    let bin = pack_binaries(args, here, args.bin.as_deref(), &scratch.join("bin"))?;
    let head = match Checkout::open(here) {
        Err(_) if faultgate_config::is_shipped(source) && base_dir.is_none() => {
            return Ok([None, None, bin, None]);
        }
        head => head?,
    };
    let base = base_dir.map(Checkout::open).transpose()?;
    let theirs = base.as_ref().map(|base| base.campaign(source)).transpose()?.flatten();
    // A base that lacks the campaign has nothing to compare with.
    let base_bin = match (base_dir, args.base_bin.as_deref(), &theirs) {
        (Some(dir), bin @ Some(_), Some(_)) => {
            pack_binaries(args, dir, bin, &scratch.join("base-bin"))?
        }
        _ => None,
    };
    let campaigns = Vec::from_iter(head.campaign(source)?.into_iter().chain(theirs));
    let rules = |side: Checkout, name| side.pack((source, policy), &campaigns, scratch.join(name));
    let base = base.map(|base| rules(base, "base.tar.gz")).transpose()?;
    Ok([Some(rules(head, "head.tar.gz")?), base, bin, base_bin])
}

/// Nothing, if they come from packages.
fn pack_binaries(
    args: &Args,
    checkout: &Path,
    bin: Option<&Path>,
    dir: &Path,
) -> Result<Option<PathBuf>, CliError> {
    let file = if faultgate_config::is_shipped(&args.source) {
        args.source.clone()
    } else {
        checkout.join(&args.source).display().to_string()
    };
    let Loaded { campaign, bin: own, .. } =
        faultgate_config::load_base(Some(&file), &Overrides::default())
            .map_err(CliError::bad_input)?;
    let Some(bin) = bin.or(own.as_deref()) else { return Ok(None) };
    let (names, out) =
        (copy_binaries(&Image::prepare(&campaign, Some(bin))?, dir)?, dir.with_extension("tar.gz"));
    archive::pack_whole(dir, names, &out).map(|()| Some(out))
}

/// Copies the binaries under test and their libraries, and gives their paths below `dir`.
pub fn copy_binaries(image: &Image, dir: &Path) -> Result<Vec<String>, CliError> {
    let names: Vec<_> =
        image.subjects.iter().map(|it| it.name.trim_start_matches("/app/").to_owned()).collect();
    let copy = |name: &String| {
        fs::create_dir_all(dir.join("lib"))
            .and_then(|()| fs::copy(image.dir.join(name), dir.join(name)))
            .map(drop)
    };
    names.iter().try_for_each(copy).map(|()| names).map_err(CliError::undecided)
}
