//! Tests that load campaign files, and that check the errors for bad ones.

use std::fs;

use faultgate_corpus::campaign::{InvariantName, Value};
use faultgate_corpus::fault::{Family, FaultKind};
use faultgate_corpus::scenario::Scenario;
use faultgate_corpus::scenario_file::{SCENARIO_VERSION, ScenarioFile};
use faultgate_corpus::{Seed, VirtualTime};

use super::*;
use faultgate_targets::TARGETS;

const KV: &str = r#"[system]
name = "kv"
nodes = 3
binaries = ["kv"]
start = ["kv", "--sync={{ config.sync }}"]

[config.sync]
ship = [true]
probe = [false]

[faults]
families = ["process", "network"]
profiles.slow = { longest = "9s" }

[workload]
command = ["kv", "client"]
alternatives.crowd = { clients = 20 }

[invariants]
linearizable = {}

[blast]
memory = "1GiB"
disk = "1GiB"
processes = 64
wall_per_scenario = "60s"
"#;

/// Loads the first of `files`. Errors name files without their directory.
pub(super) fn load_files(files: &[(&str, &str)], overrides: &Overrides) -> Result<Loaded, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut loaded = load(dir.path().join(files[0].0).to_str(), overrides)
        .map_err(|error| error.to_string().replace(&format!("{}/", dir.path().display()), ""))?;
    loaded.bin = loaded.bin.map(|bin| bin.strip_prefix(dir.path()).unwrap().into());
    Ok(loaded)
}

fn child(text: &str) -> Result<Loaded, String> {
    let text = format!("extends = \"kv.toml\"\n{text}");
    load_files(&[("a.toml", &text), ("kv.toml", KV)], &Overrides::default())
}

fn overridden(set: &[(&str, &str)], profile: Option<&str>) -> Overrides {
    let set = set.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
    Overrides { set, profile: profile.map(Into::into) }
}

#[track_caller]
fn refused(result: Result<Loaded, String>, place: &str, cause: &str) {
    let error = result.expect_err(cause);
    let first = error.lines().next().unwrap();
    assert!(first.starts_with(place) && first.contains(cause), "no {place} {cause} in {error}");
}

#[test]
fn a_framer_has_to_say_how_messages_are_found() {
    for (keys, cause) in [
        ("framing = 'lines'", "did you mean `line`"),
        ("framing = 'line', typ.pattern = '(.)'", "did you mean `type`"),
        ("framing = 'line', prefix.width = 4", "line takes no `prefix`"),
        ("framing = 'line', type.field = 1", "a line needs a `pattern`"),
        ("framing = 'line', type.pattern = 'x'", "exactly one group"),
        ("framing = 'line', term.pattern = '(x'", "not a regular expression"),
        ("framing = 'length-prefixed'", "say how wide"),
        ("framing = 'length-prefixed', prefix.width = 9", "9 is not from 1 to 8"),
        ("framing = 'grpc', term.offset = 2", "`offset` and `width`"),
        ("framing = 'grpc', term = { field = 1, inside = [0] }", "0 is not from 1"),
        ("framing = 'etcd-raft', term.field = 4", "etcd-raft takes no `term`"),
        ("framing = 'line' }, { port = 7, framing = 'grpc'", "port 7 already has a framer"),
    ] {
        refused(child(&format!("observe.framer = [{{ port = 7, {keys} }}]")), "a.toml:2", cause);
    }
    refused(child("faults.outside_model = ['crash']"), "a.toml:2", "within the crash model");
    refused(child("faults.outside_model = ['rewrite-term']"), "a.toml:2", "where the `term` is");
}

