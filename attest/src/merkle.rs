//! The Merkle tree hash of RFC 6962, section 2.1.

use sha2::{Digest, Sha256};

pub fn merkle_root(leaves: &[impl AsRef<[u8]>]) -> [u8; 32] {
    let hasher = match leaves {
        [] => Sha256::new(),
        [leaf] => Sha256::new_with_prefix([0]).chain_update(leaf),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Sha256::new_with_prefix([1])
                .chain_update(merkle_root(left))
                .chain_update(merkle_root(right))
        }
    };
    hasher.finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_binds_content_order_and_count() {
        let lists: [&[&str]; 6] =
            [&[], &[""], &["a", "b", "c"], &["b", "a", "c"], &["ab", "c"], &["a", "b", "c", "c"]];
        let roots: std::collections::BTreeSet<_> = lists.iter().map(|l| merkle_root(l)).collect();
        assert_eq!(roots.len(), lists.len());
    }

    #[test]
    fn a_leaf_cannot_pose_as_an_inner_node() {
        let children = [merkle_root(&["a"]), merkle_root(&["b"])].concat();
        assert_ne!(merkle_root(&[children]), merkle_root(&["a", "b"]));
    }
}
