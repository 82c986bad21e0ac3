//! What is particular to Cosmos DB, Azure AI Search and the Storage Queue, against stand-ins.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use restamp::check::Verdict;
use restamp::index::azure::keys::key;
use restamp::model::layout::Dataset;
use restamp::model::time::Deadline;
use restamp::queue::{Account, Queue, storage};
use restamp::store::cosmos::containers;
use restamp::store::{ChunkWrite, Table};
use tokio::io::AsyncWriteExt;

use crate::support::back_ends::{self, service};
use crate::support::cosmos::{self, CosmosStandIn};
use crate::support::process::{Process, ROOT, command, output};
use crate::support::{Row, TestApp, Value, json, row, text_of};

async fn on_cosmos() -> (TestApp, Arc<CosmosStandIn>) {
    let t = TestApp::on(back_ends::cosmos().await).await;
    let cosmos = t.world.back_ends.cosmos.clone().unwrap();
    (t, cosmos)
}

#[tokio::test]
async fn a_restamp_is_one_guarded_batch_per_100_chunks_and_carries_no_text() {
    let (t, cosmos) = on_cosmos().await;
    let t = t.another_with(&crate::chunker::REAL_SIZES);
    t.load_text(
        "d",
        &crate::support::client::blocks_of("salmon", 200, 2_500).join("\n\n"),
        json!({}),
    )
    .await;
    t.retype("d", "B").await.ok();
    let before = std::mem::take(&mut *cosmos.counts.lock());
    t.drain().await;

    let counts = cosmos.counts.lock().clone();
    assert!(
        before.bytes_in > 500_000 && counts.bytes_in + counts.bytes_out < 300_000,
        "{counts:?}"
    );
    assert_eq!(counts.chunk_writes, 200);
    assert!(counts.requests < 12, "{counts:?}");
    let operations = counts.last_batch.unwrap().1;
    assert_eq!(operations.as_array().unwrap().len(), 100);
    let steps = operations[0]["resourceBody"]["operations"].as_array().unwrap();
    assert!(
        operations[0]["ifMatch"].is_string()
            && steps.contains(&json!({"op": "set", "path": "/itemHash", "value": null}))
    );
    let logged = t.logged("re-stamp ended").remove(0);
    let units: f64 = logged.rsplit_once("request_units=").unwrap().1.parse().unwrap();
    assert!(
        (units / counts.request_units - 1.0).abs() < 0.01 && units > 2_500.0,
        "{logged} {}",
        counts.request_units
    );
}

