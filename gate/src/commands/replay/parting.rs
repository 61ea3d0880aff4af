//! Finds the first event at which a replay parts from its record.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use faultgate_sim::{Marks, Parting};
use serde::Serialize;

/// How many events before it are shown.
const CONTEXT: usize = 4;

/// `FirstDifference` is that event, in lines of the trace as text.
#[derive(Serialize)]
pub struct FirstDifference {
    /// Its line in the trace, counted from 1.
    line: usize,
    /// The name of the recorded event, unless the recorded run had ended.
    recorded: Option<String>,
    /// This run's event, unless it had ended.
    replayed: Option<String>,
    /// The last events that the runs have in common.
    before: Vec<String>,
}

impl FirstDifference {
    /// `trace` is the file with the trace of the run that has `marks`.
    pub fn find(recorded: &Marks, marks: &Marks, trace: &Path) -> io::Result<Option<Self>> {
        let Some(Parting { index, recorded }) = marks.parting_from(recorded) else {
            return Ok(None);
        };
        let mut lines =
            BufReader::new(File::open(trace)?).lines().skip(index.saturating_sub(CONTEXT));
        let before = lines.by_ref().take(index.min(CONTEXT)).collect::<Result<_, _>>()?;
        Ok(Some(Self { line: index + 1, recorded, replayed: lines.next().transpose()?, before }))
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "the run parts from its record at line {} of trace.log (nanoseconds, host, thread, call, result):",
            self.line
        )];
        lines.extend(self.before.iter().map(|line| format!("            {line}")));
        lines.push(format!("  now:      {}", self.replayed.as_deref().unwrap_or("the end")));
        lines.push(match self.recorded.as_deref() {
            None => "  recorded: the end".into(),
            Some("data") => "  recorded: other bytes that were written or sent".into(),
            Some(name) if self.replayed.iter().any(|it| it.split(' ').nth(3) == Some(name)) => {
                format!("  recorded: {name}, with another time, thread or result")
            }
            Some(name) => format!("  recorded: {name}"),
        });
        lines
    }
}
