//! What a client hears, and when, if its server or the link to it fails.

use faultgate_sim::{GuestId, HostId, Impairment, Sim};

use crate::{output_within, spawn};

const CLIENT: HostId = HostId(0);
const SERVER: HostId = HostId(1);
const KEEPALIVE: &str = "SO_KEEPALIVE=1 TCP_KEEPIDLE=5 TCP_KEEPINTVL=2";

/// Starts one end, and lets it run for a second. `role` may be followed by socket options.
fn peer(sim: &mut Sim, host: HostId, role: &str) -> GuestId {
    let mut argv = vec!["/usr/bin/python3", "-ISc", include_str!("peer.py")];
    argv.extend(role.split(' '));
    argv.insert(4, "10.0.0.2");
    let guest = spawn(sim, host, &argv);
    assert_eq!(output_within(sim, 1_000), "");
    guest
}

fn partition() -> Impairment {
    Impairment::Cut(vec![(CLIENT, SERVER), (SERVER, CLIENT)])
}

/// What the client says next, and after how many whole seconds. Ends it and the server.
fn verdict(sim: &mut Sim, guests: [GuestId; 2]) -> Option<(String, u64)> {
    let mut seconds = (0..1_000).map(|second| (output_within(sim, 1_000).trim().into(), second));
    let said = seconds.find(|(said, _): &(String, _)| !said.is_empty());
    guests.into_iter().for_each(|guest| sim.kill(guest).unwrap());
    said
}

pub fn a_host_that_lost_power_says_nothing_until_it_is_back(sim: &mut Sim) {
    let listen = format!("listen {KEEPALIVE}");
    let answers_are_lost = || Impairment::Cut(vec![(SERVER, CLIENT)]);
    let heard = ["connect", "flood", "half-close", &listen].map(|role| {
        let server = peer(sim, SERVER, "serve");
        let mut cut = (role == "connect").then(|| sim.impair(answers_are_lost()));
        let client = peer(sim, CLIENT, role);
        if role == listen {
            // The server's FIN is still on its way when the power goes.
            cut = Some(sim.impair(answers_are_lost()));
            sim.kill(server).unwrap();
        }
        sim.cut_power(SERVER, false, false).unwrap();
        cut.into_iter().for_each(|cut| sim.repair(cut));
        assert_eq!(output_within(sim, 10_000), "", "{role}: heard from a host without power");
        spawn(sim, SERVER, &["/usr/bin/true"]);
        verdict(sim, [client, server]).expect(role).0
    });
    assert_eq!(heard, ["ECONNREFUSED", "ECONNRESET", "ECONNRESET", "ECONNRESET"]);
}

pub fn a_partition_ends_connections_when_linux_would(sim: &mut Sim) {
    // The seconds count from one after the client's start. It asks two later.
    let cases = [
        ("connect".into(), Some(126)),
        ("connect TCP_SYNCNT=2".into(), Some(6)),
        ("connect TCP_USER_TIMEOUT=2000".into(), Some(1)),
        ("ask".into(), Some(926)),
        ("ask TCP_USER_TIMEOUT=3000".into(), Some(5)),
        (format!("ask {KEEPALIVE}"), Some(926)),
        (format!("listen {KEEPALIVE}"), Some(22)),
        (format!("listen {KEEPALIVE} TCP_KEEPCNT=3"), Some(10)),
        (format!("listen {KEEPALIVE} TCP_USER_TIMEOUT=8000"), Some(8)),
        ("listen".into(), None),
    ];
    for (role, seconds) in cases {
        let server = peer(sim, SERVER, "serve");
        let early = role.starts_with("connect").then(|| sim.impair(partition()));
        let client = peer(sim, CLIENT, &role);
        let cut = early.unwrap_or_else(|| sim.impair(partition()));
        let expected = seconds.map(|seconds| ("ETIMEDOUT".into(), seconds));
        assert_eq!(verdict(sim, [client, server]), expected, "{role}");
        sim.repair(cut);
    }
    let guests = [peer(sim, SERVER, "serve"), peer(sim, CLIENT, &format!("listen {KEEPALIVE}"))];
    assert_eq!(verdict(sim, guests), None, "a peer that answers its probes is kept");
}

pub fn a_stalled_stream_resumes_at_its_next_try(sim: &mut Sim) {
    // The tries come 0.2, 0.6, 1.4, 3, 6.2, 12.6, 25.4 and 51 seconds after the first.
    let others = [("ask-from-a-file", 7, 5), ("ask-by-ipv6", 7, 5)];
    for (role, stalled, rest) in
        [("ask", 1, 0), ("ask", 7, 5), ("ask", 26, 25)].into_iter().chain(others)
    {
        let guests = [peer(sim, SERVER, "serve"), peer(sim, CLIENT, role)];
        let cut = sim.impair(partition());
        assert_eq!(output_within(sim, (2 + stalled) * 1_000), "");
        sim.repair(cut);
        assert_eq!(verdict(sim, guests), Some(("!".into(), rest)), "{role} after {stalled} s");
    }
}

pub fn only_a_probe_finds_a_peer_whose_last_word_was_lost(sim: &mut Sim) {
    let probing = format!("unread {KEEPALIVE} TCP_KEEPCNT=99");
    // A server that dies with unread data sends one reset. Otherwise its FIN is tried for 102 s.
    for (role, seconds, expected) in [
        ("unread", 1, None),
        (&probing, 1, Some("ECONNRESET")),
        ("listen", 40, Some("end")),
        ("listen", 110, None),
    ] {
        let (server, client) = (peer(sim, SERVER, "serve"), peer(sim, CLIENT, role));
        let cut = sim.impair(partition());
        sim.kill(server).unwrap();
        assert_eq!(output_within(sim, seconds * 1_000), "");
        sim.repair(cut);
        let heard = verdict(sim, [client, server]).map(|(said, _)| said);
        assert_eq!(heard.as_deref(), expected, "{role}, {seconds} s");
    }
}
