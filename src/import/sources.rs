//! Reading a folder of Markdown and text files, or an NDJSON file, one document at a time.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use flate2::read::MultiGzDecoder;
use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;

use super::front_matter;
use crate::documents::staff::requested_acl;
use crate::ingest::body::cause;
use crate::model::acl::Acl;
use crate::model::column::{Kind, PROJECT_ID};
use crate::model::declaration::Declaration;
use crate::model::document_fields::rule;
use crate::model::layout::NAME;
use crate::model::row::Row;
use crate::row;

pub const MAX_DOCUMENT_BYTES: u64 = 128 << 20;
const EXTENSIONS: [&str; 3] = ["md", "markdown", "txt"];
const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Record {
    pub id: String,
    pub project: Option<String>,
    /// `None` makes a new document private, and leaves a stored one's list alone.
    pub read: Option<Acl>,
    pub fields: Row,
    pub markdown: String,
}

/// One file or line, and where it came from.
pub struct Item {
    pub place: String,
    /// Its share of [`Source::bytes`].
    pub bytes: u64,
    pub record: Result<Record, String>,
}

pub struct Reader<'a> {
    pub declaration: &'a Declaration,
    pub default_project: Option<String>,
    pub default_read: Option<Acl>,
    /// Keys that named no field.
    pub ignored: BTreeSet<String>,
    pub seen_ids: BTreeSet<String>,
}

pub struct Source {
    /// `None` if it is compressed.
    pub bytes: Option<u64>,
    rest: Rest,
}

enum Rest {
    Files { root: PathBuf, files: std::vec::IntoIter<Result<walkdir::DirEntry, walkdir::Error>> },
    Lines { input: Option<Box<dyn BufRead + Send>>, number: u64 },
}

fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| among.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

impl Source {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        if path.is_dir() || has_extension(path, &EXTENSIONS) {
            let is_shown = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
            };
            let is_text = |entry: &walkdir::DirEntry| {
                !entry.file_type().is_dir() && has_extension(entry.path(), &EXTENSIONS)
            };
            let files = WalkDir::new(path)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(is_shown)
                .filter_ok(is_text)
                .collect_vec();
            let bytes = files.iter().flatten().map(|entry| size(entry.path())).sum();
            let root = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
            return Ok(Self {
                bytes: Some(bytes),
                rest: Rest::Files { root: root.into(), files: files.into_iter() },
            });
        }
        let (bytes, input): (_, Box<dyn BufRead + Send>) = if has_extension(path, &["gz"]) {
            (None, Box::new(BufReader::new(MultiGzDecoder::new(file))))
        } else {
            (Some(size(path)), Box::new(BufReader::new(file)))
        };
        Ok(Self { bytes, rest: Rest::Lines { input: Some(input), number: 0 } })
    }

    pub fn next(&mut self, reader: &mut Reader) -> Option<Item> {
        match &mut self.rest {
            Rest::Files { root, files } => Some(match files.next()? {
                Ok(entry) => {
                    let path = entry.path();
                    Item {
                        place: path.display().to_string(),
                        bytes: size(path),
                        record: reader.file(root, path),
                    }
                }
                Err(error) => Item {
                    place: root.display().to_string(),
                    bytes: 0,
                    record: Err(error.to_string()),
                },
            }),
            Rest::Lines { input, number } => loop {
                *number += 1;
                let mut line = Vec::new();
                let record =
                    match input.as_mut()?.take(MAX_DOCUMENT_BYTES + 1).read_until(b'\n', &mut line)
                    {
                        Ok(0) => return None,
                        Ok(length) if length as u64 > MAX_DOCUMENT_BYTES => {
                            input.take_if(|input| {
                                !line.ends_with(b"\n") && input.skip_until(b'\n').is_err()
                            });
                            Err(too_long())
                        }
                        Ok(_) => match str::from_utf8(&line)
                            .map(|text| text.trim_start_matches(BYTE_ORDER_MARK).trim())
                        {
                            Ok("") => continue,
                            Ok(json) => reader.line(json),
                            Err(error) => Err(not_utf8(error)),
                        },
                        Err(error) => {
                            *input = None;
                            Err(format!("the rest cannot be read: {error}"))
                        }
                    };
                return Some(Item {
                    place: format!("line {number}"),
                    bytes: line.len() as u64,
                    record,
                });
            },
        }
    }
}

fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

fn not_utf8(error: std::str::Utf8Error) -> String {
    format!("it must be saved as UTF-8 ({error})")
}

fn too_long() -> String {
    format!("it is over {MAX_DOCUMENT_BYTES} bytes")
}

impl Reader<'_> {
    fn file(&mut self, root: &Path, path: &Path) -> Result<Record, String> {
        if size(path) > MAX_DOCUMENT_BYTES {
            return Err(too_long());
        }
        let file = fs::read(path).map_err(|error| error.to_string())?;
        let file = str::from_utf8(&file).map_err(not_utf8)?;
        let is_text = |key: &str| self.field(key).is_some_and(|(_, kind)| kind == Kind::String);
        let (given, markdown) =
            front_matter::split(file.trim_start_matches(BYTE_ORDER_MARK), &is_text)?;
        let steps =
            path.strip_prefix(root).unwrap_or(path).iter().map(|step| step.to_string_lossy());
        let id = steps.format(":").to_string().replace(['?', '#', '\\'], "_");
        let defaults = row! {"id": id, NAME: path.file_stem().map(|stem| stem.to_string_lossy())};
        self.record(defaults, given, markdown.into())
    }

    fn line(&mut self, json: &str) -> Result<Record, String> {
        let mut given: Row = serde_json::from_str(json).map_err(|error| {
            format!("it is not a JSON object, and each line must be one: {}", cause(&error))
        })?;
        let Some(Value::String(markdown)) = given.remove("markdown") else {
            return Err("markdown must be a string".into());
        };
        self.record(row! {NAME: Kind::String.convert(given.get("id"))}, given, markdown)
    }

    /// A key is a field's name or its filter key, in any case.
    fn field(&self, key: &str) -> Option<(String, Kind)> {
        let is = |name: &str| name.eq_ignore_ascii_case(key);
        let aliases = [("id", "id"), ("title", NAME), (NAME, NAME), ("project", "projectId")];
        if let Some((_, name)) = aliases.into_iter().find(|(alias, _)| is(alias)) {
            return Some((name.into(), Kind::String));
        }
        match self.declaration.fields.iter().find(|field| is(&field.name) || is(&field.key)) {
            Some(field) => Some((field.name.clone(), field.kind)),
            None if is("read") => Some(("read".into(), Kind::StringList)),
            None => Some((key.into(), rule(key, self.declaration)?.kind?)),
        }
    }

    fn record(&mut self, mut fields: Row, given: Row, markdown: String) -> Result<Record, String> {
        let mut named = BTreeSet::new();
        for (key, mut value) in given.0 {
            let Some((name, kind)) = self.field(&key) else {
                self.ignored.insert(key);
                continue;
            };
            if !named.insert(name.clone()) {
                return Err(format!("two of its keys name {name}"));
            }
            if let Some(roles) = value.as_str().filter(|_| name == "read") {
                value = roles.split(',').map(str::trim).collect();
            }
            match kind.convert(&value) {
                // Falling back to --read could publish it.
                Value::Null if name == "read" => {
                    return Err("read must name one or more roles".into());
                }
                Value::Null
                    if [Value::Null, "".into(), Value::Array(Vec::new())].contains(&value) => {}
                Value::Null => return Err(format!("{key} must be {}", kind.description())),
                converted => fields.set(&name, converted),
            }
        }
        let read = requested_acl(&fields)
            .map_err(|error| error.to_string())?
            .or(self.default_read.clone());
        fields.remove("read");
        let mut take =
            |name| fields.remove(name).and_then(|value| value.as_str().map(String::from));
        let (id, project) =
            (take("id").ok_or("it has no id")?, take("projectId").or(self.default_project.clone()));
        if !self.seen_ids.insert(id.clone()) {
            return Err(format!("an earlier document has the id {id:?} too"));
        }
        // A declared field that the file no longer gives is cleared.
        for field in self.declaration.fields.iter().filter(|field| field.name != PROJECT_ID.name) {
            fields.0.entry(field.name.clone()).or_default();
        }
        Ok(Record { id, project, read, fields, markdown })
    }
}
