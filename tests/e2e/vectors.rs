//! The stress vectors, and the fault families that they need.
