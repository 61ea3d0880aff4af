//! Whatever a client was waiting for when its server lost power, it hears nothing until the host
//! is back, and then what Linux would tell it.
//!
//! This program has no test harness, because the supervisor needs a process with one thread.

use std::net::Ipv4Addr;
use std::path::Path;

use faultgate_corpus::{ByteSize, Seed, VirtualTime};
use faultgate_sim::{
    Command, Event, GuestId, HostId, HostSpec, Impairment, Limits, Mount, Sim, Spec,
};

const CLIENT: HostId = HostId(0);
const SERVER: HostId = HostId(1);

fn spawn(sim: &mut Sim, host: HostId, role: &str) -> GuestId {
    let argv = ["/usr/bin/python3", "-c", include_str!("peer.py"), role, "10.0.0.2"];
    sim.spawn(host, &Command { argv: argv.map(String::from).into(), ..Command::default() }).unwrap()
}

fn output_within(sim: &mut Sim, seconds: u64) -> String {
    let (deadline, mut output) = (VirtualTime(sim.now().0 + seconds * 1_000_000_000), Vec::new());
    loop {
        match sim.run_until(deadline).unwrap() {
            Event::Deadline => return String::from_utf8(output).unwrap(),
            Event::Output { bytes, .. } => output.extend(bytes),
            _ => {}
        }
    }
}

fn hears(sim: &mut Sim, role: &str) -> String {
    let answers_are_lost = || Impairment::Cut(vec![(SERVER, CLIENT)]);
    let server = spawn(sim, SERVER, "serve");
    assert_eq!(output_within(sim, 1), "");
    let mut cut = (role == "connect").then(|| sim.impair(answers_are_lost()));
    let client = spawn(sim, CLIENT, role);
    assert_eq!(output_within(sim, 1), "");
    if role == "listen" {
        // The server's FIN is still on its way when the power goes.
        cut = Some(sim.impair(answers_are_lost()));
        sim.kill(server).unwrap();
    }
    sim.cut_power(SERVER, false).unwrap();
    cut.into_iter().for_each(|cut| sim.repair(cut));
    assert_eq!(output_within(sim, 10), "", "{role}: heard from a host without power");

    sim.spawn(SERVER, &Command { argv: vec!["/usr/bin/true".into()], ..Command::default() })
        .unwrap();
    let heard = output_within(sim, 10);
    sim.kill(client).unwrap();
    heard
}

fn main() {
    let host = |n| HostSpec { name: format!("n{n}"), address: Ipv4Addr::new(10, 0, 0, n) };
    let software = ["/usr", "/lib", "/lib64"].map(Path::new).into_iter().filter(|dir| dir.exists());
    let (disk, memory) = (ByteSize(1 << 20), ByteSize(1 << 30));
    let mut sim = Sim::start(Spec {
        seed: Seed(1),
        hosts: vec![host(1), host(2)],
        mounts: software.map(|dir| Mount { source: dir.into(), target: dir.into() }).collect(),
        links: Vec::new(),
        limits: Limits { stops: 1_000_000, processes: 4, disk, memory, wall: None },
        core: None,
        trace: None,
        plain: false,
        busy_loops: Vec::new(),
    })
    .unwrap();
    let heard = ["connect", "flood", "half-close", "listen"].map(|role| hears(&mut sim, role));
    assert_eq!(heard, ["ECONNREFUSED\n", "ECONNRESET\n", "ECONNRESET\n", "ECONNRESET\n"]);
    println!("test power_loss ... ok");
}
