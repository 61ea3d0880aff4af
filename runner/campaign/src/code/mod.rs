//! The places in a campaign's binaries: the functions, and the basic blocks inside them.

use faultgate_corpus::campaign::Campaign;

use crate::{Image, SetupError};

pub struct CodeMap {
    functions: Vec<String>,
}

impl CodeMap {
    pub fn of(_: &Campaign, _: &Image) -> Result<Self, SetupError> {
        Ok(Self { functions: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.functions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn function(&self, place: u32) -> &str {
        &self.functions[place as usize]
    }
}
