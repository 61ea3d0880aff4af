//! The `[system]` section: what is tested, and how it starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CommandLine, seconds};
use crate::{Digest, NodeId, VirtualTime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub name: String,
    pub nodes: u8,
    /// The files under test, by name. Guests find a private copy of each in `/app`, on their `PATH`.
    pub binaries: Vec<String>,
    /// Where the binaries come from when no directory is given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    /// Whether guests see the whole of the binaries' source as their file system.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub root: bool,
    /// Host directories that guests also see, read-only, such as an interpreter's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<String>,
    pub start: CommandLine,
    /// A template, over `name` and `value`, of the argument that is added to `start` for each of
    /// the system's parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
    /// The nodes' environment; the values are templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Templates by file name, rendered for each node into `/config`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Nodes with a fixed role, and perhaps another start command.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub roles: BTreeMap<String, Role>,
    /// Readmits a wiped node: run until it succeeds, before the node starts. Empty if a wiped node
    /// needs nothing. Without this key, wiping is outside the fault model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejoin: Option<CommandLine>,
    #[serde(default = "seconds::<30>")]
    pub boot_within: VirtualTime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "PackageKeys", into = "PackageKeys")]
pub enum Package {
    /// `NAME` or `NAME=VERSION`.
    Debian(String),
    /// `NAME` or `NAME=VERSION`, from conda-forge.
    Conda(String),
    Url(Pinned),
}

/// A file, a tar archive or an image archive.
#[derive(Clone, Debug, PartialEq)]
pub struct Pinned {
    pub url: String,
    pub sha256: Digest,
    /// Its place in a root: the file's path, or that of the archive's top directory.
    pub at: Option<String>,
}

/// A package as it is written.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PackageKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    debian: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conda: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<String>,
}

impl TryFrom<PackageKeys> for Package {
    type Error = &'static str;

    fn try_from(keys: PackageKeys) -> Result<Self, Self::Error> {
        match (keys.debian, keys.conda, keys.url, keys.sha256, keys.at) {
            (Some(spec), None, None, None, None) => Ok(Self::Debian(spec)),
            (None, Some(spec), None, None, None) => Ok(Self::Conda(spec)),
            (None, None, Some(url), Some(sha256), at) => Ok(Self::Url(Pinned { url, sha256, at })),
            _ => Err("a package has `debian`, or `conda`, or `url` and `sha256` and perhaps `at`"),
        }
    }
}

impl From<Package> for PackageKeys {
    fn from(package: Package) -> Self {
        let none = Self::default();
        match package {
            Package::Debian(spec) => Self { debian: Some(spec), ..none },
            Package::Conda(spec) => Self { conda: Some(spec), ..none },
            Package::Url(Pinned { url, sha256, at }) => {
                Self { url: Some(url), sha256: Some(sha256), at, ..none }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub nodes: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<CommandLine>,
}

/// A file that guests run, by digest. The evidence is about these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    /// A binary's name, or the path at which guests see a library.
    pub name: String,
    pub sha256: Digest,
}

impl Subject {
    pub fn is_library(&self) -> bool {
        self.name.contains('/')
    }
}
