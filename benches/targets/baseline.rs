//! The request pattern of the service that this one replaces: one request at a time.

use std::time::Duration;

use reqwest::{Method, Response};

use crate::support::cosmos::CosmosStandIn;
use crate::support::{Value, json};

pub struct Baseline {
    http: reqwest::Client,
    containers: String,
}

impl Baseline {
    pub fn new(cosmos: &CosmosStandIn) -> Self {
        Self {
            http: reqwest::Client::new(),
            containers: format!("{}dbs/demi/colls", cosmos.endpoint),
        }
    }

    /// Waits as told after a 429.
    async fn send(
        &self,
        method: Method,
        path: &str,
        partition: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Response {
        loop {
            let mut request =
                self.http.request(method.clone(), format!("{}/{path}", self.containers));
            request = request
                .header("authorization", "any")
                .header("x-ms-documentdb-partitionkey", json!([partition]).to_string());
            request = headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, *value));
            let response = if body.is_null() { request } else { request.body(body.to_string()) }
                .send()
                .await
                .unwrap();
            let Some(wait) = response.headers().get("x-ms-retry-after-ms") else {
                assert_eq!(response.status(), 200);
                return response;
            };
            tokio::time::sleep(Duration::from_millis(wait.to_str().unwrap().parse().unwrap()))
                .await;
        }
    }

    /// Reads the row, lists the chunk ids 100 to a page, patches 100 to a request, and clears.
    pub async fn restamp(&self, id: &str, project: &str) {
        let path = format!("documents/docs/{id}");
        let mut row: Value =
            self.send(Method::GET, &path, project, &[], &Value::Null).await.json().await.unwrap();
        let (mut ids, mut continuation) = (Vec::new(), Some(String::new()));
        while let Some(token) = continuation {
            let mut headers = vec![
                ("x-ms-documentdb-isquery", "True"),
                ("content-type", "application/query+json"),
                ("x-ms-max-item-count", "100"),
            ];
            headers.extend((!token.is_empty()).then_some(("x-ms-continuation", token.as_str())));
            let page = self
                .send(
                    Method::POST,
                    "chunks/docs",
                    id,
                    &headers,
                    &json!({"query": "SELECT VALUE c.id FROM c"}),
                )
                .await;
            continuation = page
                .headers()
                .get("x-ms-continuation")
                .map(|token| token.to_str().unwrap().to_owned());
            ids.extend(
                page.json::<Value>().await.unwrap()["Documents"].as_array().unwrap().clone(),
            );
        }
        let set = |name: &str, value: &Value| json!({"op": "set", "path": format!("/{name}"), "value": value});
        let copies =
            ["typeId", "milestoneId", "projectPhaseId", "documentAuthorTypeId", "projectId"]
                .map(|name| set(name, &row[name]));
        let own = [
            set("parentFieldsVersion", &json!(1)),
            set("parentStampedAt", &row["parentFieldsPendingAt"]),
            set("itemHash", &Value::Null),
        ];
        let steps = [&copies[..], &own].concat();
        for batch in ids.chunks(100) {
            let patches = batch.iter().map(|id| json!({"operationType": "Patch", "id": id, "resourceBody": {"operations": steps}}));
            self.send(
                Method::POST,
                "chunks/docs",
                id,
                &[("x-ms-cosmos-is-batch-request", "True")],
                &patches.collect(),
            )
            .await;
        }
        (row["parentFieldsPending"], row["parentFieldsPendingAt"]) = (false.into(), Value::Null);
        self.send(Method::PUT, &path, project, &[], &row).await;
    }
}
