//! Campaign files, and running their scenarios.
