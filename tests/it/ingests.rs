//! Ingest: its two forms, its refusals, and its races with edits.

use std::time::Duration;

use axum::body::Bytes;
use futures::StreamExt;
use itertools::Itertools;
use tokio::sync::oneshot;

use crate::support::client::{blocks_of, ndjson};
use crate::support::{Fate, Op, Row, TestApp, json, row, text_of};

crate::on_both_stores![
    chunks_are_stored_in_the_contracts_shape,
    both_forms_and_windows_text_give_the_same_chunks,
    a_refused_body_leaves_the_previous_chunks_whole,
    the_same_text_writes_no_chunks,
    shorter_text_removes_the_surplus_and_keeps_what_others_added,
    a_flagged_row_lends_its_token,
    an_edit_during_the_first_ingest_lands,
    a_value_that_moves_and_moves_back_is_raised,
    a_long_ingest_takes_up_new_values_and_renews_its_mark,
    an_ingest_that_has_lost_its_mark_stops,
    a_second_ingest_is_refused_while_the_first_runs,
    an_upload_does_not_land_in_the_successor_of_a_deleted_document,
    an_unanswered_write_keeps_the_mark_until_it_cannot_land,
    error_reports_and_provenance_are_recorded,
    paged_text_is_numbered_by_page,
    failures_lock_a_document_out,
    the_chunk_list_is_paged_in_reading_order,
];

async fn contents(t: &TestApp, id: &str) -> Vec<String> {
    t.state()
        .chunks(id)
        .await
        .iter()
        .map(|chunk| format!("{} {}", &chunk.id()[id.len()..], chunk.get("content")))
        .collect()
}

async fn chunks_are_stored_in_the_contracts_shape(t: TestApp) {
    t.create("d", json!({"read": ["staff"]})).await.is(201);
    t.pass(Duration::from_secs(5));
    assert_eq!(
        t.ingest("d", "Some text").await.ok(),
        json!({"id": "d", "chunks": 1, "extraction": null})
    );

    let mut chunk = t.state().chunks("d").await.remove(0).without_system_fields();
    let now = "2027-01-15T08:00:05.000Z";
    assert_eq!(
        [chunk.remove("extractedAt"), chunk.remove("parentStampedAt")],
        [Some(json!(now)), Some(json!(now))]
    );
    let hash = chunk.remove("itemHash").unwrap();
    let expected = row! {
        "id": "d::p0::c0", "documentId": "d", "projectId": "p", "typeId": "A", "milestoneId": null,
        "projectPhaseId": null, "documentAuthorTypeId": null, "parentFieldsVersion": 1, "pageNumber": 0,
        "chunkIndex": 0, "content": "Some text", "read": ["staff"], "isPublished": false,
    };
    assert_eq!(chunk, expected);
    let digest = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        json!(expected).to_string().as_bytes(),
    );
    assert_eq!(hash, base64::Engine::encode(&base64::prelude::BASE64_STANDARD, digest));

    let row = t.state().row("d").await;
    let recorded = [
        "contentExtracted",
        "contentExtractedAt",
        "contentPageCount",
        "extractionMethod",
        "work",
        "parentFieldsPending",
    ];
    assert_eq!(
        json!(recorded.map(|name| row.get(name))),
        json!([true, now, 1, "docling", null, null])
    );
}

async fn both_forms_and_windows_text_give_the_same_chunks(t: TestApp) {
    let blocks = blocks_of("line one\nline 🦀 two", 5, 120);
    let windows = blocks.iter().map(|block| block.replace('\n', "\r\n")).collect_vec();
    for id in ["a", "b", "c", "d"] {
        t.create(id, json!({})).await.is(201);
    }
    t.ingest("a", &blocks.join("\n\n")).await.ok();
    t.ingest("b", &format!("\u{feff}{}\r\n", windows.join("\r\n\r\n"))).await.ok();
    assert_eq!(
        t.stream("c", ndjson(&blocks)).await.ok(),
        json!({"id": "c", "chunks": 5, "extraction": null, "streamed": true})
    );
    // A byte at a time, so that every character is split between frames.
    let saved = format!("\u{feff}{}\r\n\r\n", ndjson(&windows).replace('\n', "\r\n\r\n"));
    let frames =
        futures::stream::iter(saved.into_bytes()).map(|byte| Ok::<_, std::io::Error>(vec![byte]));
    t.stream("d", reqwest::Body::wrap_stream(frames)).await.ok();
    for id in ["b", "c", "d"] {
        assert_eq!(contents(&t, id).await, contents(&t, "a").await, "{id}");
    }
}

