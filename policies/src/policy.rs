//! A policy: how much evidence it takes to ship.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::search::Strategy;
use faultgate_corpus::toml_file::{self, FileError};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::{Decision, MAX_SCENARIOS, Omission};

const POLICY_VERSION: u32 = 1;

/// A search has its size only if a fault fired in one of so many of its scenarios with steps.
const FIRING: u32 = 10;

const SHIPPED: [(&str, &str); 3] = [
    ("quick", include_str!("../shipped/quick.toml")),
    ("pull-request", include_str!("../shipped/pull-request.toml")),
    ("release", include_str!("../shipped/release.toml")),
];

/// No threshold has a default: a line that went missing must not loosen a gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// A shipped policy's name, or the file's.
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "version")]
    version: u32,
    #[serde(deserialize_with = "theta_p")]
    pub theta_p: f64,
    #[serde(deserialize_with = "confidence")]
    pub confidence: f64,
    #[serde(deserialize_with = "theta_u")]
    pub theta_u: f64,
    /// Conclusive scenarios that make a cell tested.
    #[serde(deserialize_with = "count::<_, 1>")]
    pub k: u32,
    /// The size of the determinism sample.
    #[serde(deserialize_with = "count::<_, 0>")]
    pub repeats: u32,
    /// Cover scenarios for each `probe` value.
    #[serde(deserialize_with = "count::<_, 0>")]
    pub probes: u32,
    pub hazards_block: bool,
    /// The default size of the search phase, and the least that a deployment accepts.
    #[serde(default, deserialize_with = "search")]
    pub search: u32,
    /// Of the search scenarios that are not idle, the share that may be inconclusive.
    #[serde(default, deserialize_with = "search_inconclusive")]
    pub search_inconclusive: f64,
    /// How soon after the heal every node must serve again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub convergence_slo: Option<VirtualTime>,
}

impl Policy {
    /// The default size of the estimate phase: the least that meets `theta_p` with one
    /// inconclusive scenario. `None` if no plan is long enough.
    pub fn estimate_scenarios(&self) -> Option<u32> {
        crate::bound::scenarios_needed(1, self.theta_p, self.confidence)
    }

    /// How a campaign was smaller than this policy plans, which a deployment refuses: a short
    /// phase is the start of every longer one, so it could stop just before a finding.
    pub fn shortfalls(&self, decision: &Decision) -> Vec<String> {
        let mut all = Vec::new();
        let ran = decision.estimate_scenarios;
        if let Some(planned) = self.estimate_scenarios().filter(|planned| ran < *planned) {
            all.push(format!("the estimate phase had {ran} scenarios; the policy plans {planned}"));
        }
        for entry in decision.not_replayed.iter().filter(|it| it.omission == Omission::Narrowed) {
            all.push(format!("the finding {} was not replayed: {}", entry.name, entry.why));
        }
        let had = match decision.search {
            _ if self.search == 0 => return all,
            Some(search) if search.strategy != Strategy::Guided => {
                format!("the strategy {}", search.strategy)
            }
            Some(search) if search.budget >= self.search => {
                let (fired, aimed) = (search.fired, search.scenarios - search.fault_free);
                if fired * FIRING >= aimed.max(1) {
                    return all;
                }
                format!("a fault fire in only {fired} of {aimed} scenarios with steps")
            }
            other => format!("{} scenarios", other.map_or(0, |search| search.budget)),
        };
        all.push(format!(
            "the search phase had {had}; the policy plans {} guided scenarios",
            self.search
        ));
        all
    }

    /// `name` stands for the policy in messages and evidence.
    pub fn parse(name: &str, text: &str) -> Result<Self, FileError> {
        Ok(Self { name: name.into(), ..toml_file::parse(name, text)? })
    }

    pub fn shipped(name: &str) -> Option<Self> {
        let (name, text) = SHIPPED.iter().find(|(shipped, _)| *shipped == name)?;
        Some(Self::parse(name, text).expect("shipped policies are tested"))
    }

