//! Helpers that check whether a write on one node reaches another, for the `ready` phase.

use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use faultgate_corpus::NodeId;
use tokio::time::{Instant, sleep};

use crate::error::{CallResult, unknown};
use crate::pacing::BACK_OFF;

/// The longest that a check waits for a write to show on another node.
pub const LAG: Duration = Duration::from_secs(3);

/// Returns a value that no earlier call returned, unless another process made that call in about
/// the same microsecond.
pub fn stamp() -> String {
    static LAST: Mutex<u128> = Mutex::new(0);
    let mut last = LAST.lock().expect("nothing panics with it");
    *last = (*last + 1).max(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
    last.to_string()
}

/// Returns whether `check` comes true within [`LAG`].
pub async fn soon(mut check: impl AsyncFnMut() -> CallResult<bool>) -> CallResult<bool> {
    let deadline = Instant::now() + LAG;
    while !check().await? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(BACK_OFF).await;
    }
    Ok(true)
}

/// Succeeds once a node `sees` the write that `writer` has just taken.
pub async fn follows(writer: NodeId, sees: impl AsyncFnMut() -> CallResult<bool>) -> CallResult {
    match soon(sees).await? {
        true => Ok(()),
        false => Err(unknown(format_args!("it does not get what is written on {writer}"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stamps_in_quick_succession_differ() {
        let stamps = std::collections::BTreeSet::from_iter((0..1_000).map(|_| super::stamp()));
        assert_eq!(stamps.len(), 1_000);
    }
}
