//! Reads the files that `[deployed]` names, and makes their values the baseline.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use faultgate_corpus::campaign::{Campaign, Deployed, Owner, Parameter, Setting, Value};
use faultgate_corpus::config_file::{self, Entry, MAX_KEYS};
use faultgate_corpus::toml_file::{self, FileError, Invalid, suggest};
use toml::de::DeTable;

use super::overrides::{WORKLOAD, typed_like};
use super::sources::Sources;
use super::validate::{Checked, plain_name, require, validate};

const MAX_FILES: usize = 32;

pub fn check(campaign: &Campaign) -> Checked {
    let Some(deployed) = &campaign.deployed else { return Ok(()) };
    if let Some(into) = &deployed.into {
        let files = &campaign.system.files;
        let message = format!("system.files has no `{into}`; {}", suggest(into, files.keys()));
        require(files.contains_key(into), &["deployed", "into"], message)?;
    }
    for (key, length, most) in [
        ("files", deployed.files.len(), MAX_FILES),
        ("overrides", deployed.overrides.len(), MAX_KEYS),
        ("untested", deployed.untested.len(), MAX_KEYS),
        ("keys", deployed.keys.len(), MAX_KEYS),
        // With those that only the base has.
        ("added", deployed.added.len(), 2 * MAX_KEYS),
    ] {
        require(length <= most, &["deployed", key], format!("more than {most} entries"))?;
    }
    Ok(())
}

/// Changes a valid campaign. The files are below `dir`, or else below the campaign file's directory.
pub fn apply(
    sources: &Sources,
    root: &DeTable<'_>,
    dir: Option<&Path>,
    campaign: &mut Campaign,
) -> Result<(), FileError> {
    let place = |path: &[&str]| Invalid::new(path, "").offset_in(root).unwrap_or(usize::MAX);
    let refuse =
        |key, message: String| sources.locate(root, &Invalid::new(&["deployed", key], message));
    let Some(mut deployed) = campaign.deployed.take() else { return Ok(()) };
    let written =
        |key: &&str| root.get("deployed").is_some_and(|it| it.get_ref().get(*key).is_some());
    if let Some(key) = ["keys", "added", "before"].into_iter().find(written) {
        return Err(refuse(key, "only a resolved campaign has this key".into()));
    }
    if deployed.files.is_empty() {
        return Ok(());
    }

    let (named_at, top) = (place(&["deployed", "files"]), sources.top());
    let mut texts = BTreeMap::new();
    for file in std::mem::take(&mut deployed.files) {
        let (name, path) = find(top, &sources.dir_of(named_at).join(&file), dir.unwrap_or(top))
            .map_err(|why| refuse("files", format!("{file} {why}")))?;
        let text = toml_file::read(path)?;
        for (key, entry) in deployed.format.parse(&name, &text)? {
            let line = entry.line;
            take(&mut deployed, campaign, &name, key, entry)
                .map_err(|why| config_file::error_in(&name, &text, line, why))?;
        }
        deployed.files.push(name.clone());
        texts.insert(name, text);
    }
    if deployed.keys.is_empty() {
        return Err(refuse("files", "these files set nothing".into()));
    }

    // What a target can run is not what this team runs, and may not even start beside it.
    for (name, parameter) in campaign.config.iter_mut().filter(|(_, it)| it.of == Owner::System) {
        let inherited = sources.depth(place(&["config", name, "ship"])) > sources.depth(named_at);
        if inherited {
            parameter.ship.truncate(1);
        }
        let Some(Setting { value, .. }) = deployed.keys.get(name) else { continue };
        if !deployed.withholds(name) && parameter.ship[0] != *value {
            parameter.unpinned = Some(parameter.ship[0].clone());
            parameter.ship.retain(|shipped| !inherited && shipped != value);
            parameter.probe.retain(|probed| probed != value);
            parameter.ship.insert(0, value.clone());
        }
    }
    for (key, Setting { value, .. }) in &deployed.keys {
        let can_pass = !deployed.withholds(key) && plain_name(key, &[]).is_ok() && key != WORKLOAD;
        if can_pass && !campaign.config.contains_key(key) {
            campaign.config.insert(key.clone(), Parameter::added(value.clone()));
            deployed.added.insert(key.clone());
        }
    }
    let deployed = campaign.deployed.insert(deployed).clone();
    validate(campaign).map_err(|invalid| match &invalid.path[..] {
        [section, key, ..] if section == "config" && deployed.keys.contains_key(key) => {
            let Setting { file, line, .. } = &deployed.keys[key];
            config_file::error_in(file, &texts[file], *line, invalid.to_string())
        }
        _ => refuse("files", format!("with these files' values, {invalid}")),
    })
}

/// A file's name below `top`, and where that is below `dir`. What it holds ends up in the evidence,
/// so neither a path nor a link may lead elsewhere.
fn find(top: &Path, path: &Path, dir: &Path) -> Result<(String, PathBuf), String> {
    const OUTSIDE: &str = "has to be below the directory of the campaign file, and not in .git";
    let name = tidy(path).strip_prefix(tidy(top)).map_err(|_| OUTSIDE)?.to_owned();
    let real =
        |path: &Path| path.canonicalize().map_err(|error| format!("cannot be read: {error}"));
    let path = real(&dir.join(&name))?;
    if !path.strip_prefix(real(dir)?).is_ok_and(|rest| rest.iter().all(|part| part != ".git")) {
        return Err(OUTSIDE.into());
    }
    if !path.is_file() {
        return Err("is not a file".into());
    }
    Ok((name.display().to_string(), path))
}

/// Without `..`, and whatever the links on the way.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = tidy.pop() } else { tidy.push(part) }
    }
    tidy
}

fn take(
    deployed: &mut Deployed,
    campaign: &Campaign,
    file: &str,
    key: String,
    Entry { text, argument, line }: Entry,
) -> Result<(), String> {
    let text = argument.filter(|_| deployed.into.is_none()).unwrap_or(text);
    let declared = campaign.config.get(&key).filter(|_| !deployed.withholds(&key));
    let mut value = typed(declared.filter(|it| it.of == Owner::System), text)?;
    if value.is_unset() {
        return Err(format!("{value} stands for a key that is left out"));
    }
    match deployed.keys.get(&key) {
        Some(first) if first.value == value => return Ok(()),
        // Each node may have a file, with its own name and addresses.
        Some(first) if deployed.withholds(&key) => {
            value = Value::Text(format!("{}; {value}", first.value));
        }
        Some(Setting { value, file, line }) => {
            return Err(format!(
                "`{key}` is {value} in {file}:{line}, and a campaign has one baseline; \
                 give each configuration its own campaign file"
            ));
        }
        None => {}
    }
    deployed.keys.insert(key, Setting { value, file: file.into(), line });
    Ok(())
}

/// Never changes the spelling.
fn typed(declared: Option<&Parameter>, text: String) -> Result<Value, String> {
    let read = match declared {
        // A template would take any other text for true.
        Some(parameter) if parameter.ship.iter().all(|it| matches!(it, Value::Bool(_))) => {
            return typed_like(parameter, &text);
        }
        Some(parameter) => typed_like(parameter, &text).ok(),
        None => text.parse().ok().map(Value::Integer).or(text.parse().ok().map(Value::Bool)),
    };
    Ok(read.filter(|value| value.to_string() == text).unwrap_or(Value::Text(text)))
}
