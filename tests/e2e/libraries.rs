//! Invariant libraries, and checkers that are programs.
