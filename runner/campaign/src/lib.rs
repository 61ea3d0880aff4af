//! Campaign files, and running their scenarios.

mod cache;
pub mod dirs;
mod exec;
mod exposure;
mod fetch;
mod file;
mod image;
pub mod template;

pub use cache::SetupError;
pub use exec::{Exec, Executed, exec};
pub use faultgate_sim::{Abort, ExitStatus, Stream};
pub use fetch::{Fetched, fetch};
pub use file::{Loaded, Overrides, load, validate};
pub use image::{Image, binaries_in};
