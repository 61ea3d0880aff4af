//! `faultgate fetch`, on the real etcd package and on an apt repository that the test makes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use faultgate_corpus::Digest;
use tempfile::TempDir;

use crate::support::{faultgate, run};

/// A machine with an empty cache, whose only apt source holds the package `kv` 1.0.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let dir = machine.0.path().display().to_string();
        let control =
            "Package: kv\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: kv\n";
        machine.write("tree/DEBIAN/control", control);
        machine.write("tree/etc/init.d/kv", "the service script");
        machine.write("tree/usr/lib/kv/1/kv", "the server");
        machine.write("tree/usr/bin/env", "the package's own env");
        symlink("/usr/bin/env", machine.path("tree/usr/bin/linked")).unwrap();
        fs::create_dir(machine.path("repo")).unwrap();
        run(Command::new("dpkg-deb").current_dir(&dir).args(["-b", "tree", "repo/kv.deb"]))
            .exits(0);

        let deb = fs::read(machine.path("repo/kv.deb")).unwrap();
        let (size, sha256) = (deb.len(), Digest::of(&deb));
        let index = format!("{control}Filename: kv.deb\nSize: {size}\nSHA256: {sha256}\n");
        machine.write("repo/Packages", &index);
        machine.write("etc/sources.list", &format!("deb [trusted=yes] copy:{dir}/repo ./\n"));
        let settings = format!(
            "Dir::Etc \"{dir}/etc\";\nAcquire::Retries \"0\";\n\
             APT::Update::Post-Invoke-Success {{ \"touch {dir}/hook-ran\"; }};\n"
        );
        machine.write("apt.conf", &settings);
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn campaign(&self, package: &str, binaries: &str) {
        let text = format!(
            "extends = 'etcd'\n[system]\npackages = [{package}]\nbinaries = [{binaries}]\nstart = ['kv']"
        );
        self.write("faultgate.toml", &text);
    }

    fn fetch(&self) -> Command {
        let mut command = faultgate(self.0.path());
        command.env("XDG_CACHE_HOME", self.path("cache")).env("APT_CONFIG", self.path("apt.conf"));
        command.arg("fetch");
        command
    }
}

#[test]
fn the_shipped_target_gives_a_real_etcd() {
    let dir = tempfile::tempdir().unwrap();
    let report = run(faultgate(dir.path()).args(["fetch", "etcd", "--json"])).exits(0).json();
    let etcd = Path::new(report["binaries"]["etcd"].as_str().unwrap());
    run(Command::new(etcd).arg("--version")).exits(0).says("etcd Version: 3.");
}

#[test]
fn concurrent_runs_unpack_once_and_later_ones_need_no_tool() {
    let machine = Machine::new();
    machine.campaign("{ debian = 'kv=1.0' }", "'kv', 'linked'");
    let runs = std::thread::scope(|scope| {
        let fetch = || run(&mut machine.fetch()).exits(0);
        [scope.spawn(fetch), scope.spawn(fetch), scope.spawn(fetch)].map(|run| run.join().unwrap())
    });
    assert_eq!(runs.iter().filter(|ran| ran.stderr.contains("Fetching kv=1.0")).count(), 1);
    assert!(runs.iter().all(|ran| ran.stdout == runs[0].stdout));
    let contents: Vec<_> = runs[0].stdout.lines().map(|path| fs::read(path).unwrap()).collect();
    assert_eq!(contents, [&b"the server"[..], b"the package's own env"]);
    assert!(!machine.path("hook-ran").exists());

    let offline = run(machine.fetch().env("PATH", machine.path("nowhere"))).exits(0);
    assert_eq!((&offline.stdout, offline.stderr.as_str()), (&runs[0].stdout, ""));
}

#[test]
fn a_wrong_name_is_bad_input() {
    let machine = Machine::new();
    run(&mut machine.fetch()).exits(2).says("faultgate.toml: not in this directory");
    run(machine.fetch().arg("ectd")).exits(2).says("did you mean `etcd`?");
    machine.campaign("{ debian = 'kv=2.0' }", "'kv'");
    run(&mut machine.fetch()).exits(2).says("apt sources lack a package");
    machine.campaign("{ debian = 'kv' }", "'kv', 'kvctl'");
    run(&mut machine.fetch()).exits(2).says("`kvctl`, which is not in the packages");
    machine.campaign("{ debain = 'kv' }", "'kv'");
    let ran = run(machine.fetch().arg("--json")).exits(2).says("    3 | packages = ");
    let error = ran.json()["error"].as_str().unwrap().to_owned();
    assert!(error.starts_with("faultgate.toml:3: unknown key `debain`; did you mean `debian`?"));
}

#[test]
fn a_failed_download_is_undecided_and_leaves_nothing_to_reuse() {
    let machine = Machine::new();
    machine.campaign("{ debian = 'kv' }", "'kv'");
    for (lost, cause) in [("repo", "apt-get update failed"), ("repo/kv.deb", "download failed")] {
        fs::rename(machine.path(lost), machine.path("away")).unwrap();
        run(&mut machine.fetch()).exits(3).says(cause);
        fs::rename(machine.path("away"), machine.path(lost)).unwrap();
    }
    run(&mut machine.fetch()).exits(0).says("Fetching kv");

    machine.campaign("{ conda = 'kv' }", "'kv'");
    run(machine.fetch().env("PATH", machine.path("nowhere")))
        .exits(3)
        .says("cannot run micromamba");
}

#[test]
fn with_no_packages_the_binaries_are_beside_the_file() {
    let machine = Machine::new();
    machine.campaign("", "'kv'");
    run(&mut machine.fetch()).exits(2).says("the binary `kv` is missing");
    machine.write("kv", "the server");
    let ran = run(&mut machine.fetch()).exits(0).says("Nothing to fetch");
    assert_eq!(fs::read(ran.stdout.trim()).unwrap(), b"the server");
}
