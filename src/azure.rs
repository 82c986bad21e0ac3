//! How we sign in to Azure services.

use std::sync::Arc;

use anyhow::Context;
use azure_core::credentials::{Secret, TokenCredential};
use azure_identity::{
    DeveloperToolsCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId,
};

#[derive(Clone)]
pub enum Auth {
    Key(Secret),
    Entra(Arc<dyn TokenCredential>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// Only where the platform names its token endpoint. Anywhere else the credential would
    /// call the cloud metadata address.
    Managed {
        client_id: Option<String>,
    },
    DeveloperTools,
}

impl Identity {
    pub fn credential(&self) -> anyhow::Result<Arc<dyn TokenCredential>> {
        Ok(match self {
            Self::Managed { client_id } => {
                let options = ManagedIdentityCredentialOptions {
                    user_assigned_id: client_id.clone().map(UserAssignedId::ClientId),
                    ..Default::default()
                };
                ManagedIdentityCredential::new(Some(options))
                    .context("cannot use the managed identity")?
            }
            Self::DeveloperTools => DeveloperToolsCredential::new(None)?,
        })
    }

    pub fn unless_key(&self, key: Option<&Secret>) -> anyhow::Result<Auth> {
        key.map_or_else(|| self.credential().map(Auth::Entra), |key| Ok(Auth::Key(key.clone())))
    }
}
