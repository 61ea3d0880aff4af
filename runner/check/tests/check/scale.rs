//! Histories of real size are decided in few steps, and hopeless ones are given up.

use faultgate_check::Model;
use faultgate_corpus::history::{Event, EventKind};
use faultgate_corpus::record::Outcome;
use faultgate_corpus::{Rng, Seed};

use crate::generate::{Shape, history};
use crate::{broken, events, linearizable, unknown};

const STANDARD: Shape = Shape {
    model: Model::KeyValue,
    operations: 400,
    clients: 5,
    keys: 3,
    values: 0,
    timeout_percent: 50,
    appends: false,
};

/// Makes the last read return what the first acknowledged write of its key wrote.
fn make_stale(history: &mut [Event]) -> usize {
    let did = |event: &Event, f| event.kind == EventKind::Ok && event.f == f;
    let read = history.iter().rposition(|event| did(event, "read")).unwrap();
    let write = history.iter().find(|e| did(e, "write") && e.key == history[read].key).unwrap();
    history[read].value = write.value.clone();
    read
}

#[track_caller]
fn decides(shape: Shape, seed: u64, budget: Option<u64>) {
    let mut history = history(shape, &mut Rng::new(Seed(seed)));
    assert_eq!(linearizable(&history, shape.model, budget), Outcome::Holds, "seed {seed}");
    let read = make_stale(&mut history);
    let broken = broken(linearizable(&history, shape.model, budget));
    assert_eq!(broken.symptom, "stale read", "seed {seed}");
    assert!(broken.events.contains(&read) && broken.events.len() <= 8, "seed {seed}: {broken:?}");
    assert!(broken.detail.contains("contradicts"), "seed {seed}: {broken:?}");
}

#[test]
fn standard_histories_with_many_timeouts_take_few_steps() {
    for seed in 0..300 {
        let shape = Shape { keys: 1 + seed % 3, ..STANDARD };
        let history = history(shape, &mut Rng::new(Seed(seed)));
        let timeouts = history.iter().filter(|e| e.kind == EventKind::Info && e.f != "read");
        assert!(timeouts.count() > 70);
        decides(shape, seed, Some(50_000));
    }
}

#[test]
fn twenty_clients_on_one_key_are_decided() {
    for seed in 0..5 {
        decides(Shape { clients: 20, keys: 1, timeout_percent: 10, ..STANDARD }, seed, None);
    }
}

#[test]
fn repeated_values_with_many_timeouts_are_decided() {
    for seed in 0..30 {
        let shape = Shape { keys: 1, values: 5, timeout_percent: 25, ..STANDARD };
        let mut history = history(shape, &mut Rng::new(Seed(seed)));
        assert_eq!(linearizable(&history, shape.model, None), Outcome::Holds, "seed {seed}");
        history.extend(events("9 did read@k0 null"));
        assert_eq!(broken(linearizable(&history, shape.model, None)).symptom, "stale read");
    }
}

#[test]
fn a_hundred_thousand_operations_on_one_key_are_decided() {
    decides(Shape { operations: 100_000, keys: 1, timeout_percent: 10, ..STANDARD }, 1, None);
}

/// Forty concurrent writes, each of which is read afterwards.
fn hopeless(key: &str) -> Vec<Event> {
    let each = |step: &str| (0..40).map(|n| format!("{n} {step}@{key} {n};")).collect::<String>();
    events(&(each("invoke write") + &each("ok write") + &each("did read")))
}

#[test]
fn a_hopeless_history_is_unknown_by_steps_or_by_memory() {
    unknown(linearizable(&hopeless("a"), Model::KeyValue, Some(100_000)), "steps on key \"a\"");
    unknown(linearizable(&hopeless("a"), Model::KeyValue, Some(u64::MAX)), "memory on key \"a\"");
}

#[test]
fn a_hopeless_key_hides_no_break_on_another() {
    let mut history = hopeless("a");
    history.extend(events("0 did write@b 1; 0 did read@b null"));
    assert_eq!(
        broken(linearizable(&history, Model::KeyValue, Some(100_000))).symptom,
        "stale read"
    );
}
