//! Loads campaign files.
//!
//! The loader merges a file with the files that it extends, applies the command line's overrides,
//! and validates the result, which is called the resolved campaign.

mod compose;
mod deployed;
mod explain;
mod faults;
mod framing;
mod invariants;
mod lock;
#[cfg(test)]
mod lock_tests;
mod merge;
mod observe;
mod overrides;
#[cfg(test)]
mod pattern_tests;
mod rendering;
mod rules;
mod sources;
mod system;
pub mod template;
#[cfg(test)]
mod tests;
mod validate;
mod variants;
mod versions;
mod workloads;

use std::path::{Path, PathBuf};

use faultgate_corpus::campaign::{Campaign, Faults, Pins, System, Workload};
use faultgate_corpus::toml_file::FileError;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use lock::LockUse;
use merge::table_mut;
pub use overrides::Overrides;
use sources::{Sources, typed};
pub use validate::validate;
use variants::Variants;

/// A loaded campaign, with the paths of the checkout that are kept out of its digest.
#[derive(Clone, Debug, PartialEq)]
pub struct Loaded {
    pub campaign: Campaign,
    /// The absolute directory that holds the binaries and a compose file's archives; none if all
    /// come from packages and registries.
    pub bin: Option<PathBuf>,
    pub build: Option<Build>,
}

/// The build command, by which the service makes the binaries from a checkout.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub command: Vec<String>,
    /// That of the file which has the command.
    pub dir: PathBuf,
}

/// Resolves and validates a shipped target, a file or, by default, `./faultgate.toml`.
pub fn load(source: Option<&str>, overrides: &Overrides) -> Result<Loaded, FileError> {
    resolve(&Sources::read(source)?, overrides, None, LockUse::Required).map(|(loaded, _)| loaded)
}

/// Like [`load`], but a lock file that is out of date is no error. Only a change to a base branch can
/// mend its lock file, so that must not keep the change from being tested.
pub fn load_base(source: Option<&str>, overrides: &Overrides) -> Result<Loaded, FileError> {
    resolve(&Sources::read(source)?, overrides, None, LockUse::IfCurrent).map(|(loaded, _)| loaded)
}

/// Like [`load_base`], with the deployed files of another checkout, whose campaign file is in `dir`.
pub fn load_deploying(
    source: &str,
    overrides: &Overrides,
    dir: &Path,
) -> Result<Loaded, FileError> {
    resolve(&Sources::read(Some(source))?, overrides, Some(dir), LockUse::IfCurrent)
        .map(|(loaded, _)| loaded)
}

/// A campaign's system with no pins but a shipped target's, and its file unless it is such a target.
pub fn load_unlocked(source: Option<&str>) -> Result<(System, Option<PathBuf>), FileError> {
    let sources = Sources::read(source)?;
    let (loaded, _) = resolve(&sources, &Overrides::default(), None, LockUse::Ignored)?;
    Ok((loaded.campaign.system, sources.files().next().map(PathBuf::from)))
}

/// The directory that the names of a campaign's deployed files start from, as `source` spells it.
pub fn directory_of(source: &str) -> &Path {
    match Path::new(source) {
        dir if dir.is_dir() && !is_shipped(source) => dir,
        file => file.parent().unwrap_or(file),
    }
}

/// The absolute paths of a campaign file, of the files that it extends, and of their lock files.
pub fn files_of(source: &str) -> Result<Vec<PathBuf>, FileError> {
    let files = Sources::read(Some(source))?.paths();
    let locks = files.iter().map(|file| faultgate_image::lock::beside(file));
    Ok(files.iter().cloned().chain(locks.filter(|lock| lock.exists())).collect())
}

/// Whether a source names a shipped target, and not a file.
pub fn is_shipped(source: &str) -> bool {
    faultgate_targets::names().contains(&source)
}

/// All that a campaign file can run: itself, and each valid profile that it declares.
pub fn variants(source: Option<&str>) -> Vec<Campaign> {
    let resolved = Sources::read(source)
        .and_then(|it| resolve(&it, &Overrides::default(), None, LockUse::Required));
    let Ok((plain, profiles)) = resolved else {
        return Vec::new();
    };
    let under = |name| load(source, &Overrides { set: Vec::new(), profile: Some(name) }).ok();
    let all = [plain].into_iter().chain(profiles.into_iter().filter_map(under));
    all.map(|loaded| loaded.campaign).collect()
}