async fn a_refused_body_leaves_the_previous_chunks_whole(t: TestApp) {
    t.load("d", 3, json!({})).await;
    let good = ndjson(&blocks_of("trout", 900, 120));
    for (body, cause) in [
        (format!("{good}\nnot json"), "line 902 is not a JSON string"),
        (format!("{good}\n{{}}"), "line 902 is not a JSON string"),
        (format!("{good}\n\"half a pair \\ud83e\""), "line 902"),
        ("\"no header\"\n\"text\"".into(), "line 1 is not a JSON object"),
        ("{\"markdown\":\"text\"}".into(), "application/json"),
        ("{\"extraction\":7}\n\"text\"".into(), "extraction must be an object"),
        ("{}\n\n".into(), "no block"),
        (String::new(), "no block"),
    ] {
        t.stream("d", body).await.refused(400, cause);
    }
    t.stream("d", [good.as_bytes(), b"\n\"\xff\""].concat())
        .await
        .refused(400, "line 902 is not UTF-8");
    let cut = futures::stream::iter([
        Ok(Bytes::from(good.clone() + "\n")),
        Err(std::io::Error::other("reset")),
    ]);
    t.stream("d", reqwest::Body::wrap_stream(cut)).await.refused(400, "cut off");
    t.stream("d", format!("{{}}\n\"{}\"", "x".repeat(16 << 20)))
        .await
        .refused(413, "line 2 is over");
    t.post("documents/d/chunks", json!({"text": "x"})).await.refused(400, "markdown");
    t.ingest("missing", "text").await.is(404);
    assert_eq!(t.script.all_writes(), 0);

    let capped = t.another_with(&[("MAX_CHUNKS_PER_DOCUMENT", "899")]);
    capped.stream("d", good).await.refused(413, "more than 899 chunks");
    assert_eq!(t.logged("chunk ingest rejected: chunk cap exceeded").len(), 1);
    assert_eq!(capped.script.calls(Op::WriteChunks), 0);
    t.settle().await;
    assert_eq!(t.count("salmon").await, 3);
}

async fn the_same_text_writes_no_chunks(t: TestApp) {
    t.load("d", 5, json!({})).await;
    t.ingest("d", &text_of("salmon", 5)).await.ok();
    assert_eq!(t.script.calls(Op::WriteChunks), 0);

    t.retype("d", "B").await.ok();
    t.settle().await;
    t.script.reset();
    assert_eq!(t.state().copies("d", "itemHash").await, [json!(null)]);
    t.ingest("d", &text_of("salmon", 5)).await.ok();
    assert_eq!(t.script.calls(Op::WriteChunks), 0);

    t.ingest("d", &text_of("salmon", 5).replace("part3", "changed")).await.ok();
    assert_eq!(t.script.items(Op::WriteChunks), 1);
}

async fn shorter_text_removes_the_surplus_and_keeps_what_others_added(t: TestApp) {
    t.load("d", 150, json!({"read": ["staff"], "milestoneId": "M"})).await;
    t.state().alter_chunk("d", 0, row! {"embedding": [0.5]}).await;
    t.ingest("d", &text_of("trout", 2)).await.ok();
    t.settle().await;
    assert_eq!(
        [
            t.count("salmon").await,
            t.count("trout&and[milestone]=M").await,
            t.anonymous().count("trout").await
        ],
        [0, 2, 0]
    );
    assert_eq!(*t.state().chunks("d").await[0].get("embedding"), json!([0.5]));
    t.sweep_to_the_end().await;

    assert_eq!(t.ingest("d", " \n").await.ok()["chunks"], 0);
    assert_eq!(t.state().chunks("d").await, []);
}

async fn a_flagged_row_lends_its_token(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    t.retype("d", "B").await.ok();
    t.pass(Duration::from_secs(9));
    t.ingest("d", &text_of("salmon", 2)).await.ok();
    let row = t.state().row("d").await;
    assert!(row.is("parentFieldsPending"), "only a walk clears");
    assert_eq!(
        t.state().copies("d", "parentStampedAt").await,
        [row.get("parentFieldsPendingAt").clone()]
    );
    assert_eq!(t.walk("d").await.patched, 0);
}

