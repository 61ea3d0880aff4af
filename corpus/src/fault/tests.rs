//! Rules that every kind of fault has to keep. A new kind is covered without an edit here.

use super::*;
use crate::{Rng, Seed};

const EVERYTHING: Capabilities = Capabilities {
    nodes: 3,
    has_rejoin: true,
    has_remove: true,
    has_commands: true,
    has_previous_release: true,
    has_other_values: true,
    has_tls: true,
    has_proxy: true,
};

fn drawn() -> impl Iterator<Item = Fault> {
    let mut rng = Rng::new(Seed(1));
    FaultKind::ALL.into_iter().flat_map(|kind| [kind; 50]).map(move |kind| kind.draw(&mut rng, 3))
}

#[test]
fn a_drawn_fault_is_valid_in_every_variant_and_survives_a_file() {
    for fault in drawn() {
        let properties = fault.kind().properties();
        assert_eq!((properties.lacks)(&EVERYTHING), None, "{fault}");
        let table = toml::Table::try_from(fault).unwrap();
        assert_eq!(table["kind"].as_str(), Some(&*fault.kind().to_string()));
        assert_eq!(table.try_into::<Fault>().unwrap(), fault);
        assert_eq!(fault.with_variant(fault.variant()), fault);
        for &variant in (properties.search.variants)(3) {
            let varied = fault.with_variant(variant);
            assert_eq!((varied.check(&EVERYTHING), varied.strength()), (Ok(()), fault.strength()));
            // The variant of a message fault is in its step's `only`, and not in its parameters.
            assert!(varied.variant() == variant || properties.family == Family::Message, "{fault}");
        }
    }
}

#[test]
fn an_effect_can_fire_and_keeps_to_what_the_driver_undoes() {
    for fault in drawn() {
        let (effect, kind) = (fault.effect(), fault.kind());
        let makes_contact = effect.impairment.is_some()
            || effect.roll.is_some()
            || effect.uses(Verb::RunCommand)
            || effect.uses(Verb::Fire);
        assert!(makes_contact || effect.fires == Firing::AtOnce, "{fault} can never fire");
        assert!(effect.before_sync.is_empty() || effect.fires == Firing::Armed, "{fault}");
        assert_eq!(effect.uses(Verb::Pause), effect.end.contains(&Verb::Resume), "{fault}");
        let stops = [
            Verb::Kill,
            Verb::Terminate,
            Verb::CutPower,
            Verb::CutPowerAndTear,
            Verb::Wipe,
            Verb::Pause,
        ];
        assert!(kind.stops_nodes() || !stops.iter().any(|verb| effect.uses(*verb)), "{fault}");
        if effect.ends == Ending::AtOnce {
            let needs_undoing = effect.impairment.is_some() || !effect.end.is_empty();
            assert!(!needs_undoing && !kind.stops_nodes(), "{fault} is never undone");
        }
        let rolls_out = effect.roll.is_some_and(|roll| roll.into == RollInto::Current);
        assert_eq!(kind.rolls_out(), rolls_out, "{fault}");
    }
}
