//! Planning a work order, running a shard of it, and merging its shards.

use std::fs;
use std::path::{Path, PathBuf};

use faultgate_attest::PublicKey;
use faultgate_campaign::Corpus;
use faultgate_corpus::campaign::{Campaign, Subject};
use faultgate_evidence::archive::{self, Opened};
use faultgate_evidence::bundle::{Commit, LIMITS};
use faultgate_evidence::{Shard, Signer};
use faultgate_image::Image;
use faultgate_pipeline::{
    CiArgs, PathArgs, Planned, RunArgs, Shards, WorkOrder, checkout_commit, ci_session, copy_file,
};
use faultgate_policies::Verdict;
use faultgate_report::{CiReport, CliError, Origin};
use faultgate_service::stage::{Merged, paths};
use faultgate_service::{Limits, Outcome, Request};

use crate::commands::service::submit::copy_binaries;

/// In an order's archive, beside the corpus.
const ORDER: &str = "order.json";

/// Options as a command line would give them.
fn options<T: clap::Args + clap::FromArgMatches>(words: Vec<String>) -> Result<T, CliError> {
    let command = T::augment_args(
        clap::Command::new("faultgate").no_binary_name(true).disable_help_flag(true),
    );
    let parsed =
        command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        CliError::bad_input(
            error.to_string().lines().next().unwrap_or_default().replace("error:", "arguments:"),
        )
    })
}

/// What is mounted at a place, if anything is.
pub fn input(place: impl AsRef<Path>) -> Result<Option<Opened>, CliError> {
    let open = |place| archive::open(place, LIMITS)?.map_err(CliError::bad_input);
    Some(place.as_ref()).filter(|place| place.exists()).map(open).transpose()
}

/// The paths of a corpus's files, below its directory.
fn corpus_files(dir: &Path, campaign: &Campaign) -> Result<Vec<String>, CliError> {
    let files = Corpus::open(dir, campaign)?.files()?;
    Ok(files
        .iter()
        .filter_map(|path| Some(path.strip_prefix(dir).ok()?.to_str()?.into()))
        .collect())
}

pub fn plan(signer: Signer, request: Request, is_gated: bool) -> Result<Planned, CliError> {
    let mut run_args = request.arguments;
    run_args.extend([format!("--policy={}", request.policy), "--".into(), request.campaign]);
    // Whoever starts a campaign has a say in what runs, and none in where anything is.
    if options::<RunArgs>(run_args.clone())?.fail_fast {
        return Err(CliError::bad_input(
            "arguments: a service runs shards, which --fail-fast cannot stop",
        ));
    }
    let [head, base, bin, base_bin] =
        [paths::HEAD, paths::BASE, paths::BIN, paths::BASE_BIN].map(input);
    let (head, base, bin, base_bin) = (head?, base?, bin?, base_bin?);
    std::env::set_current_dir(head.as_ref().map_or(Path::new("/tmp"), Opened::top))
        .map_err(CliError::undecided)?;
    let paths = [
        ("kept", Some(Path::new(paths::KEPT))),
        ("base-kept", Some(Path::new(paths::BASE_KEPT))),
        ("log", Some(Path::new(paths::LOG))),
        ("reports", Some(Path::new(paths::OUT))),
        ("base-checkout", base.as_ref().map(Opened::top)),
        ("bin", bin.as_ref().map(|it| &*it.dir)),
        ("base-bin", base_bin.as_ref().map(|it| &*it.dir)),
    ];
    let words =
        paths.into_iter().filter_map(|(flag, path)| Some(format!("--{flag}={}", path?.display())));
    let mut args: CiArgs = options(words.chain(run_args).collect())?;
    // A directory is the service's own checkout. An upload is its sender's, with any `.git` in it.
    let [head_is_ours, base_is_ours] = [paths::HEAD, paths::BASE].map(|it| Path::new(it).is_dir());
    (args.doubts_head, args.doubts_base) = (!is_gated, !is_gated && !base_is_ours);
    args.runs_elsewhere = true;
    let commit = if head_is_ours {
        checkout_commit()
    } else {
        request.commit.map(|id| Commit { id, time: request.commit_time })
    };
    let (session, origin) = ci_session(&mut args, signer, true)?;
    let (mut order, planned) = session.plan(commit)?;
    order.logs_corpus = is_gated;

    let (kept, staged) = (Path::new(paths::KEPT), Path::new("/tmp/staged"));
    fs::write(kept.join(ORDER), serde_json::json!((order, origin)).to_string())
        .map_err(CliError::undecided)?;
    let names = corpus_files(kept, &session.spec.campaign)?.into_iter().chain([ORDER.into()]);
    archive::pack_whole(kept, names, &out(paths::ORDER))?;
    let names = copy_binaries(&session.image, &staged.join("bin"))?
        .into_iter()
        .map(|name| format!("bin/{name}"));
    archive::pack_whole(staged, names, &out(paths::BINARIES))?;
    Ok(planned)
}

