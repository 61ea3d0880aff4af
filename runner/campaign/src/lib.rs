//! Campaign files, and running their scenarios.

mod cache;
pub mod dirs;
mod fetch;
mod file;
mod image;
pub mod template;

pub use cache::SetupError;
pub use fetch::{Fetched, fetch};
pub use file::{Loaded, Overrides, load, validate};
pub use image::{Image, binaries_in};
