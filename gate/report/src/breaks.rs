//! What the output says of one finding or hazard.

use faultgate_campaign::{Artifacts, Cause};
use faultgate_policies::{Group, Waiver};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::date_time;

/// What a break needs, or at least its symptom.
pub fn sentence<'a>(artifacts: &'a Artifacts, group: &'a Group) -> &'a str {
    artifacts.reduction(group).map_or(&group.symptom, |(_, reduced)| &reduced.sentence)
}

/// What may keep a break from blocking.
pub fn pardon(group: &Group) -> Option<String> {
    let waived = group.waiver.as_ref().map(|Waiver { owner, reason, expires, .. }| {
        format!("waived until {} for {owner}: {reason}", date_time(*expires))
    });
    waived.or_else(|| group.inherited.then(|| "inherited: the base has it too".into()))
}

/// The path in the bundle of the group's shrunk scenario, if shrinking ran. Several groups can
/// share an example, so the second group's file is `shrunk-2.toml`.
pub fn shrunk_path(artifacts: &Artifacts, group: &Group) -> Option<String> {
    let (position, _) = artifacts.reduction(group).filter(|(_, reduced)| reduced.spent > 0)?;
    let number = if position == 0 { String::new() } else { format!("-{}", position + 1) };
    Some(format!("scenarios/{}/shrunk{number}.toml", group.example))
}

/// The path in the bundle of a further cause's shrunk scenario.
pub fn cause_path(artifacts: &Artifacts, cause: &Cause) -> String {
    let position = artifacts.causes.iter().position(|it| std::ptr::eq(it, cause));
    format!("scenarios/{}/cause-{}.toml", cause.slot, position.unwrap_or(0) + 1)
}

/// The first finding before this one whose shrunk scenario shows this one too, by its index.
pub fn same_cause(artifacts: &Artifacts, findings: &[Group], group: &Group) -> Option<usize> {
    let shows = |earlier: &Group| {
        artifacts
            .reduction(earlier)
            .is_some_and(|(_, it)| it.spent > 0 && group.signature().shows_in(&it.facts))
    };
    findings[..findings.iter().position(|it| it == group)?].iter().position(shows)
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Break {
    /// `Finding` or `Hazard`.
    pub label: String,
    pub blocks: bool,
    pub invariant: String,
    pub symptom: String,
    pub sentence: String,
    pub detail: String,
    /// Why it does not block.
    pub pardon: Option<String>,
    /// Its smallest case's file, in the bundle.
    #[serde(default)]
    pub scenario: String,
    /// One line for a shell.
    pub replay: String,
}
