//! End-to-end tests of the `faultgate` binary.

mod check;
mod fetch;
mod fidelity;
mod isolation;
mod keys;
mod support;
