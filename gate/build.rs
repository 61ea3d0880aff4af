//! Lists the entries of the shipped replay suites: `corpus/suites/TARGET/NAME.toml`.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../corpus/suites");
    let mut entries = Vec::new();
    for suite in fs::read_dir("../corpus/suites")? {
        let suite = suite?;
        for entry in fs::read_dir(suite.path())? {
            let (target, path) = (suite.file_name(), entry?.path().canonicalize()?);
            entries.push(format!("({target:?}, include_str!({path:?})),"));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("suites.rs"), format!("&[{}]", entries.concat()))
}
