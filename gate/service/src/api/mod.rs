//! The HTTP API and the pages. One table in [`routes`] gives the router, the access rules and the
//! OpenAPI document.

mod audit;
mod call;
mod campaigns;
mod evidence;
mod files;
mod openapi;
mod pages;
mod response;
mod route;
mod router;
mod routes;
mod runners;
mod ship;
mod status;
mod tokens;
mod webhook;

pub use router::router;
