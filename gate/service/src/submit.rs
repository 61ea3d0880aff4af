//! The client's side of `faultgate submit`: it starts a campaign on a service and fetches the
//! results.

use std::fs;
use std::path::Path;
use std::time::Duration;

use faultgate_corpus::Digest;
use reqwest::Method;
use serde_json::Value;

use crate::campaign::{Campaign, Outcome};
use crate::client::{Client, retry};
use crate::error::{Error, Result};
use crate::messages::Defaults;
use crate::signal::stop_signal;
use crate::stage::paths;
use crate::{Repo, Request};

/// The policy of a campaign that names none.
pub async fn default_policy(client: &Client, repo: &Repo) -> Result<String> {
    let path = format!("repos/{repo}/defaults");
    retry(|| client.call(Method::GET, &path, &())).await.map(|it: Defaults| it.policy)
}

pub async fn put_artifact(client: &Client, repo: &Repo, file: &Path) -> Result<Digest> {
    let digest = Digest::of_reader(fs::File::open(file)?)?;
    let path = format!("repos/{repo}/artifacts/{digest}");
    retry(|| client.upload(&path, file)).await.map(|()| digest)
}

/// Waits for the campaign, and writes its bundle and reports into `dir`. A signal to stop
/// cancels it.
pub async fn submit(
    client: &Client,
    repo: &Repo,
    request: &Request,
    dir: &Path,
) -> Result<(u64, Outcome)> {
    let path = format!("repos/{repo}/campaigns");
    let Campaign { id, .. } = retry(|| client.call(Method::POST, &path, request)).await?;
    let path = format!("{path}/{id}");
    let campaign = tokio::select! {
        campaign = await_end(client, &path) => campaign?,
        _ = stop_signal() => client.call(Method::POST, &format!("{path}/cancel"), &()).await?,
    };
    campaign.notes.iter().for_each(|note| tracing::warn!(?note));
    let result = campaign
        .result
        .ok_or_else(|| Error::unavailable(format!("campaign {id} was cancelled")))?;
    for name in paths::REPORTS.into_iter().chain([paths::BUNDLE]).filter(|_| result.error.is_none())
    {
        let (from, to) = (format!("{path}/files/{name}"), dir.join(name));
        retry(|| client.download(&from, &to)).await?;
    }
    Ok((id, result))
}

pub async fn commit_of(client: &Client, repo: &Repo, id: u64) -> Result<Option<String>> {
    let path = format!("repos/{repo}/campaigns/{id}");
    let campaign: Campaign = retry(|| client.call(Method::GET, &path, &())).await?;
    Ok(campaign.commit().map(String::from))
}

async fn await_end(client: &Client, path: &str) -> Result<Campaign> {
    let mut said = String::new();
    loop {
        let object: Value = retry(|| client.call(Method::GET, path, &())).await?;
        let campaign: Campaign = serde::Deserialize::deserialize(&object)?;
        if campaign.state.is_over() {
            return Ok(campaign);
        }
        let news = format!(
            "campaign {} is {}, after {} scenarios",
            campaign.id, campaign.state, object["progress"]
        );
        if news != said {
            tracing::info!("{news}");
            said = news;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
