//! What a pull request may change about its own gate.

use faultgate_policies::Verdict::{Block, Ship};
use faultgate_policies::{Review, allowed_campaign, allowed_policy};

use super::deciding::{Case, says};
use super::*;

fn review(from: &str, to: &str) -> (Review, Campaign) {
    assert!(CAMPAIGN.contains(from), "{from}");
    let head = toml_file::parse("head", &CAMPAIGN.replacen(from, to, 1)).unwrap();
    let (mut review, allowed) = (Review::default(), allowed_campaign(&campaign(), &head));
    review.compare(&[], &allowed, &head);
    (review, allowed)
}

#[test]
fn values_and_additions_come_from_the_head() {
    for (from, to) in [
        ("ship = [true], probe = [false]", "ship = [false]"),
        ("[100, 50]", "[100, 25]"),
        ("[100, 50]", "[50, 100, 25], probe = [7]"),
        ("impact = \"low\"", "impact = \"high\", witness = \"x\""),
        ("config.log", "config.new.ship = [1]\nconfig.log"),
        ("linearizable = {}", "linearizable = {}, no_crash = {}"),
        ("30s", "10s"),
        ("\"clock\"]", "\"clock\", \"message\"], except = [\"message-drop\"]"),
        ("rejoin = []", "rejoin = [], files.conf = \"x\", packages = [{ debian = \"kv=2\" }]"),
    ] {
        let (review, allowed) = review(from, to);
        assert!(review.edits.is_empty() && allowed != campaign(), "{to}: {review:?}");
    }
}

#[test]
fn pins_come_from_the_head_unless_they_are_for_its_own_kind_of_root() {
    let pins =
        "rejoin = [], pins.debian = { packages = ['kv'], root = false, resolved = '', files = [] }";
    let (free, allowed) = review("rejoin = []", pins);
    assert!(free.edits.is_empty() && allowed.system.pins.debian.is_some(), "{free:?}");
    let (named, allowed) =
        review("rejoin = []", &format!("root = true, {}", pins.replace("false", "true")));
    assert!(named.edits.iter().any(|edit| edit.path == ["system", "root"]));
    assert_eq!(allowed, campaign());
}

#[test]
fn any_other_edit_is_named_and_the_base_runs() {
    for (from, to, path) in [
        ("[100, 50]", "[100]", "config.beat.ship"),
        ("ship = [true], probe = [false]", "ship = [true]", "config.sync.probe"),
        ("impact = \"high\"", "impact = \"low\"", "config.beat.impact"),
        ("impact = \"high\"", "impact = \"high\", of = \"workload\"", "config.beat.of"),
        ("config.log", "# config.log", "config.log"),
        ("linearizable = {}, ", "", "invariants.linearizable"),
        ("linearizable = {}", "linearizable.tolerates = []", "invariants.linearizable.tolerates"),
        ("linearizable = {}", "linearizable.budget = 1", "invariants.linearizable.budget"),
        ("30s", "9m", "invariants.converges.within"),
        ("\"disk\", ", "", "faults.families"),
        ("roles =", "except = [\"blackout\"], roles =", "faults.except"),
        ("roles =", "except = [\"rollback\"], roles =", "faults.except"),
        ("roles =", "max_down = 0, roles =", "faults.max_down"),
        ("workload.command", "workload.operations = 5\nworkload.command", "workload.operations"),
        ("[\"client\"]", "[\"true\"]", "workload.command"),
        ("start = [\"kv\"]", "start = [\"kv\", \"--safe\"]", "system.start"),
        ("\"leader\"", "\"leader\", \"nobody\"", "faults.roles"),
        ("binaries = [", "binaries = [\"extra\", ", "system.binaries"),
        ("nodes = 3", "nodes = 1", "system.nodes"),
        ("config.log", "observe.not_panic = [\"panic\"]\nconfig.log", "observe.not_panic"),
    ] {
        let (review, allowed) = review(from, to);
        assert_eq!(Vec::from_iter(review.edits.iter().map(|edit| edit.path.join("."))), [path]);
        assert_eq!(allowed, campaign(), "{to}");
    }
    let (review, allowed) = review("[100, 50]", "[100, 25], probe = [50]");
    assert!(!review.edits.is_empty() && allowed.config["beat"].ship.len() == 3);
}

#[test]
fn a_policy_only_tightens() {
    let [quick, release] = ["quick", "release"].map(|name| Policy::shipped(name).unwrap());
    let edits = |base: &Policy, head: &Policy| {
        let mut review = Review::default();
        review.compare(&[], &allowed_policy(base, head), head);
        Vec::from_iter(review.edits.iter().map(|edit| edit.path.join(" "))).join(" ")
    };
    assert_eq!(edits(&quick, &release), "archive");
    let looser = "archive confidence k probes repeats search theta_p trusted_keys";
    assert_eq!(edits(&release, &quick), looser);
    let mut pooled = quick.clone();
    pooled.scenarios_per_boot = 4;
    assert_eq!([edits(&quick, &pooled), edits(&pooled, &quick)], ["scenarios_per_boot", ""]);
    let mut lenient = quick.clone();
    (lenient.advisory, lenient.inherited) = (true, faultgate_policies::Inherited::Report);
    assert_eq!(edits(&quick, &lenient), "advisory inherited");
}

#[test]
fn an_edit_blocks_until_that_very_change_is_approved() {
    let (mut case, (edited, _)) = (Case::new(), review("30s", "9m"));
    case.context.review = Some(edited.clone());
    case.context.approved = vec![review("30s", "31s").0.change()];
    assert_eq!(case.decide().verdict, Block);
    says(&case.decide().reasons, "invariants.converges.within from \"30s\" to \"540s\"");
    case.context.approved.push(edited.change());
    assert_eq!(case.decide().verdict, Ship);
}
