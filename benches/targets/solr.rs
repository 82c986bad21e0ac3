//! Solr used directly, with its stock English field type, as the alternative to the embedded back ends.

use itertools::Itertools;

use crate::support::back_ends::{self, BackEnds};
use crate::support::{Value, json};

pub struct Solr {
    http: reqwest::Client,
    core: BackEnds,
}

impl Solr {
    pub async fn new() -> Self {
        let solr = Self { http: reqwest::Client::new(), core: back_ends::sqlite_solr().await };
        let field = |(name, kind): (&str, &str)| json!({"name": name, "type": kind, "indexed": true, "stored": true});
        let fields = [
            ("content", "text_en"),
            ("documentId", "string"),
            ("projectId", "string"),
            ("typeId", "string"),
            ("read", "strings"),
        ];
        solr.post("schema", json!({"add-field": fields.map(field)}).to_string()).await;
        solr
    }

    pub async fn post(&self, path: &str, body: String) -> Value {
        let url = format!("{}/{path}", self.core.setting("SOLR_URL").unwrap());
        let response =
            self.http.post(url).header("content-type", "application/json").body(body).send().await;
        response.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    pub fn chunks(id: &str, project: &str, kind: &str, blocks: &[String]) -> Vec<Value> {
        let chunk = |(number, text)| json!({"id": format!("{id}::{number}"), "documentId": id, "projectId": project, "typeId": kind, "read": ["staff", "idir", "public"], "content": text});
        blocks.iter().enumerate().map(chunk).collect()
    }

    pub fn retypes(id: &str, chunks: usize, kind: &str) -> Vec<Value> {
        (0..chunks)
            .map(|number| json!({"id": format!("{id}::{number}"), "typeId": {"set": kind}}))
            .collect()
    }

    /// As two requests, so that both cores work. Made ahead, so that only sending is timed.
    pub fn bodies(items: &[Value]) -> Vec<String> {
        items.chunks(items.len().div_ceil(2)).map(|half| json!(half).to_string()).collect()
    }

    pub async fn update(&self, bodies: Vec<String>) {
        futures::future::join_all(bodies.into_iter().map(|body| self.post("update", body))).await;
    }

    pub async fn commit(&self) {
        self.post("update?commit=true", "[]".into()).await;
    }

    pub async fn count_of_type(&self, kind: &str) -> Value {
        self.post("select", json!({"query": format!("typeId:{kind}"), "limit": 0}).to_string())
            .await["response"]["numFound"]
            .take()
    }

    /// The same work as our search: each word stemmed or one edit away, the ACL and type filters,
    /// an exact count, and the best 100 hits with a highlighted passage each.
    pub async fn search(&self, words: &[String], kind: &str) -> u64 {
        let request = json!({
            "query": words.iter().map(|word| format!("+(content:{word} content:{word}~1^0.5)")).join(" "),
            "filter": ["read:public", "-read:compliance", format!("typeId:{kind}")],
            "fields": ["id", "documentId"],
            "limit": 100,
            "params": {"hl": true, "hl.fl": "content"},
        });
        self.post("select", request.to_string()).await["response"]["numFound"].as_u64().unwrap()
    }
}
