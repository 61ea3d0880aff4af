//! The table of all API routes: who may call each, and what it takes and gives.

use axum::response::Response;
use serde_json::Value;

use super::call::Call;
use super::route::{Access, Route, Shape, of, route};
use super::{
    audit, campaigns, evidence, files, openapi, pages, response, runners, ship, status, tokens,
    webhook,
};
use crate::auth::{Scope, Token};
use crate::campaign::Campaign;
use crate::error::Result;
use crate::messages::{Application, Defaults, Failure, Heartbeat, Lease};
use crate::request::Request;
use crate::stage::Replayed;

const PAGED: &[(&str, &str)] = &[
    ("before", "Only campaigns with a lower id; `next` of the last page"),
    ("limit", "Campaigns on a page, up to 100"),
];

#[rustfmt::skip]
pub fn all() -> Vec<Route> {
    use Access::{Open, Signed};
    use Shape::Bytes;
    let [read, run, attest, runner, admin] =
        [Scope::Read, Scope::Run, Scope::Attest, Scope::Runner, Scope::Admin].map(Access::Needs);
    let campaign = of::<Campaign>();
    vec![
        route("GET /healthz health", Open, status::health, "Whether the store answers"),
        route("GET /metrics metrics", Open, status::metrics, "For Prometheus").gives(Bytes),
        route("GET /openapi.json openapi", Open, openapi_document, "This document"),
        route("POST /webhooks/github webhook", Signed, webhook::receive,
            "A delivery for the App, signed with its webhook secret").takes(of::<Value>()),
        route("GET /links/{id}/{seal}/{name} link", Signed, files::linked,
            "A campaign's file, by the link in its check").gives(Bytes),
        route("GET /badges/{owner}/{repo}/{seal} badge", Signed, pages::badge,
            "The verdict on the first branch, as SVG, by the address on the repository's page")
            .gives(Bytes),
        route("GET /audit/{owner}/{repo}/{until}/{seal}/{name} audit", Signed, audit::file,
            "key.pem, checkpoint.txt or log.tar.gz, by the link on a page").gives(Bytes),
        route("GET /api/v1/key key", read, status::key, "The gate's public key, in PEM")
            .gives(Bytes),
        route("GET /api/v1/tokens tokens", admin, tokens::list,
            "The tokens, without their secrets"),
        route("POST /api/v1/tokens issue", admin, tokens::issue,
            "Make a token; `secret` is shown once").takes(of::<Token>()),
        route("DELETE /api/v1/tokens/{name} revoke", admin, tokens::revoke, "Revoke a token")
            .gives(of::<Token>()),
        route("PUT ~/artifacts/{digest} upload", run, files::upload,
            "Upload a .tar.gz under its SHA-256").takes(Bytes),
        route("POST ~/campaigns start", run, campaigns::start, "Start a campaign")
            .takes(of::<Request>()).gives(campaign),
        route("GET ~/defaults defaults", read, campaigns::defaults,
            "The campaign file and the policy of a campaign that names none")
            .gives(of::<Defaults>()),
        route("GET ~/campaigns campaigns", read, campaigns::list, "Campaigns, the newest first")
            .with_query(PAGED).gives(of::<campaigns::Page>()),
        route("GET ~/campaigns/{id} campaign", read, campaigns::show,
            "A campaign, with `progress` in scenarios").gives(campaign),
        route("POST ~/campaigns/{id}/pause pause", run, campaigns::pause,
            "Take its shards from their runners").gives(campaign),
        route("POST ~/campaigns/{id}/resume resume", run, campaigns::resume,
            "Go on with one that is paused").gives(campaign),
        route("POST ~/campaigns/{id}/cancel cancel", run, campaigns::cancel,
            "End it without a verdict").gives(campaign),
        route("POST ~/campaigns/{id}/findings/{number}/replay replay", run, campaigns::replay,
            "Run one of its findings again, counted from 1").gives(of::<Replayed>()),
        route("GET ~/campaigns/{id}/files/{name} file", read, files::download,
            "One of its `files`, such as bundle.tar.gz").gives(Bytes),
        route("GET ~/findings findings", read, campaigns::findings,
            "The findings and hazards of a page of campaigns").with_query(PAGED),
        route("GET ~/corpus corpus", read, files::corpus,
            "For each campaign file, the digest of each file of a line's corpus")
            .with_query(&[("line", "By default the repository's first branch")]),
        route("GET ~/files/{digest} blob", read, files::blob,
            "A file of a corpus, an artifact or a campaign, by its digest").gives(Bytes),
        route("POST ~/statements attest", attest, evidence::add,
            "Log a configuration, waiver, approval or revocation that was signed with --out")
            .takes(of::<Value>()),
        route("GET ~/configurations configurations", read, evidence::configurations,
            "As `faultgate config list`"),
        route("GET ~/configurations/{name}/drift drift", read, evidence::drift,
            "As `faultgate config drift`"),
        route("GET ~/log/entries entries", read, evidence::entries, "As `faultgate log list`")
            .with_query(&[("subject", "Only those about this SHA-256")]),
        route("GET ~/log/checkpoint checkpoint", read, evidence::checkpoint,
            "The latest checkpoint; `text` is the signed note"),
        route("GET ~/log/proofs/{index} proof", read, evidence::inclusion,
            "That the latest checkpoint holds an entry"),
        route("POST ~/log/consistency consistency", read, evidence::consistency,
            "That the latest checkpoint extends the one in the body").takes(Bytes),
        route("GET ~/log/export export", read, evidence::export,
            "The whole log, for `faultgate verify --log`").gives(Bytes),
        route("GET ~/ship/{digest} ship", read, ship::ship,
            "May the binary with this SHA-256 ship? 200 only if it may, and otherwise 409")
            .with_query(&[("policy", "A shipped policy; by default the repository's `ship_policy`")]),
        route("POST /api/v1/leases lease", runner, runners::apply,
            "Wait for a shard; null if none came").takes(of::<Application>())
            .gives(of::<Option<Lease>>()),
        route("POST /api/v1/leases/{lease}/heartbeat heartbeat", runner, runners::heartbeat,
            "Keep a lease").takes(of::<Heartbeat>()),
        route("GET /api/v1/leases/{lease}/files/{name} input", runner, runners::input,
            "order.tar.gz or binaries.tar.gz").gives(Bytes),
        route("PUT /api/v1/leases/{lease}/result result", runner, runners::result,
            "Hand in the signed shard").takes(Bytes),
        route("POST /api/v1/leases/{lease}/failure failure", runner, runners::failure,
            "Say why the shard could not run").takes(of::<Failure>()),
    ]
}

async fn openapi_document(_: Call) -> Result<Response> {
    response::json(openapi::document(&all()))
}
