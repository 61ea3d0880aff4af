//! End-to-end tests of the `faultgate` binary.

mod check;
mod fetch;
mod keys;
mod support;
