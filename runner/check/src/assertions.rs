//! No assertion that a program makes of itself fails.

use faultgate_corpus::history::{Run, Violation};
use faultgate_corpus::record::{Break, Outcome};

use crate::budget::{Budget, Exhausted};
use crate::crash::template;
use crate::text::clipped;

/// Every failed assertion is a break of its own, the earliest first. No budget hides one.
pub(crate) fn hold(run: &Run, budget: &mut Budget) -> Result<Outcome, Exhausted> {
    let mut failed: Vec<_> = (run.assertions.iter())
        .filter_map(|(message, assertion)| Some((message, assertion.failed.as_ref()?)))
        .collect();
    failed.sort_by_key(|(_, violation)| violation.at);
    let mut breaks = Vec::<Break>::new();
    for broken in failed.into_iter().map(|(message, violation)| explain(message, violation)) {
        if breaks.iter().all(|earlier| earlier.symptom != broken.symptom) {
            breaks.push(broken);
        }
    }
    let mut breaks = breaks.into_iter();
    if let Some(first) = breaks.next() {
        return Ok(Outcome::Broken(Break { also: breaks.collect(), ..first }));
    }
    budget.spend(1)?;
    Ok(match run.assertions.is_empty() {
        true => Outcome::Unknown("no program declared or reached an assertion".into()),
        false => Outcome::Holds,
    })
}

fn explain(message: &str, Violation { at, host, unreachable, context }: &Violation) -> Break {
    let what = if *unreachable { "reached the unreachable" } else { "failed assertion" };
    let mut detail = format!("{host} {what} `{}` at {}", clipped(message, 400), at.coarse());
    if !context.is_empty() {
        detail += &format!(": {}", clipped(context, 400));
    }
    // A message is meant to be constant, but nothing stops a program from formatting values into it.
    let symptom = format!("{what}: {}", template(message));
    Break { symptom, detail, events: Vec::new(), also: Vec::new() }
}
