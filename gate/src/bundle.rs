//! A bundle that a command reads, without asking whether its signer is trusted.

use std::path::Path;

use faultgate_attest::{PublicKey, Role, TrustedKey};
use faultgate_evidence::{Auditor, Keys, Verified, bundle, verify};
use faultgate_report::CliError;

/// The bundle's contents and its signer's key, or why it is not whole.
pub fn read_whole(dir: &Path) -> Result<(Verified, PublicKey), Vec<String>> {
    let key = bundle::claimed_signer(dir).map_err(|why| vec![why])?;
    let keys = Keys::only(vec![TrustedKey::new("its own key", key.clone(), [Role::Gate])]);
    Ok((verify(dir, Auditor { keys: &keys, trusted_log: None })?, key))
}

/// Refuses an `--out` that would add to the bundle, or whose folder is missing.
pub fn require_outside(bundle: &Path, out: &Path) -> Result<(), CliError> {
    let folder = std::path::absolute(out).and_then(|it| it.with_file_name("").canonicalize());
    let folder = folder.map_err(|why| CliError::bad_input(format!("{}: {why}", out.display())))?;
    if bundle.canonicalize().is_ok_and(|bundle| folder.starts_with(bundle)) {
        return Err(CliError::bad_input(
            "--out is inside the bundle, which that would make invalid",
        ));
    }
    Ok(())
}
