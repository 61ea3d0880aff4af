//! Unpacks a campaign's packages into the cache: no root, no install script, no service.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use faultgate_corpus::Digest;
use faultgate_corpus::campaign::{Package, System};

use crate::cache::{self, Context, SetupError};

/// Where a package's programs are, before any other place.
const PROGRAM_DIRS: [&str; 5] = ["usr/bin", "usr/sbin", "bin", "sbin", "usr/share/java"];
/// Packages keep scripts and notes there under the names of their programs.
const NOT_PROGRAMS: [&str; 4] =
    ["etc", "usr/share/doc", "usr/share/lintian", "usr/share/bash-completion"];

/// A campaign's packages, unpacked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetched {
    /// One directory for all Debian packages and one for all conda packages, if there are any.
    pub roots: Vec<PathBuf>,
    /// Where each of `system.binaries` is, in their order.
    pub binaries: Vec<PathBuf>,
}

/// Downloads only what the cache lacks, and then says so on standard error.
pub fn fetch(system: &System) -> Result<Fetched, SetupError> {
    let (mut debian, mut conda) = (Vec::new(), Vec::new());
    for package in &system.packages {
        let (specs, spec) = match package {
            Package::Debian(spec) => (&mut debian, spec),
            Package::Conda(spec) => (&mut conda, spec),
        };
        if !is_package_spec(spec) {
            return Err(SetupError::BadInput(format!("{spec:?} is not NAME or NAME=VERSION")));
        }
        specs.push(spec.as_str());
    }
    let mut roots = Vec::new();
    for (source, mut specs, unpack) in
        [("debian", debian, from_debian as Unpack), ("conda", conda, from_conda)]
    {
        specs.sort_unstable();
        specs.dedup();
        if !specs.is_empty() {
            roots.push(unpacked(source, &specs, unpack)?);
        }
    }
    if roots.is_empty() {
        let message =
            format!("{} names no packages; give its binaries with --bin DIR", system.name);
        return Err(SetupError::BadInput(message));
    }
    let binaries =
        system.binaries.iter().map(|name| find(&roots, name)).collect::<Result<_, _>>()?;
    Ok(Fetched { roots, binaries })
}

/// Also keeps a spec from being read as an option, a path, a pattern or another channel.
pub(crate) fn is_package_spec(spec: &str) -> bool {
    let word = |text: &str, marks: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let (name, version) = spec.split_once('=').unwrap_or((spec, "0"));
    name.len() <= 100 && word(name, "+-._") && word(version, "+-._~:") && !spec.contains("::")
}

/// Fills the directory `root`, and may leave anything in the directory `scratch`.
type Unpack = fn(specs: &[&str], root: &Path, scratch: &Path) -> Result<(), SetupError>;

fn unpacked(source: &str, specs: &[&str], unpack: Unpack) -> Result<PathBuf, SetupError> {
    let packages = cache::dir("packages")?;
    let first = specs[0].split('=').next().unwrap_or_default();
    let done = packages.join(format!("{source}-{first}-{}", Digest::of_json(&specs).short()));
    if done.is_dir() {
        return Ok(done);
    }
    let lock = cache::Lock::take(&packages)?;
    if done.is_dir() {
        return Ok(done);
    }
    eprintln!("Fetching {} ({source}) into {}", specs.join(", "), done.display());
    let root = lock.scratch().join("root");
    unpack(specs, &root, lock.scratch())?;
    settle(&root).and_then(|()| fs::rename(&root, &done)).at(&done)?;
    Ok(done)
}

