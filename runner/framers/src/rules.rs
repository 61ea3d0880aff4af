//! This module applies what a campaign file declares about a protocol's messages: their types,
//! their terms, and which faults they may meet.

use std::cell::Cell;

use faultgate_corpus::framing::{self, Endian};
use faultgate_corpus::point::matches;
use faultgate_sim::{DeliveryGuarantee, Message};

use crate::locator::Locator;

const MAX_TYPE: usize = 100;

/// `MessageRules` is a framer's declaration from the campaign file, with its patterns compiled.
pub struct MessageRules {
    pub declared: framing::Framer,
    pub endian: Endian,
    kind: Option<Locator>,
    term: Option<Locator>,
    /// The last answer on any connection was from a server that closes them unasked.
    pub closes: Cell<bool>,
}

impl MessageRules {
    pub fn new(declared: &framing::Framer) -> Result<Self, regex::Error> {
        let endian = declared.endian.unwrap_or(Endian::Big);
        let locator =
            |locator: &Option<_>| locator.as_ref().map(|p| Locator::new(p, endian)).transpose();
        let (kind, term) = (locator(&declared.kind)?, locator(&declared.term)?);
        Ok(Self { declared: declared.clone(), endian, kind, term, closes: Cell::default() })
    }

    /// Describes a message whose protobuf, if it has any, starts at `body`.
    pub fn read(&self, bytes: &[u8], body: usize, untyped: &str) -> Message {
        let kind = self.kind.as_ref().and_then(|locator| locator.text(bytes, body));
        let term = self.term.as_ref().and_then(|locator| locator.number(bytes, body));
        self.describe(kind.as_deref().unwrap_or(untyped), term)
    }

    pub fn describe(&self, kind: &str, term: Option<u64>) -> Message {
        let declared = &self.declared;
        let kind = declared.names.get(kind).map_or(kind, String::as_str);
        let among = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, kind));
        let promise = match (among(&declared.reliable), among(&declared.at_most_once)) {
            (true, _) => DeliveryGuarantee::Reliable,
            (_, true) => DeliveryGuarantee::AtMostOnce,
            _ => DeliveryGuarantee::Nothing,
        };
        let kind = kind[..kind.floor_char_boundary(MAX_TYPE)].into();
        Message { kind, term, promise, is_proxied: declared.proxied }
    }

    pub fn with_term(&self, bytes: Vec<u8>, body: usize, term: Option<u64>) -> Vec<u8> {
        let locator = self.term.as_ref().zip(term);
        locator.and_then(|(locator, term)| locator.replace(&bytes, body, term)).unwrap_or(bytes)
    }
}
