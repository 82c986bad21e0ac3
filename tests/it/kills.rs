//! Real processes that are killed, run out of disk or lose their index. `KILLS=200` kills more.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use crate::support::back_ends::{self, BackEnds};
use crate::support::process::{Process, command, output};
use crate::support::{Client, TestApp, Value, eventually, json, text_of};

fn hurried(back_ends: BackEnds) -> TestApp {
    let settings = [
        ("RESTAMP_BOUND_SECONDS", "2"),
        ("SWEEP_SCHEDULE", "* * * * * *"),
        ("TARGET_CHUNK_SIZE", "120"),
        ("OVERLAP_SIZE", "0"),
        ("CHUNK_INGEST_MAX_FAILURES", "9999"),
    ];
    TestApp::bare(settings.into_iter().fold(back_ends, |all, (name, value)| all.with(name, value)))
}

async fn await_rest(t: &TestApp, server: &Process) {
    let is_at_rest = || async {
        server.has_settled().await
            && server.status().await["resending"] == 0
            && t.state().unfinished().await.is_empty()
    };
    eventually("the sweep has finished everything", is_at_rest).await;
    t.state().assert_equals_join().await;
}

/// For each aspect of a document, its last acknowledged value and every one tried since.
type Allowed = [Vec<Value>; 4];

/// Writes one document without pause. Before each write it checks that the row still holds what
/// was acknowledged, so a loss shows at the kill that caused it.
async fn write_until(
    stop: Arc<AtomicBool>,
    servers: Arc<Mutex<Vec<Client>>>,
    id: String,
    seed: u64,
) -> (String, Allowed, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut allowed, mut acknowledged) =
        ([json!("A"), json!("p"), json!(true), json!(0)].map(|value| vec![value]), 0);
    for turn in (1..).take_while(|_| !stop.load(Relaxed)) {
        let client = random.choice(servers.lock().clone()).unwrap();
        let read = client.get(&format!("documents/{id}")).await;
        if read.status != 200 || read.body.is_null() {
            assert_ne!(read.status, 404);
            tokio::time::sleep(Duration::from_millis(5)).await;
            continue;
        }
        assert_holds(&read.body, &allowed);
        let (aspect, project, flag, chunks) = (
            random.usize(..4),
            random.choice(["p", "q"]).unwrap(),
            random.bool(),
            random.usize(1..150),
        );
        let (value, answer) = match aspect {
            0 => (json!(turn.to_string()), client.retype(&id, &turn.to_string()).await),
            1 => (json!(project), client.move_to(&id, project).await),
            2 => (json!(flag), client.publish(&id, flag).await),
            _ => {
                (json!(chunks), client.ingest(&id, &text_of(&format!("of{chunks}"), chunks)).await)
            }
        };
        if answer.status == 200 {
            allowed[aspect].clear();
            acknowledged += 1;
        }
        allowed[aspect].push(value);
    }
    (id, allowed, acknowledged)
}

#[track_caller]
fn assert_holds(row: &Value, allowed: &Allowed) {
    for (aspect, (field, values)) in
        ["typeId", "projectId", "isPublished", "contentPageCount"].iter().zip(allowed).enumerate()
    {
        assert!(
            values.contains(&row[field]),
            "aspect {aspect}: {row} should have one of {values:?}"
        );
    }
}

async fn kill_under_load(t: TestApp, instances: usize) {
    let kills: u64 = std::env::var("KILLS").map_or(8, |count| count.parse().unwrap());
    let (settings, mut servers) = (&t.world.back_ends.settings, Vec::new());
    for _ in 0..instances {
        servers.push(Process::serve(settings).await);
    }
    let clients = Arc::new(Mutex::new(
        servers.iter().map(|server| Client::clone(server)).collect::<Vec<_>>(),
    ));
    let (stop, mut writers) = (Arc::new(AtomicBool::new(false)), Vec::new());
    for project in ["p", "q"] {
        servers[0].project(project, &["public"]).await.ok();
    }
    for seed in 0..4 {
        servers[0].create(&format!("d{seed}"), json!({})).await.is(201);
        writers.push(tokio::spawn(write_until(
            stop.clone(),
            clients.clone(),
            format!("d{seed}"),
            seed,
        )));
    }
    let mut random = fastrand::Rng::with_seed(kills);
    for _ in 0..kills {
        tokio::time::sleep(Duration::from_millis(random.u64(20..400))).await;
        let victim = random.usize(..instances);
        servers.remove(victim).kill().await;
        servers.insert(victim, Process::serve(settings).await);
        clients.lock()[victim] = Client::clone(&servers[victim]);
    }
    stop.store(true, Relaxed);
    let written = futures::future::try_join_all(writers).await.unwrap();

    await_rest(&t, &servers[0]).await;
    for (id, allowed, _) in &written {
        let row = servers[0].get(&format!("documents/{id}")).await.ok();
        assert_holds(&row, allowed);
        if row["contentExtracted"] == true {
            let (count, chunks) = (&row["contentPageCount"], t.state().chunks(id).await);
            assert!(
                *count == chunks.len()
                    && chunks.iter().all(|chunk| chunk
                        .text("content")
                        .unwrap()
                        .starts_with(&format!("of{count} ")))
            );
        }
    }
    let acknowledged: usize = written.iter().map(|(.., count)| count).sum();
    assert!(acknowledged > 0);
    println!("{kills} kills, {acknowledged} acknowledged writes");
}

