//! Looking into a node at an instant of a replay.

use crate::systems::{KV, Project};

#[test]
fn a_shell_and_gdb_see_a_node_at_an_instant() {
    let project = Project::with_programs(KV);
    let ran = project
        .run("--seed 1 --set sync=false --profile blackouts --shrink 0 --fail-fast")
        .exits(1)
        .json();
    let finding = &ran["findings"][0];
    let replay = format!("faultgate replay {}", finding["scenario"].as_str().unwrap());

    project.shell("mkdir tools; cp kv-client tools/client");
    let ask = "hostname; ls /data; FAULTGATE_PHASE=ready FAULTGATE_CLIENT=0 FAULTGATE_OPERATIONS=1 FAULTGATE_DURATION_MS=1 client && echo serves";
    let shell = format!("echo '{ask}' | {replay} --until 120ms --shell n2 --tools tools");
    project
        .paste(&shell)
        .exits(0)
        .says("n2\n")
        .says("log\n")
        .says("serves\n")
        .says("the cluster was stopped");
    // What a shell does stays in its own run, which can go on to its end.
    let resumed = format!("echo 'echo looked' | {replay} --until 120ms --shell n2 --resume");
    project.paste(&resumed).says("looked\n").says("operations were acknowledged");
    project.replays(finding);

    let stopped =
        project.paste(&format!("{replay} --until 120ms --core n1 --json")).exits(0).json();
    let gdb = format!("{} -batch -ex backtrace", stopped["gdb"].as_str().unwrap());
    project.paste(&gdb).exits(0).says(" in main (");

    project.paste(&format!("{replay} --until 1h --core n1")).exits(2).says("the scenario ends at");
    project.paste(&format!("{replay} --until 1s --shell n4")).exits(2).says("no n4 among 3 nodes");
    project
        .paste(&format!("{replay} --until 1s --shell n1 --tools ."))
        .exits(2)
        .says("would show guests the key");
}
