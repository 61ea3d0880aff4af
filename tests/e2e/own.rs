//! Gating a system that is no shipped target.
