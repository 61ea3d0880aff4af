//! Campaign files, and running their scenarios.

pub mod dirs;
pub mod template;
