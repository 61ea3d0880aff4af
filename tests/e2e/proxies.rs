//! Faults between services: what a proxy does to their requests.

use std::fs;
use std::path::Path;

use crate::systems::{Project, breaking};

#[test]
fn a_retry_that_is_not_idempotent_is_found_under_each_fault_of_a_proxy() {
    let project = Project::new(include_str!("../systems/payments.toml"));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/systems/payments.py");
    fs::copy(script, project.path("payments.py")).unwrap();
    project.run("--seed 1 --estimate 8").exits(0);
    let ran = project.run("--seed 1 --set idempotent=false --estimate 20 --shrink 0 --fail-fast");
    let findings = ran.exits(1).json()["findings"].take();
    let example = &breaking(&findings, "stream_intact")["scenario"];

    // A request that the ledger never saw is safe to repeat.
    for (fault, message, code) in [
        ("kind = 'request-failure'", "POST /charges", 0),
        ("kind = 'request-reset'", "POST /charges", 0),
        ("kind = 'request-failure'", "POST /charges.reply", 1),
        ("kind = 'request-reset'", "POST /charges.reply", 1),
        ("kind = 'message-duplicate'", "POST /charges", 1),
        ("kind = 'message-delay', by = '1.5s'", "POST /charges.reply", 1),
    ] {
        let step = format!(
            "[[steps]]\nwhen = {{ kind = 'time', at = '1s' }}\non = 'n2'\nfault = {{ {fault} }}\n\
             lasts = '1s'\nonly = {{ message = '{message}', count = 1 }}"
        );
        project.scenario("one.toml", example, &step);
        let ran = project.faultgate("replay one.toml").exits(code);
        ran.says(if code == 0 { "every invariant holds" } else { "twice" });
        project.edit("one.toml", "idempotent = false", "idempotent = true");
        project.faultgate("replay one.toml").exits(0);
    }
    project.edit("one.toml", "proxied = true", "");
    project.scenario("two.toml", &"one.toml".into(), "[[steps]]\nwhen = { kind = 'time', at = '1s' }\non = 'n2'\nfault = { kind = 'request-reset' }\nlasts = '1s'");
    project.faultgate("replay two.toml").exits(2).says("needs a framer with `proxied`");
}
