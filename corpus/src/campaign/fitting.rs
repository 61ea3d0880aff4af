//! Adapts a scenario that was made for one campaign, so that another campaign can run it.

use super::resolved::Campaign;
use crate::Size;
use crate::scenario::{Scenario, Target};

impl Scenario {
    /// A scenario of one campaign as another runs it, or what that one lacks for it.
    pub fn fitted(&self, then: &Campaign, today: &Campaign) -> Result<Self, String> {
        if self.control.is_some() {
            return Err("it is a control, in which faultgate itself breaks the system".into());
        }
        let kinds = today.search_kinds();
        for step in &self.steps {
            if !kinds.contains(&step.fault.kind()) && !step.fault.is_roll() {
                return Err(format!("this campaign has no `{}` fault", step.fault.kind()));
            }
            if let Some(name) =
                step.command.as_ref().filter(|it| !today.faults.commands.contains_key(*it))
            {
                return Err(format!("this campaign has no command `{name}`"));
            }
            let of = step.when.awaited().and_then(|awaited| awaited.of);
            let missing = |target: &&Target| match target {
                Target::Node(node) => node.0 >= today.system.nodes,
                Target::Role(role) => {
                    !today.faults.roles.contains(role) && !today.system.roles.contains_key(role)
                }
                Target::Any | Target::Same => false,
            };
            if let Some(target) = [&step.on].into_iter().chain(of).find(missing) {
                return Err(format!("this campaign has no node or role `{target}`"));
            }
        }
        let name = self.workload.as_ref().unwrap_or(&then.workload.name);
        let workload = Some(name.clone()).filter(|name| *name != today.workload.name);
        if workload.is_some() && !today.workloads.contains_key(name) {
            return Err(format!("this campaign has no workload `{name}`"));
        }
        let mut config = today.baseline();
        for (name, value) in &self.config {
            if today.config.get(name).is_some_and(|parameter| parameter.ship.contains(value)) {
                config.insert(name.clone(), value.clone());
            }
        }
        let mut fitted = Self { config, workload, ..self.clone() };
        // Steps are timed for the workload that they ran with, whatever it has become since.
        let size = then.size_of(self);
        fitted.size = Some(size).filter(|size| *size != Size::of(today.workload_of(&fitted)));
        Ok(fitted)
    }
}
