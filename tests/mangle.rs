//! Seeded, damaged copies of a sample, for the unit tests of each parser.

use fastrand::Rng;

/// Signs that some reader of ours gives a meaning, and bytes that none should.
const SIGNS: &[u8] = b"()[]{}|\"'\\;:#,.-/*^ \t\r\n\x00\x1b\xc3\xff019e";

/// Calls `check` with `count` cases, or `TH_CASES` times as many. A failure prints its case.
pub fn each(count: u64, samples: &[&str], words: &[&str], mut check: impl FnMut(&[u8])) {
    let factor = std::env::var("TH_CASES").map_or(1, |factor| factor.parse().unwrap());
    for seed in 0..count * factor {
        let mut random = Rng::with_seed(seed);
        let mut case = Case(random.choice(samples).unwrap().as_bytes().to_vec());
        for _ in 0..random.u8(1..4) {
            damage(&mut case.0, words, &mut random);
        }
        check(&case.0);
    }
}

struct Case(Vec<u8>);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the case: {}", self.0.escape_ascii());
        }
    }
}

fn damage(bytes: &mut Vec<u8>, words: &[&str], random: &mut Rng) {
    let mut lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let mut start = random.usize(..=bytes.len());
    if random.bool() {
        start = bytes[..start].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    }
    let part = start..bytes.len().min(start + random.usize(1..12));
    let (place, new) = match random.u8(..9) {
        0 => (part, Vec::new()),
        1 => (start..bytes.len(), Vec::new()),
        2 => (start..bytes.len().min(start + 1), vec![*random.choice(SIGNS).unwrap()]),
        3 => (start..start, vec![*random.choice(SIGNS).unwrap()]),
        4 => (start..start, bytes[part].repeat(*random.choice(&[1, 1, 2, 70, 500]).unwrap())),
        5 if !lines.is_empty() => {
            let line = lines.remove(random.usize(..lines.len()));
            (0..random.u8(..3)).for_each(|_| lines.insert(random.usize(..=lines.len()), line));
            (0..bytes.len(), lines.concat())
        }
        6 => (bytes.len().saturating_sub(1)..bytes.len(), Vec::new()),
        _ => (start..start, random.choice(words).unwrap().as_bytes().to_vec()),
    };
    bytes.splice(place, new);
}
