//! Everything that faultgate tells its user: text for a terminal, errors and exit statuses, the HTML
//! report, the templates of the service's pages, and Markdown and JUnit for a CI system.
//!
//! Text that a user or a guest wrote stays text in every one of these forms.

mod answer;
mod breaks;
mod chart;
mod ci;
mod claims;
mod data;
mod deployed;
mod error;
mod explanation;
mod figures;
mod html;
mod markdown;
mod overview;
mod progress;
mod scope;
mod summary;
mod templates;
mod text;

pub use self::answer::Answer;
pub use self::breaks::{Break, cause_path, shrunk_path};
pub use self::chart::{Chart, Mark, Series};
pub use self::ci::{CiReport, Origin};
pub use self::data::ReportData;
pub use self::error::{CliError, Exit, complain};
pub use self::explanation::{explanation_lines, explanation_page};
pub use self::figures::{
    PROFILE_CAVEAT, figure_lines, left_out, not_replayed, unlearned, verdict_lines,
};
pub use self::html::{Bundle, report_page};
pub use self::markdown::{ANNOTATIONS, SUMMARY_BYTES, clip};
pub use self::progress::Progress;
pub use self::summary::Summary;
pub use self::templates::{Value, content_policy, context, render};
pub use self::text::{date_time, listing, percent, quoted, span, terminal_text};
