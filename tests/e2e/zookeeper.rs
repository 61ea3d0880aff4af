//! The `zookeeper` target.
