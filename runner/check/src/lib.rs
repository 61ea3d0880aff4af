//! Invariant checkers and history parsers.
