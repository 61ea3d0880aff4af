//! An auditor starts from the pages, and checks the evidence on a machine with no token.

use super::{Gate, kv, submit};
use crate::browser::{Browser, ENTER};
use crate::systems::Project;

#[test]
fn the_commands_of_the_pages_verify_an_earlier_bundle_against_the_latest_checkpoint() {
    let world = kv();
    let (gate, browser) = (Gate::start(&world, ""), Browser::start());
    let head = || world.shell("git -C origin rev-parse HEAD").stdout.trim().to_owned();
    let first = head();
    submit(&world, &gate, "--with=--profile=crashes").exits(0);
    world.push("main", "echo text >notes");
    let reused = submit(&world, &gate, "--with=--profile=crashes").exits(0);
    reused.says(&format!("campaign 1 on the commit {first}")).says(&head());
    submit(&world, &gate, "--with=--profile=clock").exits(0);

    browser.open(&format!("{}/repos/team/system/log", gate.url));
    browser.keys("[name=token]", &format!("{}{ENTER}", gate.token("auditor", &["read"], "*")));
    browser.shows("h1", "The log");
    let text = |id: &str| {
        let shown = browser.script(&format!("return document.querySelector('{id}').innerText"));
        shown.as_str().unwrap().trim().to_owned()
    };
    let keeper = Project::new("");
    for id in ["#verify", "#again"] {
        keeper.paste(&text(id)).exits(0).says("the log is sound");
    }
    browser.inspect("audit-log");
    browser.click("#entry-0");
    browser.shows("h1", "Campaign 1");
    browser.inspect("audit-campaign");

    let (auditor, verify) = (Project::new(""), text("#verify"));
    let ran = auditor.paste(&verify).exits(0).says("the log extends the checkpoint");
    ran.says(&text("#fingerprint")).says(&format!("commit: {first}"));
    assert_eq!(auditor.paste(&text("#check-key")).exits(0).stdout.trim(), text("#fingerprint"));
    auditor.paste(&text("#rerun")).exits(0).says("3 ");
    // Neither another expiry nor another repository has this signature.
    for (from, to) in [
        ("/audit/team/system/", "/audit/team/system/9"),
        ("/audit/team/system/", "/audit/team/other/"),
    ] {
        let forged = verify.replace(from, to);
        assert!(Project::new("").paste(&forged).says("401").code != 0);
    }

    browser.open(&format!("{}/repos/team/system/campaigns/2", gate.url));
    browser.shows("#commit", &head());
    browser.shows(".facts", &format!("campaign 1 on the commit {first}"));
}
