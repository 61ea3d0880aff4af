//! The router of the pages. It checks a request's session, form signature, scope and repository
//! before the handler runs.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;

use super::request::{PageRequest, query_value};
use super::{campaigns, records, session, trends};
use crate::api::call::Call;
use crate::auth::{Caller, Scope};
use crate::error::{Error, Result};
use crate::gate::Gate;

type Handler = for<'a> fn(&'a PageRequest) -> BoxFuture<'a, Result<Response>>;

/// Makes the table of pages. Each row is a method, a path, the scope that it needs, and a handler.
macro_rules! pages {
    ($($method:ident $path:literal $scope:expr => $handler:path,)+) => {
        [$((Method::$method, $path, $scope, (|page| Box::pin($handler(page))) as Handler)),+]
    };
}

pub fn router(gate: &Arc<Gate>) -> Router {
    let [read, run] = [Scope::Read, Scope::Run].map(Some);
    let all = pages! {
        GET "/sign-in" None => session::sign_in_form,
        POST "/sign-in" None => session::sign_in,
        POST "/sign-out" read => session::sign_out,
        GET "/" read => campaigns::home,
        POST "/start" run => campaigns::start,
        GET "~" read => campaigns::repository,
        GET "~/campaigns/{id}" read => campaigns::show,
        POST "~/campaigns/{id}/{action}" run => campaigns::apply_action,
        POST "~/campaigns/{id}/findings/{number}/replay" run => campaigns::replay,
        GET "~/trends" read => trends::trends,
        GET "~/drift" read => records::drift,
        GET "~/log" read => records::log,
    };
    all.into_iter().fold(Router::new(), |router, (method, path, scope, handler)| {
        let gate = gate.clone();
        let handle = move |request: Request| async move {
            let response = match admit(&gate, scope, request).await {
                Ok(Ok(page)) => handler(&page).await.unwrap_or_else(|why| page.error_page(&why)),
                Ok(Err(redirect)) => redirect.into_response(),
                Err(why) => PageRequest::of(Call::empty(&gate)).error_page(&why),
            };
            let policy = faultgate_report::content_policy() + "; frame-ancestors 'none'";
            let headers = [
                (header::CONTENT_SECURITY_POLICY, &*policy),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "same-origin"),
                (header::CACHE_CONTROL, "no-store"),
            ];
            (headers, response).into_response()
        };
        let method = MethodFilter::try_from(method).expect("it is a usual one");
        router.route(&path.replace('~', "/repos/{owner}/{repo}"), on(method, handle))
    })
}

/// Reads and checks a request. A request that lacks a needed session gets a redirect to the
/// sign-in.
async fn admit(
    gate: &Arc<Gate>,
    scope: Option<Scope>,
    request: Request,
) -> Result<Result<PageRequest, Redirect>> {
    let (posts, target) = (request.method() == Method::POST, request.uri().to_string());
    let mut page = PageRequest::of(Call::read(gate, Caller::anybody(), request).await?);
    if posts {
        // This also protects the sign-in form, which has no session to be signed for.
        if page.call.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
            return Err(Error::forbidden("this form was sent from another site"));
        }
        page.form = page.call.form().await?;
    }
    let Some(scope) = scope else { return Ok(Ok(page)) };
    let Some((session, caller)) = session::current(&page.call).await else {
        let next = query_value(if posts { "/" } else { &target });
        return Ok(Err(page.redirect(&format!("/sign-in?next={next}"))));
    };
    (page.session, page.call.caller) = (session, caller);
    if posts && !gate.signer.verify(&page.form_message(), page.field("seal")) {
        return Err(Error::forbidden("this form is not of your session; load its page again"));
    }
    gate.auth.authorize(&page.call.caller, scope)?;
    page.call.check_repository()?;
    Ok(Ok(page))
}
