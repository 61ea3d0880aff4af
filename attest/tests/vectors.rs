//! Agreement with test vectors that other implementations made.

use std::{env, fs, path::PathBuf};

use faultgate_attest::{Envelope, EnvelopeError, PublicKey, Statement, merkle_root};
use serde_json::Value;
use sha2::{Digest, Sha256};

fn vector(name: &str) -> PathBuf {
    let shared = env::var_os("FAULTGATE_SHARED").expect("FAULTGATE_SHARED names the test data");
    PathBuf::from(shared).join("vectors").join(name)
}

#[test]
#[ignore = "needs the public test data"]
fn shared_merkle_roots_match() {
    let data: Value =
        serde_json::from_slice(&fs::read(vector("merkle/roots.json")).unwrap()).unwrap();
    let list = |key: &str| -> Vec<_> {
        let items = data[key].as_array().unwrap().iter();
        items.map(|item| hex::decode(item.as_str().unwrap()).unwrap()).collect()
    };
    let leaves = list("leaves_hex");
    let roots: Vec<_> = (0..=leaves.len()).map(|n| merkle_root(&leaves[..n]).to_vec()).collect();
    assert_eq!(roots, list("root_hex_by_size"));
}

#[test]
#[ignore = "needs the public test data"]
fn shared_envelopes_open_unless_changed() {
    let key = PublicKey::read(&vector("dsse/pub.pem")).unwrap();
    let open = |name: &str| {
        let envelope = Envelope::parse(&fs::read(vector(name)).unwrap()).unwrap();
        Statement::<Value>::open(&envelope, "https://faultgate.example/campaign/v1", &key)
    };
    let report = hex::encode(Sha256::digest(fs::read(vector("dsse/report.json")).unwrap()));
    assert_eq!(open("dsse/ok.dsse.json").unwrap().subject[0].sha256(), Some(report.as_str()));
    for changed in ["dsse/ok-badpayload.dsse.json", "dsse/ok-badsig.dsse.json"] {
        assert!(matches!(open(changed), Err(EnvelopeError::BadSignature(_))), "{changed}");
    }
}
