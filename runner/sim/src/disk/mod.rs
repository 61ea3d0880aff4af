//! The disk model decides what of a host's data directory survives a power loss.
//!
//! Guests work on real files in a tmpfs. Beside the files, the model keeps an undo record for each
//! change that is not yet durable. A power loss undoes a seeded part of those changes, and only in
//! ways that ext4 or XFS allows with its default options. `docs/reference/machine.md` lists the rules.
//!
//! Changes to names and lengths go through one journal, so they reach the disk in order. File
//! contents are written back independently. For example, a rename can survive while the data that
//! was written to the file before it is lost.

mod contents;
mod corruption;
mod journal;
mod stamp;
mod state;
mod sync;
#[cfg(test)]
mod tests;
mod unsynced;

pub use journal::{Change, Removed};
pub use state::{Disk, FileTimes, LossKind, SCAN_INTERVAL, empty};
pub use sync::{SyncScope, WHOLE};
