//! Search chunks carry copies of their document's fields and ACL. This keeps those copies right.
//!
//! The library is the inside of the `restamp` binary, and no API of its own.
//! `docs/architecture.md` says how the parts fit.

// Ways in: thin, with no rules.
pub mod cli;
pub mod host;
pub mod http;
pub mod logging;
pub mod server;

// The work.
pub mod app;
pub mod auth;
pub mod background;
pub mod declared;
pub mod dispatch;
pub mod doctor;
pub mod documents;
pub mod eagle;
pub mod error;
pub mod import;
pub mod ingest;
pub mod projects;
pub mod reconcile;
pub mod retry;
pub mod schema;
pub mod search;
pub mod settings;
pub mod status;
pub mod sweep;
pub mod sync;
pub mod walk;

// The seams and their back ends.
pub mod azure;
pub mod check;
pub mod index;
pub mod queue;
pub mod store;

pub mod model;
