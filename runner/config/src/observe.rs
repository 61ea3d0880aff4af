//! Validates the log patterns, the times and the weights of the `[observe]` section.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::toml_file::{Invalid, suggest};
use regex::Regex;

use crate::rules::{Checked, bad_pattern, bounded, require};

const MAX_WEIGHTS: usize = 256;
const STATUS_GROUPS: [&str; 3] = ["role", "term", "commit"];

pub fn pattern(text: &str, path: &[&str]) -> Result<Regex, Invalid> {
    let regex = Regex::new(text).map_err(|error| bad_pattern(error, path))?;
    require(!regex.is_match(""), path, "the pattern matches even an empty line")?;
    Ok(regex)
}

/// The sources from which a campaign learns its nodes' roles, terms and commit indices.
pub struct StatusSources {
    has_poller: bool,
    patterns: Vec<Regex>,
}

impl StatusSources {
    pub fn of(campaign: &Campaign) -> Result<Self, Invalid> {
        let observe = &campaign.observe;
        for (key, texts) in [
            ("panic", &observe.panic),
            ("not_panic", &observe.not_panic),
            ("gives_up", &observe.gives_up),
            ("cause", &observe.cause),
        ] {
            for (index, text) in texts.iter().enumerate() {
                pattern(text, &["observe", key, &index.to_string()])?;
            }
        }
        let mut patterns = Vec::new();
        for (index, text) in observe.status.iter().enumerate() {
            let path = ["observe", "status", &index.to_string()];
            let regex = pattern(text, &path)?;
            let groups: Vec<_> = regex.capture_names().flatten().collect();
            require(
                !groups.is_empty(),
                &path,
                "the pattern needs a group named role, term or commit",
            )?;
            for group in groups {
                let message = format!("unknown group `{group}`; {}", suggest(group, STATUS_GROUPS));
                require(STATUS_GROUPS.contains(&group), &path, message)?;
            }
            patterns.push(regex);
        }
        Ok(Self { has_poller: observe.probe.is_some(), patterns })
    }

    pub fn require(&self, groups: &[&str], path: &[&str]) -> Checked {
        let has_all = |regex: &Regex| {
            groups.iter().all(|group| regex.capture_names().any(|name| name == Some(group)))
        };
        let groups = groups.join(" and ");
        let message = format!(
            "nothing observes the nodes' {groups}; add observe.probe, \
             or a pattern to observe.status that captures {groups}"
        );
        require(self.has_poller || self.patterns.iter().any(has_all), path, message)
    }
}

/// A longer excuse would cover every exit of a scenario.
pub fn check_excuses(campaign: &Campaign) -> Checked {
    let (observe, secs) = (&campaign.observe, VirtualTime::from_secs);
    bounded("reacts_within", observe.reaction(), secs(1)..=secs(15))?;
    bounded("stops_within", observe.shutdown(), secs(1)..=secs(120))
}

pub fn check_weights(campaign: &Campaign) -> Checked {
    let weights = &campaign.observe.weights;
    require(weights.len() <= MAX_WEIGHTS, &[], format!("more than {MAX_WEIGHTS} weights"))?;
    weights.iter().try_for_each(|(pattern, weight)| {
        let message = "a pattern is one line of 1 to 400 bytes";
        require(
            (1..=400).contains(&pattern.len()) && !pattern.contains('\n'),
            &[pattern],
            message,
        )?;
        bounded(pattern, *weight, 0..=1_000)
    })
}
