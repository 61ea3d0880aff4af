//! The service's pages and the report, in a real browser.

use serde_json::{Value, json};

use super::{Gate, http, kv};
use crate::browser::{Browser, END, ENTER};
use crate::origin::with_bug;
use crate::systems::Project;

const HOSTILE: &str = "</script><marquee>*hi*";

/// With no runner, so that a campaign waits.
fn serve(world: &Project) -> Gate {
    let repository = format!("git = {:?}\npolicy = 'policy.toml'", world.path("origin"));
    world.write("service.toml", &format!("jobs = 0\n[repository.'team/system']\n{repository}"));
    Gate::start(world, "--config service.toml")
}

#[test]
fn a_browser_starts_pauses_and_resumes_a_campaign_and_replays_its_finding() {
    let world = kv();
    // The nodes print this value, and it is in the map.
    world.edit(
        "origin/faultgate.toml",
        "[config.sync]",
        &format!("[config.note]\nship = ['{HOSTILE}']\n[config.sync]"),
    );
    world.edit(
        "origin/faultgate.toml",
        "start = [\"kv\",",
        "mounts = ['/usr']\nstart = ['sh', '-c', 'echo \"$@\"; exec kv \"$@\"', 'sh',",
    );
    world.push("main", &with_bug("stale-read"));
    let (gate, browser) = (serve(&world), Browser::start());

    browser.open(&format!("{}/repos/team/system", gate.url));
    browser.inspect("sign-in");
    browser.keys("[name=token]", &format!("{}{ENTER}", gate.admin));
    browser.keys("[name=arguments]", "--shrink=2\n--cover=0\n--search=6");
    browser.keys("#start", ENTER);
    browser.shows("#standing", "running");
    browser.keys("#pause", ENTER);
    browser.shows("#standing", "paused");
    browser.inspect("paused");
    browser.keys("#resume", ENTER);
    browser.shows("#standing", "running");
    let _runner = gate.runner(&world, "one", &gate.token("one", &["runner"], "*"));
    browser.shows("#standing", "✗ block");
    browser.inspect("campaign");
    let campaign = browser.script("return location.href");

    browser.click("#timeline-1");
    browser.shows("#break-1 h2", "stale read");
    browser.shows("#break-1 .lanes", "leader");
    browser.shows("#break-1 table", "read");
    browser.shows(".map", HOSTILE);
    browser.shows("#break-1 .feed", HOSTILE);
    let until = "return document.querySelector('[data-until]').innerText";
    let at_the_break = browser.script(until);
    browser.keys("#break-1 input", END);
    assert_ne!(browser.script(until), at_the_break);
    browser.keys("#break-1 [data-go]", ENTER);
    assert_eq!(browser.script(until), at_the_break);
    browser.inspect("report");

    browser.open(campaign.as_str().unwrap());
    browser.keys("#replay-1", ENTER);
    browser.shows("#outcome", "exactly as recorded");
    browser.inspect("replay");

    world
        .faultgate("config sign origin/faultgate.toml --approval x --key gate.key --out a.json")
        .exits(0);
    world
        .faultgate(&format!(
            "config attest kv --node n2 --set sync={HOSTILE} --key gate.key --out b.json"
        ))
        .exits(0);
    for file in ["a.json", "b.json"] {
        gate.ok("POST ~/statements", serde_json::from_str(&world.read(file)).unwrap());
    }
    gate.ok("POST ~/campaigns", json!({ "campaign": "none", "line": format!("branch/{HOSTILE}") }));
    for (path, text) in
        [("", HOSTILE), ("/trends", "stale read"), ("/drift", HOSTILE), ("/log", "faultgate/")]
    {
        browser.open(&format!("{}/repos/team/system{path}", gate.url));
        browser.shows("main", text);
        browser.inspect(&format!("repository{}", path.replace('/', "-")));
    }
    browser.open(&gate.url);
    browser.shows("main", "team/system");
    browser.inspect("home");
    browser.keys("header button", ENTER);
    browser.shows("h1", "Sign in");
}

#[test]
fn a_form_needs_its_session_its_seal_its_site_and_the_tokens_rights() {
    let world = kv();
    let gate = serve(&world);
    let visit = |who: &str, line: &str, more: &[&str]| {
        let (jar, (method, path)) = (world.path(who), line.split_once(' ').unwrap());
        let jar = jar.to_str().unwrap();
        let (status, page) =
            http(method, &format!("{}{path}", gate.url), &[&["-b", jar, "-c", jar], more].concat());
        (status, page.as_str().unwrap_or_default().replace("&#x2f;", "/"))
    };
    let between = |page: &str, from: &str| {
        page.split_once(from).unwrap().1.split('"').next().unwrap().to_owned()
    };
    let sign_in = |who: &str, scopes: &[&str], repository: &str| {
        let token = format!("token={}", gate.token(who, scopes, repository));
        assert_eq!(
            visit(who, "POST /sign-in", &["-d", &token, "-H", "Sec-Fetch-Site: cross-site"]).0,
            403
        );
        assert_eq!(visit(who, "POST /sign-in", &["-d", &token]).0, 303);
        between(&visit(who, "GET /", &[]).1, "name=\"seal\" value=\"")
    };
    assert_eq!(visit("nobody", "POST /sign-in", &["-d", "token=guess"]).0, 403);
    for page in
        ["/", "/repos/team/system", "/repos/team/system/log", "/repos/team/system/campaigns/1"]
    {
        assert_eq!(visit("nobody", &format!("GET {page}"), &[]), (303, String::new()));
    }

    let (reader, neighbour, own) = (
        sign_in("reader", &["read"], "*"),
        sign_in("neighbour", &["read", "run"], "team/other"),
        sign_in("own", &["read", "run"], "team/system"),
    );
    let start = |who: &str, seal: &str, site: &str| {
        let form = format!("repository=team/system&branch=main&seal={seal}");
        visit(who, "POST /start", &["-d", &form, "-H", &format!("Sec-Fetch-Site: {site}")]).0
    };
    for (who, seal, site) in [
        ("reader", &*reader, "same-origin"),
        ("neighbour", &neighbour, "same-origin"),
        ("own", "", "same-origin"),
        ("own", &reader, "same-origin"),
        ("own", &own, "same-site"),
    ] {
        assert_eq!(start(who, seal, site), 403, "{who} with {seal} from {site}");
    }
    assert_eq!(gate.get("~/campaigns")["campaigns"], json!([]));
    assert_eq!(start("own", &own, "same-origin"), 303);
    assert_eq!(visit("neighbour", "GET /repos/team/system/campaigns/1", &[]).0, 403);
    assert!(!visit("neighbour", "GET /", &[]).1.contains("team/system"));
    let cancel = "POST /repos/team/system/campaigns/1/cancel";
    assert_eq!(visit("own", cancel, &["-d", &format!("seal={own}")]).0, 303);
    gate.reaches(1, "cancelled");

    let badge = between(&visit("own", "GET /repos/team/system", &[]).1, "<img src=\"");
    assert!(visit("nobody", &format!("GET {badge}"), &[]).1.contains(">untested<"));
    // A campaign that cannot even be planned is no pass.
    gate.ok("POST ~/campaigns", json!({ "line": "branch/main" }));
    gate.reaches(2, "done");
    assert!(visit("nobody", &format!("GET {badge}"), &[]).1.contains(">undecided<"));
    assert_eq!(visit("own", "GET /repos/team/system/log", &[]).0, 200);
    gate.ok("DELETE /api/v1/tokens/own", Value::Null);
    assert_eq!(visit("own", "GET /", &[]).0, 303);
}
