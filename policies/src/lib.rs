//! The plan, the metrics and the ship decision.
