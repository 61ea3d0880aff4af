//! The deterministic virtual-time supervisor.
