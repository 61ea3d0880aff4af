use prost::Message as _;

use super::*;
use crate::scan::MAX_MESSAGE;

#[derive(prost::Message)]
struct Outer {
    #[prost(bytes, tag = 1)]
    padding: Vec<u8>,
    #[prost(uint64, tag = 2)]
    kind: u64,
    #[prost(message, tag = 3)]
    inner: Option<Inner>,
}

#[derive(prost::Message)]
struct Inner {
    #[prost(fixed32, tag = 1)]
    other: u32,
    #[prost(uint64, tag = 4)]
    term: u64,
}

/// `write` makes a message of a type (0 or 1), a term and an amount of padding.
fn holds(declared: &str, write: fn(u64, u64, usize) -> Vec<u8>) {
    for seed in 0..60 {
        let declared = format!("{declared}\nnames = {{ 0 = 'vote' }}\nat_most_once = ['v*']");
        let mut link = Link::new(&declared, seed, seed > 5);
        let draw = |rng: &mut Rng| (rng.below(2), rng.within(1..=120), rng.below(300) as usize);
        let sent: Vec<_> = (0..30).map(|_| draw(&mut link.rng)).collect();
        let stream: Vec<_> = sent.iter().flat_map(|&(a, b, c)| write(a, b, c)).collect();
        link.send(End::Listener, &stream);
        link.release_all();

        let described = sent.iter().map(|&(kind, term, _)| {
            let (kind, promise) =
                [("vote", DeliveryGuarantee::AtMostOnce), ("1", DeliveryGuarantee::Nothing)]
                    [kind as usize];
            Message { kind: kind.into(), term: Some(term), promise, is_proxied: false }
        });
        assert_eq!(link.seen[End::Listener], described.collect::<Vec<_>>());
        let expected = link.delivered[End::Listener].iter().flat_map(|&(index, changed)| {
            let (kind, term, padding) = sent[index];
            write(kind, changed.unwrap_or(term), padding)
        });
        assert_eq!(link.inbox[End::Dialer], expected.collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn lines() {
    holds(
        "framing = 'line'\ntype.pattern = '^(.)'\nterm.pattern = 't=(\\d+)'",
        |kind, term, pad| format!("{kind} t={term} é\t{}\r\n", ".".repeat(pad)).into(),
    );
}

#[test]
fn a_length_that_counts_the_whole_header() {
    let declared = "framing = 'length-prefixed'\nendian = 'little'\n\
                    prefix = { offset = 1, width = 2, adjust = -3 }\n\
                    type = { offset = 0, width = 1 }\nterm = { offset = 3, width = 8 }";
    holds(declared, |kind, term, pad| {
        let len = (11 + pad as u16).to_le_bytes();
        [&[kind as u8], &len[..], &term.to_le_bytes(), &vec![b'\n'; pad]].concat()
    });
}

#[test]
fn protobuf_after_a_length() {
    let declared = "framing = 'length-prefixed'\nprefix.width = 4\n\
                    type.field = 2\nterm = { field = 4, inside = [3] }";
    holds(declared, |kind, term, pad| {
        let inner = Some(Inner { other: 7, term });
        let body = Outer { padding: vec![8; pad], kind, inner }.encode_to_vec();
        [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
    });
}

#[test]
fn from_a_line_over_the_limit_on_nothing_is_held_or_added() {
    let mut link = Link::new("framing = 'line'", 1, false);
    let first = link.framer.split(End::Dialer, b"late\n").remove(0);
    link.send(End::Dialer, &vec![b'.'; MAX_MESSAGE]);
    link.deliver(End::Dialer, 0, first, MessageEffects { late: true, ..MessageEffects::UNTOUCHED });
    link.send(End::Dialer, b"\nnext\n");
    assert_eq!(
        (link.seen[End::Dialer].len(), link.inbox[End::Listener].len()),
        (0, MAX_MESSAGE + 6)
    );
}

#[test]
fn tls_and_noise_pass_untouched() {
    assert_foreign_bytes_pass("'line'");
    assert_foreign_bytes_pass("'length-prefixed'\nprefix.width = 4");
}
