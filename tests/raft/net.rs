//! Sockets and the event loop. Each node sends on connections of its own, and may lose messages.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use faultgate_corpus::{Rng, Seed};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep_until, timeout};

use crate::node::Node;
use crate::options::Options;
use crate::wire::{CLIENT_PORT, Message, PEER_PORT, Request, connect, line};

enum Event {
    Message(Message),
    Request(Request, oneshot::Sender<Value>),
}

type Events = mpsc::UnboundedSender<Event>;

pub async fn serve(options: Options) -> io::Result<()> {
    let options: &'static Options = Box::leak(Box::new(options));
    let id = options.nodes.iter().position(|name| *name == options.node);
    let id = id.ok_or_else(|| io::Error::other("--node is not one of --nodes"))?;
    let mut node = Node::open(options, id, Rng::new(Seed(RandomState::new().hash_one(id))))?;

    let peers = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PEER_PORT)).await?;
    let clients = TcpListener::bind((Ipv4Addr::UNSPECIFIED, CLIENT_PORT)).await?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    tokio::spawn(listen(peers, options, events.clone(), hear_peer));
    tokio::spawn(listen(clients, options, events, hear_client));
    let links: Vec<_> = options.nodes.iter().map(|host| link(host, options)).collect();

    let timer = sleep_until(node.deadline);
    tokio::pin!(timer);
    loop {
        tokio::select! {
            biased;
            Some(event) = inbox.recv() => match event {
                Event::Message(message) => node.on_message(message)?,
                Event::Request(request, reply) => node.on_request(request, reply),
            },
            () = &mut timer => node.on_deadline()?,
        }
        node.serve_waiting()?;
        node.replicate()?;
        for (to, message) in node.outbox.drain(..) {
            // A full queue drops the message, which Raft tolerates.
            drop(links[to].try_send(line(&message)));
        }
        if timer.deadline() != node.deadline {
            timer.as_mut().reset(node.deadline);
        }
    }
}

async fn listen<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: TcpListener,
    options: &Options,
    events: Events,
    hear: fn(BufReader<TcpStream>, Events) -> F,
) {
    loop {
        // A connection can be reset before it is accepted.
        if let Ok((stream, _)) = listener.accept().await {
            let stream = BufReader::with_capacity(options.read_buffer.get(), stream);
            tokio::spawn(hear(stream, events.clone()));
        }
    }
}

async fn hear_peer(stream: BufReader<TcpStream>, events: Events) -> io::Result<()> {
    let mut lines = stream.lines();
    while let Some(text) = lines.next_line().await? {
        drop(events.send(Event::Message(serde_json::from_str(&text)?)));
    }
    Ok(())
}

async fn hear_client(stream: BufReader<TcpStream>, events: Events) -> io::Result<()> {
    stream.get_ref().set_nodelay(true)?;
    let mut lines = stream.lines();
    while let Some(text) = lines.next_line().await? {
        let (reply, answer) = oneshot::channel();
        drop(events.send(Event::Request(serde_json::from_str(&text)?, reply)));
        tokio::select! {
            biased;
            Ok(answer) = answer => lines.get_mut().write_all(&line(&answer)).await?,
            // A client that gives up hangs up.
            _ = lines.next_line() => break,
        }
    }
    Ok(())
}

/// A queue of lines for one node, which is dialled when there is something to say.
fn link(host: &'static str, options: &'static Options) -> mpsc::Sender<Vec<u8>> {
    let (sender, mut queue) = mpsc::channel::<Vec<u8>>(options.send_queue.get());
    let patience = Duration::from_millis(options.connect_ms);
    tokio::spawn(async move {
        let mut stream: Option<TcpStream> = None;
        while let Some(bytes) = queue.recv().await {
            // The peer never writes here, so anything but silence means that it has gone.
            let silent = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
            stream = stream.filter(|open| open.try_read(&mut [0]).is_err_and(silent));
            if stream.is_none() {
                stream =
                    timeout(patience, connect(host, PEER_PORT)).await.ok().and_then(Result::ok);
            }
            let Some(open) = &mut stream else {
                while queue.try_recv().is_ok() {}
                continue;
            };
            if open.write_all(&bytes).await.is_err() {
                stream = None;
            }
        }
    });
    sender
}
