//! Keys, signed envelopes and Merkle trees. This crate knows bytes and signatures, not campaigns.

mod envelope;
mod keys;
mod merkle;
mod statement;

pub use envelope::{Envelope, EnvelopeError};
pub use keys::{KeyError, PrivateKey, PublicKey, public_path};
pub use merkle::merkle_root;
pub use statement::{Artifact, Statement};
