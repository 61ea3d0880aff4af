//! HTTP/1.1, and the workload for any key-value store that speaks it.

use crate::{Assignment, GuestError};

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Guest {}

impl Guest {
    pub async fn perform(self, _: &Assignment) -> Result<(), GuestError> {
        match self {}
    }
}
