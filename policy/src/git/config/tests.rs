use std::process::Command;

use super::*;

/// What git lists for this text, if it accepts it.
fn by_git(text: &str) -> Option<Vec<(String, String)>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let git =
        Command::new("git").args(["config", "--list", "--null", "--file"]).arg(file.path()).output().unwrap();
    let listed = String::from_utf8(git.stdout).unwrap();
    let entries = listed.split('\0').filter_map(|entry| entry.split_once('\n'));
    git.status.success().then(|| entries.map(|(key, value)| (key.into(), value.into())).collect())
}

/// Older gits turn each blank inside a value into a space.
fn spaced(entries: Vec<(String, String)>) -> Vec<(String, String)> {
    entries.into_iter().map(|(key, value)| (key, value.replace(['\t', '\r'], " "))).collect()
}

#[test]
fn no_spelling_hides_the_hooks_folder() {
    for (text, path) in [
        ("[Core]\r\n\tHooksPath = \"a \\\"b\\\" #1\" ; note\r\n", "a \"b\" #1"),
        ("[core] hooksPath = a\\\r\nb", "ab"),
        ("[core]\n# C:\\\nhooksPath = a", "a"),
        ("[core]\neditor = C:\\\\\nhooksPath = a", "a"),
        ("[x \"]\"][core]hooksPath = a", "a"),
        ("[core]\nhooksPath = \"a \"", "a "),
        ("[core]\nhooksPath = a\\tb\u{a0}", "a\tb\u{a0}"),
        ("[core]\nhooksPath = a\0b", "a"),
    ] {
        assert_eq!(parse(text).last(), Some(&("core.hookspath".into(), path.into())), "{text:?}");
        assert_eq!(Some(parse(text)), by_git(text), "{text:?}");
    }
}

#[test]
fn whatever_git_accepts_reads_the_same() {
    #[rustfmt::skip]
    let pieces = [
        "\n", "\r\n", "\nKey = ", "\nk-2=", "\nbare\n", "\n[Core]", "\n[a.B]", "\n[s \"S.]\\\"\\x\"]", "\n[s\t\"\"] k=",
        " ", "\t", "\r", "word", "é", "\u{a0}", "=", "#", ";", "\"", "\" q;\"", "\"\"", "\\", "\\\\", "\\\n", "\\n", "\\t",
        "\\b", "\\\"", "[", "]", "\0",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..600 {
        let rest: String = (0..random.usize(..14)).filter_map(|_| random.choice(pieces)).collect();
        let text = format!("[first]\nkey ={rest}");
        let ours = parse(&text);
        if let Some(theirs) = by_git(&text) {
            assert_eq!(spaced(ours), spaced(theirs), "{text:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 200);
}

#[test]
fn a_quoted_value_reads_back() {
    let value = " O\"Neil \\ ; # x\n[core] ";
    assert_eq!(by_git(&format!("[a]b={}", quote(value))), Some(vec![("a.b".into(), value.into())]));
}

#[test]
fn a_path_can_be_optional_and_in_the_home_folder() {
    let host = Host { home: Some("/h".into()), ..Host::current().unwrap() };
    for (value, meant) in
        [("a", "/base/a"), ("~/a", "/h/a"), (":(optional)a", "/base/a"), (":(optional)~/a", "/h/a")]
    {
        assert_eq!(path(value, Path::new("/base"), &host), Path::new(meant));
    }
}
