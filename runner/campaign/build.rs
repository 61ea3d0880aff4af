//! Lists the shipped targets: each file in `runner/targets` is one.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../targets");
    let paths = fs::read_dir("../targets")?.map(|entry| entry?.path().canonicalize());
    let mut paths: Vec<PathBuf> = paths.collect::<io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    let entry = |path: &PathBuf| {
        format!("({:?}, include_str!({path:?})),", path.file_stem().unwrap_or_default())
    };
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    let entries: String = paths.iter().map(entry).collect();
    fs::write(Path::new(&out).join("targets.rs"), format!("&[{entries}]"))
}
