//! This module parses one direction of an HTTP/1.1 connection into heads and the bytes of their
//! bodies.

use httparse::{EMPTY_HEADER, Header, Request, Response, Status};

use crate::scan::Scan;

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 64;

/// A `Part` is one item that a [`Reader`] has parsed.
pub enum Part {
    Head(Head),
    Body(Vec<u8>),
    /// With the last chunk and the trailers, if the body was chunked.
    End(Vec<u8>),
    Foreign(Vec<u8>),
}

/// A `Head` is the first line and the headers of a request or a response.
pub struct Head {
    pub bytes: Vec<u8>,
    /// Such as `POST /raft` or `200`.
    pub summary: String,
    pub chunked: bool,
}

/// `Next` says what a reader expects next, with the number of bytes that remain of it.
#[derive(Clone, Copy, Default)]
enum Next {
    #[default]
    Head,
    Body(usize),
    ChunkSize,
    Chunk(usize),
    Foreign,
}

/// A `Reader` parses bytes as they arrive, and keeps an incomplete part until the rest comes.
#[derive(Default)]
pub struct Reader {
    next: Next,
    kept: Vec<u8>,
    stops: bool,
}

impl Reader {
    pub fn read(&mut self, bytes: &[u8], requests: bool) -> Vec<Part> {
        let mut kept = std::mem::take(&mut self.kept);
        kept.extend(bytes);
        let (mut rest, mut parts) = (&kept[..], Vec::new());
        loop {
            match self.read_part(rest, requests, &mut parts) {
                Scan::Whole(used) => rest = &rest[used..],
                Scan::Unfinished if rest.len() <= MAX_HEAD => break self.kept = rest.to_vec(),
                _ => {
                    self.next = Next::Foreign;
                    break parts.push(Part::Foreign(rest.to_vec()));
                }
            }
        }
        parts
    }

    /// The start of a head, after which nothing is read as HTTP.
    pub fn give_up(&mut self) -> Option<Vec<u8>> {
        (matches!(self.next, Next::Head) && !self.kept.is_empty()).then(|| {
            self.next = Next::Foreign;
            std::mem::take(&mut self.kept)
        })
    }

    /// Reads nothing after the message that is under way as HTTP.
    pub fn stop(&mut self) {
        self.stops = true;
    }

    fn read_part(&mut self, bytes: &[u8], requests: bool, parts: &mut Vec<Part>) -> Scan<usize> {
        let (used, next) = match self.next {
            Next::Body(0) => {
                parts.push(Part::End(Vec::new()));
                (0, Next::Head)
            }
            _ if bytes.is_empty() => return Scan::Unfinished,
            Next::Head if self.stops => return Scan::Foreign,
            Next::Head => match read_head(bytes, requests) {
                Scan::Whole((head, next)) => {
                    let used = head.bytes.len();
                    parts.push(Part::Head(head));
                    (used, next)
                }
                Scan::Unfinished => return Scan::Unfinished,
                Scan::Foreign => return Scan::Foreign,
            },
            Next::Chunk(0) if bytes == b"\r" => return Scan::Unfinished,
            Next::Chunk(0) if bytes.starts_with(b"\r\n") => (2, Next::ChunkSize),
            Next::Chunk(0) | Next::Foreign => return Scan::Foreign,
            Next::Body(left) | Next::Chunk(left) => {
                let used = left.min(bytes.len());
                parts.push(Part::Body(bytes[..used].to_vec()));
                let more =
                    if matches!(self.next, Next::Body(_)) { Next::Body } else { Next::Chunk };
                (used, more(left - used))
            }
            Next::ChunkSize => match httparse::parse_chunk_size(bytes) {
                Ok(Status::Complete((_, 0))) => {
                    let Some(at) = bytes.windows(4).position(|end| end == b"\r\n\r\n") else {
                        return Scan::Unfinished;
                    };
                    parts.push(Part::End(bytes[..at + 4].to_vec()));
                    (at + 4, Next::Head)
                }
                Ok(Status::Complete((used, size))) => (used, Next::Chunk(size as usize)),
                Ok(Status::Partial) => return Scan::Unfinished,
                Err(_) => return Scan::Foreign,
            },
        };
        self.next = next;
        Scan::Whole(used)
    }
}

fn read_head(bytes: &[u8], is_request: bool) -> Scan<(Head, Next)> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let (parsed, summary, has_no_body) = if is_request {
        let mut request = Request::new(&mut headers);
        let parsed = request.parse(bytes);
        let (method, path) = request.method.zip(request.path).unwrap_or_default();
        (parsed, format!("{method} {path}"), true)
    } else {
        let mut response = Response::new(&mut headers);
        let (parsed, code) = (response.parse(bytes), response.code.unwrap_or(0));
        (parsed, code.to_string(), matches!(code, 100 | 204 | 304))
    };
    let len = match parsed {
        Ok(Status::Complete(len)) => len,
        Ok(Status::Partial) => return Scan::Unfinished,
        Err(_) => return Scan::Foreign,
    };
    let value = |name: &str| {
        let header: &Header =
            headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    };
    let chunked = value("transfer-encoding") == Some("chunked");
    let next = match value("content-length").and_then(|len| len.parse().ok()) {
        _ if chunked => Next::ChunkSize,
        Some(len) => Next::Body(len),
        None if has_no_body => Next::Body(0),
        None => Next::Foreign,
    };
    Scan::Whole((Head { bytes: bytes[..len].to_vec(), summary, chunked }, next))
}

/// Bytes of a body, as they are sent.
pub fn wrap(bytes: &[u8], chunked: bool) -> Vec<u8> {
    match bytes.len() {
        len @ 1.. if chunked => [format!("{len:x}\r\n").as_bytes(), bytes, b"\r\n"].concat(),
        _ => bytes.to_vec(),
    }
}

/// The head for a body of another length.
pub fn with_length(head: &[u8], len: usize) -> Vec<u8> {
    let line = |line: &[u8]| match line.to_ascii_lowercase().starts_with(b"content-length:") {
        true => format!("Content-Length: {len}\r\n").into_bytes(),
        false => line.to_vec(),
    };
    head.split_inclusive(|byte| *byte == b'\n').flat_map(line).collect()
}
