//! The HTML pages. They act through the API's own functions, with the rights of the token that the
//! user signed in with.

mod campaigns;
mod records;
mod request;
mod router;
mod session;
mod trends;

pub use campaigns::badge;
pub use router::router;
