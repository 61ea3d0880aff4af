//! Keys, envelopes and Merkle trees.
