//! A YAML mapping as flat keys, and back.

use std::collections::BTreeSet;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Entries, Entry, Refusal, insert};
use crate::campaign::Value;

const MAX_DEPTH: usize = 16;
/// Words that some version of YAML does not read as text.
const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

enum Node {
    Null,
    /// Its text, and whether it was plain.
    Scalar(String, bool),
    List(Vec<Node>),
    /// Each key has its line.
    Map(Vec<(String, usize, Node)>),
}

struct Reader<'a>(Parser<'a, StrInput<'a>>);

pub fn parse(text: &str) -> Result<Entries, Refusal> {
    let (mut reader, mut entries, mut seen) =
        (Reader(Parser::new_from_str(text)), Entries::new(), false);
    loop {
        let (event, line) = match reader.next()? {
            (Event::StreamEnd, _) => return Ok(entries),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => continue,
            other => other,
        };
        match reader.node((event, line), 0)? {
            Node::Null => {}
            Node::Map(_) if seen => return Err((line, "expected one document".into())),
            map @ Node::Map(_) => {
                flatten(None, line, map, &mut entries)?;
                seen = true;
            }
            _ => return Err((line, "expected lines of `key: value`".into())),
        }
    }
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Refusal> {
        let is_content = |event: &Event| {
            use Event::{DocumentEnd, DocumentStart, MappingEnd, SequenceEnd};
            event.is_node()
                || matches!(event, DocumentStart(..) | DocumentEnd | MappingEnd | SequenceEnd)
        };
        // Comments are events too.
        match self.0.find(|next| next.as_ref().map_or(true, |(event, _)| is_content(event))) {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => Err((error.marker().line(), error.info())),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, (event, line): (Event, usize), depth: usize) -> Result<Node, Refusal> {
        if depth > MAX_DEPTH {
            return Err((line, format!("it nests more than {MAX_DEPTH} deep")));
        }
        match event {
            Event::Scalar(text, ScalarStyle::Plain, _, None) => Ok(match &*text {
                "" | "~" | "null" | "Null" | "NULL" => Node::Null,
                "True" | "TRUE" | "False" | "FALSE" => Node::Scalar(text.to_lowercase(), true),
                _ => Node::Scalar(text.into(), true),
            }),
            Event::Scalar(text, _, _, None) => Ok(Node::Scalar(text.into(), false)),
            Event::SequenceStart(_, _, None) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => return Ok(Node::List(items)),
                        item => items.push(self.node(item, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(_, _, None) => self.map(depth),
            _ => Err((line, "aliases and tags are not read; write the value out".into())),
        }
    }

    fn map(&mut self, depth: usize) -> Result<Node, Refusal> {
        let (mut pairs, mut keys) = (Vec::new(), BTreeSet::new());
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Node::Map(pairs)),
                (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                (_, line) => return Err((line, "a key has to be text".into())),
            };
            if !keys.insert(key.clone()) {
                return Err((line, format!("`{key}` appears twice")));
            }
            let value = self.next()?;
            pairs.push((key, line, self.node(value, depth + 1)?));
        }
    }
}

/// A null sets nothing.
fn flatten(path: Option<&str>, line: usize, node: Node, out: &mut Entries) -> Result<(), Refusal> {
    match node {
        Node::Null => Ok(()),
        Node::Map(pairs) => pairs.into_iter().try_for_each(|(key, line, value)| {
            let key = if key.contains(':') { quoted(&key) } else { key };
            let path = path.map(|outer| format!("{outer}:")).unwrap_or_default() + &key;
            flatten(Some(&path), line, value, out)
        }),
        leaf => {
            let entry = Entry { text: leaf.spelling(false), argument: Some(leaf.argument()), line };
            insert(out, path.unwrap_or_default().into(), entry)
        }
    }
}

impl Node {
    /// On one line, and with quotes only where they may matter.
    fn spelling(&self, in_flow: bool) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Scalar(text, plain) => {
                let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
                    && !KEYWORDS.contains(&&*text.to_lowercase());
                let breaks = |c| c == '\n' || in_flow && ",[]{}:?".contains(c);
                if is_word || *plain && !text.contains(breaks) {
                    text.clone()
                } else {
                    quoted(text)
                }
            }
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|it| it.spelling(true))).join(", "))
            }
            Self::Map(pairs) => {
                let pair = |(key, _, value): &(String, _, Node)| {
                    format!("{}: {}", quoted(key), value.spelling(true))
                };
                format!("{{{}}}", Vec::from_iter(pairs.iter().map(pair)).join(", "))
            }
        }
    }

    fn argument(&self) -> String {
        match self {
            Self::Scalar(text, _) => text.clone(),
            Self::List(items) => Vec::from_iter(items.iter().map(Self::argument)).join(","),
            Self::Null | Self::Map(_) => self.spelling(false),
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The keys come in order, so those below one parent are together.
pub fn write<'a>(values: impl Iterator<Item = (&'a String, &'a Value)>, out: &mut String) {
    let mut last = Vec::new();
    for (key, value) in values {
        let path: Vec<_> = key.split(':').collect();
        let parents = &path[..path.len() - 1];
        let open = parents.iter().zip(&last).take_while(|(new, old)| new == old).count();
        for (depth, name) in path.iter().enumerate().skip(open) {
            let rest = if depth == parents.len() { format!(" {value}") } else { String::new() };
            *out += &format!("{}{name}:{rest}\n", "  ".repeat(depth));
        }
        last = parents.into();
    }
}
