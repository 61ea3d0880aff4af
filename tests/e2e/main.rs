//! End-to-end tests of the `faultgate` binary.

mod support;
