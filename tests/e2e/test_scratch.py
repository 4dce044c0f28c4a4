"""`--scratch`: the job's changes are listed, and the real files stay as they were."""

from harness import User, ok
from trials import contained, python

TREE = "mkdir -p a/deep b c; echo 1 > a/deep/f; echo 2 > b/f; echo 3 > same; echo 4 > edit; ln -s same link"
WORK = f"""set -e; {python("import os; os.rename('a', 'c/moved')")}; cat c/moved/deep/f
    rm -r b; mkdir b; echo 5 > edit; touch same; ln -sf edit link"""
CHANGES = {
    "added": ["c/moved/", "c/moved/deep/", "c/moved/deep/f"],
    "modified": ["edit", "link"],
    "removed": ["a/", "a/deep/", "a/deep/f", "b/f"],
}
SNAPSHOT = "find . -printf '%p %m %T@ %l\\n' | sort; grep -r '' . | sort"


def changes(user: User) -> dict[str, list[str]]:
    listed = user.receipt()["changes"]["listed"]
    return {kind: [change["path"] for change in listed if change["kind"] == kind] for kind in CHANGES}


def test_renames_removals_and_edits_are_listed_and_dropped(user: User) -> None:
    user.sh(TREE)
    before = user.sh(SNAPSHOT)
    done = user.job(WORK, "--scratch")
    assert ok(done) == "1\n" and "modified edit" in done.stderr
    assert changes(user) == CHANGES and user.sh(SNAPSHOT) == before


def test_a_workspace_with_a_mount_in_it_is_copied(root: User) -> None:
    script = (
        f'{TREE}; mkdir m; mount -t tmpfs m m; echo 0 > m/f; th run --scratch bash -c "cat m/f; $0"; ls a'
    )
    assert ok(root.call("unshare", "-m", "bash", "-ec", script, WORK)) == "0\n1\ndeep\n"
    assert changes(root) == CHANGES


def test_secrets_stay_hidden_and_git_can_commit(user: User) -> None:
    user.sh("git init -q; echo secret > .env; echo a > a")
    contained(user, "cat .env", "--scratch")
    commit = "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm t; git ls-files"
    assert ok(user.job(commit, "--scratch")) == "a\n"
    assert user.sh("git ls-files") == "" and ".env" not in str(changes(user))
