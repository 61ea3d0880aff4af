//! The paths that a stage sees in its sandbox, and the names of the files that it reads and writes.

use faultgate_corpus::Digest;

/// Paths in the sandbox. Those below `/in` are read-only. The first four are directories or
/// archives.
pub const HEAD: &str = "/in/head";
pub const BASE: &str = "/in/base";
pub const BIN: &str = "/in/bin";
pub const BASE_BIN: &str = "/in/base-bin";
pub const BASE_KEPT: &str = "/in/base-kept";
pub const WORK: &str = "/in/work";
pub const BUILD: &str = "/build";
pub const KEPT: &str = "/kept";
pub const LOG: &str = "/log";
pub const CACHE: &str = "/cache";
pub const OUT: &str = "/out";

/// Files of `OUT` and `WORK`.
pub const ORDER: &str = "order.tar.gz";
pub const BINARIES: &str = "binaries.tar.gz";
pub const BUNDLE: &str = "bundle.tar.gz";
pub const SUMMARY: &str = "summary.md";
pub const REPORTS: [&str; 4] = ["check.json", SUMMARY, "junit.xml", "outputs"];
pub const PAGE: &str = "report.html";

pub fn shard_file(index: usize, count: usize) -> String {
    format!("shard-{}-of-{count}.tar.gz", index + 1)
}

/// Returns the name in `WORK` of the shard result that a runner with this key has uploaded. The key
/// is part of the name, so that a late upload cannot replace another runner's.
pub fn result_file(index: usize, key: &str) -> String {
    format!("{index}-{}.tar.gz", Digest::of(key.as_bytes()))
}
