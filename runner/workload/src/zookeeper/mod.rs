//! The guests that drive and observe ZooKeeper.

use crate::{Assignment, GuestError};

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Guest {}

impl Guest {
    pub async fn perform(self, _: &Assignment) -> Result<(), GuestError> {
        match self {}
    }
}