/// Holds an ingest of `d` before its first chunk write, while `meanwhile` runs.
pub async fn during_ingest(
    t: &TestApp,
    chunks: usize,
    meanwhile: impl AsyncFnOnce(),
) -> crate::support::Answer {
    let ingesting = t.another();
    let mut write = ingesting.script.hold(Op::WriteChunks, 0);
    let ingest = ingesting
        .start(move |client| async move { client.ingest("d", &text_of("trout", chunks)).await });
    write.reached().await;
    meanwhile().await;
    write.open();
    ingest.await.unwrap()
}

async fn an_edit_during_the_first_ingest_lands(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    let edit = async || {
        t.retype("d", "B").await.ok();
        t.drain().await;
    };
    during_ingest(&t, 3, edit).await.ok();
    assert!(t.state().is_flagged("d").await);
    t.settle().await;
    assert_eq!(t.count("trout&and[type]=B").await, 3);
}

async fn a_value_that_moves_and_moves_back_is_raised(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    let there_and_back = async || {
        t.retype("d", "B").await.ok();
        t.retype("d", "A").await.ok();
        t.drain().await;
    };
    during_ingest(&t, 3, there_and_back).await.ok();
    assert_eq!(t.world.queue.take_all().len(), 1);
}

async fn a_long_ingest_takes_up_new_values_and_renews_its_mark(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    let ingesting = t.another();
    let rounds = [0, 8].map(|passes| ingesting.script.hold(Op::WriteChunks, passes));
    let ingest =
        ingesting.start(|client| async move { client.ingest("d", &text_of("trout", 810)).await });
    for mut round in rounds {
        round.reached().await;
        t.retype("d", "B").await.ok();
        t.pass(Duration::from_secs(200));
        if t.logged("outcome=Cleared").is_empty() {
            t.drain().await;
        }
        round.open();
    }
    ingest.await.unwrap().ok();
    assert_eq!(t.state().chunks("d").await[809].get("typeId"), "B");
    assert_eq!(ingesting.script.calls(Op::WRITE_ROW), 3, "the mark, one renewal and the close");
    t.sweep_to_the_end().await;
}

async fn an_ingest_that_has_lost_its_mark_stops(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    let expire = async || {
        t.pass_horizon();
        t.sweep().await;
    };
    during_ingest(&t, 900, expire).await.refused(503, "given up");
    assert_eq!(t.state().chunks("d").await.len(), 800);
    assert_eq!(t.logged("Chunk ingest failed").len(), 1);
}

async fn a_second_ingest_is_refused_while_the_first_runs(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    during_ingest(&t, 2, async || {
        t.ingest("d", &text_of("perch", 5)).await.refused(409, "another ingest")
    })
    .await
    .ok();
    t.sweep_to_the_end().await;
    assert_eq!([t.count("trout").await, t.count("perch").await], [2, 0]);
}

async fn an_upload_does_not_land_in_the_successor_of_a_deleted_document(t: TestApp) {
    t.create("d", json!({"read": ["staff"]})).await.is(201);
    let ((begin, started), (finish, finished)) = (oneshot::channel(), oneshot::channel());
    let body = futures::stream::once(async {
        begin.send(()).unwrap();
        finished.await.map(|()| ndjson(&["secret"]))
    });
    let upload =
        t.start(|client| async move { client.stream("d", reqwest::Body::wrap_stream(body)).await });
    started.await.unwrap();
    t.delete("d").await.ok();
    t.pass(Duration::from_millis(1));
    t.create("d", json!({})).await.is(201);
    finish.send(()).unwrap();
    upload.await.unwrap().is(404);
    assert_eq!(t.state().chunks("d").await, []);
}

async fn an_unanswered_write_keeps_the_mark_until_it_cannot_land(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    t.script.once(Op::WriteChunks, 0, Fate::Vanish);
    t.ingest("d", &text_of("trout", 2)).await.ok();
    assert!(t.state().row("d").await.get("work")["ingest"].is_object());
    assert_eq!(t.status().await["ingesting"], 0);
    t.sweep_to_the_end().await;
    assert_eq!((t.status().await["incomplete"].clone(), t.count("trout").await), (json!(0), 2));
}