#[tokio::test]
async fn under_a_budget_a_walk_waits_as_told_and_other_writes_get_through() {
    let (t, cosmos) = on_cosmos().await;
    t.load("d", 1_000, json!({})).await;
    t.load("other", 1, json!({})).await;
    t.retype("d", "B").await.ok();
    cosmos.switches.lock().request_units_per_second = Some(4_000.0);
    let walk = t.start_walk("d");
    let mut edits = 0;
    while !walk.is_finished() {
        edits += 1;
        t.edit("other", json!({"description": edits.to_string()})).await.ok();
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(walk.await.unwrap().patched, 1_000);
    let throttled = cosmos.counts.lock().throttled;
    assert!(edits > 1 && (1..60).contains(&throttled), "{throttled} refusals");
}

#[tokio::test]
async fn replies_that_are_lost_after_the_write_landed_change_nothing() {
    let (t, cosmos) = on_cosmos().await;
    let lose = |replies| cosmos.switches.lock().replies_to_lose = replies;
    lose(2);
    t.create("d", json!({})).await.is(201);
    lose(2);
    t.ingest("d", &text_of("salmon", 3)).await.ok();
    lose(1);
    t.retype("d", "B").await.ok();
    lose(1);
    t.drain().await;
    assert_eq!(cosmos.switches.lock().replies_to_lose, 0);
    t.sweep_to_the_end().await;
    assert_eq!(t.count("salmon&and[type]=B").await, 3);
}

#[tokio::test]
async fn an_outage_gives_503_and_never_a_hang_or_an_empty_answer() {
    for is_silent in [false, true] {
        let back_ends = back_ends::cosmos().await.with("RESTAMP_BOUND_SECONDS", "3");
        let (cosmos, settings) = (back_ends.cosmos.clone().unwrap(), back_ends.settings.clone());
        let t = TestApp::on(back_ends).await;
        t.load("d", 2, json!({})).await;
        t.retype("d", "B").await.ok();
        *cosmos.switches.lock() =
            cosmos::Switches { down: !is_silent, silent: is_silent, ..Default::default() };
        let started_in_outage = Process::serve(&settings).await;
        let requests = async {
            let search = "search?dataset=DocumentChunk&keywords=salmon";
            let answers = tokio::join!(
                t.retype("d", "C"),
                t.get(search),
                t.ingest("d", "x"),
                t.get("status"),
                started_in_outage.get("health")
            );
            assert_eq!(<[_; 5]>::from(answers).map(|answer| answer.status), [503; 5]);
        };
        tokio::time::timeout(Duration::from_secs(30), requests).await.expect("a hang");
        *cosmos.switches.lock() = cosmos::Switches::default();
        started_in_outage.get("health").await.ok();
        started_in_outage.kill().await;
        t.drain().await;
        assert_eq!(t.state().copies("d", "typeId").await, ["B"]);
    }
}

#[tokio::test]
async fn the_stand_ins_reads_do_lag_unless_they_ask_for_the_latest() {
    let (t, cosmos) = on_cosmos().await;
    let read = async || {
        let request = reqwest::Client::new()
            .get(format!("{}dbs/demi/colls/projects/docs/p", cosmos.endpoint));
        let request = request
            .header("authorization", "any")
            .header("x-ms-documentdb-partitionkey", r#"["p"]"#);
        request.send().await.unwrap().json::<Value>().await.unwrap()["name"].take()
    };
    let before = read().await;
    t.put("projects/p", json!({"name": "New"})).await.ok();
    assert_eq!(
        (read().await, t.get("projects/p").await.ok()["name"].take()),
        (before, json!("New"))
    );
}

async fn problems(t: &TestApp) -> Vec<String> {
    let checks = restamp::doctor::run(&t.app)
        .await
        .into_iter()
        .filter(|check| check.verdict == Verdict::Problem);
    checks.map(|check| format!("{}: {}", check.subject, check.advice)).collect()
}

#[tokio::test]
async fn doctor_names_each_fault_of_an_account() {
    let (t, cosmos) = on_cosmos().await;
    assert_eq!(problems(&t).await, [""; 0]);
    t.sweep_to_the_end().await;
    cosmos.switches.lock().ignores_patch_etags = true;
    assert!(problems(&t).await[0].contains("applied a batched patch with a stale etag"));
    cosmos.switches.lock().index_progress = Some(40);
    assert!(problems(&t).await[0].contains("40% rebuilt"));

    let mut definitions =
        containers::all().iter().map(containers::Container::definition).collect_vec();
    definitions.retain(|container| container["id"] != "restamp");
    definitions[0]["indexingPolicy"]["includedPaths"].as_array_mut().unwrap().remove(2);
    definitions[1]["partitionKey"]["paths"] = json!(["/name"]);
    let faulty = back_ends::sqlite()
        .await
        .with_cosmos(CosmosStandIn::with_containers(0, 1, definitions).await);
    let found = problems(&TestApp::bare(faulty)).await;
    for (problem, advice) in found.iter().zip([
        "documents: Add /work/state/?",
        "projects: Its partition key must be /id",
        "Create the container",
    ]) {
        assert!(problem.contains(advice), "{problem}");
    }
    assert!(found.len() >= 3);
}

/// A loopback token endpoint, as a Function App has. Returns its URL and the queries that it got.
async fn identity_endpoint(token: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, queries) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Arc::<Mutex<Vec<_>>>::default(),
    );
    let (url, seen) =
        (format!("http://{}/msi/token", listener.local_addr().unwrap()), Arc::clone(&queries));
    let issue = move |uri: axum::http::Uri| {
        seen.lock().push(uri.query().unwrap().to_owned());
        std::future::ready(axum::Json(
            json!({"access_token": token, "expires_on": "4000000000", "token_type": "Bearer", "resource": "any"}),
        ))
    };
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(issue)).await });
    (url, queries)
}

