//! Reading single settings.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::anyhow;
use azure_core::credentials::Secret;

#[derive(Clone, Default)]
pub struct Env(BTreeMap<String, String>);

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Env {
    pub fn of_process() -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// For the settings where empty means "off" and absent means "the default".
    pub fn or<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.0.get(name).map_or(default, |value| value.trim())
    }

    /// The platform passes a Key Vault reference that it could not resolve on as it is written.
    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.or(name, "")).filter(|v| !v.is_empty() && !v.starts_with("@Microsoft.KeyVault("))
    }

    pub fn text(&self, name: &str, default: &str) -> String {
        self.get(name).unwrap_or(default).into()
    }

    pub fn secret(&self, name: &str) -> Option<Secret> {
        self.get(name).map(|value| value.to_owned().into())
    }

    pub fn list(&self, name: &str, default: &str) -> Vec<String> {
        let items = self.or(name, default).split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    /// The error leaves the value out, since a URL can hold a password.
    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> anyhow::Result<Option<T>> {
        let parse =
            |value: &str| value.parse().map_err(|why| anyhow!("{name} is not valid: {why}"));
        self.get(name).map(parse).transpose()
    }
}
