//! `faultgate worker`: how faultgate re-executes itself for a scenario.

use crate::exit::{Exit, Stop};

pub fn run() -> Result<Exit, Stop> {
    faultgate_campaign::serve_one().map(|()| Exit::PASS).map_err(Stop::undecided)
}
