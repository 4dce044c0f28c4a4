//! Looks one name up in git's index. Entries are sorted and a dot sorts early, so the cost does not
//! grow with the checkout.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::Digest;

use crate::lookups::open_regular;

/// Times, ids, mode and size, ahead of each entry's object id.
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;
const MAX_NAME_BYTES: u64 = 4096;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Whether the index has `name`, with the contents of `file`.
pub fn holds(index: &Path, sha256: bool, name: &OsStr, file: &Path) -> Option<bool> {
    let mut contents = Vec::new();
    open_regular(file)?.take(MAX_FILE_BYTES).read_to_end(&mut contents).ok()?;
    let blob = [format!("blob {}\0", contents.len()).as_bytes(), &contents].concat();
    let id = if sha256 { sha2::Sha256::digest(blob).to_vec() } else { sha1::Sha1::digest(blob).to_vec() };
    Some(object_id(&mut BufReader::new(open_regular(index)?), id.len(), name.as_bytes())? == id)
}

fn object_id(index: &mut impl BufRead, id_bytes: usize, wanted: &[u8]) -> Option<Vec<u8>> {
    let [signature, version, entries] = [take(index)?, take(index)?, take(index)?];
    let version = u32::from_be_bytes(version);
    if &signature != b"DIRC" || !(2..=4).contains(&version) {
        return None;
    }
    let mut name = Vec::new();
    let mut fixed = vec![0; STAT_BYTES + id_bytes];
    for _ in 0..u32::from_be_bytes(entries) {
        index.read_exact(&mut fixed).ok()?;
        let mut length = fixed.len() + 2;
        if u16::from_be_bytes(take(index)?) & EXTENDED_FLAG != 0 {
            length += take::<2>(index)?.len();
        }
        // Version 4 stores how much of the previous name to drop.
        let dropped = if version == 4 { varint(index)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        length += index.by_ref().take(MAX_NAME_BYTES).read_until(0, &mut name).ok()?;
        name.pop().filter(|end| *end == 0)?;
        if version != 4 {
            index.read_exact(&mut [0; 8][..length.next_multiple_of(8) - length]).ok()?;
        }
        match name.as_slice().cmp(wanted) {
            Ordering::Less if !name.is_empty() => {}
            Ordering::Equal => return Some(fixed.split_off(STAT_BYTES)),
            _ => break,
        }
    }
    None
}

fn take<const N: usize>(index: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    index.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn varint(index: &mut impl Read) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = take(index)?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests;
