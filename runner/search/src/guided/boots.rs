//! The boots of new scenarios. Several in a row share one, so that all but the first can start from
//! a snapshot. On a large system the boot can be half of a scenario's time.

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::scenario::{Configuration, Scenario};
use faultgate_corpus::{Rng, Seed};

use crate::setups::workloads;

/// The most scenarios that share a boot.
const MOST_SHARERS: usize = 8;
/// A boot serves one scenario for each so many that came before. A young search thus tries many
/// configurations, since the shallow bugs are those that need little else.
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Boots {
    /// The latest boot, as a scenario with no steps, and how many more it is to serve.
    shared: Option<(Scenario, usize)>,
    boots: usize,
    scenarios: usize,
}

impl Boots {
    /// A scenario with no steps yet. `config` is asked for the configuration of a new boot.
    pub fn next(
        &mut self,
        campaign: &Campaign,
        config: impl FnOnce(&mut Rng) -> Configuration,
        rng: &mut Rng,
    ) -> Scenario {
        let (seed, sharers) = (Seed(rng.next_u64()), (self.scenarios / GROWTH).min(MOST_SHARERS));
        self.scenarios += 1;
        if let Some((boot, left @ 1..)) = &mut self.shared {
            *left -= 1;
            return Scenario { seed, ..boot.clone() }.booted_by(boot.seed);
        }
        let all = workloads(campaign);
        let workload = all[self.boots % all.len()].clone();
        self.boots += 1;
        let own = Scenario { workload, ..Scenario::new(seed, config(rng), Vec::new()) };
        if sharers < 2 {
            return own;
        }
        let boot = Seed(rng.next_u64());
        self.shared = Some((Scenario { seed: boot, ..own.clone() }, sharers - 1));
        own.booted_by(boot)
    }
}
