//! The HTML templates of the report and of the service's pages.
//!
//! Each page is one file of HTML in which every value is escaped.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use sha2::{Digest, Sha256};

use crate::text::{date_time, percent, span};

pub use minijinja::{Value, context};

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
        "explanation.html" "explanation-page.html"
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
    all.add_filter("time", date_time);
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
