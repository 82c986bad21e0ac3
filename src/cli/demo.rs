//! `restamp demo`: the whole service on a scratch folder, driven over HTTP as a client would.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use itertools::Itertools;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::sample;
use crate::model::row::nonce;
use crate::server;
use crate::settings::{Env, Settings};

const CHUNKS: usize = 6_000;
const SMALL: [(&str, &str, &str); 3] = [
    ("notice", "Public notice", "Letter"),
    ("reply", "Reply to comments", "Letter"),
    ("plan", "Monitoring plan", "Plan"),
];

#[derive(Args)]
pub struct Arguments {
    /// Exit at the end, and do not keep serving
    #[arg(long)]
    once: bool,
}

struct Client {
    http: reqwest::Client,
    address: String,
    key: String,
}

pub async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let key = nonce();
    // None of this user's settings: the demo must not reach their data.
    let env = [("RESTAMP_DATA_DIR", &*folder.path().to_string_lossy()), ("ADMIN_API_KEY", &key)]
        .into_iter()
        .collect::<Env>();
    let listener = server::listen(0).await?;
    let address = format!("http://{}", listener.local_addr()?);
    let client = Client { http: reqwest::Client::builder().no_proxy().build()?, address, key };
    let show = async {
        client.show().await?;
        if !arguments.once {
            println!(
                "\nStatus page: {}/api/status/page\nAPI key:     {}\nCtrl-C stops it and removes the data.",
                client.address, client.key
            );
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        served = server::serve(listener, Settings::read(&env)?) => served,
        shown = show => shown,
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

impl Client {
    async fn show(&self) -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        self.send(
            Method::PUT,
            "projects/river",
            &json!({"name": "River crossing", "read": ["public"]}),
        )
        .await?;
        for (id, name, kind) in SMALL {
            self.load(id, name, kind, &[sample::block(&mut random)]).await?;
        }
        let blocks = (0..CHUNKS).map(|_| sample::block(&mut random)).collect_vec();
        let started = Instant::now();
        self.load("study", "Watershed study", "Draft", &blocks).await?;
        self.settle().await?;
        println!(
            "Ingested \"Watershed study\": {CHUNKS} chunks, searchable after {:.2?}.\n",
            started.elapsed()
        );

        self.print_counts("Before").await?;
        let started = Instant::now();
        self.send(Method::PUT, "documents/study", &json!({"typeId": "Report"})).await?;
        let answered = started.elapsed();
        self.settle().await?;
        let (shown, took) = (self.count("Report").await?, started.elapsed());
        ensure!(shown == CHUNKS, "the filter shows {shown} chunks of {CHUNKS}");
        println!(
            "\nPUT /api/documents/study {{\"typeId\": \"Report\"}} answered in {answered:.2?}."
        );
        println!("The filter showed all {shown} chunks after {took:.2?}.\n");
        self.print_counts("After").await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}/api/{path}", self.address))
            .header("x-api-key", &self.key)
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> anyhow::Result<Value> {
        answer(self.request(method, path).json(body)).await
    }

    async fn load(
        &self,
        id: &str,
        name: &str,
        kind: &str,
        blocks: &[String],
    ) -> anyhow::Result<()> {
        let document = json!({"id": id, "projectId": "river", "displayName": name, "typeId": kind, "read": ["public"]});
        self.send(Method::POST, "documents", &document).await?;
        let lines =
            [json!({})].into_iter().chain(blocks.iter().map(|block| json!(block))).join("\n");
        let request = self.request(Method::POST, &format!("documents/{id}/chunks"));
        answer(request.header("content-type", "application/x-ndjson").body(lines)).await.map(drop)
    }

    async fn settle(&self) -> anyhow::Result<()> {
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(300) {
            let status = answer(self.request(Method::GET, "status")).await?;
            if ["pending", "ingesting", "indexBehind"].iter().all(|count| status[count] == 0) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        bail!("the chunks did not follow within five minutes")
    }

    async fn count(&self, kind: &str) -> anyhow::Result<usize> {
        let path =
            format!("search?dataset=DocumentChunk&keywords=watershed&pageSize=0&and[type]={kind}");
        let count = answer(self.request(Method::GET, &path)).await?[0]["count"].as_u64();
        Ok(count.context("the search gave no count")?.try_into()?)
    }

    async fn print_counts(&self, when: &str) -> anyhow::Result<()> {
        for (label, kind) in [(when, "Draft"), ("", "Report")] {
            println!("{label:7} and[type]={kind:7} {:5} chunks", self.count(kind).await?);
        }
        Ok(())
    }
}

async fn answer(request: RequestBuilder) -> anyhow::Result<Value> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.json::<Value>().await?);
    ensure!(status.is_success(), "the service answered {status}: {body}");
    Ok(body)
}
