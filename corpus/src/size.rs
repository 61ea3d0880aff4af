//! Running a workload at another size than its campaign's.

use serde::{Deserialize, Serialize};

use crate::VirtualTime;
use crate::campaign::{Campaign, Workload};
use crate::scenario::Scenario;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub operations: u32,
    pub duration: VirtualTime,
}

impl Size {
    pub fn of(workload: &Workload) -> Self {
        Self { operations: workload.operations, duration: workload.duration }
    }

    /// The same rate of operations, for another time.
    pub fn lasting(self, duration: VirtualTime) -> Self {
        let share = u128::from(self.operations) * u128::from(duration.0);
        let operations = share / u128::from(self.duration.0.max(1));
        Self { operations: operations.try_into().unwrap_or(u32::MAX).max(1), duration }
    }
}

impl Campaign {
    pub fn size_of(&self, scenario: &Scenario) -> Size {
        scenario.size.unwrap_or(Size::of(self.workload_of(scenario)))
    }

    /// The campaign with the scenario's workload at the scenario's size. The same share of its
    /// operations has to be acknowledged.
    pub fn sized_for(&self, scenario: &Scenario) -> Self {
        let mut campaign = self.clone();
        if let Some(Size { operations, duration }) = scenario.size {
            let workload = campaign.workload_of_mut(scenario);
            let operations = operations.max(workload.clients);
            let needed = u64::from(workload.min_acknowledged) * u64::from(operations);
            let needed = needed.div_ceil(workload.operations.max(1).into());
            workload.min_acknowledged = needed.try_into().unwrap_or(u32::MAX);
            (workload.operations, workload.duration) = (operations, duration);
        }
        campaign
    }
}
