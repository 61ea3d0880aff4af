//! The report and the service's pages. Each is one file of HTML, in which every value is escaped.

mod chart;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
pub use minijinja::{Value, context};
use sha2::{Digest, Sha256};

pub use self::chart::{Chart, Series, tick};

const SCRIPT: &str = include_str!("../templates/page.js");

macro_rules! templates {
    ($($name:literal)+) => {
        [$(($name, include_str!(concat!("../templates/", $name)))),+]
    };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut all = Environment::new();
    all.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    all.set_auto_escape_callback(|_| AutoEscape::Html);
    all.set_trim_blocks(true);
    all.set_lstrip_blocks(true);
    for (name, text) in templates! {
        "layout.html" "parts.html" "report.html" "finding.html" "badge.svg"
        "service/frame.html" "service/parts.html" "service/sign-in.html" "service/home.html" "service/repository.html"
        "service/campaign.html" "service/replay.html" "service/trends.html" "service/drift.html"
        "service/log.html" "service/error.html"
    } {
        all.add_template(name, text).expect("the templates are tested");
    }
    all.add_global("style", Value::from_safe_string(include_str!("../templates/page.css").into()));
    all.add_global("script", Value::from_safe_string(SCRIPT.into()));
    all.add_global("content_policy", content_policy());
    all.add_filter("percent", percent);
    all.add_filter("span", span);
    all.add_filter("time", time);
    all
});

/// # Panics
/// If `values` lacks one that the template shows.
pub fn render(name: &str, values: Value) -> String {
    let page = TEMPLATES.get_template(name).and_then(|template| template.render(values));
    page.unwrap_or_else(|error| panic!("{error:#}"))
}

/// A page runs only our script, and loads nothing from elsewhere.
pub fn content_policy() -> String {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'; \
         img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )
}

pub fn percent(share: f64) -> String {
    let digits = format!("{:.3}", share * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Seconds since 1970.
pub fn time(seconds: u64) -> String {
    use chrono::{DateTime, SecondsFormat};
    let time = seconds.try_into().ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    time.map_or("the far future".into(), |time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

/// A length in seconds, in the largest unit that it has two of.
pub fn span(seconds: f64) -> String {
    let units = [("days", 86_400.0), ("hours", 3_600.0), ("minutes", 60.0)];
    match units.into_iter().find(|(_, size)| seconds.abs() >= 2.0 * size) {
        Some((unit, size)) => format!("{:.1} {unit}", seconds / size),
        None => format!("{seconds:.0} seconds"),
    }
}
