//! Validates the workloads, and the invariants that judge them.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::{Campaign, Invariant, InvariantName, Workload};
use faultgate_corpus::toml_file::Invalid;

use super::validate::{Checked, HOUR, NO_INVARIANTS, Sight, a_wait, bounded, plain_name, require};

const MAX_WORKLOADS: usize = 16;

pub fn check_workloads(campaign: &Campaign) -> Checked {
    check_workload(&campaign.workload).map_err(|invalid| invalid.within(&["workload"]))?;
    for (index, (name, workload)) in campaign.workloads.iter().enumerate() {
        let path = ["workloads", name];
        let message = format!("more than {MAX_WORKLOADS} other workloads");
        require(index < MAX_WORKLOADS, &path, message)?;
        require(*name != campaign.workload.name, &path, "the main workload has this name")?;
        require(*name == workload.name, &path, "its key is its name, so it takes no other")?;
        check_workload(workload).map_err(|invalid| invalid.within(&path))?;
    }
    Ok(())
}

fn check_workload(workload: &Workload) -> Checked {
    plain_name(&workload.name, &["name"])?;
    bounded("clients", workload.clients, 1..=64)?;
    bounded("operations", workload.operations, workload.clients..=1_000_000)?;
    bounded("duration", workload.duration, VirtualTime::from_secs(1)..=HOUR)?;
    bounded("min_acknowledged", workload.min_acknowledged, 1..=workload.operations)
}

pub fn check_invariants(campaign: &Campaign, sight: &Sight) -> Checked {
    require(!campaign.invariants.is_empty(), &["invariants"], NO_INVARIANTS)?;
    for (name, invariant) in &campaign.invariants {
        check_invariant(*name, invariant, sight)
            .map_err(|invalid| invalid.within(&["invariants", &name.to_string()]))?;
    }
    let kinds = campaign.fault_kinds();
    let can_block = |invariant: &Invariant| {
        invariant.tolerates.as_ref().is_none_or(|some| kinds.iter().any(|kind| some.contains(kind)))
    };
    let message = "none tolerates any fault that can be drawn, so no break could block";
    require(campaign.invariants.values().any(can_block), &["invariants"], message)
}

fn check_invariant(name: InvariantName, invariant: &Invariant, sight: &Sight) -> Checked {
    let Invariant { tolerates, budget, within, model } = invariant;
    let promises = tolerates.as_ref().is_none_or(|kinds| !kinds.is_empty());
    require(promises, &["tolerates"], "name a kind of fault, or leave the key out for all")?;
    require(*budget != Some(0), &["budget"], "with no budget the check never decides")?;
    match (name, within) {
        (InvariantName::Converges, Some(within)) => a_wait("within", *within)?,
        (InvariantName::Converges, None) => {
            return Err(Invalid::new(
                &[],
                "say how soon, as in `converges = { within = \"10s\" }`",
            ));
        }
        (_, within) => require(within.is_none(), &["within"], "only `converges` takes this key")?,
    }
    if let Some(model) = model {
        require(
            name == InvariantName::Linearizable,
            &["model"],
            "only `linearizable` takes this key",
        )?;
        model.parse::<faultgate_check::Model>().map_err(|error| Invalid::new(&["model"], error))?;
    }
    match name {
        InvariantName::SingleLeader => sight.require(&["role", "term"], &[]),
        InvariantName::MonotonicCommit => sight.require(&["commit"], &[]),
        _ => Ok(()),
    }
}