#[tokio::test]
async fn the_binary_signs_in_by_key_or_managed_identity_and_logs_no_secret() {
    let (url, queries) = identity_endpoint("token-that-must-stay-out-of-logs".into()).await;
    let by_key = back_ends::cosmos().await.with("LOG_LEVEL", "trace");
    let by_identity = back_ends::cosmos()
        .await
        .with("LOG_LEVEL", "trace")
        .with("COSMOS_KEY", "")
        .with("AZURE_CLIENT_ID", "client-7");
    for back_ends in [
        by_key,
        by_identity.with("IDENTITY_ENDPOINT", &url).with("IDENTITY_HEADER", "header-secret"),
    ] {
        let server = Process::serve(&back_ends.settings).await;
        server.create("d", json!({"projectId": null})).await.is(201);
        server
            .post("documents/d/chunks?code=function-key", json!({"markdown": "salmon"}))
            .await
            .ok();
        back_ends.cosmos.as_ref().unwrap().switches.lock().down = true;
        server.get("status").await.is(503);
        server.await_log("failed in the store").await;
        for secret in [
            cosmos::KEY,
            back_ends::ADMIN_KEY,
            "token-that-must",
            "header-secret",
            "function-key",
            "sig%3D",
        ] {
            assert_eq!(server.logged(secret), [""; 0]);
        }
    }
    assert!(queries.lock()[0].contains("client_id=client-7"));
}

#[test]
fn keys_are_encoded_as_the_indexer_does() {
    let chunk_keys = ["a", "ab", "abc", "00>00?00"].map(|id| key(Dataset::Chunks, id));
    assert_eq!(chunk_keys, ["YQ2", "YWI1", "YWJj0", "MDA-MDA_MDA1"]);
    assert_eq!(key(Dataset::Documents, "5f00000000000000000000d1"), "5f00000000000000000000d1");
}

#[test]
fn connection_strings_name_the_queue_endpoint() {
    for (text, endpoint) in [
        ("UseDevelopmentStorage=true", "http://127.0.0.1:10001/devstoreaccount1"),
        (
            "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5;EndpointSuffix=example.test",
            "https://acme.queue.example.test/",
        ),
        (
            " queueendpoint = http://127.0.0.1:1/x ; SharedAccessSignature=sv=1&sig=a;",
            "http://127.0.0.1:1/x",
        ),
    ] {
        assert_eq!(Account::from_connection_string(text).unwrap().endpoint.as_str(), endpoint);
    }
    let error = Account::from_connection_string("AccountKey=secret").err().unwrap().to_string();
    assert!(error.contains("AccountName") && !error.contains("secret"));
}

#[tokio::test]
async fn a_dead_queue_fails_without_quoting_its_signature() {
    let closed = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let account = Account::from_connection_string(&format!(
        "QueueEndpoint=http://{closed}/x;SharedAccessSignature=sig=hush"
    ))
    .unwrap();
    let message = serde_json::from_str(r#"{"documentId":"d"}"#).unwrap();
    let error = storage::StorageQueue::new(&account, "q")
        .unwrap()
        .send(&message, Duration::ZERO)
        .await
        .unwrap_err();
    assert!(!format!("{error:?}").contains("hush"));
}

async fn oracle(script: &str, arguments: &[&str], input: &Value) -> String {
    let mut node = command("node", &[]);
    node.arg(format!("{ROOT}/tests/oracles/{script}"))
        .args(arguments)
        .stdin(std::process::Stdio::piped());
    let mut child = node.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs Node and the npm oracles"]
async fn our_batch_is_the_one_that_microsofts_node_client_sends() {
    let (t, cosmos) = on_cosmos().await;
    let (fields, put) = (
        row! {"itemHash": null, "read": ["staff"], "typeId": "O'Neil"},
        row! {"id": "c2", "documentId": "d1"},
    );
    let writes = vec![
        ChunkWrite::Patch { id: "c1".into(), etag: "\"e1\"".into(), fields: fields.clone().into() },
        ChunkWrite::Put(put.clone()),
        ChunkWrite::Delete { id: "c3".into(), etag: "\"e3\"".into() },
    ];
    t.state().store.write_chunks("d1", writes).await.unwrap_err();
    let operations = json!([
        {"kind": "patch", "id": "c1", "etag": "\"e1\"", "set": fields},
        {"kind": "put", "row": put},
        {"kind": "delete", "id": "c3", "etag": "\"e3\""},
    ]);
    let theirs: Value =
        serde_json::from_str(&oracle("cosmos-batch.mjs", &[], &operations).await).unwrap();
    let (headers, body) = cosmos.counts.lock().last_batch.clone().unwrap();
    assert_eq!(body, theirs["body"]);
    for name in
        ["x-ms-cosmos-is-batch-request", "x-ms-cosmos-batch-atomic", "x-ms-documentdb-partitionkey"]
    {
        assert_eq!(
            headers[name].to_str().unwrap().to_lowercase(),
            theirs["headers"][name],
            "{name}"
        );
    }
}

/// A value with each leaf replaced by the name of its type.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), shape(value))).collect()
        }
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::String(_) => "string".into(),
        Value::Number(_) => "number".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Null => Value::Null,
    }
}