#[test]
fn message_faults_need_a_peer_and_rewriting_needs_consent() {
    let etcd = |text: &str| {
        let text = format!("extends = 'etcd'\n{text}");
        load_files(&[("a.toml", &text)], &Overrides::default()).unwrap().campaign
    };
    assert!(!etcd("system.nodes = 1").faults.families.contains(&Family::Message));
    let (plain, asked) = (etcd(""), etcd("faults.outside_model = ['rewrite-term']"));
    assert!(plain.fault_kinds().contains(&FaultKind::MessageDrop));
    assert_eq!([plain.search_kinds(), asked.fault_kinds()], [0, 1].map(|_| plain.fault_kinds()));
    assert_eq!(asked.search_kinds(), [plain.fault_kinds(), vec![FaultKind::RewriteTerm]].concat());
}

#[test]
fn every_target_is_shipped_valid_and_survives_a_scenario_file() {
    assert!(is_shipped("etcd") && !is_shipped("Cargo"));
    for &(name, _) in TARGETS {
        let Loaded { campaign, bin, .. } = load(Some(name), &Overrides::default()).unwrap();
        assert_eq!((campaign.system.name.as_str(), bin), (name, None));
        let scenario = Scenario::new(Seed(1), campaign.baseline(), vec![]);
        let file = ScenarioFile {
            version: SCENARIO_VERSION,
            scenario,
            expected: None,
            subjects: vec![],
            campaign,
        };
        assert_eq!(ScenarioFile::parse(name, &file.to_toml()).unwrap(), file);
    }
}

#[test]
fn tables_merge_and_arrays_replace() {
    let text = "system.nodes = 5\nfaults.families = ['disk']\nconfig.sync.ship = [false, true]\n\
                invariants = { linearizable = false, no_crash = {} }";
    let campaign = child(text).unwrap().campaign;
    assert_eq!((campaign.system.nodes, campaign.system.name.as_str()), (5, "kv"));
    assert_eq!(campaign.faults.families, [Family::Disk].into());
    assert_eq!(campaign.config["sync"].ship, [Value::Bool(false), Value::Bool(true)]);
    assert_eq!(campaign.config["sync"].probe, []);
    assert_eq!(campaign.invariants.into_keys().collect::<Vec<_>>(), [InvariantName::NoCrash]);
    assert!(
        child("config.sync = false\nsystem.start = ['kv']").unwrap().campaign.config.is_empty()
    );
}

#[test]
fn the_digest_ignores_directories_and_line_ends() {
    let none = Overrides::default();
    let plain = load_files(&[("kv.toml", KV)], &none).unwrap();
    let windows = format!("\u{feff}{}", KV.replace('\n', "\r\n"));
    let chain = |text| load_files(&[("ci/a.toml", text), ("kv.toml", &windows)], &none).unwrap();
    let inherits = chain("extends = '../kv.toml'");
    let moves = chain("extends = '../kv.toml'\nsystem.bin = 'out'");
    assert_eq!(inherits.campaign.digest(), plain.campaign.digest());
    assert_eq!(moves.campaign.digest(), plain.campaign.digest());
    let bins = [plain.bin, inherits.bin, moves.bin].map(Option::unwrap);
    assert_eq!(bins, ["", "ci/..", "ci/out"].map(PathBuf::from));

    let packaged = "extends = 'b.toml'\nsystem.packages = [{ conda = 'etcd=3.4.7' }]";
    let files = [("a.toml", packaged), ("b.toml", "extends = 'etcd'\nsystem.bin = 'out'")];
    assert_eq!(load_files(&files, &none).unwrap().bin, None);
    assert_eq!(load_files(&files[1..], &none).unwrap().bin, Some("out".into()));
}

#[test]
fn a_chain_is_finite_and_its_errors_name_the_right_file() {
    let none = Overrides::default();
    let cycle = [("a.toml", "extends = 'b.toml'"), ("b.toml", "\nextends = './a.toml'")];
    refused(load_files(&cycle, &none), "b.toml:2:", "cycle");
    let long: Vec<_> =
        (0..9).map(|n| (format!("{n}.toml"), format!("extends = '{}.toml'", n + 1))).collect();
    let long: Vec<_> = long.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    refused(load_files(&long, &none), "7.toml:1:", "at most 8 files");
    refused(
        load_files(&[("a.toml", "extends = 'ectd'")], &none),
        "a.toml:1:",
        "did you mean `etcd`",
    );
    refused(load_files(&[("a.toml", "extends = ''")], &none), "a.toml:1:", "is empty");
    refused(child("config.sync = false"), "kv.toml:5:", "undefined value");
    let typo = KV.replace("probe", "prob");
    let files = [("a.toml", "extends = 'kv.toml'"), ("kv.toml", &typo)];
    refused(load_files(&files, &none), "kv.toml:9:", "did you mean `probe`");
}

