//! Tells a run in lines: its timeline, and what broke.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::record::{Details, Facts};

pub fn time(at: VirtualTime) -> String {
    format!("{:9.3}s", at.as_secs_f64())
}

pub fn timeline(details: &Details) -> Vec<String> {
    details.timeline.iter().map(|(at, what)| format!("{}  {what}", time(*at))).collect()
}

pub fn narrate(facts: &Facts, details: &Details) -> Vec<String> {
    let mut lines = timeline(details);
    lines.push(String::new());
    for (name, broken) in facts.breaks() {
        lines.push(format!("broken: {name}: {}", broken.symptom));
        lines.push(format!("  {}", broken.detail));
        for event in broken.events.iter().filter_map(|&line| details.history.get(line)) {
            let at = time(event.at.unwrap_or_default());
            lines.push(format!("{at}  process {} {event}", event.process));
        }
        lines.push(String::new());
    }
    if let Some(why) = facts.doubt() {
        lines.extend(format!("inconclusive: {why}").lines().map(String::from));
    } else if facts.breaks().next().is_none() {
        lines.push("every invariant holds".into());
    }
    lines.push(format!(
        "{} of {} operations were acknowledged",
        facts.acknowledged, facts.attempted
    ));
    lines
}
