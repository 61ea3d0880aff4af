//! Unary gRPC over cleartext HTTP/2, one request at a time.
//!
//! A general client reconnects and resends by itself. A history needs to know whether a request
//! left, and which connection answered it.

#[cfg(test)]
pub mod mock;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use http::HeaderMap;
use prost::Message;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::call::CallError;

const MAX_RESPONSE: usize = 64 << 20;
/// A compression flag and a 32-bit length.
const PREFIX: usize = 5;

pub struct Channel {
    address: SocketAddr,
    timeout: Duration,
    connection: Option<Connection>,
    session: u64,
}

impl Channel {
    /// Connects at the first call.
    pub fn new(address: SocketAddr, timeout: Duration) -> Self {
        Self { address, timeout, connection: None, session: 0 }
    }

    /// Counts connections. Two answers in one session came from one process.
    pub fn session(&self) -> u64 {
        self.session
    }

    /// Sends the request at most once. After any error the next call connects anew.
    pub async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, CallError> {
        let mut sending = false;
        let result = timeout(self.timeout, async {
            let mut connection = self.take_connection().await?;
            sending = true;
            let body = connection.exchange(self.address, method, frame(request)).await?;
            let response = unframe(&body)?;
            self.connection = Some(connection);
            Ok(response)
        })
        .await;
        result.unwrap_or_else(|_| {
            Err(if sending { unknown("timed out") } else { not_sent("timed out connecting") })
        })
    }

    async fn take_connection(&mut self) -> Result<Connection, CallError> {
        if let Some(mut connection) = self.connection.take()
            && std::future::poll_fn(|context| connection.sender.poll_ready(context)).await.is_ok()
        {
            return Ok(connection);
        }
        let connection = Connection::open(self.address).await?;
        self.session += 1;
        Ok(connection)
    }
}

struct Connection {
    sender: SendRequest<Bytes>,
    /// Reads between calls too, so that a connection that the node closed is never written to.
    driver: JoinHandle<Result<(), h2::Error>>,
}

impl Connection {
    async fn open(address: SocketAddr) -> Result<Self, CallError> {
        let stream = TcpStream::connect(address).await.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => CallError::Refused,
            _ => not_sent(error),
        })?;
        stream.set_nodelay(true).map_err(not_sent)?;
        let (sender, mut driver) = h2::client::handshake(stream).await.map_err(not_sent)?;
        let mut pings = driver.ping_pong().expect("a new connection has not been pinged");
        let connection = Self { sender, driver: tokio::spawn(driver) };
        // The kernel accepts for a server that is paused or still starting. Holding the request
        // back until the server itself speaks makes a certain failure of an unknown outcome.
        pings.ping(h2::Ping::opaque()).await.map_err(not_sent)?;
        Ok(connection)
    }

    async fn exchange(
        &mut self,
        address: SocketAddr,
        method: &str,
        message: Bytes,
    ) -> Result<Vec<u8>, CallError> {
        let request = http::Request::post(format!("http://{address}{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())
            .map_err(not_sent)?;
        let (response, mut stream) = self.sender.send_request(request, false).map_err(unknown)?;
        stream.send_data(message, true).map_err(unknown)?;

        let (head, mut stream) = response.await.map_err(unknown)?.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = stream.data().await {
            let chunk = chunk.map_err(unknown)?;
            if body.len() + chunk.len() > MAX_RESPONSE {
                return Err(unknown(format_args!("response over {} MiB", MAX_RESPONSE >> 20)));
            }
            body.extend_from_slice(&chunk);
            stream.flow_control().release_capacity(chunk.len()).map_err(unknown)?;
        }
        // An error with no body has its status in the headers.
        check_status(&stream.trailers().await.map_err(unknown)?.unwrap_or(head.headers))?;
        Ok(body)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut framed = Vec::with_capacity(PREFIX + length);
    framed.put_u8(0);
    framed.put_u32(length as u32);
    message.encode(&mut framed).expect("a vector grows");
    framed.into()
}

/// A missing message must not decode as an empty one, which would read as "no such key".
fn unframe<R: Message + Default>(body: &[u8]) -> Result<R, CallError> {
    match body.split_first_chunk::<PREFIX>() {
        Some((&[0, length @ ..], message))
            if u32::from_be_bytes(length) as usize == message.len() =>
        {
            R::decode(message).map_err(unknown)
        }
        _ => Err(unknown("the response is not one uncompressed message")),
    }
}

fn check_status(fields: &HeaderMap) -> Result<(), CallError> {
    let field = |name| fields.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    match field("grpc-status").as_deref() {
        Some("0") => Ok(()),
        Some(code) => {
            let message = field("grpc-message").unwrap_or_default();
            Err(unknown(format_args!("gRPC status {code}: {message}")))
        }
        None => Err(unknown("the response has no gRPC status")),
    }
}

fn not_sent(cause: impl Display) -> CallError {
    CallError::NotSent(cause.to_string())
}

fn unknown(cause: impl Display) -> CallError {
    CallError::Unknown(cause.to_string())
}
