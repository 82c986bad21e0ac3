//! A typed value of our own, kept under a name and written with a guard.

use anyhow::anyhow;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Result, Store, StoreError, Table};
use crate::model::row::Row;
use crate::row;

const FORMAT: u64 = 1;

pub struct Record<T> {
    name: String,
    etag: Option<String>,
    pub value: T,
}

impl<T: Serialize + DeserializeOwned + Default> Record<T> {
    /// The default value if nothing is stored.
    pub async fn load(store: &dyn Store, name: &str) -> Result<Self> {
        let stored = store.by_id(Table::Records, name).await?;
        let unreadable = |why| StoreError::Failed(anyhow!("the record {name:?} {why}"));
        let value = match &stored {
            None => T::default(),
            Some(row) if row.get("format") != FORMAT => {
                return Err(unreadable("is from a later release: upgrade".into()));
            }
            Some(row) => T::deserialize(row.get("value"))
                .map_err(|error| unreadable(format!("is unreadable: {error}")))?,
        };
        Ok(Self { name: name.into(), etag: stored.map(|row| row.etag().into()), value })
    }

    fn row(&self) -> Row {
        row! { "id": self.name, "_etag": self.etag, "format": FORMAT, "value": self.value }
    }

    pub async fn save(&mut self, store: &dyn Store) -> Result<()> {
        self.etag = Some(store.put(Table::Records, &self.row()).await?);
        Ok(())
    }

    pub async fn delete(&self, store: &dyn Store) -> Result<()> {
        store.delete(Table::Records, &self.row()).await
    }
}
