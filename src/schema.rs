//! What follows from the declaration: the back ends' definitions, and applying a new one.

use serde_json::{Value, json};

use crate::app::App;
use crate::declared::{CACHE_TIME, RECORD};
use crate::error::{Error, Result};
use crate::index::azure::definitions::{self, Names};
use crate::index::solr;
use crate::model::declaration::Declaration;
use crate::model::layout::{Dataset, Layout};
use crate::store::cosmos::containers;
use crate::store::record::Record;

pub fn definitions(declaration: &Declaration, names: &Names) -> Value {
    let layouts = Dataset::BOTH.map(|dataset| Layout::new(dataset, declaration));
    json!({
        "version": declaration.version,
        "fields": declaration.fields,
        "azureAiSearch": {
            "indexes": layouts.each_ref().map(|layout| definitions::index(names, layout)),
            "dataSource": definitions::data_source(names, &layouts[0]),
            "indexer": definitions::indexer(names),
        },
        "solr": solr::schema::gap(declaration, &Value::Null).commands(),
        "cosmos": containers::all().iter().map(containers::Container::definition).collect::<Vec<_>>(),
    })
}

pub fn revise(stored: &Declaration, file: Option<&str>) -> Result<Declaration> {
    let revised = file.map_or_else(|| Ok(stored.clone()), |file| stored.revised(file));
    revised.map_err(|error| Error::Invalid(format!("{error:#}")))
}

/// Returns the declaration in force, and whether it is new. The indexes get their fields first,
/// so that no process ever pushes a field that they lack.
pub async fn apply(app: &App, file: Option<&str>) -> Result<(Declaration, bool)> {
    let mut stored = Record::<Declaration>::load(&*app.store, RECORD).await?;
    let revised = revise(&stored.value, file)?;
    app.index.extend(&revised).await?;
    let is_new = revised != stored.value;
    if is_new {
        stored.value = revised;
        stored.save(&*app.store).await?;
        // So that every process uses it once this returns.
        tokio::time::sleep(CACHE_TIME).await;
    }
    Ok((stored.value, is_new))
}
