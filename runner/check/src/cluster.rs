//! The invariants over what was seen of the nodes.

use std::collections::{BTreeMap, BTreeSet};

use faultgate_corpus::history::{Observation, Recovery, Run};
use faultgate_corpus::record::{Break, Outcome};
use faultgate_corpus::{NodeId, VirtualTime};
use serde_json::Value;

use crate::budget::{Budget, Exhausted};
use crate::text::brief;

pub(crate) fn broken(symptom: impl Into<String>, detail: String) -> Outcome {
    Outcome::Broken(Break { symptom: symptom.into(), detail, events: Vec::new(), also: Vec::new() })
}

fn holds_if(judged: bool, otherwise: &str) -> Outcome {
    if judged { Outcome::Holds } else { Outcome::Unknown(otherwise.into()) }
}

pub(crate) fn single_leader(run: &Run, budget: &mut Budget) -> Result<Outcome, Exhausted> {
    let mut claims = BTreeMap::new();
    for Observation { at, status, .. } in &run.observations {
        budget.spend(1)?;
        let (Some("leader"), Some(term)) = (status.role.as_deref(), status.term) else { continue };
        let (node, at) = (status.node, at.coarse());
        let (first, since) = *claims.entry(term).or_insert((node, at));
        if first != node {
            let detail = format!("{first} (at {since}) and {node} (at {at}) both led term {term}");
            return Ok(broken("two leaders in one term", detail));
        }
    }
    Ok(holds_if(!claims.is_empty(), "no node was seen to lead a term"))
}

/// A run of claims to lead by one process, with no other role, other term or long silence between.
#[derive(Clone, Copy)]
struct Reign {
    boot: u32,
    term: Option<u64>,
    first: VirtualTime,
    last: VirtualTime,
}

/// A node that says nothing, as when it is paused, is not known to act as a leader. So a silence
/// of more than the bound ends a reign.
pub(crate) fn leader_overlap(
    run: &Run,
    bound: VirtualTime,
    budget: &mut Budget,
) -> Result<Outcome, Exhausted> {
    let mut reigns = BTreeMap::<NodeId, Reign>::new();
    let mut measurable = false;
    for &Observation { at, boot, ref status } in &run.observations {
        budget.spend(1 + reigns.len())?;
        let Some(role) = &status.role else { continue };
        let before = reigns.remove(&status.node);
        if role != "leader" {
            continue;
        }
        let goes_on = |reign: &Reign| {
            let same_term = reign.term.zip(status.term).is_none_or(|(then, now)| then == now);
            reign.boot == boot && same_term && at - reign.last <= bound
        };
        let reign = match before.filter(goes_on) {
            Some(reign) => Reign { last: at, term: status.term.or(reign.term), ..reign },
            None => Reign { boot, term: status.term, first: at, last: at },
        };
        measurable |= reign.last - reign.first > bound;
        for (other, theirs) in &reigns {
            let from = reign.first.max(theirs.first);
            if theirs.last - from > bound {
                let (node, from, until) = (status.node, from.coarse(), theirs.last.coarse());
                let detail = format!(
                    "{other} and {node} both led from {from} to {until}; the bound is {bound}"
                );
                return Ok(broken("leaders overlapped", detail));
            }
        }
        reigns.insert(status.node, reign);
    }
    Ok(holds_if(measurable, &format!("no node was seen to keep leading for more than {bound}")))
}

pub(crate) fn monotonic_commit(run: &Run, budget: &mut Budget) -> Result<Outcome, Exhausted> {
    let mut latest = BTreeMap::new();
    for Observation { at, boot, status } in &run.observations {
        budget.spend(1)?;
        let Some(commit) = status.commit else { continue };
        if let Some(before) = latest.insert((status.node, boot, status.session), commit)
            && commit < before
        {
            let (node, at) = (status.node, at.coarse());
            let detail = format!("{node}'s commit index fell from {before} to {commit} at {at}");
            return Ok(broken("commit index went back", detail));
        }
    }
    Ok(holds_if(!latest.is_empty(), "no commit index was seen"))
}

pub(crate) fn replicas_agree(run: &Run, budget: &mut Budget) -> Result<Outcome, Exhausted> {
    let nodes = (0..run.nodes).map(NodeId);
    let mut states = nodes.clone().filter_map(|node| Some((node, run.replicas.get(&node)?)));
    let Some((first, reference)) = states.next() else {
        return Ok(Outcome::Unknown("no replica's state was read".into()));
    };
    budget.spend(1)?;
    for (node, state) in states {
        if let Some(Difference { path, sides }) = difference(Some(reference), Some(state), budget)?
        {
            let place = if path.is_empty() { path } else { format!(" at {}", brief(path)) };
            let [ours, theirs] = sides.map(|side| side.map_or("nothing".into(), brief));
            let detail = format!("{first} has {ours}{place}, but {node} has {theirs}");
            return Ok(broken("replicas differ", detail));
        }
    }
    let missing: Vec<_> =
        nodes.filter(|node| !run.replicas.contains_key(node)).map(|n| n.to_string()).collect();
    Ok(holds_if(missing.is_empty(), &format!("no state was read from {}", missing.join(", "))))
}

struct Difference<'a> {
    path: String,
    sides: [Option<&'a Value>; 2],
}

/// The first place where two states differ.
fn difference<'a>(
    ours: Option<&'a Value>,
    theirs: Option<&'a Value>,
    budget: &mut Budget,
) -> Result<Option<Difference<'a>>, Exhausted> {
    budget.spend(1)?;
    match (ours, theirs) {
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                if let Some(found) = difference(ours.get(key), theirs.get(key), budget)? {
                    return Ok(Some(Difference { path: format!(".{key}{}", found.path), ..found }));
                }
            }
            Ok(None)
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            for index in 0..ours.len().max(theirs.len()) {
                if let Some(found) = difference(ours.get(index), theirs.get(index), budget)? {
                    let path = format!("[{index}]{}", found.path);
                    return Ok(Some(Difference { path, ..found }));
                }
            }
            Ok(None)
        }
        _ if ours == theirs => Ok(None),
        _ => Ok(Some(Difference { path: String::new(), sides: [ours, theirs] })),
    }
}

pub(crate) fn converges(
    run: &Run,
    within: VirtualTime,
    budget: &mut Budget,
) -> Result<Outcome, Exhausted> {
    budget.spend(1)?;
    let late =
        |what: String| broken("no service in time", format!("{what}; the bound is {within}"));
    Ok(match run.recovery {
        Recovery::After(time) if time <= within => Outcome::Holds,
        Recovery::After(time) => late(format!("service returned {time} after the heal")),
        Recovery::NotWithin(time) if time >= within => {
            late(format!("a node still did not serve {} after the heal", time.coarse()))
        }
        Recovery::NotWithin(time) => {
            let time = time.coarse();
            Outcome::Unknown(format!("the scenario ended {time} after the heal, before {within}"))
        }
        Recovery::Unmeasured => {
            Outcome::Unknown("the scenario ended before recovery was measured".into())
        }
    })
}
