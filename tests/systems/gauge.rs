//! Replays hand-written steps on gauge, and reads what its nodes logged.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use faultgate_corpus::record::Fired;

use super::{BIN, GAUGE};
use crate::support::{faultgate, run};

/// A log line of gauge.
#[derive(Debug)]
pub struct Line {
    /// In milliseconds from the start of the workload, like every time here.
    pub at: i64,
    word: String,
    fields: BTreeMap<String, String>,
}

impl Line {
    pub fn text(&self, field: &str) -> &str {
        &self.fields[field]
    }

    pub fn number(&self, field: &str) -> i64 {
        self.text(field).parse().unwrap()
    }
}

pub struct Felt {
    logs: Vec<Vec<Line>>,
    /// The time, and the nodes from 1, of each step that fired, by its number.
    pub fired: BTreeMap<usize, (i64, Vec<usize>)>,
}

fn read_log(dir: &Path, host: &str, began: i64) -> Vec<Line> {
    let line = |line: &str| {
        let mut words = line.split(' ');
        let at = (words.next().unwrap().parse::<f64>().unwrap() * 1e3) as i64 - began;
        let word = words.next().unwrap().into();
        let fields = words.map(|field| field.split_once('=').expect(line));
        Line { at, word, fields: fields.map(|(name, value)| (name.into(), value.into())).collect() }
    };
    fs::read_to_string(dir.join(format!("logs/{host}.log"))).unwrap().lines().map(line).collect()
}

impl Felt {
    /// Each step is the inside of an inline table.
    #[track_caller]
    pub fn replay(seed: u32, mode: &str, steps: &[&str]) -> Self {
        Self::replay_in(GAUGE, seed, mode, steps)
    }

    #[track_caller]
    pub fn replay_in(campaign: &str, seed: u32, mode: &str, steps: &[&str]) -> Self {
        let steps: String = steps.iter().map(|step| format!("{{ {step} }},\n")).collect();
        let campaign: toml::Table = campaign.parse().unwrap();
        let text = format!(
            "version = 1\nseed = \"{seed}\"\nconfig.mode = \"{mode}\"\nsteps = [{steps}]\n{}",
            toml::to_string(&BTreeMap::from([("campaign", campaign)])).unwrap()
        );
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("scenario.toml"), text).unwrap();
        let mut command = faultgate(dir.path());
        command.args(["replay", "--json", "scenario.toml", "--bin"]).arg(&*BIN);
        let mut result = run(&mut command).exits(0).json();

        let fired: Vec<Fired> = serde_json::from_value(result["fired"].take()).unwrap();
        let logs = Path::new(result["logs"].as_str().unwrap());
        let began = read_log(logs, "c1", 0)[0].at;
        let step = |fired: Fired| {
            let nodes = fired.nodes.iter().map(|node| node.index() + 1).collect();
            (fired.step, (fired.at.as_millis() as i64 - began, nodes))
        };
        Self {
            logs: ["n1", "n2", "n3"].map(|node| read_log(logs, node, began)).into(),
            fired: fired.into_iter().map(step).collect(),
        }
    }

    /// The lines of a node, counted from 1, that start with `word`.
    pub fn lines(&self, node: usize, word: &str) -> Vec<&Line> {
        self.logs[node - 1].iter().filter(|line| line.word == word).collect()
    }

    pub fn during(&self, node: usize, word: &str, times: Range<i64>) -> Vec<&Line> {
        self.lines(node, word).into_iter().filter(|line| times.contains(&line.at)).collect()
    }

    /// The number of a node's last tick before it went down, and its next boot.
    #[track_caller]
    pub fn reboot(&self, node: usize) -> (i64, &Line) {
        let boots = self.lines(node, "boot");
        assert_eq!(boots.len(), 2, "{boots:?}");
        (self.during(node, "tick", 0..boots[1].at).last().unwrap().number("n"), boots[1])
    }

    /// When each beat from one node to another left and arrived, if neither restarted. Asserts
    /// that the stream is whole and in order, and still flows near the end.
    #[track_caller]
    pub fn stream(&self, from: usize, to: usize) -> Vec<Range<i64>> {
        let mut got = self.lines(to, "got");
        got.retain(|line| line.number("from") == from as i64);
        let numbers: Vec<_> = got.iter().map(|line| line.number("tick")).collect();
        assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1), "{numbers:?}");
        let ticks = self.lines(from, "tick");
        let trips: Vec<_> =
            got.iter().map(|line| ticks[line.number("tick") as usize - 1].at..line.at).collect();
        assert!(trips[0].start < 900 && trips.last().unwrap().start > 3_500, "{trips:?}");
        trips
    }
}
