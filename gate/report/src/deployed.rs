//! Sentences about the user's deployed configuration files: which keys were tested, and which line
//! of which file a finding points at.

use faultgate_policies::{Decision, Deployment, Fate, Key};

use crate::text::listing;

/// The keys whose values a break's sentence names.
pub fn blamed<'a>(decision: &'a Decision, sentence: &str) -> Vec<&'a Key> {
    let named = |Key { key, value, .. }: &&Key| sentence.contains(&format!("`{key}={value}`"));
    decision.deployed.iter().flat_map(|deployed| &deployed.keys).filter(named).collect()
}

/// The sentence, with its file and line after each deployed value.
pub fn located(decision: &Decision, sentence: &str) -> String {
    blamed(decision, sentence).into_iter().fold(sentence.into(), |sentence, key| {
        let named = format!("`{}={}`", key.key, key.value);
        sentence.replacen(&named, &format!("{named} ({})", key.place()), 1)
    })
}

pub fn tested(decision: &Decision) -> impl Iterator<Item = String> {
    let keys = decision.deployed.iter().flat_map(|deployed| &deployed.keys);
    keys.filter(|key| key.line.is_some() && key.fate == Fate::Tested).map(|key| key.key.clone())
}

pub fn lines(Deployment { keys, assumed }: &Deployment) -> Vec<String> {
    let named = |label, fates: &[Fate]| {
        let keys = keys.iter().filter(|key| key.line.is_some() && fates.contains(&key.fate));
        listing(label, keys.map(|key| &key.key))
    };
    let lists = [
        named("deployed keys that the harness overrode", &[Fate::Overridden]),
        named("deployed keys that nothing tested", &[Fate::Withheld, Fate::TooFew]),
        listing(
            "not in the deployed files, so the campaign's own",
            assumed.iter().map(|(name, value)| format!("{name}={value}")),
        ),
    ];
    keys.iter().filter_map(Key::change).chain(lists.into_iter().flatten()).collect()
}
