//! No acknowledged write is lost: a grow-only set lists what was added, and nothing else.

use faultgate_corpus::record::Outcome;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use crate::budget::{Budget, Exhausted};
use crate::operation::{Malformed, Operation, broken, by_key, unread};
use crate::text::brief;

/// Every operation is an `add`, or else lists the members.
fn admit(operations: &[Operation]) -> Result<(), Malformed> {
    for operation in operations {
        if operation.f == "add" {
            if operation.given()?.is_null() {
                return Err(operation.bad_argument("`add` needs a member"));
            }
        } else if operation.is_ok() && !operation.result.is_array() {
            let (f, result) = (operation.f, brief(operation.result));
            return Err(operation.bad_result(format!("`{f}` must return a list, not {result}")));
        }
    }
    Ok(())
}

pub(crate) fn check(operations: &[Operation], steps: u64) -> Result<Outcome, Malformed> {
    each_key(operations, steps, check_key)
}

/// No listing has a member more often than it was added.
pub(crate) fn unique(operations: &[Operation], steps: u64) -> Result<Outcome, Malformed> {
    each_key(operations, steps, unique_key)
}

fn each_key(
    operations: &[Operation],
    steps: u64,
    check_key: fn(&[Operation], &mut Budget) -> Result<Outcome, Exhausted>,
) -> Result<Outcome, Malformed> {
    admit(operations)?;
    let mut budget = Budget::new(steps);
    let mut doubt = None;
    for operations in by_key(operations) {
        match check_key(&operations, &mut budget) {
            Ok(Outcome::Holds) => {}
            Ok(Outcome::Unknown(why)) => doubt = doubt.or(Some(why)),
            Ok(broken) => return Ok(broken),
            Err(exhausted) => return Ok(Outcome::Unknown(exhausted.to_string())),
        }
    }
    if !operations.iter().any(|operation| operation.f == "add" && operation.is_ok()) {
        doubt = Some("no add was acknowledged".into());
    }
    Ok(doubt.map_or(Outcome::Holds, Outcome::Unknown))
}

fn check_key(operations: &[Operation], budget: &mut Budget) -> Result<Outcome, Exhausted> {
    budget.spend(operations.len())?;
    let (adds, mut listings): (Vec<&Operation>, Vec<_>) =
        operations.iter().partition(|operation| operation.f == "add");
    listings.retain(|listing| listing.is_ok());

    // For each member, its first add that may have taken effect, or else one that failed.
    let mut sources = FxHashMap::<&Value, &Operation>::default();
    for &add in &adds {
        let source = sources.entry(add.argument).or_insert(add);
        if source.failed() {
            *source = add;
        }
    }
    let mut acknowledged: Vec<_> = adds.into_iter().filter(|add| add.is_ok()).collect();
    acknowledged.sort_by_key(|add| add.completed);

    for listing in &listings {
        let members = listing.result.as_array().expect("checked to be a list");
        let due = acknowledged.partition_point(|add| add.completed < listing.invoked);
        budget.spend(members.len() + due)?;
        let present: FxHashSet<_> = members.iter().collect();
        let lister = format!("the members that process {} read", listing.process);
        let mut lost = acknowledged[..due].iter().filter(|add| !present.contains(add.argument));
        if let Some(add) = lost.next() {
            let more = match lost.count() {
                0 => String::new(),
                more => format!(", with {more} more"),
            };
            let detail = format!("{add} was acknowledged but is missing from {lister}{more}");
            return Ok(broken("lost write", detail, &[**add, **listing]));
        }
        for member in members {
            match sources.get(member) {
                Some(add) if add.failed() => {
                    let detail = format!("{add} is among {lister}");
                    return Ok(broken("failed write took effect", detail, &[**add, **listing]));
                }
                Some(add) if add.invoked < listing.completed => {}
                _ => {
                    let detail = format!("nobody had added {}, one of {lister}", brief(member));
                    return Ok(broken("member never added", detail, &[**listing]));
                }
            }
        }
    }
    Ok(match acknowledged.last() {
        Some(add) if listings.last().is_none_or(|listing| listing.invoked < add.completed) => {
            Outcome::Unknown(format!("the members were not read after {add}"))
        }
        _ => Outcome::Holds,
    })
}

fn unique_key(operations: &[Operation], budget: &mut Budget) -> Result<Outcome, Exhausted> {
    budget.spend(operations.len())?;
    let mut adds = FxHashMap::<&Value, Vec<Operation>>::default();
    for add in operations.iter().filter(|op| op.f == "add" && !op.failed()) {
        adds.entry(add.argument).or_default().push(*add);
    }
    for listing in operations.iter().filter(|op| op.f != "add" && op.is_ok()) {
        let members = listing.result.as_array().expect("checked to be a list");
        budget.spend(members.len())?;
        let mut counts = FxHashMap::<&Value, usize>::default();
        for member in members {
            let count = counts.entry(member).or_default();
            *count += 1;
            let sources = adds.get(member).map_or(&[][..], Vec::as_slice);
            if *count > sources.len().max(1) {
                let (member, process) = (brief(member), listing.process);
                let detail =
                    format!("process {process} read {member} more often than it was added");
                return Ok(broken("duplicate insert", detail, &[sources, &[*listing]].concat()));
            }
        }
    }
    let changed = operations.iter().any(|op| op.f == "add" && op.is_ok());
    let doubt = unread(operations, "add", "members").filter(|_| changed);
    Ok(doubt.map_or(Outcome::Holds, Outcome::Unknown))
}
