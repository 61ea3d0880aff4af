//! Validates the `[faults]` section.

use faultgate_corpus::campaign::Campaign;

use super::system;
use super::validate::{Checked, Sight, a_wait, bounded, require};

pub fn check(campaign: &Campaign, sight: &Sight) -> Checked {
    let faults = &campaign.faults;
    require(!faults.families.is_empty(), &["families"], "name at least one family of faults")?;
    bounded("per_scenario", faults.per_scenario, 1..=64)?;
    bounded("max_down", faults.max_down, 0..=campaign.system.nodes.into())?;
    a_wait("shortest", faults.shortest)?;
    a_wait("longest", faults.longest)?;
    let message =
        format!("longest ({}) is less than shortest ({})", faults.longest, faults.shortest);
    require(faults.shortest <= faults.longest, &[], message)?;
    let kinds = campaign.fault_kinds();
    for family in &faults.families {
        let message = format!(
            "no {family} fault can be drawn with this `except`, `max_down` and number of nodes"
        );
        require(kinds.iter().any(|kind| kind.family() == *family), &["families"], message)?;
    }
    for (index, role) in faults.roles.iter().enumerate() {
        let path = ["roles", &index.to_string()];
        system::role_name(role, &path)?;
        require(!faults.roles[..index].contains(role), &path, format!("`{role}` appears twice"))?;
        require(index < 32, &path, "more than 32 roles")?;
        if !campaign.system.roles.contains_key(role) {
            sight.require(&["role"], &path)?;
        }
    }
    Ok(())
}
