//! The subcommands. Each module has the options of one subcommand, `Args`, and a function `run`.

pub mod check;
pub mod ci;
pub mod completions;
pub mod config;
pub mod corpus;
pub mod doctor;
pub mod exec;
pub mod explain;
pub mod extract;
pub mod fetch;
pub mod guest;
pub mod init;
pub mod keygen;
pub mod lock;
pub mod log;
pub mod merge;
pub mod replay;
pub mod report;
pub mod run;
#[cfg(feature = "service")]
pub mod service;
pub mod shrink;
pub mod verify;
pub mod worker;
