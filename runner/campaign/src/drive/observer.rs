//! What a run shows the search.

use faultgate_corpus::NodeId;
use faultgate_corpus::point::Point;

use super::Driver;

pub struct Observer;

impl Driver<'_> {
    pub(super) fn observe(&mut self, _node: NodeId, _point: &Point) {}
}