async fn error_reports_and_provenance_are_recorded(t: TestApp) {
    t.load("d", 2, json!({})).await;
    let extraction =
        json!({"path": "magic", "engine": "e".repeat(99), "options": {"ocr": true}, "other": 1});
    let kept = json!({"path": "unknown", "engine": "e".repeat(60), "doclingVersion": null, "options": "{\"ocr\":true}", "at": "2027-01-15T08:00:00.000Z"});
    let report = json!({"error": "é".repeat(600), "extraction": extraction});
    assert_eq!(
        t.post("documents/d/chunks", report).await.ok(),
        json!({"id": "d", "chunks": 0, "recordedError": true})
    );
    let row = t.state().row("d").await;
    assert_eq!((row.get("contentPageCount"), row.get("extraction")), (&json!(0), &kept));
    assert_eq!(row.get("contentExtractionError"), &json!("é".repeat(500)));
    assert_eq!(t.state().chunks("d").await.len(), 2);

    let stream = format!("{}\n\"text\"", json!({"extraction": {"path": "ocr", "at": "then"}}));
    assert_eq!(t.stream("d", stream).await.ok()["extraction"]["path"], "ocr");
    let row = t.state().row("d").await;
    assert_eq!(
        (row.get("contentExtractionError"), &row.get("extraction")["at"]),
        (&json!(null), &json!("then"))
    );

    t.edit("d", json!({"documentSource": "UPDATE"})).await.ok();
    t.ingest("d", "text").await.refused(409, "UPDATE");
}

async fn paged_text_is_numbered_by_page(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    // The first form feed comes only after a chunk has been cut.
    t.stream("d", ndjson(&[&text_of("trout", 2), "\u{c}\u{c}third trout\u{c}"])).await.ok();
    let chunks = t.state().chunks("d").await;
    assert_eq!(chunks.iter().map(Row::id).collect_vec(), ["d::p1::c0", "d::p1::c1", "d::p3::c2"]);
    assert!(chunks.iter().all(|chunk| chunk.is("pageNumbered")));
    let row = t.state().row("d").await;
    assert_eq!((row.is("pageNumbered"), row.get("pageCount")), (true, &json!(4)));
    t.sync().await;
    let passage = t.search_chunks("third").await["searchResults"][0]["passages"][0].take();
    assert_eq!(
        passage,
        json!({"text": "<mark>third</mark> trout", "pageNumber": 3, "pageNumbered": true})
    );

    t.ingest("d", &text_of("trout", 2)).await.ok();
    assert_eq!(t.state().copies("d", "pageNumbered").await, [json!(null)]);
    assert!(!t.state().row("d").await.is("pageNumbered"));
}

async fn failures_lock_a_document_out(t: TestApp) {
    t.create("d", json!({})).await.is(201);
    let t = t.another_with(&[("MAX_CHUNKS_PER_DOCUMENT", "2")]);
    let fail_three_times = async || {
        for _ in 0..3 {
            t.ingest("d", &text_of("trout", 3)).await.is(413);
        }
        t.ingest("d", "short").await.refused(409, "3 ingests failed");
    };
    fail_three_times().await;
    assert_eq!(t.logged("chunk ingest rejected: repeated failures").len(), 1);
    t.post("documents/d/chunks", json!({"error": "always passes"})).await.ok();
    let staff = crate::access::with_key(&t, &["staff"], None).await;
    staff.post("documents/d/chunks?force=true", json!({"markdown": "short"})).await.is(409);
    t.post("documents/d/chunks?force=true", json!({"markdown": "short"})).await.ok();
    assert_eq!(t.state().row("d").await.get("chunkIngestFailures"), 0);

    fail_three_times().await;
    t.pass(Duration::from_hours(24));
    t.ingest("d", "short").await.ok();
}

async fn the_chunk_list_is_paged_in_reading_order(t: TestApp) {
    t.load("d", 12, json!({})).await;
    let page = t.get("documents/d/chunks?page=2&pageSize=9").await.ok();
    assert_eq!(
        (&page["count"], &page["page"], &page["pageSize"]),
        (&json!(12), &json!(2), &json!(9))
    );
    let ids =
        page["items"].as_array().unwrap().iter().map(|item| item["chunkId"].as_str().unwrap());
    assert_eq!(ids.collect_vec(), ["d::p9::c9", "d::p10::c10", "d::p11::c11"]);
    let names = page["items"][0].as_object().unwrap().keys().sorted();
    assert_eq!(
        names.collect_vec(),
        ["chunkId", "content", "documentId", "pageNumber", "projectId"]
    );
    assert_eq!(t.get("documents/d/chunks?pageSize=99999").await.ok()["pageSize"], 2_000);
    t.get("documents/d/chunks?page=0").await.refused(400, "page");
}
