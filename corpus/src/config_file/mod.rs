//! Other systems' configuration files, as keys, values and lines.
//!
//! A value keeps the file's own spelling, escapes and all, so a node reads it as production does.

#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::campaign::Value;
use crate::toml_file::FileError;

pub const MAX_KEYS: usize = 256;
const MAX_VALUE_BYTES: usize = 16 << 10;
/// What Java takes for white space.
const BLANK: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// `key=value`, as `java.util.Properties` reads it.
    Properties,
    /// One mapping. A nested key is `outer:inner`.
    Yaml,
    /// `key value`, as Redis reads it.
    Directives,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// As a file of this format spells it.
    pub text: String,
    /// As an argument does, if that differs.
    pub argument: Option<String>,
    pub line: usize,
}

pub type Entries = BTreeMap<String, Entry>;

/// A line, and what is wrong there.
type Refusal = (usize, String);

impl Format {
    /// Reads a text that [`crate::toml_file::read`] returned. Errors call the file `name`.
    pub fn parse(self, name: &str, text: &str) -> Result<Entries, FileError> {
        // All three also end a line at a carriage return.
        let text = &text.replace('\r', "\n");
        let entries = match self {
            Self::Properties => properties(text),
            Self::Yaml => yaml::parse(text),
            Self::Directives => directives(text),
        };
        entries.map_err(|(line, message)| error_in(name, text, line, message))
    }

    pub(crate) fn write<'a>(
        self,
        values: impl Iterator<Item = (&'a String, &'a Value)>,
        out: &mut String,
    ) {
        match self {
            Self::Properties => out.extend(values.map(|(key, value)| format!("{key}={value}\n"))),
            Self::Yaml => yaml::write(values, out),
            Self::Directives => out.extend(values.map(|(key, value)| format!("{key} {value}\n"))),
        }
    }
}

pub fn error_in(name: &str, text: &str, line: usize, message: String) -> FileError {
    let before = text.split_inclusive(['\n', '\r']).take(line.saturating_sub(1));
    FileError::at(name, text, before.map(str::len).sum(), message)
}

fn insert(entries: &mut Entries, key: String, entry: Entry) -> Result<(), Refusal> {
    let line = entry.line;
    if key.len().max(entry.text.len()) > MAX_VALUE_BYTES {
        return Err((line, format!("a key or a value has at most {} KiB", MAX_VALUE_BYTES >> 10)));
    }
    if entry.text.contains('\0') || key.contains('\0') {
        return Err((line, "a NUL byte; save the file as UTF-8".into()));
    }
    entries.insert(key, entry);
    if entries.len() > MAX_KEYS {
        return Err((line, format!("there are more than {MAX_KEYS} keys")));
    }
    Ok(())
}

/// Of a key that comes twice, the last counts.
fn properties(text: &str) -> Result<Entries, Refusal> {
    let goes_on =
        |line: &str| line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let mut lines = (1..).zip(text.lines().map(|line| line.trim_start_matches(BLANK)));
    let mut entries = Entries::new();
    while let Some((line, mut part)) = lines.next() {
        if part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while goes_on(part) {
            whole += &part[..part.len() - 1];
            part = lines.next().map_or("", |(_, next)| next);
        }
        whole += part;
        if whole.is_empty() {
            continue;
        }
        let mut escaped = false;
        let end = whole.find(|c| {
            let ends = !escaped && (BLANK.contains(&c) || c == '=' || c == ':');
            escaped = !escaped && c == '\\';
            ends
        });
        let (key, rest) = whole.split_at(end.unwrap_or(whole.len()));
        let rest = rest.trim_start_matches(BLANK);
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANK);
        // Java keeps blanks at the end, and its programs then trim them.
        let trimmed = Some(value.trim_end_matches(BLANK)).filter(|value| !goes_on(value));
        let text = trimmed.unwrap_or(value).into();
        insert(&mut entries, key.into(), Entry { text, argument: None, line })?;
    }
    Ok(entries)
}

/// A directive that comes again may add to the first or replace it, so its value has all the lines.
fn directives(text: &str) -> Result<Entries, Refusal> {
    let mut entries = Entries::new();
    for (line, whole) in (1..).zip(text.lines().map(str::trim_ascii)) {
        if whole.is_empty() || whole.starts_with('#') {
            continue;
        }
        let (key, value) = (whole.split_once(BLANK))
            .ok_or_else(|| (line, "expected a name, a space and a value".to_owned()))?;
        let key = key.to_ascii_lowercase();
        let earlier = entries.remove(&key).map(|earlier| format!("{}\n{key} ", earlier.text));
        let text = earlier.unwrap_or_default() + value.trim_ascii();
        insert(&mut entries, key, Entry { text, argument: None, line })?;
    }
    Ok(entries)
}
