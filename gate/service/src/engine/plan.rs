//! The planning of a queued campaign. It either reuses earlier evidence, or writes the work order
//! for the runners and records the attempt in the log.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use faultgate_evidence::MOST_SHARDS;
use faultgate_pipeline::Planned;

use super::source::{build, fetch};
use crate::campaign::{Campaign, Outcome, Plan, Shard, State};
use crate::data::{Scratch, blocking};
use crate::error::Result;
use crate::gate::Gate;
use crate::queue::{CorpusFiles, key};
use crate::stage::{Stage, Task, paths};
use crate::store::Txn;
use crate::{Repo, now};

/// The number of shards on Kubernetes, unless the repository sets `shards`.
const DEFAULT_PODS: usize = 4;

pub async fn plan(gate: &Arc<Gate>, campaign: &Campaign) -> Result<()> {
    let Campaign { id, repository: repo, request, .. } = campaign;
    let is_gated = gate.config.settings(repo).gates(&request.line);
    let task = Task::Plan { request: request.clone().into(), is_gated };
    // It may have to fetch packages.
    let mut stage =
        Stage { network: true, ..Stage::new(task, &gate.config.visible, Some(&gate.key)) };
    let scratch = gate.data.scratch()?;
    let notes = mount_inputs(gate, campaign, &scratch, &mut stage).await?;
    let after = gate.store.get(key::ENDED)?.unwrap_or(0);
    let began = gate.store.corpus(repo, &request.line, &request.file())?;
    stage.mount(copy_corpus(gate, repo, &began, &scratch.path("kept"))?, paths::KEPT)?;
    if let Some(line) = &request.base_line {
        let kept = gate.store.corpus(repo, line, &request.file())?;
        stage
            .mount(copy_corpus(gate, repo, &kept, &scratch.path("base-kept"))?, paths::BASE_KEPT)?;
    }
    let (log, out) = (gate.data.repo(repo).join("log"), scratch.path("out"));
    stage
        .mount(&log, paths::LOG)?
        .mount(&gate.data.cache(repo), paths::CACHE)?
        .mount(&out, paths::OUT)?;
    let Planned { scenarios, subjects, inputs, stands_alone, commit, attempt } =
        stage.run(|_| {}).await?;
    let mut plan = Plan { scenarios, subjects, inputs, after, commit, attempt: None };

    if let Some(earlier) =
        gate.store.get(&key::clean(repo, inputs))?.filter(|_| stands_alone && !request.fresh)
    {
        let Campaign { files, result, .. } = gate.store.campaign(earlier)?;
        let result = Outcome { reuses: Some(earlier), ..result.expect("it has shipped") };
        let reuse = |txn: &mut Txn, campaign: &mut Campaign| {
            (campaign.plan, campaign.files) = (Some(plan), files);
            gate.queue.finish(txn, campaign, result)
        };
        return gate.store.write(|txn| txn.change(*id, &[State::Queued], reuse)).await.map(drop);
    }

    let (shared, own, work) = (gate.clone(), repo.clone(), gate.data.work(*id));
    let (binaries, index) = blocking(move || {
        shared.data.move_durably(&out.join(paths::ORDER), &work.join(paths::ORDER))?;
        let binaries = shared.data.add_file(&own, &out.join(paths::BINARIES))?;
        let mut log = faultgate_attest::Store::open(&log)?;
        let entry = log.append(attempt.as_bytes(), &shared.key.public(), now())?;
        log.checkpoint(&shared.key)?;
        drop(scratch);
        Ok((binaries, entry.index))
    })
    .await?;
    plan.attempt = Some(index);
    let usual =
        if gate.config.kubernetes.is_some() { DEFAULT_PODS } else { gate.leases.runners_for(repo) };
    let shards = gate.config.settings(repo).shards.unwrap_or(usual.clamp(1, MOST_SHARDS));
    let start = |txn: &mut Txn, campaign: &mut Campaign| {
        txn.put(key::began(*id), &began);
        (campaign.plan, campaign.shards) = (Some(plan), vec![Shard::default(); shards]);
        (campaign.state, campaign.notes) = (State::Running, notes);
        campaign.files.insert(paths::BINARIES.into(), binaries);
        Ok(())
    };
    gate.store.write(|txn| txn.change(*id, &[State::Queued], start)).await.map(drop)
}

/// Fetches, builds and mounts the source and binaries of the head and the base. It returns a note
/// if the base did not build.
async fn mount_inputs(
    gate: &Gate,
    campaign: &Campaign,
    scratch: &Scratch,
    stage: &mut Stage,
) -> Result<Vec<String>> {
    let (Campaign { repository: repo, request, .. }, mut notes) = (campaign, Vec::new());
    let sides = [
        ("head", &request.source, request.bin, [paths::HEAD, paths::BIN]),
        ("base", &request.base, request.base_bin, [paths::BASE, paths::BASE_BIN]),
    ];
    for (side, source, uploaded, [source_place, bin_place]) in sides {
        let mut bin = uploaded.map(|digest| gate.data.file(repo, digest));
        if let Some(source) = source {
            let checkout = fetch(gate, repo, source, scratch.path(side)).await?;
            stage.mount(&checkout, source_place)?;
            if bin.is_none() && checkout.is_dir() {
                match build(gate, campaign, &checkout, (scratch, &format!("{side}-bin"))).await {
                    // A broken base does not fail the campaign, since the head may be its repair.
                    Err(error) if side == "base" && !error.is_temporary() => {
                        notes.push(format!("the base did not build:\n{error}"))
                    }
                    built => bin = built?,
                }
            }
        }
        bin.map(|bin| stage.mount(&bin, bin_place)).transpose()?;
    }
    Ok(notes)
}

fn copy_corpus<'a>(
    gate: &Gate,
    repo: &Repo,
    kept: &CorpusFiles,
    dir: &'a Path,
) -> Result<&'a Path> {
    for (name, digest) in kept {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::copy(gate.data.file(repo, *digest), path)?;
    }
    Ok(dir)
}
