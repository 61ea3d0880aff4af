//! `faultgate stage`: one stage of a service's campaign, in a sandbox.

mod build;
mod order;

use std::path::{Path, PathBuf};

use faultgate_evidence::{Shard, Signer};
use faultgate_image::system_software;
use faultgate_report::{Answer, CliError};
use faultgate_service::stage::{Stage, Task, paths};
use faultgate_sim::{Confinement, Mount};
use serde_json::json;

/// What it takes to reach a host and to fetch a package. None of it is a secret.
const NETWORK_FILES: [&str; 20] = [
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/passwd",
    "/etc/group",
    "/etc/os-release",
    "/etc/apt/apt.conf",
    "/etc/apt/apt.conf.d",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d",
    "/etc/apt/keyrings",
    "/etc/apt/trusted.gpg",
    "/etc/apt/trusted.gpg.d",
    "/etc/apt/preferences.d",
    "/var/lib/dpkg",
];

pub fn run() -> Result<Answer, CliError> {
    let Stage { task, mounts, visible, network, key } =
        serde_json::from_reader(std::io::stdin().lock()).map_err(CliError::bad_input)?;
    let is_build = matches!(task, Task::Build { .. });
    let (mut readable, links) = system_software();
    let wanted = |path: &&str| {
        network && Path::new(path).exists() && !(is_build && path.starts_with("/etc/apt"))
    };
    let more = NETWORK_FILES.into_iter().filter(wanted).map(PathBuf::from).chain(visible);
    readable.extend(more.map(|path| Mount { source: path.clone(), target: path }));
    let own = mounts.into_iter().map(|(source, target)| Mount { source, target });
    let (inputs, writable): (Vec<_>, _) = own.partition(|mount| mount.target.starts_with("/in"));
    readable.extend(inputs);
    Confinement { readable, writable, links, network, supervises: !is_build }.enter()?;
    std::env::home_dir().map(std::fs::create_dir).transpose().map_err(CliError::undecided)?;

    let signer = || Signer::from_pem(key.as_deref().unwrap_or_default());
    let object = match task {
        Task::Build { campaign, env } => json!(build::build(&campaign, env)?),
        Task::Plan { request, is_gated } => json!(order::plan(signer()?, *request, is_gated)?),
        Task::Shard { index, count, jobs } => {
            order::shard(signer()?, Shard { index, count }, jobs)?
        }
        Task::Merge { attempt, keys, links } => {
            json!(order::merge(signer()?, attempt, &keys, &links)?)
        }
        Task::Replay { scenario } => replay(&scenario)?.object,
    };
    Ok(Answer::new(object, Vec::new()))
}

fn replay(scenario: &str) -> Result<Answer, CliError> {
    let bundle =
        order::input(paths::HEAD)?.ok_or_else(|| CliError::undecided("the bundle is missing"))?;
    let file = crate::scenario::read(&bundle.dir.join(scenario))?;
    let image = order::image_of(&file.subjects)?;
    let fingerprint = faultgate_image::fingerprint(&file.campaign);
    crate::commands::replay::replay(file, image, fingerprint, (false, None), None)
}