/// Uses the machine's sources, keys and proxy, but its own lists: the machine's may be empty or
/// stale, and only root can update them.
fn from_debian(specs: &[&str], root: &Path, scratch: &Path) -> Result<(), SetupError> {
    let [lists, archives, debs] = ["lists", "cache", "debs"].map(|name| scratch.join(name));
    for dir in [&lists.join("partial"), &archives, &debs] {
        fs::create_dir_all(dir).at(dir)?;
    }
    // The machine's hooks are about the machine's lists, and only a file can clear a list.
    let config = scratch.join("apt.conf");
    let settings = "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n\
                    #clear APT::Update::Post-Invoke-Success;\nAPT::Update::Error-Mode \"any\";\n\
                    APT::Cmd::Pattern-Only \"true\";\nAcquire::Languages \"none\";\n";
    fs::write(&config, settings).at(&config)?;
    let apt = |verb: &[&str], specs: &[&str]| {
        let mut command = Command::new("apt-get");
        command.current_dir(&debs).arg("-qq").arg("-c").arg(&config);
        command.arg("-o").arg(format!("Dir::State::Lists={}", lists.display()));
        command.arg("-o").arg(format!("Dir::Cache={}", archives.display()));
        run(command.args(verb).args(specs))
    };
    // A source that is down matters only if the packages are then missing.
    let updated = apt(&["update"], &[])?;
    if let Err(said) = apt(&["download", "--print-uris"], specs)? {
        return Err(match updated {
            Ok(()) => {
                SetupError::BadInput(format!("this machine's apt sources lack a package:\n{said}"))
            }
            Err(first) => {
                SetupError::Unavailable(format!("apt-get update failed:\n{first}\n{said}"))
            }
        });
    }
    let failed = |what| move |said| SetupError::Unavailable(format!("{what} failed:\n{said}"));
    apt(&["download"], specs)?.map_err(failed("apt-get download"))?;
    fs::create_dir(root).at(root)?;
    for deb in cache::entries(&debs).at(&debs)? {
        run(Command::new("dpkg-deb").arg("-x").arg(deb).arg(root))?.map_err(failed("dpkg-deb"))?;
    }
    Ok(())
}

fn from_conda(specs: &[&str], root: &Path, scratch: &Path) -> Result<(), SetupError> {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
    // conda writes the prefix into binaries, whose digests must not depend on the cache's path.
    command.args([
        "--relocate-prefix",
        "/app",
        "--skip-run-link-scripts",
        "--no-pyc",
        "--always-copy",
    ]);
    command.arg("--root-prefix").arg(scratch.join("mamba")).arg("-p").arg(root).args(specs);
    run(&mut command)?
        .map_err(|said| SetupError::Unavailable(format!("micromamba failed:\n{said}")))
}

/// The outer error is a tool that did not start. The inner one is the last words of one that failed.
fn run(command: &mut Command) -> Result<Result<(), String>, SetupError> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        SetupError::Unavailable(format!(
            "cannot run {}, which fetches these packages: {error}; \
             install it, or give the binaries with --bin DIR",
            command.get_program().display()
        ))
    })?;
    if output.status.success() {
        return Ok(Ok(()));
    }
    let said =
        String::from_utf8_lossy(&output.stderr).replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<_> = said.lines().map(|line| format!("  {line}")).collect();
    Ok(Err(if lines.is_empty() {
        format!("  {}", output.status)
    } else {
        lines[lines.len().saturating_sub(12)..].join("\n")
    }))
}

/// Makes the files durable, and keeps absolute links inside the root: followed on the host, they
/// would put the host's file under test.
fn settle(root: &Path) -> io::Result<()> {
    for path in files_below(root)? {
        if !path.is_symlink() {
            File::open(&path)?.sync_all()?;
        } else if let Ok(target) = fs::read_link(&path)?.strip_prefix("/") {
            let depth = path.components().count() - root.components().count() - 1;
            let inside = Path::new(&"../".repeat(depth)).join(target);
            fs::remove_file(&path)?;
            symlink(inside, &path)?;
        }
    }
    Ok(())
}

/// Regular files and links, in a fixed order.
fn files_below(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in cache::entries(dir)? {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_dir() {
            files.extend(files_below(&path)?);
        } else if kind.is_file() || kind.is_symlink() {
            files.push(path);
        }
    }
    Ok(files)
}

fn find(roots: &[PathBuf], name: &str) -> Result<PathBuf, SetupError> {
    let mut usual = roots.iter().flat_map(|root| PROGRAM_DIRS.map(|dir| root.join(dir).join(name)));
    if let Some(path) = usual.find(|path| path.is_file()) {
        return Ok(path);
    }
    let mut found = Vec::new();
    for root in roots {
        found.extend(files_below(root).at(root)?.into_iter().filter(|path| {
            let elsewhere = NOT_PROGRAMS.iter().any(|dir| path.starts_with(root.join(dir)));
            path.ends_with(name) && !elsewhere && path.is_file()
        }));
    }
    found.dedup_by_key(|path| path.canonicalize().ok());
    let list = |paths: &[PathBuf]| {
        paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    };
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(SetupError::BadInput(format!(
            "system.binaries names `{name}`, which is not in the packages at {}",
            list(roots)
        ))),
        several => Err(SetupError::BadInput(format!(
            "the packages hold more than one `{name}`: {}; pick a directory with --bin DIR",
            list(several)
        ))),
    }
}
