//! The state from which a run's feedback is built.

use std::hash::{BuildHasher, Hash};

use faultgate_corpus::feedback::{Feedback, template};
use faultgate_corpus::point::Point;
use faultgate_corpus::scenario::{Edge, IoKind, Scenario};
use faultgate_corpus::{Rng, VirtualTime};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// The collector gathers a run's feedback while the run goes on.
pub struct FeedbackCollector {
    pub feedback: Feedback,
    pub rng: Rng,
    pub nodes: Vec<NodeView>,
    /// How many of the run's observations `nodes` reflects.
    pub statuses: usize,
    pub latest_term: Option<u64>,
    pub since: VirtualTime,
    /// The patterns that points have had, each with its key and that without its message type.
    pub patterns: Vec<(Point<'static>, [u64; 2])>,
    /// Indices by the hashes of what they were made from. Most points repeat earlier ones, and
    /// there are tens of thousands, so none of these is built before it is known to be new.
    pattern_of: FxHashMap<u64, usize>,
    pub landmarks: FxHashMap<u64, usize>,
    pub sightings: FxHashMap<u64, usize>,
}

pub fn key(of: impl Hash) -> u64 {
    FxBuildHasher.hash_one(of)
}

/// The collector's view of one node.
#[derive(Default)]
pub struct NodeView {
    pub role: Option<String>,
    pub term: Option<u64>,
    pub commit: Option<u64>,
    /// Since its last point its role or term has changed, or it has first committed after that.
    pub changed: bool,
    pub has_committed: bool,
    pub unsynced: FxHashSet<u64>,
    pub last_io: Option<usize>,
    /// Since when no point has fitted each pattern, by its key.
    pub clear: FxHashMap<u64, VirtualTime>,
}

impl FeedbackCollector {
    pub fn new(scenario: &Scenario, nodes: u8) -> Self {
        Self {
            feedback: Feedback::default(),
            rng: Rng::new(scenario.seed.derive("observer", 0)),
            nodes: (0..nodes).map(|_| NodeView::default()).collect(),
            statuses: 0,
            latest_term: None,
            since: VirtualTime::ZERO,
            patterns: Vec::new(),
            pattern_of: FxHashMap::default(),
            landmarks: FxHashMap::default(),
            sightings: FxHashMap::default(),
        }
    }

    /// The index of the pattern for a point. That of a log line is the line's template already.
    pub fn pattern(&mut self, point: &Point) -> usize {
        if let Some(&known) = self.pattern_of.get(&key(point)) {
            return known;
        }
        let (pattern, plain) = match point {
            &Point::Io { edge, op, ref file, ref message } => {
                let plain = key(Point::Io { edge, op, file: None, message: None });
                let plain = message.as_ref().map(|_| plain);
                let file = file.as_deref().map(|file| file_pattern(file).into());
                let message = message.as_deref().map(|message| message.to_owned().into());
                (Point::Io { edge, op, file, message }, plain)
            }
            Point::Named(name) => (Point::Named(name.to_string().into()), None),
            Point::Log(line) => (Point::Log(line.to_string().into()), None),
        };
        let index = *self.pattern_of.entry(key(&pattern)).or_insert(self.patterns.len());
        if index == self.patterns.len() {
            let keys = [key(&pattern), plain.unwrap_or(key(&pattern))];
            self.patterns.push((pattern, keys));
        }
        self.pattern_of.insert(key(point), index);
        index
    }
}

impl NodeView {
    /// Follows a point, and says whether the last call on a file was of the same sort.
    pub fn follow(&mut self, point: &Point, pattern: usize) -> bool {
        let Point::Io { edge: Edge::After, op, file, .. } = point else { return false };
        match (op, file) {
            (IoKind::Write, Some(file)) => drop(self.unsynced.insert(key(file))),
            (IoKind::Sync, Some(file)) => drop(self.unsynced.remove(&key(file))),
            _ => {}
        }
        self.last_io.replace(pattern) == Some(pattern) && file.is_some()
    }
}

/// A path without its numbers, and without words such as `mkstemp` draws. Another run has other
/// such words, so a trigger that waited for one would never come.
fn file_pattern(path: &str) -> String {
    let is_drawn = |word: &str| {
        // The capitals of a name such as `currentEpoch` divide it into words.
        let mut parts = word.as_bytes().chunk_by(|_, next| !next.is_ascii_uppercase());
        word.len() >= 6 && word.contains(char::is_lowercase) && parts.any(|part| part.len() < 3)
    };
    let mut plain = String::new();
    for piece in path.split_inclusive(|it: char| !it.is_alphanumeric()) {
        let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
        plain.extend([if is_drawn(word) { "0" } else { word }, &piece[word.len()..]]);
    }
    template(&plain)
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::point::matches;

    use super::file_pattern;

    #[test]
    fn the_pattern_for_a_file_hides_drawn_words_and_keeps_names() {
        for (path, expected) in [
            ("/data/redis.conf.QEuCbC", "/data/redis.conf.*"),
            ("/data/redis.conf.ugwcLq", "/data/redis.conf.*"),
            ("/data/S-R3F-eYcVlaKZ/msgs/1.blk", "/data/S-*/msgs/*.blk"),
            ("/data/version-2/currentEpoch.tmp", "/data/version-*/currentEpoch.tmp"),
            ("/data/MANIFEST", "/data/MANIFEST"),
            ("/data/myId/données", "/data/myId/données"),
        ] {
            assert_eq!(file_pattern(path), expected);
            assert!(matches(expected, path), "{path}");
        }
    }
}
