//! Flipped bits and truncated files.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::systems::{KV, Project};

#[test]
fn corruption_damages_one_file_of_one_node_and_only_on_request() {
    let project = Project::with_programs(KV);
    let ran = project
        .run("--set sync=false --profile blackouts --shrink 0 --fail-fast --seed 1")
        .exits(1)
        .json();
    let example = &ran["findings"][0]["scenario"];
    let step = |node, at, kind| {
        format!(
            "[[steps]]\nwhen = {{ kind = 'time', at = '{at}' }}\non = '{node}'\nfault = {{ kind = '{kind}' }}\nlasts = '1s'\n"
        )
    };
    let data = |kind| {
        project.scenario("one.toml", example, &step("n2", "1500ms", kind));
        let ran = project.faultgate("replay --json one.toml --until 2200ms").exits(0).json();
        let files = fs::read_dir(Path::new(ran["data"].as_str().unwrap()).join("n2")).unwrap();
        let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
        paths.sort();
        Vec::from_iter(paths.iter().flat_map(|path| fs::read(path).unwrap()))
    };
    let (whole, flipped) = (data("crash"), data("bit-flip"));
    let bits: u32 = whole.iter().zip(&flipped).map(|(a, b)| (a ^ b).count_ones()).sum();
    assert_eq!((bits, flipped.len()), (1, whole.len()));
    assert!(data("truncation").len() < whole.len());

    project.scenario(
        "two.toml",
        example,
        &(step("n2", "200ms", "bit-flip") + &step("n3", "1500ms", "truncation")),
    );
    project.faultgate("replay two.toml").says("step 1: bit flip on n2").says("step 2 did not fire");

    let search = || project.run("--seed 1 --search 40 --shrink 0 --corpus other").json();
    assert!(search()["scope"]["faults"].get("bit-flip").is_none());
    project.edit(
        "faultgate.toml",
        "per_scenario",
        "outside_model = ['bit-flip', 'truncation']\nper_scenario",
    );
    let ran = search();
    assert_eq!(ran["findings"], json!([]));
    let hazards = ran["hazards"].to_string();
    assert!(hazards.contains("(outside the crash model)"), "{hazards}");
}
