//! Quoting what a history or a log says, briefly and without its control characters.

use std::fmt::Display;

pub(crate) fn brief(what: impl Display) -> String {
    clipped(what, 80)
}

pub(crate) fn clipped(what: impl Display, longest: usize) -> String {
    let text = what.to_string();
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == longest => return shown + "…",
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
