//! Framers, by which a campaign file describes the protocol that its nodes speak to each other.
//!
//! A framer divides the bytes of a connection into messages, so that faults can act on single ones.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The messages on the connections that nodes open to one port of each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Framer {
    /// The listening port. Each of at most 16 framers has its own.
    pub port: u16,
    /// The protocol.
    pub framing: Framing,
    /// Only for `length-prefixed`, which needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Prefix>,
    /// Of the prefix, and of numbers at an offset; big if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endian: Option<Endian>,
    /// Where the type is. A message in which none is found has the type `message`, or its gRPC
    /// method.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<Place>,
    /// Where the term is, with the same keys as `type`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<Place>,
    /// Names for the types, as in `{ 1 = "vote" }`. Patterns match the name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, String>,
    /// Patterns for the types that are never duplicated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub at_most_once: Vec<String>,
    /// Patterns for the types that no message fault touches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reliable: Vec<String>,
    /// Only for `http` and `grpc`: the requests pass a proxy or a mesh, which may fail or reset
    /// them, and repeat those of `http`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proxied: bool,
}

impl Framer {
    pub fn finds_term(&self) -> bool {
        self.term.is_some() || self.framing == Framing::EtcdRaft
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    Line,
    LengthPrefixed,
    Http,
    Grpc,
    EtcdRaft,
    Zab,
    ZabElection,
}

crate::text_form::display_as_in_files!(Framing);

/// The number that says how long a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prefix {
    /// 1 to 8 bytes.
    pub width: u8,
    /// How many bytes come before it.
    #[serde(default)]
    pub offset: u16,
    /// Added to it to give the number of bytes that come after it.
    #[serde(default)]
    pub adjust: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Endian {
    Big,
    Little,
}

/// Where a value is in a message: by `pattern`, by `offset` and `width`, or by `field`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// A regular expression with one group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// From the message's first byte, or for gRPC from its payload's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    /// In bytes, of the unsigned number at `offset`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u8>,
    /// The number of a protobuf field that holds a varint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<u32>,
    /// The fields of the messages that `field` is nested in, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<u32>,
}
