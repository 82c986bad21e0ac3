//! Which store, index and queue the settings name.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use azure_core::credentials::Secret;
use url::Url;

use super::Env;
use crate::azure::Identity;
use crate::index::azure::definitions::Names;
use crate::queue::Account;

#[derive(Clone)]
pub struct BackEnds {
    pub store: StoreChoice,
    pub index: IndexChoice,
    pub queue: Option<(Account, String)>,
    pub identity: Identity,
    pub search_names: Names,
}

#[derive(Clone)]
pub enum StoreChoice {
    Embedded(PathBuf),
    Cosmos { endpoint: Url, database: String, key: Option<Secret> },
}

#[derive(Clone)]
pub enum IndexChoice {
    Embedded(PathBuf),
    AiSearch { endpoint: Url, key: Option<Secret> },
    Solr(Url),
}

impl BackEnds {
    pub(super) fn read(env: &Env) -> anyhow::Result<Self> {
        let in_azure = env.get("WEBSITE_INSTANCE_ID").or(env.get("WEBSITE_SITE_NAME")).is_some();
        let data_dir = |missing: &str| {
            ensure!(!in_azure, "{missing} must be set in Azure, where a local disk loses its data");
            let default = || Some(dirs::data_dir()?.join("restamp"));
            let chosen = env.get("RESTAMP_DATA_DIR").map(PathBuf::from).or_else(default);
            chosen.context("this user has no data directory: set RESTAMP_DATA_DIR")
        };
        let store = match endpoint(env, "COSMOS_ENDPOINT")? {
            Some(endpoint) => StoreChoice::Cosmos {
                endpoint,
                database: env.text("COSMOS_NOSQL_DATABASE", "demi"),
                key: env.secret("COSMOS_KEY"),
            },
            None => StoreChoice::Embedded(data_dir("COSMOS_ENDPOINT")?),
        };
        let index = match (endpoint(env, "SEARCH_ENDPOINT")?, endpoint(env, "SOLR_URL")?) {
            (Some(_), Some(_)) => bail!("set SEARCH_ENDPOINT or SOLR_URL, not both"),
            (Some(endpoint), None) => {
                IndexChoice::AiSearch { endpoint, key: env.secret("SEARCH_KEY") }
            }
            (None, Some(core)) => IndexChoice::Solr(core),
            (None, None) => {
                IndexChoice::Embedded(data_dir("SEARCH_ENDPOINT or SOLR_URL")?.join("index"))
            }
        };
        let queue =
            env.get("CHUNK_RESTAMP_QUEUE").map(|name| anyhow::Ok((account(env)?, name.into())));
        Ok(Self {
            store,
            index,
            queue: queue.transpose()?,
            identity: identity(env, env.get("AZURE_CLIENT_ID")),
            search_names: Names {
                chunks: env.text("SEARCH_INDEX", "chunks"),
                documents: env.text("SEARCH_INDEX_DOCUMENTS", "documents"),
            },
        })
    }

    pub fn has_embedded_store(&self) -> bool {
        matches!(self.store, StoreChoice::Embedded(_))
    }

    pub fn has_embedded_index(&self) -> bool {
        matches!(self.index, IndexChoice::Embedded(_))
    }

    pub fn are_embedded(&self) -> bool {
        self.has_embedded_store() && self.has_embedded_index()
    }
}

fn endpoint(env: &Env, name: &str) -> anyhow::Result<Option<Url>> {
    let url: Option<Url> = env.parsed(name)?;
    ensure!(
        url.as_ref().is_none_or(|url| ["http", "https"].contains(&url.scheme())),
        "{name} must start with https:// or http://"
    );
    Ok(url)
}

/// With only one of the two variables, the SDK falls back to the cloud metadata address.
fn identity(env: &Env, client_id: Option<&str>) -> Identity {
    match env.get("IDENTITY_ENDPOINT").and(env.get("IDENTITY_HEADER")) {
        Some(_) => Identity::Managed { client_id: client_id.map(Into::into) },
        None => Identity::DeveloperTools,
    }
}

/// In the host's order: the plain setting wins over the identity ones.
fn account(env: &Env) -> anyhow::Result<Account> {
    if let Some(text) = env.get("AzureWebJobsStorage") {
        return Account::from_connection_string(text).context("AzureWebJobsStorage is not valid");
    }
    let by_name = || {
        let name = env.get("AzureWebJobsStorage__accountName")?;
        format!("https://{name}.queue.core.windows.net").parse().ok()
    };
    let endpoint =
        endpoint(env, "AzureWebJobsStorage__queueServiceUri")?.or_else(by_name).context(
            "CHUNK_RESTAMP_QUEUE needs AzureWebJobsStorage, AzureWebJobsStorage__accountName or \
         AzureWebJobsStorage__queueServiceUri",
        )?;
    let client_id = env.get("AzureWebJobsStorage__clientId").or(env.get("AZURE_CLIENT_ID"));
    Ok(Account::with_identity(endpoint, identity(env, client_id)))
}