#[tokio::test]
async fn no_acknowledged_write_is_lost_on_the_embedded_back_ends() {
    kill_under_load(hurried(back_ends::sqlite().await), 1).await;
}

#[tokio::test]
async fn no_acknowledged_write_is_lost_with_two_instances_on_cosmos() {
    kill_under_load(hurried(back_ends::cosmos().await), 2).await;
}

async fn loaded(t: &TestApp) -> Process {
    let server = Process::serve(&t.world.back_ends.settings).await;
    server.create("d", json!({"projectId": null})).await.is(201);
    server.ingest("d", &text_of("salmon", 300)).await.ok();
    server.settled().await;
    server
}

async fn await_count(server: &Process, query: &str, chunks: usize) {
    let path = format!("search?dataset=DocumentChunk&keywords={query}");
    eventually("the search is whole", || async {
        server.get(&path).await.body[0]["count"] == chunks
    })
    .await;
}

#[tokio::test]
async fn a_second_process_can_share_the_data_folder() {
    let t = hurried(back_ends::sqlite().await);
    let (first, second) = (loaded(&t).await, Process::serve(&t.world.back_ends.settings).await);
    for (writer, reader, kind) in [(&second, &first, "B"), (&first, &second, "C")] {
        writer.retype("d", kind).await.ok();
        await_count(reader, &format!("salmon&and[type]={kind}"), 300).await;
    }
    await_rest(&t, &first).await;
}

#[tokio::test]
async fn a_deleted_or_damaged_index_is_rebuilt_from_the_store() {
    let t = hurried(back_ends::sqlite().await);
    let folder = t.world.back_ends.folder.path().join("index/chunks");
    let spoil = |extension: &str, change: fn(Vec<u8>) -> Vec<u8>| {
        let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let chosen: Vec<_> =
            files.filter(|path| path.to_string_lossy().ends_with(extension)).collect();
        assert!(!chosen.is_empty());
        for path in chosen {
            fs::write(&path, change(fs::read(&path).unwrap())).unwrap();
        }
    };
    let mut server = loaded(&t).await;
    fs::remove_dir_all(folder.parent().unwrap()).unwrap();
    await_count(&server, "salmon", 300).await;

    let garble = |mut bytes: Vec<u8>| {
        let half = bytes.len() / 2;
        bytes[..half].fill(0x55);
        bytes
    };
    let damages: [(&str, fn(_) -> _); 4] =
        [("meta.json", garble), (".idx", |_| Vec::new()), (".store", garble), (".term", garble)];
    for (extension, change) in damages {
        server.settled().await;
        server.kill().await;
        spoil(extension, change);
        server = Process::serve(&t.world.back_ends.settings).await;
        await_count(&server, "salmon", 300).await;
    }
    await_rest(&t, &server).await;
}

#[tokio::test]
async fn writes_that_find_no_room_are_refused_and_all_is_well_once_there_is() {
    let t = hurried(back_ends::sqlite().await);
    loaded(&t).await.kill().await;
    // No file may grow past 4 MB, which fails writes as a full disk does.
    let server =
        Process::serve_under(&t.world.back_ends.settings, "trap '' XFSZ; ulimit -S -f 4096").await;
    server.create("big", json!({"projectId": null})).await.is(201);
    assert!([500, 503].contains(&server.ingest("big", &text_of("trout", 20_000)).await.status));
    let mut kind = "A".to_owned();
    for turn in 0..20 {
        match server.retype("d", &turn.to_string()).await.status {
            200 => kind = turn.to_string(),
            status => assert_eq!(status, 503),
        }
    }

    let lifted = output(command("prlimit", &[]).args([
        "--fsize=unlimited",
        "--pid",
        &server.child.id().unwrap().to_string(),
    ]))
    .await;
    assert_eq!(lifted.code, Some(0));

    await_rest(&t, &server).await;
    await_count(&server, &format!("salmon&and[type]={kind}"), 300).await;
    server.ingest("big", &text_of("trout", 200)).await.ok();
    await_count(&server, "trout", 200).await;
}