#[test]
fn missing_sections_are_named_plainly() {
    let without =
        |from: &str| load_files(&[("a.toml", &KV.replace(from, ""))], &Overrides::default());
    refused(without("[invariants]\nlinearizable = {}"), "a.toml: ", "there are no [invariants]");
    refused(without("linearizable = {}"), "a.toml:19:", "there are no [invariants]");
    refused(without(&KV[KV.find("[blast]").unwrap()..]), "a.toml: ", "there is no [blast]");
    refused(without("disk = \"1GiB\""), "a.toml:22:", "missing key `disk`");
}

#[test]
fn each_mistake_is_refused_at_its_line() {
    for (line, cause) in [
        ("version = 2", "reads version 1, not 2"),
        ("extend = 'etcd'", "did you mean `extends`"),
        ("system.bim = 'out'", "did you mean `bin`"),
        ("system.name = ''", "one short line"),
        ("system.nodes = 0", "0 is not from 1 to 32"),
        ("system.nodes = 33", "33 is not from 1 to 32"),
        ("system.binaries = []", "at least one"),
        ("system.binaries = ['../kv']", "without a directory"),
        ("system.binaries = ['kv', 'lib']", "is taken"),
        ("system.files.'a/b' = ''", "without a directory"),
        ("system.env.'A=B' = ''", "not a variable's name"),
        ("system.packages = [{ debian = '-oDir=/' }]", "not NAME or NAME=VERSION"),
        ("system.mounts = ['usr']", "not an absolute path"),
        ("system.mounts = ['/']", "home directory"),
        ("system.mounts = ['/proc/sys']", "their own /proc"),
        ("system.mounts = ['/no/such/directory']", "cannot be mounted"),
        ("system.start = []", "names no program"),
        ("system.start = ['kw', '{{ config.sync }}']", "did you mean `kv`"),
        ("system.env.A = '{{ nodes[index] }}'", "undefined value"),
        ("system.env.A = '{{ 1 if config.sync else oops }}'", "(with sync = false)"),
        ("system.rejoin = ['kv', '{{ node']", "syntax error"),
        ("system.rescue = { after = '1s', unless = 'n1' }", "names a node"),
        ("system.rescue = { after = '1s', unless = ['leader', 'n1'] }", "names a node"),
        ("system.rescue = { after = '1s', unless = 'leader' }", "nothing observes"),
        ("system.env.A = '{{ oops if rescued }}'", "undefined value"),
        ("system.roles.a.nodes = ['n4']", "no n4 among 3"),
        ("system.roles.n1.nodes = ['n1']", "names a node"),
        (
            "system.roles = { a = { nodes = ['n1'], start = ['kv'] }, b = { nodes = ['n1'], start = ['kv'] } }",
            "already has",
        ),
        ("config.sync.ship = []", "needs a value"),
        ("config.sync.ship = [1, '1']", "appears twice"),
        ("config.sync.ship = [nan]", "finite"),
        ("config.sync.ship = [18446744073709551615]", "too large"),
        ("config.sync.ship = true", "expected an array"),
        ("config.sync.probe = [true]", "appears twice"),
        ("config.sync.witness = '(a'", "unclosed group"),
        ("config.sync.witness = 'a*'", "even an empty line"),
        ("config.snyc = false", "did you mean `sync`"),
        ("config.workload.ship = [1]", "choose another"),
        ("config.cache.ship = [1, 2]", "1 and 2 start every node alike"),
        ("config.cache.ship = [1]", "reaches no node"),
        ("config.cache.ship = [1, 2]\nsystem.flag = '--{{ name }}'", "start every node alike"),
        ("config.n.ship = [0, 1, 2]\nsystem.env.A = '{{ config.n > 0 }}'", "1 and 2 start"),
        ("faults.families = []", "at least one family"),
        ("faults.families = ['message']", "message faults need a framer"),
        (
            "faults.families = ['clock']\nfaults.except = ['clock-skew', 'clock-jump', 'clock-drift']",
            "no clock fault",
        ),
        ("faults.per_scenario = 0", "not from 1 to 64"),
        ("faults.per_searched_scenario = 65", "not from 1 to 64"),
        ("faults.max_down = 4", "not from 0 to 3"),
        ("faults.shortest = '6s'", "less than shortest"),
        ("faults.roles = ['leader']", "nothing observes"),
        ("faults.profiles.unused.famlies = []", "did you mean `families`"),
        ("faults.profiles.unused = 1", "expected a table"),
        ("workload.clients = 0", "not from 1 to 64"),
        ("workload.operations = 4", "not from 5 to"),
        ("workload.duration = 20", "needs its unit"),
        ("workload.min_acknowledged = 0", "not from 1 to 400"),
        ("workload.min_acknowledged = 401", "not from 1 to 400"),
        ("workload.command = []", "names no program"),
        ("workload.alternatives.unused.client = 1", "did you mean `clients`"),
        ("workload.alternatives.unused.clients = 0", "not from 1 to 64"),
        ("workload.alternatives.unused.command = ['kw']", "did you mean `kv`"),
        ("workload.alternatives.unused.name = 'other'", "its key is its name"),
        ("workload.alternatives.default.clients = 1", "the main workload has this name"),
        ("workloads.unused.command = ['kv']", "[workload.alternatives.NAME]"),
        ("system.roles.any.nodes = ['n1']", "means any node"),
        ("faults.roles = ['any']", "means any node"),
        ("observe.weights.'snapshot *' = 1001", "not from 0 to 1000"),
        ("observe.weights.'' = 1", "one line of 1 to 400"),
        ("observe.status = ['leader']", "needs a group"),
        ("observe.status = ['(?<trem>1)']", "did you mean `term`"),
        ("observe.panic = ['[']", "not a regular expression"),
        ("observe.not_panic = ['[']", "not a regular expression"),
        ("observe.gives_up = ['[']", "not a regular expression"),
        ("observe.cause = ['[']", "not a regular expression"),
        ("observe.reacts_within = '16s'", "not from 1s to 15s"),
        ("observe.stops_within = '0s'", "not from 1s to"),
        ("invariants.linearisable = {}", "did you mean `linearizable`"),
        ("invariants.linearizable = true", "expected a table"),
        ("invariants.linearizable = false", "there are no [invariants]"),
        ("invariants.linearizable.model = 'queue'", "queue"),
        ("invariants.linearizable.within = '1s'", "only `converges`"),
        ("invariants.linearizable.budget = 0", "no budget"),
        ("invariants.linearizable.tolerates = []", "name a kind"),
        ("invariants.linearizable.tolerates = ['io-error']", "no break could block"),
        ("invariants.no_crash.model = 'key-value'", "only `linearizable`"),
        ("invariants.converges = {}", "say how soon"),
        ("invariants.monotonic_commit = {}", "nothing observes"),
        (
            "invariants.single_leader = {}\nobserve.status = ['(?<role>a)', '(?<term>1)']",
            "role and term",
        ),
        ("blast.memory = '0B'", "bound of zero"),
    ] {
        refused(child(line), "a.toml:2:", cause);
    }
}

