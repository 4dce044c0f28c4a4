//! Reads a file's lines from the end, so that the newest cost the same in a file of any size.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::receipt::MAX_RECEIPT_BYTES;

const FIRST_READ: usize = 12 << 10;
const LARGEST_READ: usize = 1 << 20;

pub struct Line {
    pub start: u64,
    /// Without the line ending. A line too long to be a receipt is cut short.
    pub bytes: Vec<u8>,
    pub is_ended: bool,
}

pub struct LinesBack<'a> {
    file: &'a File,
    /// Bytes that are read but not yet given out. They begin at `start` in the file.
    held: Vec<u8>,
    start: u64,
    next_read: usize,
}

impl<'a> LinesBack<'a> {
    pub fn new(file: &'a File, end: u64) -> Self {
        Self { file, held: Vec::new(), start: end, next_read: FIRST_READ }
    }

    /// Puts more bytes before those held, and says how many.
    fn read_more(&mut self) -> io::Result<usize> {
        let length = self.start.min(self.next_read as u64) as usize;
        self.next_read = LARGEST_READ.min(self.next_read * 2);
        self.start -= length as u64;
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, self.start)?;
        bytes.extend_from_slice(&self.held[..self.held.len().min(MAX_RECEIPT_BYTES)]);
        self.held = bytes;
        Ok(length)
    }

    fn previous(&mut self) -> io::Result<Line> {
        if self.held.is_empty() {
            self.read_more()?;
        }
        let is_ended = self.held.pop_if(|last| *last == b'\n').is_some();
        let mut unsearched = self.held.len();
        let begins = loop {
            match memchr::memrchr(b'\n', &self.held[..unsearched]) {
                Some(ending) => break ending + 1,
                None if self.start == 0 => break 0,
                None => unsearched = self.read_more()?,
            }
        };
        Ok(Line { start: self.start + begins as u64, bytes: self.held.split_off(begins), is_ended })
    }
}

impl Iterator for LinesBack<'_> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.start > 0 || !self.held.is_empty()).then(|| self.previous())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn it_gives_the_lines_of_a_forward_split() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut below = |bound: usize| random.usize(..bound);
        for _ in 0..100 {
            let lengths = [0, 1, FIRST_READ - 1, FIRST_READ, below(40_000)];
            let mut text: String = (0..below(8)).map(|_| "x".repeat(lengths[below(5)]) + "\n").collect();
            text += &"y".repeat(lengths[below(5)]);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();

            let mut lines = LinesBack::new(&file, text.len() as u64).map(Result::unwrap);
            let mut end = text.len();
            for expected in text.split_inclusive('\n').rev() {
                let line = lines.next().unwrap();
                end -= expected.len();
                assert_eq!((line.start, line.is_ended), (end as u64, expected.ends_with('\n')));
                assert_eq!(line.bytes, expected.trim_end().as_bytes());
            }
            assert!(lines.next().is_none());
        }
    }
}
