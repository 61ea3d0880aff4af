//! `faultgate explain`: why a scenario breaks.

use std::path::PathBuf;

use faultgate_campaign::explain;
use faultgate_corpus::entry::Signature;
use faultgate_report::{Answer, CliError, explanation_lines, explanation_page};

use crate::scenario::rig;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: crate::scenario::Args,
    /// The invariant whose break to explain [default: the first that breaks]
    #[arg(long, value_name = "NAME")]
    invariant: Option<String>,
    /// The most scenarios to run
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u32).range(10..=10_000))]
    budget: u32,
    /// Also write the explanation to this new file, as a page with a chart
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Answer, CliError> {
    if let Some(out) = args.out.as_ref().filter(|out| out.exists()) {
        let out = out.display();
        return Err(CliError::bad_input(format!(
            "{out} exists; remove it, or name another file with --out"
        )));
    }
    let (file, image, _) = args.scenario.open()?;
    let wanted = |it: &Signature| args.invariant.as_ref().is_none_or(|only| *only == it.invariant);
    let Some(explanation) =
        explain(rig(&file.campaign, &image), &file.scenario, wanted, args.budget)?
    else {
        let what = args.invariant.as_deref().unwrap_or("an invariant");
        return Err(CliError::bad_input(format!(
            "the scenario does not break {what}, so there is nothing to explain; `replay` looks for a nearby one that does"
        )));
    };
    let mut lines = explanation_lines(&explanation);
    if let Some(out) = &args.out {
        let written = std::fs::write(out, explanation_page(&explanation));
        written.map_err(|error| CliError::bad_input(format!("{}: {error}", out.display())))?;
        lines.extend([String::new(), format!("wrote {}", out.display())]);
    }
    Ok(Answer::new(serde_json::json!(explanation), lines))
}
