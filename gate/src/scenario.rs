//! A scenario file, with the binaries to run it on.

use std::path::PathBuf;

use faultgate_campaign::Image;
use faultgate_corpus::record::Fingerprint;
use faultgate_corpus::scenario_file::ScenarioFile;
use faultgate_corpus::toml_file;

use crate::exit::Stop;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A scenario file, such as a finding's
    scenario: String,
    /// The directory with the binaries [default: those that the scenario ran on, from the cache]
    #[arg(long, value_name = "DIR")]
    bin: Option<PathBuf>,
}

impl Args {
    pub fn open(&self) -> Result<(ScenarioFile, Image, Fingerprint), Stop> {
        let name = &self.scenario;
        let text = toml_file::read(name).map_err(Stop::bad_input)?;
        let file = ScenarioFile::parse(name, &text).map_err(Stop::bad_input)?;
        faultgate_campaign::validate(&file.campaign)
            .map_err(|error| Stop::bad_input(error.within(&["campaign"]).in_file(name, &text)))?;
        let cached = if self.bin.is_none() { Image::cached(&file.subjects)? } else { None };
        let image = match cached {
            Some(image) => image,
            None => Image::prepare(&file.campaign, self.bin.as_deref())?,
        };
        let fingerprint =
            faultgate_campaign::fingerprint(&file.campaign, &image).map_err(Stop::undecided)?;
        Ok((file, image, fingerprint))
    }
}
