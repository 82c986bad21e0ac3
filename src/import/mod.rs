//! Loads documents from files, through the same writes as the API. A second run changes only what
//! has changed.

mod front_matter;
pub mod sources;

use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::sources::Record;
use crate::app::App;
use crate::documents::{Target, staff, write};
use crate::error::{Error, Result};
use crate::ingest::body::Body;
use crate::model::acl::{Acl, Level};
use crate::model::caller::Caller;
use crate::model::document::Document;
use crate::model::row::{Row, check_id};
use crate::model::time::Deadline;
use crate::retry::{self, FOR_OURSELVES};
use crate::walk::{self, Job};
use crate::{ingest, projects, row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    /// Only fields, so the chunks were at most re-stamped.
    Fields,
    Text,
    Created,
}

pub async fn load(app: &App, record: Record) -> Result<Change> {
    let Record { id, project, read, fields, markdown } = record;
    check_id(&id).map_err(Error::Invalid)?;
    let target = Target { caller: Caller::admin(), id: id.clone(), project: None };
    let stored = write::locate_live(app, &id, None).await?;
    if let Some(project) = &project {
        let own = read.clone().or(stored.as_ref().map(Document::own_acl));
        provide_project(app, project, &own.unwrap_or_else(|| Level::Staff.acl())).await?;
    }
    let (document, change) = if let Some(stored) = stored {
        revise(app, &target, stored, project, read, fields).await?
    } else {
        let body = fields.with("id", id).with("projectId", project).with("read", read.as_ref());
        (staff::create(app, &target.caller, &body).await?, Change::Created)
    };
    walk::run(app, &Job::for_flag_of(&document, Deadline::NEVER)).await?;

    // Any other ingest replaces the provenance, so this stands only while the chunks are ours.
    let options = json!({"sha256": format!("{:02x}", Sha256::digest(&markdown).iter().format(""))});
    let is_stored = document.get("extraction")["options"].as_str() == Some(&options.to_string());
    if is_stored && document.is("contentExtracted") && document.work.ingest.is_none() {
        return Ok(change);
    }
    let provenance =
        row! {"extraction": {"path": "text", "engine": ingest::IMPORT_ENGINE, "options": options}};
    let body = Body::<&[u8]>::Json(provenance.with("markdown", markdown));
    Box::pin(ingest::run(app, &target, body, true)).await?;
    Ok(change.max(Change::Text))
}

async fn revise(
    app: &App,
    target: &Target,
    mut document: Document,
    project: Option<String>,
    read: Option<Acl>,
    mut fields: Row,
) -> Result<(Document, Change)> {
    let etag = document.etag().to_owned();
    fields.0.retain(|name, value: &mut Value| document.get(name) != value);
    if !fields.0.is_empty() {
        document = staff::edit(app, target, &fields).await?;
    }
    if let Some(read) = read.filter(|read| *read != document.own_acl()) {
        document = staff::set_own_acl(app, target, &read).await?;
    }
    if project.is_some() && project.as_deref() != document.project_id() {
        document = staff::move_to(app, target, &row! {"projectId": project}).await?;
    }
    let change = if document.etag() == etag { Change::None } else { Change::Fields };
    Ok((document, change))
}

/// A project that an import made is private until one of its documents needs more, and then caps
/// nothing. One that anybody else has set is left as it is.
async fn provide_project(app: &App, id: &str, own: &Acl) -> Result<()> {
    check_id(id).map_err(|why| Error::Invalid(format!("projectId: {why}")))?;
    let staff = Level::Staff.acl();
    let needs_more = own.capped_by(&staff) != own.capped_by(&Level::Public.acl());
    let read = &if needs_more { Level::Public.acl() } else { staff };
    let saved = retry::rebuilding(FOR_OURSELVES, || async {
        let (before, fields) = match projects::get(app, Some(id)).await? {
            None => (None, row! {"name": id, projects::MADE_BY_IMPORT: true}),
            Some(ours)
                if ours.is(projects::MADE_BY_IMPORT) && needs_more && !ours.acl().is_public() =>
            {
                (Some(ours), row! {})
            }
            Some(_) => return Ok(None),
        };
        projects::save(app, id, before, fields.with("read", read)).await.map(Some)
    });
    match saved.await? {
        Some(project) if project.work.deriving => {
            projects::derive(app, project, Deadline::NEVER).await
        }
        _ => Ok(()),
    }
}
