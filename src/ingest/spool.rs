//! Holds a body's chunks in a temporary file until all of it has been read and checked, so that
//! a refused body leaves the stored chunks whole and memory does not grow with the body.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::chunker::{Chunker, Piece};
use crate::error::{Error, Result};
use crate::settings::IngestSettings;

const IN_MEMORY: usize = 1 << 20;

pub struct Spool {
    chunker: Chunker,
    pieces: Pieces,
}

struct Pieces {
    file: BufWriter<SpooledTempFile>,
    count: usize,
    limit: usize,
}

/// Why the chunker was stopped.
pub enum Refusal {
    TooManyChunks(usize),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

fn no_room(error: io::Error) -> Error {
    Error::Internal(anyhow::Error::from(error).context("cannot use the temporary folder"))
}

impl Pieces {
    fn add(&mut self, piece: &Piece) -> std::result::Result<(), Refusal> {
        self.count += 1;
        if self.count > self.limit {
            return Err(Refusal::TooManyChunks(self.limit));
        }
        let header = [piece.block, piece.page, piece.text.len() as u64].map(u64::to_le_bytes);
        self.file.write_all(header.as_flattened()).map_err(no_room)?;
        Ok(self.file.write_all(piece.text.as_bytes()).map_err(no_room)?)
    }
}

impl Spool {
    pub fn new(settings: &IngestSettings) -> Self {
        let file = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
        Self {
            chunker: Chunker::new(settings.sizes),
            pieces: Pieces { file, count: 0, limit: settings.max_chunks },
        }
    }

    pub fn push(&mut self, markdown: &str) -> std::result::Result<(), Refusal> {
        self.chunker.push(markdown, &mut |piece| self.pieces.add(&piece))
    }

    pub fn finish(mut self) -> std::result::Result<Text, Refusal> {
        let pages = self.chunker.finish(&mut |piece| self.pieces.add(&piece))?;
        let mut file =
            self.pieces.file.into_inner().map_err(|error| no_room(error.into_error()))?;
        file.rewind().map_err(no_room)?;
        Ok(Text { file: BufReader::new(file), chunks: self.pieces.count, pages, taken: 0 })
    }
}

/// A whole text, chunked and checked.
pub struct Text {
    file: BufReader<SpooledTempFile>,
    taken: usize,
    pub chunks: usize,
    /// `Some` if it is paged.
    pub pages: Option<u64>,
}

pub struct Chunk {
    pub index: usize,
    pub page_number: u64,
    pub content: String,
}

impl Text {
    /// The next chunks, and none at the end.
    pub fn take(&mut self, most: usize) -> Result<Vec<Chunk>> {
        let count = most.min(self.chunks - self.taken);
        (0..count).map(|_| self.next().map_err(no_room)).collect()
    }

    fn next(&mut self) -> io::Result<Chunk> {
        let mut header = [[0; 8]; 3];
        self.file.read_exact(header.as_flattened_mut())?;
        let [block, page, length] = header.map(u64::from_le_bytes);
        let content = io::read_to_string(self.file.by_ref().take(length))?;
        self.taken += 1;
        let page_number = if self.pages.is_some() { page } else { block };
        Ok(Chunk { index: self.taken - 1, page_number, content })
    }
}
