//! Decides how much, and for how long, the supervisor may slow a loop that never rests.
//!
//! Slowing one must not make a system miss a bound. So the pace lasts only a small part of the
//! shortest bound, counted from the latest sign that the system is not waiting for that loop.

use faultgate_corpus::VirtualTime;
use faultgate_corpus::campaign::InvariantName;
use faultgate_corpus::record::Facts;
use faultgate_sim::Abort;

use crate::driver::Driver;
use crate::network::host;

/// The pace is quick enough for any workload, and no slower than a busy machine wakes a thread.
const ROUNDS_PER_OPERATION: u64 = 20;
const LONGEST_PERIOD: VirtualTime = VirtualTime::from_millis(1);
const PARTS_OF_BOUND: u64 = 10;

impl Driver<'_> {
    /// Call this at the end of the boot. Each acknowledgement before the heal renews it, and so does
    /// the heal.
    pub fn begin_pace(&mut self) {
        let workload = self.setup.workload();
        let interval = workload.duration.0 / u64::from(workload.operations).max(1);
        let period = LONGEST_PERIOD.min(VirtualTime(interval / ROUNDS_PER_OPERATION));
        let bounds =
            self.campaign.invariants_under(workload).into_values().filter_map(|it| it.within);
        let shortest = bounds.fold(self.campaign.recovery_bound(workload), Ord::min);
        let nodes = self.campaign.nodes().map(host).collect();
        self.sim.pace_loops(period, VirtualTime(shortest.0 / PARTS_OF_BOUND), nodes);
    }
}

/// Makes a runaway of a run that has failed after a thread of `reprinter` was held back for its
/// reprints. The delay may be what failed it, but it makes no node crash.
pub fn blame_reprinter(facts: &mut Facts, reprinter: &str) {
    facts.invariants.retain(|name, _| *name == InvariantName::NoCrash.to_string());
    let why = format!("a thread of {reprinter} printed the same again and again, without a rest");
    facts.inconclusive = Some(Abort::Blast(why).to_string());
}
