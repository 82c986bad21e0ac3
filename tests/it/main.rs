//! Every test, in one binary so that linking stays quick.

// Tests pass `json!` values and run whole stories.
#![allow(clippy::needless_pass_by_value, clippy::too_many_lines, clippy::large_futures)]

mod support;

mod access;
mod chunker;
mod hiding;
mod index_contract;
mod ingests;
mod interleavings;
mod pushes;
mod races;
mod store_contract;
mod walks;
mod writes;
