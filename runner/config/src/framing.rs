//! Refuses a framer that could not find messages, and message faults that have none.

use faultgate_corpus::campaign::Campaign;
use faultgate_corpus::fault::Family;
use faultgate_corpus::framing::{Framer, Framing, Place};
use faultgate_corpus::toml_file::Invalid;

use crate::rules::{Checked, bad_pattern, bounded, require};

const MAX_FRAMERS: usize = 16;
const MAX_TYPES: usize = 256;
const MAX_NESTING: usize = 16;
/// Protobuf's own limit.
const MAX_FIELD: u32 = (1 << 29) - 1;

/// A lone node has no peer to exchange messages with, and a file that says `nodes = 1` should not
/// have to restate the families that it inherits.
pub fn leave_out_if_alone(campaign: &mut Campaign) {
    let families = &mut campaign.faults.families;
    if campaign.system.nodes == 1 && families.len() > 1 {
        families.remove(&Family::Message);
    }
}

pub fn check(campaign: &Campaign) -> Checked {
    let (framers, faults) = (&campaign.observe.framers, &campaign.faults);
    let message = format!("there are more than {MAX_FRAMERS} framers");
    require(framers.len() <= MAX_FRAMERS, &["observe", "framer"], message)?;
    for (index, framer) in framers.iter().enumerate() {
        let is_first = framers[..index].iter().all(|other| other.port != framer.port);
        require(is_first, &["port"], format!("port {} already has a framer", framer.port))
            .and_then(|()| check_framer(framer))
            .map_err(|invalid| invalid.within(&["observe", "framer", &index.to_string()]))?;
    }
    require(
        !framers.is_empty() || !faults.families.contains(&Family::Message),
        &["faults", "families"],
        "message faults need a framer; add [[observe.framer]] with the peers' `port` and a \
         `framing`: line, length-prefixed, http, grpc, etcd-raft, zab or zab-election",
    )?;
    let path = ["faults", "outside_model"];
    for kind in &faults.outside_model {
        let message = format!("{kind} is within the crash model, and is drawn with its family");
        require(kind.is_outside_model(), &path, message)?;
    }
    for kind in faults.outside_model.iter().filter(|kind| kind.properties().needs_term) {
        let message = format!("{kind} needs a framer that says where the `term` is");
        require(framers.iter().any(Framer::finds_term), &path, message)?;
    }
    Ok(())
}

fn check_framer(framer: &Framer) -> Checked {
    let framing = framer.framing;
    bounded("port", framer.port, 1..=u16::MAX)?;
    let refuse = |given: bool, key| require(!given, &[key], format!("{framing} takes no `{key}`"));
    match (framing, framer.prefix) {
        (Framing::LengthPrefixed, Some(prefix)) => {
            bounded("width", prefix.width, 1..=8).map_err(|invalid| invalid.within(&["prefix"]))?;
        }
        (Framing::LengthPrefixed, None) => {
            let message = "say how wide the length is, as in `prefix = { width = 4 }`";
            return Err(Invalid::new(&["framing"], message));
        }
        (_, prefix) => refuse(prefix.is_some(), "prefix")?,
    }
    refuse(framer.proxied && !matches!(framing, Framing::Http | Framing::Grpc), "proxied")?;
    let is_built_in = !matches!(framing, Framing::Line | Framing::LengthPrefixed | Framing::Grpc);
    refuse(framer.endian.is_some() && (is_built_in || framing == Framing::Line), "endian")?;
    for (key, place) in [("type", &framer.kind), ("term", &framer.term)] {
        let Some(place) = place else { continue };
        refuse(is_built_in, key)?;
        check_place(place, framing).map_err(|invalid| invalid.within(&[key]))?;
    }
    let lists = [
        ("names", framer.names.len()),
        ("at_most_once", framer.at_most_once.len()),
        ("reliable", framer.reliable.len()),
    ];
    let message = format!("there are more than {MAX_TYPES}");
    lists.into_iter().try_for_each(|(key, len)| require(len <= MAX_TYPES, &[key], &message))
}

fn check_place(place: &Place, framing: Framing) -> Checked {
    let Place { pattern, offset, width, field, inside } = place;
    require(framing != Framing::Line || pattern.is_some(), &[], "a line needs a `pattern`")?;
    match (pattern, offset, width, field) {
        (Some(pattern), None, None, None) if inside.is_empty() => check_pattern(pattern),
        (None, Some(_), Some(width), None) if inside.is_empty() => bounded("width", *width, 1..=8),
        (None, None, None, Some(field)) => {
            let message = format!("fields nest at most {MAX_NESTING} deep");
            require(inside.len() <= MAX_NESTING, &["inside"], message)?;
            inside.iter().try_for_each(|outer| bounded("inside", *outer, 1..=MAX_FIELD))?;
            bounded("field", *field, 1..=MAX_FIELD)
        }
        _ => Err(Invalid::new(
            &[],
            "give `pattern`, or `offset` and `width`, or `field` and perhaps `inside`",
        )),
    }
}

fn check_pattern(pattern: &str) -> Checked {
    let regex =
        regex::bytes::Regex::new(pattern).map_err(|error| bad_pattern(error, &["pattern"]))?;
    let message = "the pattern needs exactly one group, around the value";
    require(regex.captures_len() == 2, &["pattern"], message)
}
