//! Which ways of saving a value keep it, over many power losses and disk errors.

use std::collections::BTreeSet;

use faultgate_sim::{HostId, Impairment, Sim};

use crate::{output_within, spawn};

const HOST: HostId = HostId(0);

fn stored(sim: &mut Sim) -> String {
    spawn(sim, HOST, &["/app/saver", "show"]);
    output_within(sim, 100)
}

/// Each pair seen of what the program said and what a power loss then left in its file.
fn outcomes(sim: &mut Sim, way: &str, disk_error: bool) -> BTreeSet<(String, String)> {
    let round = |_| {
        sim.wipe(HOST).unwrap();
        spawn(sim, HOST, &["/app/saver", way]);
        assert_eq!(output_within(sim, 900), "");
        let error = disk_error.then(|| sim.impair(Impairment::IoError(HOST)));
        let mut said = output_within(sim, 500);
        error.into_iter().for_each(|error| sim.repair(error));
        said += &output_within(sim, 2_000);
        // A program that gave up is started again, and must not read what the disk never got.
        if said.is_empty() {
            assert_eq!(stored(sim), "old", "{way}");
        }
        sim.cut_power(HOST, false, false).unwrap();
        (said, stored(sim))
    };
    (0..12).map(round).collect()
}

fn loses(outcomes: &BTreeSet<(String, String)>) -> bool {
    outcomes.iter().any(|(said, stored)| said == "saved" && stored != "new")
}

pub fn only_a_real_sync_outlasts_a_power_loss(sim: &mut Sim) {
    let sound = "fdatasync sync syncfs o-dsync rwf-dsync mmap-msync rename
        by-sendfile+fdatasync by-aio-dsync by-aio-and-sync by-xattr+fsync";
    for way in sound.split_whitespace() {
        assert_eq!(outcomes(sim, way, false), [("saved".into(), "new".into())].into(), "{way}");
    }
    let unsound = "close ftruncate truncate fallocate punch sync-file-range dsync-other-page link
        o-direct o-trunc mmap-mprotect mmap-moved mmap-async mmap-other-page
        rename-unsynced rename-and-status rename-by-proc syncfs-elsewhere msync-read-only
        by-sendfile by-copy by-splice by-aio by-xattr by-xattr+fdatasync";
    for way in unsound.split_whitespace() {
        assert!(loses(&outcomes(sim, way, false)), "{way}");
    }
}

pub fn a_failed_sync_saves_nothing_when_it_is_tried_again(sim: &mut Sim) {
    for way in ["retry", "mmap-retry", "sync", "range-unchecked"] {
        assert!(loses(&outcomes(sim, way, true)), "{way}");
    }
    let gave_up = || (String::new(), "old".into());
    // Some errors come at the write, which this program does not try again.
    let seen = outcomes(sim, "write-again", true);
    assert_eq!(seen, [gave_up(), ("saved".into(), "new".into())].into());
    for way in
        ["fdatasync", "o-dsync", "other-descriptor", "rename", "by-aio-dsync", "by-copy+fsync"]
    {
        assert_eq!(outcomes(sim, way, true), [gave_up()].into(), "{way}");
    }
}
