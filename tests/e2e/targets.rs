//! The shipped targets, on their real binaries.
