//! A file or standard input as lines that end in `\n`, whose start can be looked at before reading.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::progress;

/// How much is read ahead to find the format, the header and the decimal mark.
const HEAD_BYTES: usize = 64 * 1024;

pub struct Source {
    head: Vec<u8>,
    rest: Box<dyn BufRead>,
}

impl Source {
    pub fn open(path: Option<&PathBuf>) -> Result<Source> {
        let (bytes, length): (Box<dyn Read>, _) = if let Some(path) = path {
            let file = File::open(path)?;
            let length = file.metadata()?.len();
            (Box::new(file), length)
        } else {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
            (Box::new(io::stdin()), 0)
        };
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(progress::reading(length).wrap_read(bytes));
        let lines = UnixLines { inner: decoded, after_cr: false };
        let mut rest = BufReader::with_capacity(HEAD_BYTES, lines);

        let mut head = Vec::new();
        (&mut rest).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        ensure!(
            !head.iter().take(256).any(|&byte| byte == 0),
            "it is not text: unpack an archive, or save a workbook as CSV"
        );
        rest.read_until(b'\n', &mut head)?;
        let rest = Box::new(rest);
        Ok(Source { head, rest })
    }

    /// The start of the input, in whole lines.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The lines of the head that are not blank.
    pub fn first_lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.head.split(|&byte| byte == b'\n');
        lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
    }

    /// All of the input, head included.
    pub fn into_reader(self) -> impl BufRead {
        Cursor::new(self.head).chain(self.rest)
    }

    /// Visits every line that is not blank, and adds its number to an error.
    pub fn for_each_line(self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut reader = self.into_reader();
        let mut line = Vec::new();
        let mut number = 0_u64;
        while reader.read_until(b'\n', &mut line)? > 0 {
            number += 1;
            if let content @ [_, ..] = line.trim_ascii() {
                visit(content).with_context(|| format!("line {number}"))?;
            }
            line.clear();
        }
        Ok(())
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