#[test]
fn sound_campaigns_pass() {
    for text in [
        "config.reads = { ship = ['a', 'b'], of = 'workload' }",
        "config.mode.ship = ['safe']\nsystem.env.A = '{{ config.mode == \"fast\" }}'",
        "config.fast.ship = [false]\nsystem.flag = '{{ \"--\" ~ name if value }}'",
        "config.n.ship = [1, 2]\nsystem.files.a = '{{ config.n if not config.sync }}'",
        "faults.roles = ['store']\nsystem.roles.store.nodes = ['n2', 'n3']",
        "invariants.single_leader = {}\nobserve.status = ['(?<role>leader) (?<term>1)']",
        "invariants.linearizable.model = 'cas-register'",
        "system.mounts = ['/usr']\nworkload.command = ['/usr/bin/python3', '/app/kv']",
        "system.rejoin = []",
        "observe.weights = { 'snapshot *' = 1000, tick = 0 }",
        "invariants.assertions.tolerates = ['crash']",
        "system.name = 'Clé Store 2'",
    ] {
        assert_eq!(child(text).err(), None, "{text}");
    }
}

#[test]
fn set_pins_a_value_of_the_declared_type() {
    let etcd = |set: &[_]| load(Some("etcd"), &overridden(set, None)).map_err(|e| e.to_string());
    let set = [("unsafe-no-fsync", "true"), ("heartbeat-interval", "70"), ("log-level", "1")];
    let config = etcd(&set).unwrap().campaign.config;
    assert_eq!(config["unsafe-no-fsync"].ship, [Value::Bool(true)]);
    assert_eq!(config["unsafe-no-fsync"].probe, []);
    assert_eq!(config["heartbeat-interval"].ship, [Value::Integer(70)]);
    assert_eq!(config["log-level"].ship, [Value::Text("1".into())]);
    refused(etcd(&[("prevote", "true")]), "--set prevote=true:", "did you mean `pre-vote`");
    refused(etcd(&[("pre-vote", "yes")]), "--set pre-vote=yes:", "true or false");
    refused(etcd(&[("pre-vote", "true"), ("pre-vote", "false")]), "--set", "also set to false");
}

