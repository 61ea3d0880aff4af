//! An explanation of a break, as lines for a terminal and as a part of a page.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::explanation::{Difference, Explanation, Futures, Occurrence};
use faultgate_corpus::inspection::{Crash, UnsyncedChange};
use faultgate_corpus::lanes::Span;
use minijinja::{Value, context};
use serde::Serialize;

use crate::chart::{Chart, Series};
use crate::templates::render;

/// A `List` is a heading, and lines that each begin with a time.
#[derive(Serialize)]
struct List {
    title: String,
    lines: Vec<String>,
}

fn time(at: VirtualTime) -> String {
    format!("{:.6}s", at.as_secs_f64())
}

fn odds(Futures { broke, runs, .. }: &Futures) -> String {
    format!("{broke} of {runs}")
}

/// When the break became inevitable.
pub fn jump_sentence(Explanation { instants, jump, step, rivals, .. }: &Explanation) -> String {
    let Some([before, after]) = jump.and_then(|it| instants.get(it..it + 2)) else {
        return match instants.len() {
            ..2 => "The budget was too small to tell when the break became inevitable.".into(),
            _ => "Every future broke, even with no fault.".into(),
        };
    };
    let rise = match std::ptr::eq(after, &instants[instants.len() - 1]) {
        true => format!("{} futures from {} broke", odds(before), time(before.at)),
        false => format!("{} futures broke before, and {} after", odds(before), odds(after)),
    };
    match step {
        Some((number, _)) if !rivals.is_empty() => format!(
            "The break is decided at one of the steps {} and {number}: {rise}. A larger budget may \
             tell them apart.",
            Vec::from_iter(rivals.iter().map(usize::to_string)).join(", ")
        ),
        Some((number, sentence)) => {
            format!("The break is decided at step {number}: {rise}. {sentence}")
        }
        None => format!(
            "The break is decided between {} and {}, where no step begins: {rise}.",
            time(before.at),
            time(after.at)
        ),
    }
}

/// The faults as they fell, and the operations that show the break.
fn facts(Explanation { faults, events, .. }: &Explanation) -> Vec<List> {
    let faults = faults.iter().map(|Span { step, action, nodes, from, to }| {
        let nodes = Vec::from_iter(nodes.iter().map(ToString::to_string)).join(", ");
        format!("{} step {step}: {action} on {nodes}, until {}", time(*from), time(*to))
    });
    let events = events.iter().map(|it| format!("{} {it}", time(it.at.unwrap_or_default())));
    let mut lists = vec![
        List { title: "The steps that fired".into(), lines: faults.collect() },
        List { title: "The operations that show the break".into(), lines: events.collect() },
    ];
    lists.retain(|list| !list.lines.is_empty());
    lists
}

fn futures(instants: &[Futures]) -> List {
    let line =
        |it: &Futures| format!("{} {} {}", time(it.at), odds(it), it.label).trim_end().into();
    let title = "Futures that broke. Each has a new seed from its instant on, and no further step";
    List { title: title.into(), lines: instants.iter().map(line).collect() }
}

fn difference(it: &Difference) -> Vec<List> {
    let list = |title: &str, all: &[Occurrence]| List {
        title: title.into(),
        lines: all
            .iter()
            .map(|it| format!("{} {} {}: {}", time(it.at), it.host, it.kind, it.text))
            .collect(),
    };
    let mut lists = vec![
        list("In the run that passes, the node first got this done", &it.got_done),
        list("Only in the run that breaks, in the node's first second back", &it.recovery),
        list("Only in the run that breaks", &it.only_failing),
        list("Only in the run that passes", &it.only_passing),
    ];
    lists.retain(|list| !list.lines.is_empty());
    lists
}

fn difference_sentence(difference: Option<&Difference>) -> String {
    difference.map_or("No nearby run passed.".into(), |it| {
        format!(
            "The nearest run that passes is the same up to {}, but {}.",
            time(it.parts_at),
            it.change
        )
    })
}

fn crash(Crash { at, node, step, action, last_calls, unsynced, unlisted }: &Crash) -> List {
    let change = |UnsyncedChange { at, file, what, is_lost, site }: &UnsyncedChange| {
        let fate = if *is_lost { "LOST" } else { "unsynced, and kept" };
        let site = site.as_ref().map(|site| format!(", from {site}")).unwrap_or_default();
        format!("{} {fate}: {file}, {what}{site}", time(*at))
    };
    let mut lines = Vec::from_iter(unsynced.iter().map(change));
    lines.extend((*unlisted > 0).then(|| format!("and {unlisted} more unsynced changes")));
    lines.extend(
        last_calls.iter().map(|call| format!("{} one of its last calls: {call}", time(call.at))),
    );
    let lost = if unsynced.iter().any(|it| it.is_lost) {
        ""
    } else {
        ", which lost nothing that it had written"
    };
    List { title: format!("Step {step} at {}: {action} on {node}{lost}", time(*at)), lines }
}

/// Each part has a heading, a sentence and lists.
fn parts(it: &Explanation) -> [(&'static str, String, Vec<List>); 3] {
    let no_crash = if it.crashes.is_empty() { "No step crashed a node." } else { "" };
    [
        (
            "When it became inevitable",
            jump_sentence(it),
            [facts(it), vec![futures(&it.instants)]].into_iter().flatten().collect(),
        ),
        (
            "What differs",
            difference_sentence(it.difference.as_ref()),
            it.difference.iter().flat_map(difference).collect(),
        ),
        ("What the disk lost", no_crash.into(), it.crashes.iter().map(crash).collect()),
    ]
}

pub fn explanation_lines(it: &Explanation) -> Vec<String> {
    let mut lines = vec![
        format!("{}: {}", it.signature.invariant, it.signature.symptom),
        format!("  {}", it.detail),
    ];
    for (heading, sentence, lists) in parts(it) {
        lines.extend([String::new(), heading.into()]);
        lines.extend((!sentence.is_empty()).then(|| format!("  {sentence}")));
        for list in lists {
            lines.push(format!("  {}:", list.title));
            lines.extend(list.lines.iter().map(|line| format!("    {line}")));
        }
    }
    lines
}

/// The values of the template `explanation.html`.
pub fn explanation_values(it: &Explanation) -> Value {
    let points = it.instants.iter().map(|it| (it.at.as_secs_f64(), 100.0 * it.share())).collect();
    let chart = Chart::of(vec![Series { name: "futures that broke".into(), points }], "%", None);
    context! { chart, parts => parts(it), scenarios => it.scenarios }
}

pub fn explanation_page(it: &Explanation) -> String {
    let values =
        context! { signature => it.signature, detail => it.detail, why => explanation_values(it) };
    render("explanation-page.html", values)
}
