//! Which code the nodes run.

use std::rc::Rc;

use super::Driver;

impl Driver<'_> {
    /// The calls that led the thread which stands at an I/O point there, innermost first.
    pub(super) fn call_site(&mut self) -> Option<Rc<str>> {
        None
    }
}
