//! Every other route and command, on a small and a large document.

use crate::corpus::{Corpus, MARKER};
use crate::support::process::restamp;
use crate::support::{back_ends, json};
use crate::{median, on_disk, timed};

const ROUNDS: usize = 5;

pub async fn run(corpus: &Corpus, sizes: &[usize]) {
    for chunks in [sizes[0], sizes[2]] {
        let back_ends = back_ends::sqlite().await;
        let server = on_disk::serve(&back_ends).await;
        server.project("q", &["public"]).await.ok();
        let search = format!("search?dataset=DocumentChunk&keywords={MARKER}&facets=type");
        let none = json!(null);
        let calls = [
            ("GET", "documents/d", none.clone()),
            ("GET", "documents/d/chunks?pageSize=20", none.clone()),
            ("GET", "documents/scan", none.clone()),
            ("GET", &search, none.clone()),
            ("GET", "search?dataset=Document", none.clone()),
            ("GET", "status", none.clone()),
            ("GET", "status/overview", none.clone()),
            ("GET", "status/documents/d", none.clone()),
            ("GET", "openapi.json", none.clone()),
            ("PUT", "documents/d", json!({"typeId": "B"})),
            ("PUT", "documents/d/published", json!({"isPublished": false})),
            (
                "PUT",
                "documents/d/level",
                json!({"level": 4, "confirm": true, "reason": "benchmark"}),
            ),
            ("PUT", "documents/d/project", json!({"projectId": "q"})),
            ("PUT", "projects/q", json!({"read": ["staff"]})),
            ("DELETE", "documents/d", none),
        ];
        let commands = ["status", "doctor", "schema", "reconcile", "backfill"];
        let mut samples = vec![Vec::new(); commands.len() + calls.len()];
        for _ in 0..ROUNDS {
            server.project("q", &["public"]).await.ok();
            corpus.load(&server, "d", chunks, json!({})).await;
            server.settled().await;
            for (command, samples) in commands.iter().zip(&mut samples) {
                samples.push(
                    timed(async {
                        restamp(&back_ends.settings, &[command, "--json"]).await.json(0)
                    })
                    .await,
                );
            }
            for ((method, path, body), samples) in calls.iter().zip(&mut samples[commands.len()..])
            {
                let body = if body.is_null() { String::new() } else { body.to_string() };
                samples.push(
                    timed(async { server.send(method, &format!("/api/{path}"), body).await.ok() })
                        .await,
                );
                server.settled().await;
            }
        }
        let names = commands
            .iter()
            .map(|name| format!("restamp {name}"))
            .chain(calls.iter().map(|(method, path, _)| format!("{method} {path}")));
        for (name, samples) in names.zip(samples) {
            println!("Embedded, {chunks} chunks, {name}: {:.1?}", median(&samples));
        }
    }
    let back_ends = back_ends::sqlite().await;
    for run in ["new", "unchanged"] {
        let path = std::env::var("TEST_CORPUS").unwrap();
        let took = timed(async {
            restamp(&back_ends.settings, &["import", &path, "--json"]).await.json(0)
        })
        .await;
        println!("Embedded, restamp import of the test corpus, {run}: {took:.1?}");
    }
}
