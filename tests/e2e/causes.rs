//! From a finding to its cause: `explain`, further causes of one symptom, and `git bisect`.

use serde_json::Value;

use crate::browser::Browser;
use crate::systems::{KV, Project, losing};

#[test]
fn explain_names_the_step_and_the_file_that_lost_a_write() {
    let script = "echo \"<marquee>\" | tee \"<marquee>\"; exec kv \"$@\"";
    let project = Project::with_script(script);
    let ran =
        project.run("--seed 1 --set sync=false --profile blackouts --fail-fast").exits(1).json();
    let finding = losing(&ran["findings"]);
    let harmless = "[[steps]]\nwhen = { kind = 'time', at = '200ms' }\non = 'n3'\nfault = { kind = 'pause' }\nlasts = '50ms'\n";
    let blackout = "[[steps]]\nwhen = { kind = 'time', at = '2s' }\non = 'n1'\nfault = { kind = 'blackout' }\nlasts = '300ms'\n";
    // It takes luck for every node to lose the same write.
    let mut times = (2_000..2_800).step_by(50);
    assert!(times.any(|millis| {
        let blackout = blackout.replace("'2s'", &format!("'{millis}ms'"));
        let steps = format!("{harmless}{blackout}{}", harmless.replace("200ms", "2900ms"));
        project.scenario("two.toml", &finding["scenario"], &steps);
        project.faultgate("replay two.toml").stdout.contains("lost write")
    }));
    let why = project
        .faultgate("explain two.toml --invariant no_lost_write --json --out why.html")
        .exits(0)
        .json();
    assert_eq!(why["step"][0], 2, "{why:#}");
    assert!(why["faults"][0]["nodes"][0] == "n3" && why["events"][0]["at"].is_string(), "{why:#}");
    let jump = why["jump"].as_u64().unwrap() as usize;
    assert_eq!(why["instants"][jump]["broke"], 0);
    assert!(why["scenarios"].as_u64() <= Some(40) && why["difference"].is_object(), "{why:#}");
    let changes =
        why["crashes"].as_array().unwrap().iter().flat_map(|it| it["unsynced"].as_array().unwrap());
    let is_lost_log =
        |it: &&Value| it["is_lost"] == true && it["what"].as_str().unwrap().starts_with("bytes");
    let lost = Vec::from_iter(changes.filter(is_lost_log));
    assert!(
        lost.iter().any(|it| it["file"] == "/data/log"
            && it["site"].as_str().is_some_and(|it| it.contains("main"))),
        "{why:#}"
    );
    project.faultgate("explain two.toml --out why.html").exits(2).says("why.html exists");
    project.faultgate("explain two.toml --invariant no_crash").exits(2).says("nothing to explain");

    let browser = Browser::start();
    browser.open(&format!("file://{}", project.path("why.html").display()));
    browser.shows(".explanation", "The break is decided at step 2");
    browser.shows(".explanation", "/data/<marquee>");
    browser.inspect("explanation");
    browser.open(&format!("file://{}", project.path("faultgate-out/report.html").display()));
    browser.shows("#break-1 .explanation", "LOST: /data/log");
    browser.inspect("explained-report");
}

#[test]
fn one_symptom_under_two_kinds_of_fault_has_two_causes() {
    let project = Project::with_programs(KV);
    let profile = "[faults.profiles.two]\nfamilies = ['process']\nexcept = ['blackout', 'power-loss', 'restart', 'wipe']\nshortest = '600ms'\n[workload]";
    project.edit("faultgate.toml", "[workload]", profile);
    let ran = project
        .run("--seed 1 --set bug=abort --profile two --estimate 24 --cover 0")
        .exits(1)
        .json();
    let finding = crate::systems::breaking(&ran["findings"], "no_crash");
    let causes = finding["causes"].as_array().unwrap();
    assert_eq!(causes.len(), 1, "{finding:#}");
    let both = format!("{} {}", finding["sentence"], causes[0]["sentence"]);
    assert!(both.contains("crash on") && both.contains("pause on"), "{both}");
    assert!(causes[0]["count"].as_u64() < finding["count"].as_u64());
    project
        .faultgate(&format!("replay {}", causes[0]["shrunk"].as_str().unwrap()))
        .exits(1)
        .says("as recorded");
    assert!(project.read("faultgate-out/report.html").contains("Another cause"));
    project.verify("").exits(0);
}

#[test]
fn a_node_that_exits_does_not_hide_one_that_hangs_after_the_same_fault() {
    let project = Project::with_programs(KV);
    project.edit("faultgate.toml", "per_scenario = 3", "per_scenario = 1");
    let args = "--seed 1 --set bug=exits-or-hangs --profile crashes --estimate 8 --cover 0";
    let ran = project.run(&format!("{args} --shrink 16")).exits(1).json();
    let finding = crate::systems::breaking(&ran["findings"], "converges");
    assert_eq!(finding["causes"].as_array().unwrap().len(), 1, "{finding:#}");
}

#[test]
fn a_green_report_says_what_was_tested_and_what_was_not() {
    let project = Project::with_programs(KV);
    let fired =
        project.run("--seed 1 --profile crashes").exits(0).json()["scope"]["faults"]["crash"]
            .take();
    let browser = Browser::start();
    let report = format!("file://{}", project.path("faultgate-out/report.html").display());
    browser.open(&report);
    for text in [
        "3 nodes",
        "by 2 clients",
        "sync=true",
        &format!("{fired} × crash"),
        "linearizable\theld in",
        "left out: network",
    ] {
        browser.shows("#tested", text);
    }
    browser.inspect("green-report");

    project.edit("faultgate.toml", "linearizable = {}\nno_lost_write = {}\n", "");
    project.run("--seed 1 --profile crashes").exits(0);
    let unchecked = "does not declare them: linearizable, no_lost_write";
    browser.open(&report);
    browser.shows("#tested", unchecked);
    project.verify("").exits(0).says(unchecked).says("faults that fired: ");
}

#[test]
fn the_manuals_recipe_bisects_to_the_commit_that_brought_a_bug() {
    let project = Project::with_programs(KV);
    // The bug is compiled in, so each commit has another binary.
    project.write("first.c", "#include <unistd.h>\nint main(int n, char **words) { words[n - 2] = \"--bug=none\"; return execv(\"/app/kv\", words); }\n");
    project.edit("faultgate.toml", "binaries = [", "binaries = [\"first\", ");
    project.edit("faultgate.toml", "start = [\"kv\"", "start = [\"first\"");
    let commit = "git -c user.name=test -c user.email=test@example.invalid commit -qam";
    project.shell(&format!(
        "git init -q; git add first.c; {commit} good; git tag good; echo >>first.c; {commit} harmless
         sed -i s/=none/=abort/ first.c; {commit} culprit; echo oops >>first.c; {commit} broken
         sed -i /oops/d first.c; {commit} mended; echo '// x' >>first.c; {commit} later; gcc -static -o first first.c"
    ));
    let ran = project
        .run("--seed 1 --profile crashes --estimate 12 --fail-fast --shrink 8")
        .exits(1)
        .json();
    let shrunk = ran["findings"][0]["shrunk"].as_str().unwrap();
    let manual = include_str!("../../docs/guide/causes.md");
    let recipe = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let script = (recipe.replace("faultgate-out/scenarios/estimate-7/shrunk.toml", shrunk))
        .replace("cargo build --release", "gcc -static -o first first.c")
        .replace("target/release", ".")
        .replace("v1.4.0", "good");
    project.paste(&script).exits(0).says("is the first bad commit").says("    culprit");
}
