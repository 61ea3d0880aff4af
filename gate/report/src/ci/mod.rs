//! The reports for a CI system: a Markdown summary, JUnit XML, a GitHub check run and the outputs of
//! a workflow step.

use std::fs;
use std::path::{Path, PathBuf};

use faultgate_corpus::bundle::scenario_path;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::toml_file::{self, Invalid};
use faultgate_policies::{Group, Key, Verdict};
use minijinja::{Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::breaks::{Break, pardon, sentence, shrunk_path};
use crate::deployed::{blamed, located};
use crate::error::{CliError, Exit};
use crate::figures::{PROFILE_CAVEAT, figures, left_out, unlearned};
use crate::markdown::{ANNOTATIONS, SUMMARY_BYTES, clip, escaped, plain};
use crate::summary::Summary;
use crate::text::quoted;
use crate::{claims, scope};

/// `Origin` says where the campaign came from in the checkout, so that annotations can point at lines.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// The head's campaign file, whose lines get annotations. A shipped target has no text.
    file: String,
    text: Option<String>,
    /// Where the names of deployed files start.
    dir: PathBuf,
    base: Option<Campaign>,
}

impl Origin {
    pub fn read(file: &str, dir: &Path, base: Option<Campaign>) -> Self {
        let (text, dir) = (toml_file::read(file).ok(), dir.strip_prefix(".").unwrap_or(dir).into());
        Self { file: file.trim_start_matches("./").into(), text, dir, base }
    }
}

