//! A file or standard input as lines that end in `\n`, whose start can be looked at before reading.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::progress;

/// How much is read ahead to find the format, the header and the decimal mark.
const HEAD_BYTES: usize = 64 * 1024;

/// A line is held in memory whole, and a small gzip file can hold one of gigabytes.
pub const MAX_LINE_BYTES: u64 = 16 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Source {
    head: Vec<u8>,
    rest: Box<dyn BufRead>,
    pub is_gzip: bool,
}

impl Source {
    pub fn open(path: Option<&PathBuf>) -> Result<Source> {
        if let Some(path) = path {
            let file = File::open(path)?;
            Source::new(progress::reading(file.metadata()?.len()).wrap_read(file))
        } else {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
            Source::new(progress::reading(0).wrap_read(io::stdin()))
        }
    }

    pub fn new(mut bytes: impl Read + 'static) -> Result<Source> {
        let mut magic = Vec::new();
        (&mut bytes).take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let bytes = Cursor::new(magic).chain(bytes);
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(Gzip(MultiGzDecoder::new(bytes))) } else { Box::new(bytes) };
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let lines = UnixLines { inner: decoded, after_cr: false };
        let rest = Box::new(BufReader::with_capacity(HEAD_BYTES, lines));

        let mut source = Source { head: Vec::new(), rest, is_gzip };
        source.read_ahead(HEAD_BYTES)?;
        ensure!(
            !source.head.iter().take(256).any(|&byte| byte == 0),
            "it is not text: unpack an archive, or save a workbook as CSV"
        );
        Ok(source)
    }

    /// Makes the head longer by this much, and then by the rest of a line.
    pub fn read_ahead(&mut self, bytes: usize) -> Result<()> {
        (&mut self.rest).take(bytes as u64).read_to_end(&mut self.head)?;
        let rest_of_line = read_line(&mut self.rest, &mut self.head)?;
        let lines_above = || memchr::memchr_iter(b'\n', &self.head).count() as u64;
        ensure!(rest_of_line < MAX_LINE_BYTES, too_long(lines_above() + 1));
        Ok(())
    }

    /// The start of the input, in whole lines.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The lines of the head that are not blank.
    pub fn first_lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.head.split(|&byte| byte == b'\n');
        lines.map(trim).filter(|line| !line.is_empty())
    }

    /// All of the input, head included.
    pub fn into_reader(self) -> impl BufRead {
        Cursor::new(self.head).chain(self.rest)
    }

    /// Visits every line that is not blank with its number, and adds that to an error.
    pub fn for_each_line(self, mut visit: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        let mut reader = self.into_reader();
        let mut line = Vec::new();
        let mut number = 0_u64;
        while let length @ 1.. = read_line(&mut reader, &mut line)? {
            number += 1;
            ensure!(length < MAX_LINE_BYTES, too_long(number));
            if let content @ [_, ..] = trim(&line) {
                visit(content, number).with_context(|| format!("line {number}"))?;
            }
            line.clear();
        }
        Ok(())
    }
}

/// Appends a line, or as much of it as a line may hold, and returns its length.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    Ok(reader.take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64)
}

pub fn too_long(line: u64) -> Error {
    anyhow!("line {line} is longer than {} MiB", MAX_LINE_BYTES >> 20)
}

/// Logs that were joined have a BOM wherever one of them began.
fn trim(line: &[u8]) -> &[u8] {
    line.trim_prefix("\u{feff}".as_bytes()).trim_ascii()
}

/// Names gzip in the decoder's errors, which say no more than "unexpected end of file".
struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("the gzip data is damaged or cut short: {error}"))
        })
    }
}

/// Turns CRLF and CR into LF, so that every format counts lines as an editor does.
struct UnixLines<R> {
    inner: R,
    after_cr: bool,
}

impl<R: Read> Read for UnixLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            if read == 0 || !self.after_cr && memchr::memchr(b'\r', &buffer[..read]).is_none() {
                return Ok(read);
            }
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_cr && byte == b'\n'));
                self.after_cr = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crlf_split_between_reads_is_one_line_end() {
        let inner = b"a\r".chain(&b"\n"[..]).chain(&b"b\r\rc\r\n\n"[..]);
        let lines = UnixLines { inner, after_cr: false };
        assert_eq!(io::read_to_string(lines).unwrap(), "a\nb\n\nc\n\n");
    }
}
