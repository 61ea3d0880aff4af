//! What real programs meet on the simulated disk and network.
//!
//! This program has no test harness, because the supervisor needs a process with one thread.

mod disk;
mod tcp;

use std::net::Ipv4Addr;
use std::path::Path;

use faultgate_corpus::{ByteSize, Seed, VirtualTime};
use faultgate_sim::{Command, Event, GuestId, HostId, HostSpec, Limits, Mount, Sim, Spec};

fn spawn(sim: &mut Sim, host: HostId, argv: &[&str]) -> GuestId {
    let argv = argv.iter().map(|&word| word.into()).collect();
    sim.spawn(host, &Command { argv, ..Command::default() }).unwrap()
}

fn output_within(sim: &mut Sim, millis: u64) -> String {
    let (deadline, mut output) = (VirtualTime(sim.now().0 + millis * 1_000_000), Vec::new());
    loop {
        match sim.run_until(deadline).unwrap() {
            Event::Deadline => return String::from_utf8(output).unwrap(),
            Event::Output { bytes, .. } => output.extend(bytes),
            _ => {}
        }
    }
}

fn main() {
    let bin = Path::new(env!("CARGO_TARGET_TMPDIR")).join("machine");
    std::fs::create_dir_all(&bin).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/machine/saver.c");
    let mut cc = std::process::Command::new("cc");
    cc.args(["-static", "-O1", "-Wall", "-o"]).arg(bin.join("saver")).arg(source);
    assert!(cc.status().expect("this test needs cc").success());

    let host = |n| HostSpec::new(format!("n{n}"), Ipv4Addr::new(10, 0, 0, n));
    let software = ["/usr", "/lib", "/lib64"].map(Path::new).into_iter().filter(|dir| dir.exists());
    let mounts = software.map(|dir| Mount { source: dir.into(), target: dir.into() });
    let (disk, memory) = (ByteSize(1 << 20), ByteSize(1 << 30));
    let mut sim = Sim::start(Spec {
        tools: Vec::new(),
        seed: Seed(1),
        hosts: vec![host(1), host(2)],
        mounts: mounts.chain([Mount { source: bin, target: "/app".into() }]).collect(),
        links: Vec::new(),
        limits: Limits { stops: 1_000_000, processes: 4, disk, memory, wall: None },
        core: None,
        trace: None,
        plain: false,
        busy_loops: Vec::new(),
    })
    .unwrap();
    macro_rules! run {
        ($($test:path,)+) => { $($test(&mut sim); println!("test {} ... ok", stringify!($test));)+ };
    }
    run! {
        disk::only_a_real_sync_outlasts_a_power_loss,
        disk::a_failed_sync_saves_nothing_when_it_is_tried_again,
        tcp::a_host_that_lost_power_says_nothing_until_it_is_back,
        tcp::a_partition_ends_connections_when_linux_would,
        tcp::a_stalled_stream_resumes_at_its_next_try,
        tcp::only_a_probe_finds_a_peer_whose_last_word_was_lost,
    }
}