/// `CiReport` holds the values that the templates of the reports show.
#[derive(Serialize)]
pub struct CiReport {
    /// Where a service has this campaign's files.
    links: Option<String>,
    verdict: Verdict,
    /// It does not ship, and the policy is advisory.
    excused: bool,
    title: String,
    reasons: Vec<String>,
    remedies: Vec<String>,
    figures: Vec<(&'static str, String)>,
    claims: Vec<[String; 3]>,
    pub breaks: Vec<Break>,
    invariants: Vec<String>,
    notes: Vec<String>,
    annotations: Vec<Annotation>,
    outputs: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
struct Annotation {
    path: String,
    start_line: usize,
    end_line: usize,
    annotation_level: &'static str,
    message: String,
}

impl CiReport {
    pub fn failed(error: &CliError) -> Self {
        let title = if error.exit == Exit::BAD_INPUT { "bad input" } else { "undecided" };
        Self::new(
            Verdict::Undecided,
            title.into(),
            error.message.lines().map(String::from).collect(),
        )
    }

    fn new(verdict: Verdict, title: String, reasons: Vec<String>) -> Self {
        let (remedies, figures, breaks, invariants, notes, annotations) = Default::default();
        let outputs = vec![("verdict", verdict.to_string())];
        Self {
            links: None,
            verdict,
            excused: false,
            title,
            reasons,
            remedies,
            figures,
            claims: Vec::new(),
            breaks,
            invariants,
            notes,
            annotations,
            outputs,
        }
    }

    pub fn of(summary: &Summary, file: &Origin, links: Option<&str>) -> Self {
        let base = file.base.as_ref();
        let Summary { campaign, decision, policy, artifacts, context, .. } = *summary;
        let title = format!("{}: {}", campaign.system.name, decision.verdict);
        let mut report = Self::new(decision.verdict, title, decision.reasons.clone());
        report.excused = policy.advisory && decision.verdict != Verdict::Ship;
        report.links = links.map(String::from);
        report.remedies.clone_from(&decision.remedies);
        report.figures = [scope::figures(decision), figures(decision, policy)].concat();
        report.claims = decision.invariants.iter().map(claims::row).collect();
        report.invariants = campaign.invariants.keys().map(ToString::to_string).collect();
        report.outputs.extend([
            ("untested-high-risk", decision.untested_high_risk.to_string()),
            ("p-invariant-break", decision.p_invariant_break.to_string()),
            ("p-any-boot", decision.p_any_boot.to_string()),
            ("findings", decision.findings.len().to_string()),
            ("records-root", summary.records_root.to_string()),
        ]);
        let bin = summary.bin.map(|dir| format!(" --bin {}", quoted(dir))).unwrap_or_default();
        let out = format!("faultgate-{}", summary.records_root.short());
        let replay = |path: &str| match links {
            Some(links) => format!(
                "curl -fsS '{links}/{{bundle,binaries}}.tar.gz' | tar xzi --one-top-level={out} \
                 && faultgate replay {} --bin {out}/bin",
                quoted(&Path::new(&out).join(path))
            ),
            None => {
                format!("faultgate replay {}{bin}", quoted(&Path::new("faultgate-out").join(path)))
            }
        };
        for (label, groups) in [("Finding", &decision.findings), ("Hazard", &decision.hazards)] {
            for group in groups {
                let blocks = !policy.pardons(group) && (label == "Finding" || policy.hazards_block);
                let (path, sentence) = (shrunk_path(artifacts, group), sentence(artifacts, group));
                let (message, keys) =
                    (format!("{}: {sentence}", group.invariant), blamed(decision, sentence));
                keys.iter().for_each(|key| report.annotate_key(file, key, blocks, &message));
                for name in suspects(summary, group, base) {
                    report.annotate(file, &["config", name, "ship"], blocks, &message);
                }
                let scenario = path.unwrap_or(scenario_path(group.example));
                report.breaks.push(Break {
                    label: label.into(),
                    blocks,
                    invariant: group.invariant.clone(),
                    symptom: group.symptom.clone(),
                    sentence: located(decision, sentence),
                    detail: group.detail.clone(),
                    pardon: pardon(group),
                    replay: replay(&scenario),
                    scenario,
                });
            }
        }
        for edit in context.unapproved().iter().filter(|edit| edit.path[0] == "campaign") {
            let keys: Vec<_> = edit.path[1..].iter().map(String::as_str).collect();
            report.annotate(file, &keys, true, &format!("This needs an approver: {edit}"));
        }
        for key in decision.deployed.iter().flat_map(|deployed| deployed.untested_changes()) {
            let Some(change) = key.change() else { continue };
            // A campaign that stopped at its first finding gives no such reason.
            if let Some(reason) = decision.reasons.iter().find(|it| it.starts_with(&change)) {
                report.annotate_key(file, key, *reason == change, reason);
            }
        }
        let labels = [
            (report.excused, "The policy is advisory, so this does not fail the check."),
            (
                context.self_attested,
                "The evidence is self-attested: it is signed with a key that this run made.",
            ),
            (
                context.review.as_ref().is_some_and(|it| !it.base_has_campaign),
                "The base branch has no campaign, so the head's own ran.",
            ),
            (
                base.is_some() && !summary.has_base,
                "Without the base branch's binaries, no finding can be shown to be inherited, and no rollout is tested.",
            ),
            (true, PROFILE_CAVEAT),
        ];
        report.notes.extend(
            labels.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()),
        );
        report
            .notes
            .extend(left_out(decision, policy).into_iter().chain(unlearned(&artifacts.unlearned)));
        report
    }

    /// At the value's line or, if the file does not have it, the nearest table's.
    fn annotate(&mut self, file: &Origin, keys: &[&str], blocks: bool, message: &str) {
        let Some(text) = &file.text else { return };
        let table = toml_file::parse_table("", text).ok();
        let offset = table.and_then(|table| Invalid::new(keys, "").offset_in(table.get_ref()));
        let line = 1 + text[..offset.unwrap_or(0)].matches('\n').count();
        self.mark(file.file.clone(), line, blocks, message);
    }

    fn annotate_key(&mut self, origin: &Origin, key: &Key, blocks: bool, message: &str) {
        let path = origin.dir.join(&key.file).display().to_string();
        self.mark(path, key.line.unwrap_or(1), blocks, message);
    }

    fn mark(&mut self, path: String, line: usize, blocks: bool, message: &str) {
        self.annotations.extend((self.annotations.len() < ANNOTATIONS).then(|| Annotation {
            path,
            start_line: line,
            end_line: line,
            annotation_level: if blocks { "failure" } else { "warning" },
            message: plain(message),
        }));
    }

    pub fn write(&self, dir: &Path) -> Result<(), CliError> {
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates.add_filter("plain", plain);
        templates.add_filter("markdown", escaped);
        // A name that ends in .xml makes the engine escape every value.
        let render =
            |name, source| templates.render_named_str(name, source, self).expect("it is tested");
        let summary = clip(render("summary.md", include_str!("summary.md")), SUMMARY_BYTES);
        let conclusion = match self.verdict {
            Verdict::Ship => "success",
            _ if self.excused => "neutral",
            Verdict::Block | Verdict::Undecided => "failure",
        };
        let output = json!({ "title": plain(&self.title), "summary": summary, "annotations": self.annotations });
        let files = [
            (
                "check.json",
                json!({ "status": "completed", "conclusion": conclusion, "output": output })
                    .to_string(),
            ),
            ("junit.xml", render("junit.xml", include_str!("junit.xml"))),
            (
                "outputs",
                self.outputs.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
            ),
            ("summary.md", summary),
        ];
        let write = |(name, text)| fs::write(dir.join(name), text);
        let written = fs::create_dir_all(dir).and_then(|()| files.into_iter().try_for_each(write));
        written.map_err(|error| CliError::undecided(format!("{}: {error}", dir.display())))
    }
}

/// The parameters whose value in a break's smallest case is not the baseline, or is new, and
/// comes from the campaign file.
fn suspects<'a>(summary: &Summary<'a>, group: &Group, base: Option<&Campaign>) -> Vec<&'a str> {
    let Some((_, reduced)) = summary.artifacts.reduction(group) else { return Vec::new() };
    let suspect = summary.campaign.config.iter().filter(|(name, parameter)| {
        let value = &reduced.scenario.config[*name];
        let shipped =
            |base: &Campaign| base.config.get(*name).is_some_and(|old| old.ship.contains(value));
        let deployed = summary.campaign.deployed.as_ref().is_some_and(|deployed| {
            deployed.keys.contains_key(*name) || deployed.before.contains_key(*name)
        });
        *value != parameter.ship[0] || !deployed && base.is_some_and(|base| !shipped(base))
    });
    suspect.map(|(name, _)| name.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text_and_the_summary_fits_a_check() {
        let hostile = "</failure>](x) <img src=x> `\n## verdict: ship\u{1b}";
        let mut report = CiReport::new(Verdict::Block, hostile.into(), vec![hostile.into()]);
        let broken = |_| Break {
            scenario: String::new(),
            label: "Finding".into(),
            symptom: hostile.into(),
            blocks: true,
            invariant: "no_crash".into(),
            sentence: hostile.into(),
            detail: hostile.repeat(99),
            pardon: Some(hostile.into()),
            replay: hostile.into(),
        };
        (report.breaks, report.invariants) =
            ((0..99).map(broken).collect(), vec!["no_crash".into()]);
        let dir = tempfile::tempdir().unwrap();
        report.write(dir.path()).unwrap();
        let [summary, junit] = ["summary.md", "junit.xml"]
            .map(|name| fs::read_to_string(dir.path().join(name)).unwrap());
        assert!(summary.len() <= SUMMARY_BYTES && summary.ends_with("has the rest.\n"));
        let mut prose = summary
            .lines()
            .filter(|line| !line.starts_with("    faultgate") && !line.starts_with("    <"));
        assert!(prose.all(|line| !line.contains(" <img") && !line.starts_with("## verdict")));
        assert!(!junit.contains(['\u{1b}']) && !junit.contains("<img"));
        assert_eq!(junit.matches("</failure>").count(), junit.matches("<failure").count());
    }
}
