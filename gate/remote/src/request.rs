//! The request that starts a campaign, and the checks on its fields.

use faultgate_corpus::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::file_name::file_name;

/// Where a campaign's files come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A checkout of this commit, by its whole hash.
    Commit(String),
    /// A checkout of this branch as it is when the campaign starts.
    Branch(String),
    /// An uploaded .tar.gz, which is not built.
    Artifact(Digest),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// A file of the source, or a shipped target. By default the repository's first.
    pub campaign: String,
    /// A shipped policy, or a file of the source. By default the repository's.
    pub policy: String,
    /// Options of `run` that say what is to run, such as `--profile=disk`.
    pub arguments: Vec<String>,
    /// A shipped target needs none.
    pub source: Option<Source>,
    /// An uploaded .tar.gz of the binaries, in place of a build.
    pub bin: Option<Digest>,
    /// The base branch, whose rules then hold.
    pub base: Option<Source>,
    pub base_bin: Option<Digest>,
    /// Whose corpus it uses: `branch/NAME`, `pull/NUMBER`, or by default `manual`.
    pub line: String,
    /// A line whose findings it replays too.
    pub base_line: Option<String>,
    /// For the evidence, if the source is an artifact.
    pub commit: Option<String>,
    /// When `commit` was made, in seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_time: Option<u64>,
    /// Run even if there is evidence on the same inputs.
    pub fresh: bool,
}

pub fn check_branch(name: &str) -> Result<(), String> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 250
        && !name.contains("..")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./+@".contains(c));
    plain.then_some(()).ok_or(format!("{name:?} is not a branch of letters, digits and -_./+@"))
}

pub fn check_commit(hash: &str) -> Result<(), String> {
    let whole =
        hash.len() == 40 && hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    whole.then_some(()).ok_or(format!("{hash:?} is not the 40 digits of a commit"))
}

impl Request {
    /// Returns the name under which the campaign file's corpus, trend and verdicts are kept.
    pub fn file(&self) -> String {
        file_name(&self.campaign)
    }

    pub fn check(&self) -> Result<()> {
        for source in self.source.iter().chain(&self.base) {
            match source {
                Source::Commit(hash) => check_commit(hash).map_err(Error::bad)?,
                Source::Branch(name) => check_branch(name).map_err(Error::bad)?,
                Source::Artifact(_) => {}
            }
        }
        self.commit.iter().try_for_each(|hash| check_commit(hash)).map_err(Error::bad)?;
        for line in self.base_line.iter().chain([&self.line]) {
            if line != "manual" && !line.starts_with("branch/") && !line.starts_with("pull/") {
                return Err(Error::bad(format!(
                    "{line:?} is not manual, branch/NAME or pull/NUMBER"
                )));
            }
        }
        let texts = [&self.campaign, &self.policy, &self.line].into_iter();
        let mut texts = texts.chain(&self.base_line).chain(&self.arguments);
        if self.arguments.len() > 64
            || texts.any(|it| it.len() > 1_000 || it.contains(char::is_control))
        {
            return Err(Error::bad(
                "at most 64 arguments, and each text is one line of at most 1,000 bytes",
            ));
        }
        Ok(())
    }

    pub fn artifacts(&self) -> impl Iterator<Item = Digest> {
        let uploaded = |source: &Source| {
            if let Source::Artifact(digest) = source { Some(*digest) } else { None }
        };
        let sources = self.source.iter().chain(&self.base);
        sources.filter_map(uploaded).chain(self.bin).chain(self.base_bin)
    }
}
