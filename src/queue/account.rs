//! A storage account's queue endpoint and credential. The SDK reads no connection strings and
//! signs with no shared key.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use async_trait::async_trait;
use azure_core::credentials::Secret;
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{Context, Request};
use url::Url;

use crate::azure::Identity;

/// Azurite's published account, the same on every machine.
const DEVELOPMENT: &str = "AccountName=devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==;\
    QueueEndpoint=http://127.0.0.1:10001/devstoreaccount1";

#[derive(Clone)]
pub struct Account {
    pub endpoint: Url,
    pub(super) access: Access,
}

#[derive(Clone)]
pub(super) enum Access {
    SharedKey(SharedKey),
    Signature(Secret),
    Identity(Identity),
}

impl Account {
    pub fn with_identity(endpoint: Url, identity: Identity) -> Self {
        Self { endpoint, access: Access::Identity(identity) }
    }

    /// Errors never quote the string, which holds a secret.
    pub fn from_connection_string(text: &str) -> anyhow::Result<Self> {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        let parts: BTreeMap<_, _> =
            pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim())).collect();
        let part = |name: &str| parts.get(name).copied();
        if part("usedevelopmentstorage").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Self::from_connection_string(DEVELOPMENT);
        }
        let name = || part("accountname").context("it has no AccountName");
        let endpoint = match part("queueendpoint") {
            Some(endpoint) => endpoint.to_owned(),
            None => format!(
                "{}://{}.queue.{}",
                part("defaultendpointsprotocol").unwrap_or("https"),
                name()?,
                part("endpointsuffix").unwrap_or("core.windows.net"),
            ),
        };
        let access = match (part("accountkey"), part("sharedaccesssignature")) {
            (Some(key), _) => {
                Access::SharedKey(SharedKey { account: name()?.into(), key: key.to_owned().into() })
            }
            (None, Some(signature)) => {
                Access::Signature(signature.trim_start_matches('?').to_owned().into())
            }
            (None, None) => bail!("it has neither AccountKey nor SharedAccessSignature"),
        };
        Ok(Self { endpoint: endpoint.parse().context("its queue endpoint is not a URL")?, access })
    }
}

/// Signs each attempt by the Shared Key Lite scheme.
#[derive(Clone, Debug)]
pub(super) struct SharedKey {
    account: String,
    key: Secret,
}

#[async_trait]
impl Policy for SharedKey {
    async fn send(
        &self,
        context: &Context,
        request: &mut Request,
        next: &[Arc<dyn Policy>],
    ) -> PolicyResult {
        let now = azure_core::time::to_rfc7231(&azure_core::time::OffsetDateTime::now_utc());
        request.insert_header("x-ms-date", now);
        let headers: BTreeMap<_, _> =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let content_type = headers.get("content-type").copied().unwrap_or_default();
        let mut lines =
            vec![request.method().to_string(), String::new(), content_type.into(), String::new()];
        let own = headers.iter().filter(|(name, _)| name.starts_with("x-ms-"));
        lines.extend(own.map(|(name, value)| format!("{name}:{value}")));
        let component = request.url().query_pairs().find(|(name, _)| name == "comp");
        let component = component.map(|(_, value)| format!("?comp={value}")).unwrap_or_default();
        lines.push(format!("/{}{}{component}", self.account, request.url().path()));
        let signature = azure_core::hmac::hmac_sha256(&lines.join("\n"), &self.key)?;
        request
            .insert_header("authorization", format!("SharedKeyLite {}:{signature}", self.account));
        next[0].send(context, request, &next[1..]).await
    }
}
