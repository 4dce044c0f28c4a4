//! Files and limits that come with a job, from a caller who is not trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use crate::Error;

const MAX_FILES: usize = 4096;
const MAX_PATH_BYTES: usize = 1024;
const DEFAULT_KEPT_BYTES: u64 = 64 << 10;
const MAX_KEPT_BYTES: u64 = 1 << 20;

/// Each file's text, by a path that stays in the working folder.
pub fn files(texts: BTreeMap<String, String>) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
    let mut files = Vec::new();
    let mut taken = BTreeSet::new();
    for (name, text) in texts {
        let path: PathBuf = Path::new(&name).components().filter(|part| *part != Component::CurDir).collect();
        let problem = if files.len() == MAX_FILES {
            "is past the limit of 4096 files. Supply fewer"
        } else if name.len() > MAX_PATH_BYTES {
            "has a path longer than 1024 bytes. Shorten it"
        } else if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            "leaves the working folder. Use a relative path without `..`"
        } else if path.is_empty() || name.ends_with('/') || name.contains('\0') {
            "has no file name. Use a path such as \"main.py\""
        } else if !taken.insert(path.clone()) {
            "is given twice. Keep one"
        } else {
            files.push((path, text.into_bytes()));
            continue;
        };
        return Err(Error::SuppliedFile(name.chars().take(200).collect(), problem));
    }
    match files.iter().find(|(path, _)| path.ancestors().skip(1).any(|folder| taken.contains(folder))) {
        Some((path, _)) => {
            Err(Error::SuppliedFile(path.display().to_string(), "lies in another file. Rename one"))
        }
        None => Ok(files),
    }
}

/// How many bytes of each stream to keep for the reply.
pub fn kept_bytes(asked: Option<u64>) -> Result<usize, Error> {
    within("maxOutputBytes", asked.unwrap_or(DEFAULT_KEPT_BYTES), 0, MAX_KEPT_BYTES)
        .map(|bytes| bytes as usize)
}

/// The limit in force: a job may ask for less than the operator's, and never for more.
pub fn limit(name: &'static str, asked: Option<u64>, ceiling: Option<u64>) -> Result<Option<u64>, Error> {
    // Large enough for any use, and safe to add to.
    let most = ceiling.unwrap_or(1 << 48);
    Ok(asked.map(|asked| within(name, asked, 1, most)).transpose()?.or(ceiling))
}

fn within(name: &'static str, asked: u64, least: u64, most: u64) -> Result<u64, Error> {
    (least..=most).contains(&asked).then_some(asked).ok_or(Error::OutOfRange { name, asked, least, most })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(names: &[&str]) -> Result<Vec<PathBuf>, Error> {
        let texts = names.iter().map(|name| (name.to_string(), String::new())).collect();
        files(texts).map(|files| files.into_iter().map(|(path, _)| path).collect())
    }

    #[test]
    fn a_path_stays_in_the_folder_and_names_one_file() {
        assert_eq!(check(&["./a//b", "c"]).unwrap(), [Path::new("a/b"), Path::new("c")]);
        for names in [
            &["../a"][..],
            &["/a"],
            &["a/../../b"],
            &[""],
            &["."],
            &["a/"],
            &["a\0"],
            &["a", "./a"],
            &["a", "a/b"],
        ] {
            assert!(check(names).is_err(), "{names:?}");
        }
    }

    #[test]
    fn a_limit_only_narrows() {
        assert_eq!(limit("t", None, Some(5)).unwrap(), Some(5));
        assert_eq!(limit("t", Some(4), Some(5)).unwrap(), Some(4));
        assert!(limit("t", Some(6), Some(5)).is_err() && limit("t", Some(0), None).is_err());
    }
}
