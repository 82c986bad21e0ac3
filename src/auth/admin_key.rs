//! Writes always need a credential. An embedded run with none makes one and keeps it.

use std::io::{ErrorKind, Write};

use anyhow::{Context, ensure};

use crate::model::row::nonce;
use crate::settings::{Settings, StoreChoice};

pub const FILE: &str = "admin-key";

pub fn provide(settings: &mut Settings) -> anyhow::Result<()> {
    let (StoreChoice::Embedded(directory), None) =
        (&settings.back_ends.store, &settings.auth.admin_key)
    else {
        return Ok(());
    };
    let path = directory.join(FILE);
    if !path.exists() {
        // Readable by this user alone, and whole or absent if two processes start at once.
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(file, "{}{}", nonce(), nonce())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failure.into());
            }
            _ => {}
        }
    }
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let key = text.trim_start_matches('\u{feff}').trim();
    ensure!(!key.is_empty(), "{} is empty: delete it to have a key made", path.display());
    tracing::info!(path = %path.display(), "ADMIN_API_KEY is not set, so the admin key is in this file");
    settings.auth.admin_key = Some(key.to_owned().into());
    Ok(())
}