#[tokio::test]
#[ignore = "needs the AI Search stand-in, Node and the npm oracles"]
async fn our_search_requests_are_shaped_as_those_of_microsofts_node_client() {
    let t = TestApp::on(back_ends::sqlite_ai_search().await).await;
    let back_ends = &t.world.back_ends;
    let last = async |action: &str, holding: &str| {
        let log = back_ends.control_ai_search(json!({})).await["log"].take();
        let fits = |request: &&Value| {
            request["path"].as_str().unwrap().ends_with(action)
                && request["body"].to_string().contains(holding)
        };
        log.as_array().unwrap().iter().rfind(fits).unwrap().clone()
    };
    let requests = async || {
        [
            last("search.index", "mergeOrUpload").await,
            last("search.index", "\"delete\"").await,
            last("search.post.search", "highlight").await,
        ]
    };
    t.load("doc", 1, json!({"projectId": null})).await;
    t.search_chunks("salmon&facets=type").await;
    t.delete("doc").await.ok();
    let ours = requests().await;
    oracle(
        "search-requests.mjs",
        &["SEARCH_ENDPOINT", "SEARCH_KEY", "SEARCH_INDEX"]
            .map(|name| back_ends.setting(name).unwrap()),
        &Value::Null,
    )
    .await;
    for (ours, theirs) in ours.iter().zip(requests().await) {
        for part in ["method", "path", "query", "contentType"] {
            assert_eq!(ours[part], theirs[part], "{part}");
        }
        let (ours, theirs) = (shape(&ours["body"]), shape(&theirs["body"]));
        // An item of ours has more fields, and their search has one more option.
        let (part, whole) = if ours["value"].is_array() {
            (&theirs["value"][0], &ours["value"][0])
        } else {
            (&ours, &theirs)
        };
        assert!(
            Row::from(part.clone()).0.iter().all(|(name, kind)| whole.get(name) == Some(kind)),
            "{part} in {whole}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the AI Search stand-in"]
async fn ai_search_back_pressure_late_pushes_and_outages_are_handled() {
    let t = TestApp::on(back_ends::sqlite_ai_search().await).await;
    let control = async |switches| t.world.back_ends.control_ai_search(switches).await;
    control(json!({"failItems": 7, "failRequests": 2, "status": 503})).await;
    t.load("d", 1_200, json!({})).await;
    assert_eq!(t.count("salmon").await, 1_200);
    assert!(t.logged("pushing back").len() >= 3);

    t.load_text("late", "trout", json!({})).await;
    control(json!({"holdNextPushMs": 1_500})).await;
    restamp::sync::catch_up(&t.app, Deadline::NEVER).await.unwrap_err();
    t.retype("late", "B").await.ok();
    t.settle().await;
    crate::support::eventually("the old push lands", || async {
        t.count("trout&and[type]=A").await == 1
    })
    .await;
    t.sweep_to_the_end().await;

    control(json!({"down": true})).await;
    assert_eq!(
        t.get("search?dataset=DocumentChunk&keywords=salmon").await.is(502)["code"],
        "SEARCH_UPSTREAM"
    );
}

async fn define(path: &str, body: &Value) {
    let url = format!("{}/{path}?api-version=2024-07-01", service("TEST_SEARCH_ENDPOINT"));
    let reply = reqwest::Client::new()
        .put(url)
        .header("api-key", service("TEST_SEARCH_KEY"))
        .json(body)
        .send()
        .await
        .unwrap();
    assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
}

#[tokio::test]
#[ignore = "needs the AI Search stand-in"]
async fn an_existing_ai_search_index_is_taken_over_as_it_is() {
    let t = TestApp::bare(back_ends::cosmos_ai_search().await);
    let names = t.app.settings.back_ends.search_names.clone();
    assert!(problems(&t).await[0].contains("does not exist"));
    assert_eq!(t.get("search?dataset=Document").await.is(502)["code"], "SEARCH_SCHEMA_DRIFT");

    let mut printed =
        restamp::schema::definitions(&t.state().declaration().await, &names)["azureAiSearch"]
            .take();
    let fields = printed["indexes"][0]["fields"].as_array_mut().unwrap();
    fields.last_mut().unwrap()["retrievable"] = false.into();
    fields.push(json!({"name": "summary", "type": "Edm.String"}));
    for (index, name) in [(0, &names.chunks), (1, &names.documents)] {
        define(&format!("indexes('{name}')"), &printed["indexes"][index]).await;
    }
    printed["dataSource"]["container"]["query"] =
        "SELECT c.id, c.documentId, c.content FROM c WHERE c.typeId".into();
    printed["indexer"]["disabled"] = false.into();
    define(&format!("datasources('{}-source')", names.chunks), &printed["dataSource"]).await;
    define(&format!("indexers('{}-indexer')", names.chunks), &printed["indexer"]).await;

    // One row, with the entry that the service's indexer made of it and a field that is not ours.
    let chunk = row! {"documentId": "d", "projectId": "p", "read": ["staff"], "content": "salmon", "pageNumber": 0};
    t.state()
        .plant(
            Table::Documents,
            row! {"id": "d", "projectId": "p", "read": ["staff"], "typeId": "A"},
        )
        .await;
    t.state().plant_chunks(vec![chunk.clone().with("id", "d::p0::c0")]).await;
    let documents = format!("{}/indexes('{}')/docs", service("TEST_SEARCH_ENDPOINT"), names.chunks);
    let call = |request: reqwest::RequestBuilder| {
        request
            .query(&[("api-version", "2024-07-01")])
            .header("api-key", service("TEST_SEARCH_KEY"))
            .send()
    };
    let entry =
        chunk.with("id", "ZDo6cDA6OmMw0").with("chunkId", "d::p0::c0").with("summary", "theirs");
    let http = reqwest::Client::new();
    call(http.post(format!("{documents}/search.index")).json(&json!({"value": [entry]})))
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    t.sweep_to_the_end().await;

    let found = t.search_chunks("salmon&and[type]=A").await;
    assert_eq!(
        (&found["count"], &found["searchResults"][0]["snippet"]),
        (&json!(1), &json!("<mark>salmon</mark>"))
    );
    let stored: Value = call(http.get(format!("{documents}('ZDo6cDA6OmMw0')")))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!((&stored["typeId"], &stored["summary"]), (&json!("A"), &json!("theirs")));
    let found = problems(&t).await;
    assert!(
        found.len() == 1
            && found[0].contains("Its SELECT lacks projectId")
            && found[0].contains("typeId"),
        "{found:?}"
    );
    assert!(
        restamp::doctor::run(&t.app)
            .await
            .iter()
            .any(|check| check.advice.contains("only once it is disabled"))
    );
}

#[tokio::test]
#[ignore = "needs the AI Search stand-in"]
async fn ai_search_takes_an_entra_token() {
    let (url, queries) = identity_endpoint(service("TEST_SEARCH_BEARER")).await;
    let back_ends = back_ends::sqlite_ai_search()
        .await
        .with("SEARCH_KEY", "")
        .with("IDENTITY_ENDPOINT", &url)
        .with("IDENTITY_HEADER", "x");
    output(
        command(crate::support::process::BINARY, &back_ends.settings)
            .args(["schema", "--apply", "--json"]),
    )
    .await
    .json(0);
    assert!(queries.lock()[0].contains("search.azure.com"));
}

#[tokio::test]
#[ignore = "needs Solr"]
async fn solr_keeps_fields_that_others_added_and_doctor_sees_what_it_lacks() {
    let t = TestApp::bare(back_ends::sqlite_solr().await);
    assert!(problems(&t).await[0].contains("The core lacks"));
    t.load("d", 1, json!({"projectId": null})).await;
    assert_eq!(problems(&t).await, [""; 0], "the service makes its own schema");
    let (core, http) = (t.world.back_ends.setting("SOLR_URL").unwrap(), reqwest::Client::new());
    let update = json!([{"id": "chunks:d::p0::c0", "summary_s": {"set": "theirs"}}]);
    http.post(format!("{core}/update"))
        .json(&update)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    t.retype("d", "B").await.ok();
    t.settle().await;
    let found: Value = http
        .get(format!("{core}/select?q=summary_s:theirs"))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(found["response"]["docs"][0]["typeId"], "B");
}
