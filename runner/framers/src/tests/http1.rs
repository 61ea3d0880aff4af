//! What each end of an HTTP/1.1 connection reads when a proxy acts on its messages.

use faultgate_sim::Refusal;

use super::*;

const PASS: MessageEffects = MessageEffects::UNTOUCHED;
const DROP: MessageEffects = MessageEffects { copies: 0, ..PASS };
const TWICE: MessageEffects = MessageEffects { copies: 2, ..PASS };
const FAIL: MessageEffects = MessageEffects { refusal: Some(Refusal::Fail), ..DROP };

const POST: &str = "POST /orders/17?try=1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi";
const CREATED: &str = "HTTP/1.1 201 Created\r\nContent-Length: 3\r\n\r\none";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
const UNAVAILABLE: &str = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

fn link() -> Link {
    Link::new("framing = 'http'\nproxied = true", 0, false)
}

/// Sends a byte at a time, and returns what the client and the server then read.
fn send(link: &mut Link, from: End, text: &str, effects: MessageEffects) -> [String; 2] {
    for byte in text.bytes() {
        for piece in link.framer.split(from, &[byte]) {
            link.seen[from].extend(piece.message.clone());
            let effects = if piece.message.is_some() { effects } else { PASS };
            link.deliver(from, 0, piece, effects);
        }
    }
    std::mem::take(&mut link.inbox).0.map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_failure_answers_for_a_request_or_its_reply_and_the_connection_goes_on() {
    let link = &mut link();
    assert_eq!(send(link, End::Dialer, POST, FAIL), [UNAVAILABLE, ""]);
    assert_eq!(send(link, End::Dialer, POST, PASS), ["", POST]);
    assert_eq!(send(link, End::Listener, CHUNKED, FAIL), [UNAVAILABLE, ""]);
    assert_eq!(send(link, End::Dialer, POST, PASS), ["", POST]);
    assert_eq!(send(link, End::Listener, CHUNKED, PASS), [CHUNKED, ""]);
    let kinds = link.seen.0.each_ref().map(|seen| (seen.len(), &*seen[0].kind));
    assert_eq!(kinds, [(3, "POST /orders/*"), (2, "POST /orders/*.reply")]);
}

#[test]
fn a_duplicate_follows_the_first_answer_which_the_client_never_sees() {
    let link = &mut link();
    let closing = POST.replace("Content-", "Connection: close\r\nContent-");
    assert_eq!(send(link, End::Dialer, &closing, TWICE), ["", POST]);
    assert_eq!(send(link, End::Listener, CHUNKED, PASS), ["", &closing]);
    assert_eq!(send(link, End::Listener, CREATED, PASS), [CREATED, ""]);
    // A server that closes the connection cannot get the copy, so its answer has to pass.
    let last = CREATED.replace("1.1", "1.0");
    send(link, End::Dialer, POST, TWICE);
    assert_eq!(send(link, End::Listener, &last, PASS), [&last, ""]);
    send(link, End::Dialer, POST, PASS);
    let promises = Vec::from_iter(link.seen[End::Dialer].iter().map(|it| it.promise));
    assert!(promises[1] < promises[2] && promises[2] == DeliveryGuarantee::AtMostOnce);
}

#[test]
fn without_a_proxy_nothing_is_repeated_or_refused() {
    let link = &mut Link::new("framing = 'http'", 0, false);
    send(link, End::Dialer, POST, PASS);
    let Message { promise, is_proxied, .. } = link.seen[End::Dialer][0];
    assert_eq!((promise, is_proxied), (DeliveryGuarantee::AtMostOnce, false));
}

#[test]
fn nothing_overtakes_a_delayed_message_or_takes_a_dropped_ones_place() {
    let link = &mut link();
    let mut pieces = link.framer.split(End::Dialer, POST.repeat(2).as_bytes());
    let head = pieces.remove(0);
    pieces.into_iter().for_each(|piece| link.deliver(End::Dialer, 0, piece, PASS));
    assert_eq!(link.inbox, PerEnd::default());
    link.deliver(End::Dialer, 0, head, MessageEffects { late: true, ..PASS });
    assert_eq!(link.inbox[End::Listener], POST.repeat(2).as_bytes());

    let link = &mut self::link();
    assert_eq!(send(link, End::Dialer, &POST.repeat(2), DROP), ["", ""]);
}

#[test]
fn a_head_request_and_foreign_bytes_pass_untouched() {
    let link = &mut link();
    let (request, bodiless) = ("HEAD / HTTP/1.1\r\n\r\n", CREATED.trim_end_matches("one"));
    assert_eq!(send(link, End::Dialer, request, FAIL), ["", request]);
    assert_eq!(send(link, End::Listener, bodiless, FAIL), [bodiless, ""]);
    assert_eq!(send(link, End::Dialer, POST, FAIL), ["", POST]);
    assert_eq!(send(link, End::Listener, CHUNKED, FAIL), [CHUNKED, ""]);
    assert_foreign_bytes_pass("'http'");
}