#[test]
fn a_stated_limit_on_steps_also_holds_for_the_search() {
    let limits = |text: &str| {
        let text = format!("extends = 'etcd'\n{text}");
        let faults =
            load_files(&[("a.toml", &text)], &Overrides::default()).unwrap().campaign.faults;
        (faults.per_scenario, faults.per_searched_scenario)
    };
    assert_eq!(limits(""), (6, Some(12)));
    assert_eq!(limits("faults.per_scenario = 1"), (1, None));
    assert_eq!(limits("faults = { per_scenario = 2, per_searched_scenario = 9 }"), (2, Some(9)));
}

#[test]
fn profiles_and_alternatives_override_their_sections() {
    let kv = |set: &[_], profile| load_files(&[("kv.toml", KV)], &overridden(set, profile));
    let plain = kv(&[], None).unwrap().campaign;
    let chosen = kv(&[("workload", "crowd")], Some("slow")).unwrap().campaign;
    assert_eq!(
        chosen.faults,
        Faults { longest: VirtualTime::from_secs(9), tail: None, ..plain.faults.clone() }
    );
    assert_eq!(
        chosen.workload,
        Workload { name: "crowd".into(), clients: 20, ..plain.workload.clone() }
    );
    assert_eq!(plain.workloads, [("crowd".into(), chosen.workload)].into());
    assert_eq!(chosen.workloads, [].into());
    assert_eq!(
        kv(&[("workload", "default")], None).unwrap().campaign,
        Campaign { workloads: [].into(), ..plain }
    );
    assert_eq!(
        kv(&[], Some("network")).unwrap().campaign.faults.families,
        [Family::Network].into()
    );
    refused(kv(&[], Some("slwo")), "--profile slwo:", "did you mean `slow`");
    refused(kv(&[("workload", "crow")], None), "--set workload=crow:", "did you mean `crowd`");

    let text =
        KV.replace("profiles", "except = ['clock-skew', 'clock-jump', 'clock-drift']\nprofiles");
    let result = load_files(&[("kv.toml", &text)], &overridden(&[], Some("clock")));
    refused(result, "--profile clock:", "no clock fault");
}