    pub fn shipped_names() -> [&'static str; 3] {
        SHIPPED.map(|(name, _)| name)
    }
}

/// Checks while parsing, so that the error points at the line.
fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de> + std::fmt::Display + Copy>(
    input: D,
    allowed: impl Fn(T) -> bool,
    rule: &str,
) -> Result<T, D::Error> {
    let value = T::deserialize(input)?;
    if allowed(value) { Ok(value) } else { Err(D::Error::custom(format!("{rule}, not {value}"))) }
}

fn version<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let rule = format!("this faultgate reads policies of version {POLICY_VERSION}");
    checked(input, |version| version == POLICY_VERSION, &rule)
}

fn theta_p<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    checked(input, |p| p > 0.0 && p <= 1.0, "theta_p must be above 0 and at most 1 (1% is 0.01)")
}

fn confidence<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let rule = "confidence must be at least 0.5 and below 1 (95% is 0.95)";
    checked(input, |level| (0.5..1.0).contains(&level), rule)
}

fn theta_u<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    checked(input, |u| (0.0..=1.0).contains(&u), "theta_u must be from 0 to 1 (1% is 0.01)")
}

fn search<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let rule = format!("search must be at most {MAX_SCENARIOS}");
    checked(input, |count| count <= MAX_SCENARIOS, &rule)
}

fn search_inconclusive<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let rule = "search_inconclusive must be from 0 to 1 (10% is 0.1)";
    checked(input, |share| (0.0..=1.0).contains(&share), rule)
}

fn count<'de, D: Deserializer<'de>, const LEAST: u32>(input: D) -> Result<u32, D::Error> {
    let rule = format!("this count must be from {LEAST} to 1000");
    checked(input, |count| (LEAST..=1000).contains(&count), &rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 8] = [
        "version = 1",
        "theta_p = 0.01",
        "confidence = 0.95",
        "theta_u = 0",
        "k = 1",
        "repeats = 2",
        "probes = 0",
        "hazards_block = false",
    ];

    fn error_with(index: usize, line: &str) -> String {
        let mut lines = LINES;
        lines[index] = line;
        Policy::parse("p.toml", &lines.join("\n")).expect_err(line).to_string()
    }

    #[test]
    fn each_shipped_policy_is_stricter_than_the_last() {
        let policies = Policy::shipped_names().map(|name| Policy::shipped(name).unwrap());
        for pair in policies.windows(2) {
            assert!(pair[1].theta_p < pair[0].theta_p && pair[1].k > pair[0].k);
            assert!(pair[1].confidence >= pair[0].confidence);
        }
        assert_eq!((policies[1].theta_p, policies[1].confidence), (0.01, 0.95));
        assert_eq!(Policy::shipped("lax"), None);
    }

    #[test]
    fn a_bad_number_is_an_error_at_its_line() {
        for (index, line) in LINES.iter().enumerate().take(7) {
            let (key, _) = line.split_once(' ').unwrap();
            for bad in ["nan", "inf", "-1", "-0.5", "1001", "\"1\""] {
                let error = error_with(index, &format!("{key} = {bad}"));
                assert!(error.contains(&format!("p.toml:{}", index + 1)), "{error}");
            }
        }
        assert!(error_with(1, "theta_p = 0").contains("above 0"));
        assert!(error_with(2, "confidence = 1").contains("below 1"));
        assert!(error_with(4, "k = 0").contains("from 1"));
    }

    #[test]
    fn a_missing_or_misspelt_key_is_named() {
        for (index, line) in LINES.iter().enumerate() {
            let (key, _) = line.split_once(' ').unwrap();
            assert!(error_with(index, "").contains(&format!("`{key}`")), "{key}");
        }
        assert!(error_with(7, "hazard_block = true").contains("hazards_block"));
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let saved = format!("\u{feff}{}\r\n\r\n", LINES.join("\r\n"));
        let clean = Policy::parse("p", &LINES.join("\n")).unwrap();
        assert_eq!(Policy::parse("p", &saved).unwrap(), clean);
    }
}
