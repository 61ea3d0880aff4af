//! Tells the names of files that come from data from those that come from code.
//!
//! A store may name its files by their hashes, or by a draw. Each such file would look like a rare
//! landmark, and a trigger that waited for it in another run would never come.

use faultgate_corpus::feedback::Landmark;
use faultgate_corpus::point::Point;
use rustc_hash::{FxHashMap, FxHashSet};

use super::injection_point::key;

/// Code gives no more names than this to the files of one sort of call.
const MOST_NAMES: usize = 12;

/// The keys of the landmarks that have been seen, by their landmark for any name.
#[derive(Default)]
pub struct FileNames(FxHashMap<Landmark, FxHashSet<u64>>);

impl FileNames {
    /// Takes a run's landmarks, and gives each as a step of another run should wait for it.
    pub fn add_run(&mut self, landmarks: &[Landmark]) -> Vec<Landmark> {
        for landmark in landmarks {
            if let Some(wide) = for_any_name(landmark) {
                let names = self.0.entry(wide).or_default();
                names.extend((names.len() <= MOST_NAMES).then(|| key(landmark)));
            }
        }
        let is_from_data = |wide: &Landmark| self.0[wide].len() > MOST_NAMES;
        let awaited = |it: &Landmark| for_any_name(it).filter(is_from_data).unwrap_or(it.clone());
        landmarks.iter().map(awaited).collect()
    }
}

/// The call site tells such files from others, or else their extension does.
fn for_any_name(landmark: &Landmark) -> Option<Landmark> {
    let mut wide = landmark.clone();
    let Point::Io { file: Some(file), .. } = &mut wide.point else { return None };
    *file = match landmark.site {
        Some(_) => "*".into(),
        None => format!("*.{}", std::path::Path::new(&**file).extension()?.display()).into(),
    };
    Some(wide)
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::point::{Edge, IoKind};

    use super::*;

    fn sync(file: &str, site: Option<&str>) -> Landmark {
        let (edge, op, file) = (Edge::After, IoKind::Sync, Some(file.to_owned().into()));
        let point = Point::Io { edge, op, file, message: None };
        Landmark { point, site: site.map(String::from), again: false }
    }

    #[test]
    fn only_a_call_that_keeps_showing_new_names_loses_them() {
        let mut names = FileNames::default();
        let fixed = [sync("/data/log", Some("append")), sync("/data/id.tmp", None)];
        for (runs, name) in (1..).zip('a'..='z') {
            let drawn = [
                sync(&format!("/data/{name}"), Some("put")),
                sync(&format!("/data/{name}.frm"), None),
            ];
            let wide = [sync("*", Some("put")), sync("*.frm", None)];
            let expected = if runs > MOST_NAMES { &wide } else { &drawn };
            let awaited = names.add_run(&[drawn.clone(), fixed.clone()].concat());
            assert_eq!(awaited, [expected.clone(), fixed.clone()].concat());
        }
    }
}
