//! A text of any length in bounded memory, good for ruling out that it holds another.

use memchr::memmem::Finder;

const MAX_BYTES: usize = 384;

pub enum TextDigest {
    Whole(Box<[u8]>),
    /// One bit for each run of three bytes in the text.
    Trigrams(Box<[u8; MAX_BYTES]>),
}

pub struct Sought {
    whole: Finder<'static>,
    trigrams: Vec<usize>,
}

impl TextDigest {
    /// `text` is in lower case.
    pub fn new(text: &str) -> Self {
        if text.len() <= MAX_BYTES {
            return Self::Whole(text.as_bytes().into());
        }
        let mut bits = Box::new([0; MAX_BYTES]);
        trigrams(text).for_each(|bit| bits[bit / 8] |= 1 << (bit % 8));
        Self::Trigrams(bits)
    }

    pub fn may_hold(&self, sought: &Sought) -> bool {
        match self {
            Self::Whole(text) => sought.whole.find(text).is_some(),
            Self::Trigrams(bits) => sought.trigrams.iter().all(|bit| bits[bit / 8] & (1 << (bit % 8)) != 0),
        }
    }
}

impl Sought {
    pub fn new(text: &str) -> Self {
        let text = text.to_lowercase();
        Self { whole: Finder::new(&text).into_owned(), trigrams: trigrams(&text).collect() }
    }
}

fn trigrams(text: &str) -> impl Iterator<Item = usize> {
    text.as_bytes().windows(3).map(|bytes| {
        let mixed = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]).wrapping_mul(0x9e37_79b1);
        (mixed >> 12) as usize % (MAX_BYTES * 8)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_rules_out_a_part_of_its_text_and_does_rule_out_others() {
        for words in [3, 300] {
            let text: String = (0..words).map(|number| format!("w{} ", number * 7919)).collect();
            let digest = TextDigest::new(&text);
            for (start, length) in (0..text.len()).zip((1..12).cycle()) {
                let part = &text[start..text.len().min(start + length)];
                assert!(digest.may_hold(&Sought::new(&part.to_uppercase())), "{part:?}");
            }
            assert!(!digest.may_hold(&Sought::new("something else")));
        }
    }
}
