//! The benchmark. It drives release builds as users do, checks each result, and prints medians and
//! ratios from one run. `docs/performance.md` has the method.

#![allow(clippy::needless_pass_by_value, clippy::large_futures, clippy::cast_precision_loss)]

#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, clippy::unused_async, reason = "the tests use the rest")]
mod support;

mod baseline;
mod corpus;
mod on_cosmos;
mod on_disk;
mod routes;
mod solr;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use self::corpus::Corpus;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Cosmos,
    Budget,
    ManySmall,
    SolrLag,
    Embedded,
    Footprint,
    Routes,
    Corpus,
}

/// Needs `TEST_CORPUS`, and `scripts/with-services` for Solr.
#[derive(Parser)]
struct Arguments {
    /// All of them if none is named
    parts: Vec<Part>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Chunks of the small, the large and the largest document
    #[arg(long, num_args = 3, default_values_t = [19, 6_000, 21_000])]
    sizes: Vec<usize>,
    /// Documents in the whole corpus
    #[arg(long, default_value_t = 60_578)]
    documents: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() {
    let arguments = Arguments::parse();
    let (corpus, sizes) = (&Corpus::read(arguments.seed), &arguments.sizes[..]);
    for part in Part::value_variants()
        .iter()
        .filter(|part| arguments.parts.is_empty() || arguments.parts.contains(part))
    {
        match part {
            Part::Cosmos => on_cosmos::overhead(corpus, sizes).await,
            Part::Budget => on_cosmos::budget(corpus, sizes[1]).await,
            Part::ManySmall => on_cosmos::many_small_documents(corpus, sizes[0]).await,
            Part::SolrLag => on_cosmos::until_solr_shows_it(corpus, sizes[0]).await,
            Part::Embedded => on_disk::against_solr(corpus, sizes).await,
            Part::Footprint => on_disk::footprint(corpus).await,
            Part::Routes => routes::run(corpus, sizes).await,
            Part::Corpus => on_disk::whole_corpus(corpus, arguments.documents).await,
        }
    }
}

async fn timed(work: impl Future) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

fn percentile(samples: &[Duration], percent: usize) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

fn median(samples: &[Duration]) -> Duration {
    percentile(samples, 50)
}

fn compare(work: &str, ours: Duration, other: &str, theirs: Duration) {
    println!(
        "{work}: {ours:.2?}, {other} {theirs:.2?}, ratio {:.2}",
        theirs.div_duration_f64(ours)
    );
}

/// Polls finely, since the wait is what is being timed.
async fn until<F: Future<Output = bool>>(pause_millis: u64, mut holds: impl FnMut() -> F) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_mins(5), "the result never came");
        tokio::time::sleep(Duration::from_millis(pause_millis)).await;
    }
}
