//! Campaigns that take their baseline from the files that a team deploys.
