//! Patch inside a batch, which the emulator lacks: the patches of each item become one guarded
//! replace in an otherwise unchanged batch.

use axum::http::{HeaderMap, Method};
use serde_json::{Value, json};

use super::emulator::{Call, Emulator, PARTITION_KEY, Reply};
use super::{Switches, charges};

const MAX_OPERATIONS: usize = 100;
const MAX_BYTES: usize = 2 << 20;
const MAX_STEPS: usize = 10;

/// Returns the reply, its charge and how many items it wrote.
pub async fn execute(
    emulator: &Emulator,
    call: &Call,
    body: &Value,
    switches: &Switches,
) -> (Reply, f64, usize) {
    let refused = |status, why| (Reply::error(status, why), 0.0, 0);
    let Some(operations) = body.as_array().filter(|all| (1..=MAX_OPERATIONS).contains(&all.len()))
    else {
        return refused(400, "a batch holds 1 to 100 operations");
    };
    if call.body.len() > MAX_BYTES {
        return refused(413, "a batch holds 2 MB");
    }
    let _alone = emulator.lock_writes().await;
    let (mut rewritten, mut charge) = (Vec::<Value>::new(), 0.0);
    // For each operation, the place of the one that stands for it.
    let mut places = Vec::new();
    for (number, operation) in operations.iter().enumerate() {
        if operation["operationType"] != "Patch" {
            charge += charges::write(operation["resourceBody"].to_string().len());
            places.push(rewritten.len());
            rewritten.push(operation.clone());
            continue;
        }
        let steps = operation["resourceBody"]["operations"].as_array();
        let Some(steps) = steps.filter(|steps| (1..=MAX_STEPS).contains(&steps.len())) else {
            return refused(400, "a patch holds 1 to 10 operations");
        };
        let etag = operation["ifMatch"].as_str().filter(|_| !switches.ignores_patch_etags);
        let place = match rewritten.iter().position(|earlier| earlier["id"] == operation["id"]) {
            // The earlier patch has changed the etag.
            Some(_) if etag.is_some() => return failed(operations.len(), number, 412),
            Some(place) => place,
            None => {
                let stored = emulator.send(&point_call(call, Method::GET, &operation["id"])).await;
                if stored.status != 200 {
                    return failed(operations.len(), number, stored.status);
                }
                let item = stored.value();
                if etag.is_some_and(|etag| item["_etag"] != etag) {
                    return failed(operations.len(), number, 412);
                }
                charge += 2.0 * charges::write(stored.body.len());
                rewritten.push(json!({"operationType": "Replace", "id": item["id"], "ifMatch": item["_etag"], "resourceBody": item}));
                rewritten.len() - 1
            }
        };
        for step in steps {
            let field = step["path"].as_str().and_then(|path| path.strip_prefix('/'));
            let Some(field) = field.filter(|_| step["op"] == "set") else {
                return refused(400, "the stand-in knows only `set` of a top-level field");
            };
            rewritten[place]["resourceBody"][field] = step["value"].clone();
        }
        places.push(place);
    }
    let written = rewritten.len();
    if switches.applies_items_singly
        && rewritten.iter().all(|each| each["operationType"] != "Delete")
    {
        for operation in &rewritten {
            let mut upsert = point_call(call, Method::POST, &Value::Null);
            upsert.headers.insert("x-ms-documentdb-is-upsert", "true".parse().expect("a value"));
            upsert.headers.insert("prefer", "return=minimal".parse().expect("a value"));
            upsert.body = operation["resourceBody"].to_string().into();
            assert!(emulator.send(&upsert).await.status < 300);
        }
        let results = vec![json!({"statusCode": 200}); operations.len()];
        return (Reply::json(200, &results.into()), charge, written);
    }
    let mut reply = emulator
        .send(&Call { body: Value::from(rewritten).to_string().into(), ..call.clone() })
        .await;
    let Value::Array(results) = reply.value() else { return (reply, 0.0, 0) };
    reply.body =
        places.iter().map(|place| results[*place].clone()).collect::<Value>().to_string().into();
    if reply.status == 200 { (reply, charge, written) } else { (reply, 1.0, 0) }
}

fn point_call(batch: &Call, method: Method, id: &Value) -> Call {
    let mut url = url::Url::parse("http://127.0.0.1")
        .and_then(|base| base.join(&batch.path))
        .expect("a path");
    url.path_segments_mut().expect("a base").pop_if_empty().extend(id.as_str());
    let key = batch
        .headers
        .get(PARTITION_KEY)
        .map(|key| (PARTITION_KEY.parse().expect("a name"), key.clone()));
    Call {
        method,
        path: url.path().into(),
        headers: HeaderMap::from_iter(key),
        body: [][..].into(),
    }
}

fn failed(operations: usize, culprit: usize, status: u16) -> (Reply, f64, usize) {
    let result = |number| json!({"statusCode": if number == culprit { status } else { 424 }});
    (Reply::json(207, &(0..operations).map(result).collect()), 1.0, 0)
}
