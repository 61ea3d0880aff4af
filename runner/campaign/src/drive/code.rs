//! Which code the nodes run.

use std::collections::BTreeSet;
use std::rc::Rc;

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::feedback::Watch;
use faultgate_corpus::scenario::Scenario;
use faultgate_sim::{Abort, CodeFile, Sim};

use super::Driver;
use super::cluster::host;
use crate::code::Sites;
use crate::{CodeMap, Image, SetupError};

#[derive(Default)]
pub struct Code {
    /// `None` if nothing asks about the code, or no binary has any that we can read.
    map: Option<CodeMap>,
    /// Until the supervisor has them.
    files: Vec<CodeFile>,
    sites: Sites,
}

impl Code {
    /// Has to come before [`Sim::start`], which leaves the real machine's files behind.
    pub fn load(
        (campaign, scenario, image): (&Campaign, &Scenario, &Image),
        watch: Option<&Watch>,
    ) -> Result<Self, Abort> {
        let mut awaited = scenario.steps.iter().filter_map(|step| step.when.awaited());
        if watch.is_none() && awaited.all(|awaited| awaited.site.is_none()) {
            return Ok(Self::default());
        }
        let cannot = |error: SetupError| Abort::CannotStart(error.to_string());
        let map = CodeMap::of(campaign, image).map_err(cannot)?;
        let files = map.open(watch.map(|watch| &watch.known_code)).map_err(cannot)?;
        Ok(Self { map: Some(map).filter(|map| !map.is_empty()), files, sites: Sites::default() })
    }

    /// The places that nodes have reached, other than the known ones.
    pub fn reached(&self, sim: &Sim) -> BTreeSet<u32> {
        sim.reached_code().iter().filter_map(|&at| self.map.as_ref()?.place(at)).collect()
    }
}

impl Driver<'_> {
    pub(super) fn watch_code(&mut self) {
        let nodes = self.campaign.nodes().map(host).collect();
        self.sim.watch_code(nodes, std::mem::take(&mut self.code.files));
    }

    /// The calls that led the thread which stands at an I/O point there, innermost first.
    pub(super) fn call_site(&mut self) -> Option<Rc<str>> {
        self.code.sites.of(self.code.map.as_ref()?, self.sim.stack()?)
    }
}
