//! Showing text that a user or a guest wrote.

/// At most `longest` characters, and an ellipsis if there were more.
pub fn shorten(text: &str, longest: usize) -> String {
    let cut = if text.chars().count() > longest { "…" } else { "" };
    format!("{text:.longest$}{cut}")
}
