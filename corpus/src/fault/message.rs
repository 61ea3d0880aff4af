//! The `message` family: faults on single messages between the target and the other nodes.
//!
//! They need a framer, which divides a connection's bytes into messages. A step of this family may
//! select some of the messages with its `only` key.

use super::effect::{Effect, Impairment};
use super::family::Family;
use super::kind::{Capabilities, Kind, Properties, check_delay, require};
use super::search_hints::{SearchHints, Variant};
use crate::rng::{log_uniform_millis, log_uniform_signed};
use crate::{Rng, VirtualTime};

fn message() -> Properties {
    let search = SearchHints {
        variants: |_| &[Variant::ThisMessage, Variant::ThisType],
        suits: |at| (at.is_before_call() && at.has_message_type).into(),
        is_timing_sensitive: true,
        ..SearchHints::default()
    };
    Properties {
        fits_boot: false,
        lacks: Capabilities::lacks_peers,
        search,
        ..Properties::of(Family::Message)
    }
}

/// A message delay makes messages arrive late, perhaps after later ones.
pub struct MessageDelay {
    pub by: VirtualTime,
}

impl MessageDelay {
    pub fn draw(rng: &mut Rng, _nodes: u8) -> Self {
        Self { by: log_uniform_millis(rng, 5, 2_000) }
    }
}

impl Kind for MessageDelay {
    fn properties() -> Properties {
        message()
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::DelayMessages(self.by))
    }

    fn phrase(&self) -> Option<String> {
        Some(format!("message delay of {}", self.by))
    }

    fn check(&self, _: &Capabilities) -> Result<(), &'static str> {
        check_delay(self.by)
    }

    fn strength(&self) -> u64 {
        self.by.0
    }
}

/// A message drop removes messages, and leaves their connection open.
pub struct MessageDrop;

impl Kind for MessageDrop {
    fn properties() -> Properties {
        let search = SearchHints { share: |_| 2.5, survey_rank: 0, ..message().search };
        Properties { search, ..message() }
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::DropMessages)
    }
}

/// A message duplication delivers messages twice.
pub struct MessageDuplicate;

impl Kind for MessageDuplicate {
    fn properties() -> Properties {
        message()
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::DuplicateMessages)
    }

    fn phrase(&self) -> Option<String> {
        Some("message duplication".into())
    }
}

/// A term rewrite adds `by` to the term that messages carry.
pub struct RewriteTerm {
    pub by: i8,
}

impl RewriteTerm {
    pub fn draw(rng: &mut Rng, _nodes: u8) -> Self {
        Self { by: log_uniform_signed(rng, 1, 4) as i8 }
    }
}

impl Kind for RewriteTerm {
    fn properties() -> Properties {
        Properties { is_outside_model: true, needs_term: true, ..message() }
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::AddToTerm(self.by))
    }

    fn phrase(&self) -> Option<String> {
        Some(format!("term rewritten by {:+}", self.by))
    }

    fn check(&self, _: &Capabilities) -> Result<(), &'static str> {
        require(self.by != 0, "`by` is not 0")
    }
}

fn through_proxy() -> Properties {
    let lacks = |campaign: &Capabilities| {
        campaign.lacks_peers().or((!campaign.has_proxy).then_some("a framer with `proxied`"))
    };
    Properties { lacks, ..message() }
}

/// A request failure has a proxy answer "unavailable" in place of a request or of its reply. The
/// caller cannot tell whether the server has acted.
pub struct RequestFailure;

impl Kind for RequestFailure {
    fn properties() -> Properties {
        through_proxy()
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::FailRequests)
    }

    fn check(&self, campaign: &Capabilities) -> Result<(), &'static str> {
        require(campaign.has_proxy, "a request failure needs a framer with `proxied`")
    }
}

/// A request reset has a proxy reset the connection in place of a request or of its reply.
pub struct RequestReset;

impl Kind for RequestReset {
    fn properties() -> Properties {
        through_proxy()
    }

    fn effect(&self) -> Effect {
        Effect::impair(Impairment::ResetRequests)
    }

    fn check(&self, campaign: &Capabilities) -> Result<(), &'static str> {
        require(campaign.has_proxy, "a request reset needs a framer with `proxied`")
    }
}