/// The order, its corpus and its image.
fn open_order() -> Result<(WorkOrder, Origin, Opened, Image), CliError> {
    let lacking = || CliError::undecided("the order is missing");
    let corpus = input(Path::new(paths::WORK).join(paths::ORDER))?.ok_or_else(lacking)?;
    let json = fs::read(corpus.top().join(ORDER)).map_err(CliError::undecided)?;
    let (order, origin): (WorkOrder, _) =
        serde_json::from_slice(&json).map_err(CliError::undecided)?;
    let image = image_of(&order.subjects)?;
    Ok((order, origin, corpus, image))
}

pub fn image_of(subjects: &[Subject]) -> Result<Image, CliError> {
    if let Some(image) = Image::cached(subjects)? {
        return Ok(image);
    }
    let given =
        input(paths::BIN)?.ok_or_else(|| CliError::undecided("the binaries are missing"))?;
    Ok(Image::restore(&given.dir, subjects)?)
}

pub fn shard(
    signer: Signer,
    shard: Shard,
    jobs: Option<u16>,
) -> Result<serde_json::Value, CliError> {
    let (order, _, corpus, image) = open_order()?;
    let words = [format!("--corpus={}", corpus.top().display()), format!("--out={}", paths::OUT)];
    let paths: PathArgs =
        options(words.into_iter().chain(jobs.map(|jobs| format!("--jobs={jobs}"))).collect())?;
    Ok(order.session(&paths, (signer, image), None)?.run_shard(shard)?.object)
}

pub fn merge(
    signer: Signer,
    attempt: u64,
    keys: &[PublicKey],
    links: &str,
) -> Result<Merged, CliError> {
    let (order, origin, corpus, image) = open_order()?;
    let auditor = signer.key().public();
    let words = [
        ("corpus", paths::KEPT.into()),
        ("log", paths::LOG.into()),
        ("out", "/tmp/bundle".into()),
        ("pack", out(paths::BUNDLE)),
    ];
    let paths: PathArgs = options(
        words.map(|(flag, path): (_, PathBuf)| format!("--{flag}={}", path.display())).into(),
    )?;
    let session = order.session(&paths, (signer, image), Some(attempt))?;
    let mut files = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        let file = files
            .push_mut(Path::new(paths::WORK).join(paths::result_file(index, &key.to_string())));
        if !session.has_shard(file, Shard { index, count: keys.len() }, key)? {
            return Ok(Merged::Caught(index));
        }
    }
    let mut shards = Shards::open(&files)?;
    shards.auditor = Some(auditor);
    let (campaign, kept) = (&session.spec.campaign, Path::new(paths::KEPT));
    for name in corpus_files(corpus.top(), campaign)? {
        copy_file(&corpus.top().join(&name), &kept.join(&name))?;
    }
    // Otherwise it is the operator's token that vouches for a runner.
    if session.spec.policy.trusted_keys {
        session.run_signer.vouch_for(&paths.log.store()?, &shards)?;
    }
    let finished = match (session.run(Some(&shards)), shards.caught.get()) {
        (_, Some(shard)) => return Ok(Merged::Caught(shard)),
        (finished, None) => finished?,
    };

    let summary = session.summary(&finished);
    let report = CiReport::of(&summary, &origin, Some(links));
    report.write(Path::new(paths::OUT))?;
    copy_file(&paths.bundle().join(paths::PAGE), &out(paths::PAGE))?;
    let outcome = Outcome {
        verdict: summary.decision.verdict,
        excused: summary.policy.advisory && summary.decision.verdict == Verdict::Block,
        error: None,
        untested_high_risk: Some(summary.decision.untested_high_risk),
        p_invariant_break: Some(summary.decision.p_invariant_break),
        p_with_pardoned: Some(summary.decision.p_with_pardoned),
        p_any_boot: Some(summary.decision.p_any_boot),
        system: Some(campaign.system.name.clone()),
        assurance: Some(summary.decision.assurance.score),
        convergence: summary.decision.slowest_convergence.map(|time| time.as_secs_f64()),
        findings: report.breaks,
        entry: Some(summary.logged.0),
        records_root: Some(summary.records_root),
        reuses: None,
        limits: Some(Limits::of(summary.policy)),
    };
    Ok(Merged::Done(outcome.into(), corpus_files(kept, campaign)?))
}

fn out(name: &str) -> PathBuf {
    Path::new(paths::OUT).join(name)
}