/// Also gives the names of the declared profiles.
fn resolve(
    sources: &Sources,
    overrides: &Overrides,
    deployed_in: Option<&Path>,
    lock_use: LockUse,
) -> Result<(Loaded, Vec<String>), FileError> {
    let mut root = DeTable::new();
    for layer in sources.layers() {
        merge::extend(&mut root, layer?).map_err(|(at, message)| sources.at(at, message))?;
    }
    let (version, overrides) = overrides.split_version(&root)?;
    versions::apply(sources, &mut root, version)?;
    // A lock file is made for the file's own version.
    let is_other = version.is_some() && lock_use == LockUse::Required;
    let lock_use = if is_other { LockUse::IfCurrent } else { lock_use };
    let bin = take_bin(sources, &mut root)?;
    compose::add_defaults(sources, &mut root)?;
    let build = take_build(sources, &mut root)?;
    let profiles = Variants::take::<Faults>(sources, &mut root, "faults", "profiles")?;
    let workloads = Variants::take::<Workload>(sources, &mut root, "workload", "alternatives")?;
    let own_name =
        root.get("workload").and_then(|table| table.get_ref().get("name")?.get_ref().as_str());
    let workload = overrides.workload(own_name.unwrap_or("default"), &workloads.names())?;
    let family = overrides.family(&profiles.names())?;
    let declared = profiles.names().into_iter().map(String::from).collect();
    profiles.apply(overrides.profile.as_deref(), &mut root);
    if let Some(item) = root.get("workloads") {
        let message = "unknown key `workloads`; other workloads go in [workload.alternatives.NAME]";
        return Err(sources.at(item.span().start, message));
    }
    match workload {
        Some(_) => workloads.apply(workload, &mut root),
        None => workloads.keep("workloads", &mut root),
    }

    let mut campaign: Campaign =
        typed(sources, Spanned::new(sources::NOWHERE, DeValue::Table(root.clone())))?;
    compose::apply(sources, &root, &mut campaign)?;
    let has_archive = campaign.services().any(|(_, service)| service.archive.is_some());
    let bin = bin.or(has_archive.then(|| sources.top().into()));
    framing::leave_out_if_alone(&mut campaign);
    let lacks = |key| root.get("faults").is_some_and(|faults| faults.get_ref().get(key).is_none());
    if lacks("longest") {
        campaign.faults.tail.get_or_insert(faults::DEFAULT_TAIL);
    }
    if lacks("per_scenario") {
        campaign.faults.per_searched_scenario.get_or_insert(faults::DEFAULT_SEARCHED_STEPS);
    }
    if lock_use == LockUse::Ignored {
        campaign.system.pins = Pins::default();
    }
    validate(&campaign).map_err(|invalid| sources.locate(&root, &invalid))?;
    lock::apply(sources, &root, &mut campaign.system, lock_use)?;
    lock::add_shipped(sources, &mut campaign.system)?;
    campaign.adopt_main_workload();
    deployed::apply(sources, &root, deployed_in, &mut campaign)?;
    overrides.apply(family, &mut campaign)?;
    Ok((Loaded { campaign, bin, build }, declared))
}

/// Takes the checkout's paths out of the campaign, whose digest must not depend on them.
fn take_bin(sources: &Sources, root: &mut DeTable<'_>) -> Result<Option<PathBuf>, FileError> {
    let Some(system) = table_mut(root, "system") else { return Ok(None) };
    if let Some(bin) = system.remove("bin") {
        let dir = sources.dir_of(bin.span().start);
        return Ok(Some(dir.join(typed::<PathBuf>(sources, bin)?).components().collect()));
    }
    let packages = system.get("packages").and_then(|packages| packages.get_ref().as_array());
    if packages.is_some_and(|packages| !packages.is_empty()) {
        return Ok(None);
    }
    Ok(system.get("binaries").map(|binaries| sources.dir_of(binaries.span().start).into()))
}

fn take_build(sources: &Sources, root: &mut DeTable<'_>) -> Result<Option<Build>, FileError> {
    let build = table_mut(root, "system").and_then(|system| system.remove("build"));
    let Some(build) = build else { return Ok(None) };
    let at = build.span().start;
    match typed::<Vec<String>>(sources, build)? {
        none if none.is_empty() => Ok(None),
        command => Ok(Some(Build { command, dir: sources.dir_of(at).into() })),
    }
}
