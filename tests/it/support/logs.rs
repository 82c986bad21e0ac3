//! What the service logged on this thread.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::subscriber::DefaultGuard;

pub struct Logs {
    text: Buffer,
    _capturing: DefaultGuard,
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Logs {
    pub fn capture() -> Self {
        // With none, a line that another thread reaches first is switched off for every thread.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let text = Buffer::default();
        let writer = text.clone();
        let subscriber =
            tracing_subscriber::fmt().with_env_filter("off,restamp=info").with_ansi(false);
        let subscriber = subscriber.with_writer(move || writer.clone()).finish();
        Self { text, _capturing: tracing::subscriber::set_default(subscriber) }
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        let all = String::from_utf8_lossy(&self.text.0.lock()).into_owned();
        all.lines().filter(|line| line.contains(text)).map(Into::into).collect()
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let lines = self.lines_with("");
            eprintln!("{}", lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}
