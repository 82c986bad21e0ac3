//! The built binary, and other programs, as child processes.

use std::ops::Deref;
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};

use super::client::Client;
use super::eventually;

pub const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// With these settings and no others, not even the switch that the binary must set by itself.
pub fn command(program: &str, settings: &[(String, String)]) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .envs(settings.iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn failed(&self, cause: &str) {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        assert!(
            self.stderr.contains(cause) || self.stdout.contains(cause),
            "{}{}",
            self.stdout,
            self.stderr
        );
    }
}

pub async fn output(command: &mut Command) -> Output {
    let output = command.output().await.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

pub async fn restamp(settings: &[(String, String)], arguments: &[&str]) -> Output {
    output(command(BINARY, settings).args(arguments)).await
}

type Lines = Arc<Mutex<Vec<String>>>;

/// A server, which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    pub address: String,
    pub stdout: Lines,
    pub stderr: Lines,
    client: Client,
}

impl Process {
    /// The binary, standing alone on a free port.
    pub async fn serve(settings: &[(String, String)]) -> Self {
        Self::start(command(BINARY, settings).env("PORT", "0"), "listening on ").await
    }

    /// As [`Process::serve`], after these shell commands have set limits.
    pub async fn serve_under(settings: &[(String, String)], limits: &str) -> Self {
        let script = format!("{limits}; PORT=0 exec \"$0\"");
        Self::start(command("bash", settings).args(["-c", &script, BINARY]), "listening on ").await
    }

    /// Waits until the program prints its address after `announcement`.
    pub async fn start(command: &mut Command, announcement: &str) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) =
            (collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap()));
        let address = || {
            stdout
                .lock()
                .iter()
                .find_map(|line| Some(line.split_once(announcement)?.1.trim().to_owned()))
        };
        eventually("the server listens", || {
            assert!(child.try_wait().unwrap().is_none(), "it ended: {:?}", stderr.lock());
            std::future::ready(address().is_some())
        })
        .await;
        let address = address().unwrap();
        Self { client: Client::remote(&address), address, child, stdout, stderr }
    }

    pub fn logged(&self, text: &str) -> Vec<String> {
        let lines = [self.stdout.lock().clone(), self.stderr.lock().clone()].concat();
        lines.into_iter().filter(|line| line.contains(text)).collect()
    }

    pub async fn await_log(&self, text: &str) -> String {
        eventually(text, || std::future::ready(!self.logged(text).is_empty())).await;
        self.logged(text).remove(0)
    }

    pub async fn settled(&self) {
        eventually("everything has landed", || self.has_settled()).await;
    }

    /// With SIGKILL, as the host does.
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}

impl Deref for Process {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let errors = self.stderr.lock();
            eprintln!("{}", errors[errors.len().saturating_sub(25)..].join("\n"));
        }
    }
}

fn collect(pipe: impl AsyncRead + Unpin + Send + 'static) -> Lines {
    let lines = Lines::default();
    let sink = Arc::clone(&lines);
    tokio::spawn(async move {
        let mut reader = BufReader::new(pipe).lines();
        while let Ok(Some(line)) = reader.next_line().await {
            sink.lock().push(line);
        }
    });
    lines
}
