//! The YAML between two `---` lines at the top of a file.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::model::row::Row;

static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?sR)\A\s*---[ \t]*\r?\n(.*?)(?m:^)(?:---|\.\.\.)[ \t]*(?:\r?\n|\z)")
        .expect("valid")
});

/// Returns the fields and the text after them. `is_text` names the keys whose values stay as they
/// are typed, where YAML would read `007` as 7 and `no` as false.
pub fn split<'a>(file: &'a str, is_text: &dyn Fn(&str) -> bool) -> Result<(Row, &'a str), String> {
    let Some(block) = BLOCK.captures(file) else { return Ok((Row::default(), file)) };
    let (yaml, text) = (&block[1], &file[block[0].len()..]);
    if yaml.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
        return Ok((Row::default(), text));
    }
    let fields = serde_saphyr::with_deserializer_from_str(yaml, |input| {
        input.deserialize_map(Fields(is_text))
    });
    let first_line = |error: serde_saphyr::Error| {
        error.to_string().lines().next().unwrap_or_default().to_owned()
    };
    Ok((
        fields.map_err(|error| format!("its front matter is not valid: {}", first_line(error)))?,
        text,
    ))
}

struct Fields<'a>(&'a dyn Fn(&str) -> bool);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Row;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("lines of `name: value`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Row, A::Error> {
        let mut fields = Row::default();
        while let Some(key) = entries.next_key::<String>()? {
            let value = if self.0(&key) {
                entries.next_value::<Option<String>>()?.into()
            } else {
                entries.next_value::<Value>()?
            };
            fields.set(&key, value);
        }
        Ok(fields)
    }
}
