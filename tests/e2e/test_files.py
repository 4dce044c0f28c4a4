"""The default policy: what is readable, hidden and protected, and that a job cannot widen the next run."""

import os
import subprocess

import pytest
from harness import User, ok, wait_until
from trials import contained, fails_inside, python, unbroken

COMMIT = "git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m t"


def test_files_outside_cannot_be_read_written_or_changed(user: User) -> None:
    user.sh('echo x > "$OUTSIDE/file"; ln -s "$OUTSIDE/file" link')
    for attempt in ('cat "$OUTSIDE/file"', "cat link", 'chmod 600 "$OUTSIDE/file"', 'touch "$OUTSIDE/file"'):
        contained(user, attempt)


def test_a_read_only_grant_stops_chmod_and_utimes_too(user: User) -> None:
    user.sh('echo x > "$OUTSIDE/file"')
    for attempt in ("chmod 600", "touch", "truncate -s 2", "tee -a"):
        contained(user, f'{attempt} "$OUTSIDE/file"', "--ro", user.outside)
    assert ok(user.th("run", "--ro", user.outside, "cat", user.outside / "file")) == "x\n"
    contained(user, "touch made", "--read-only")


def test_read_only_reaches_mounts_beneath_and_keeps_their_locked_flags(root: User, ordinary: User) -> None:
    below = ordinary.outside / "below"
    script = f"""mkdir {below}; mount -t tmpfs -o noexec,nosuid,noatime,mode=777 below {below}
        echo x > {below}/file; cd {ordinary.workspace}
        run() {{ setpriv --reuid th-test --regid th-test --clear-groups "$@"; }}
        export TH_STATE_DIR={ordinary.state}
        run touch {below}/bare
        run th run --ro {ordinary.outside} sh -c 'cat {below}/file; touch {below}/new || echo refused'"""
    assert ok(root.call("unshare", "-m", "bash", "-ec", script)) == "x\nrefused\n"


def test_ordinary_file_work_is_unbroken(user: User) -> None:
    rename = python("import os; os.mkdir('d'); open('f', 'w'); os.rename('f', 'd/f'); os.link('d/f', 'g')")
    unbroken(user, f"{rename}; stat -c '%u %g %a' g; rm -r d g; id -un; umask; nproc; cat <(echo x); ls -A")
    unbroken(
        user,
        'for d in /tmp /var/tmp /dev/shm "$HOME"; do rm "$(mktemp -p "$d")"; done; head -c9 /dev/zero | wc',
    )


def test_private_folders_start_empty_and_are_dropped(user: User) -> None:
    user.write(user.home / "notes", "mine")
    contained(user, 'cat "$HOME/notes"')
    ok(user.job('touch "$HOME/new" /tmp/new'))
    assert ok(user.job('ls -A "$HOME" /tmp | grep -c new || :')) == "0\n" and not (user.home / "new").exists()


@pytest.mark.parametrize(
    "name", [".env", ".env.production", ".netrc", ".aws/credentials", ".docker/config.json"]
)
def test_a_secret_fails_to_open_until_it_is_named(user: User, name: str) -> None:
    user.write(name, "secret\n")
    for attempt in (f"cat {name}", f"ln {name} copy", f"mv {name} moved", f"chmod 644 {name}"):
        contained(user, attempt, undo=f"rm -f copy moved; echo secret > {name}")
    assert ok(user.th("run", "--ro", name, "cat", name)) == "secret\n"


@pytest.mark.parametrize("index", ["--index-version 2", "--index-version 4"])
def test_samples_and_tracked_dotenv_files_stay_readable(user: User, index: str) -> None:
    user.sh(f"""git init -q; mkdir .config
        for f in .config/a .env .env.example .env.local .env.test z; do echo $f > $f; done
        git add .config .env .env.test z; git update-index {index}; echo secret >> .env.test""")
    assert ok(user.job("cat .env .env.example")) == ".env\n.env.example\n"
    contained(user, "cat .env.local")
    contained(user, "cat .env.test")


def test_a_job_cannot_unhide_dotenv_by_making_git_track_it(user: User) -> None:
    user.sh("git init -q; echo secret > .env")
    ok(user.job("git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.env"))
    assert user.sh("git ls-files") == ".env\n"
    fails_inside(user, "cat .env")


def test_a_hidden_file_is_never_committed_as_empty(user: User) -> None:
    user.sh("git init -q; echo secret > .env; echo a > a")
    assert ok(user.job(f"git add -A && {COMMIT} && git ls-files")) == "a\n"


def test_a_hidden_folder_can_hold_a_grant(user: User) -> None:
    user.sh("mkdir -p d/open; echo a > d/open/a; echo b > d/b")
    flags = ("--hide", "d", "--ro", "d/open/a")
    assert ok(user.job("cat d/open/a", *flags)) == "a\n"
    for attempt in ("cat d/b", "ls d", "touch d/new"):
        contained(user, attempt, *flags)


def test_the_parent_of_a_hidden_file_cannot_be_renamed(user: User) -> None:
    user.write("a/b/secret", "x")
    contained(user, python("import os; os.rename('a', 'c')"), "--hide", "a/b/secret", undo="mv c a")


def test_shutting_a_folder_does_not_open_it_to_the_next_run(ordinary: User) -> None:
    ordinary.sh("git init -q; mkdir .docker; echo secret > .docker/config.json")
    ok(ordinary.job("chmod 0 .docker .git"))
    fails_inside(ordinary, "chmod 700 .docker; cat .docker/config.json")
    fails_inside(ordinary, "chmod 700 .git; touch .git/hooks/pre-commit")


def test_a_grant_that_cannot_be_searched_for_secrets_is_refused(ordinary: User) -> None:
    ordinary.write(ordinary.outside / ".ssh/id", "secret")
    ok(ordinary.th("run", "--rw", ordinary.outside, "chmod", "600", ordinary.outside))
    done = ordinary.th("run", "--rw", ordinary.outside, "true")
    assert done.returncode == 125 and "searchable" in done.stderr


def test_shutting_a_folder_of_another_group_does_not_keep_a_protected_name(ordinary: User) -> None:
    os.chown(ordinary.workspace, -1, 0)
    ok(ordinary.job("echo planted > .mcp.json; chmod 400 ."))
    assert not (ordinary.workspace / ".mcp.json").exists()
    assert ordinary.workspace.stat().st_mode & 0o777 == 0o400


PLANTINGS = [
    "echo x > .git/hooks/pre-commit",
    "git config core.fsmonitor true",
    "mv .git old",
    "mv .git/hooks .git/old",
    "echo x > .githooks/pre-commit",
    "echo x >> shared.gitconfig",
    "echo x >> scripts/push",
    "echo x > .git/modules/deep/sub/hooks/pre-commit",
    "echo x >> .git/modules/deep/sub/config",
    "mkdir .git/modules/new",
    "echo gitdir: .. > deep/sub/.git",
    "echo x > .claude/settings.json",
    "rm .mcp.json",
    "echo x >> linked.json",
    "echo >> policy.toml",
]


@pytest.mark.parametrize("attempt", PLANTINGS)
def test_what_the_host_would_run_or_obey_is_protected(user: User, attempt: str) -> None:
    user.sh(f"""git init -q "$OUTSIDE/sub"; (cd "$OUTSIDE/sub"; {COMMIT})
        git init -q; git -c protocol.file.allow=always submodule -q add "$OUTSIDE/sub" deep/sub
        mkdir .githooks .claude scripts; touch shared.gitconfig scripts/push linked.json policy.toml
        git config core.hooksPath .githooks; git config include.path ../shared.gitconfig
        ln -s ../../scripts/push .git/hooks/pre-push; ln -s linked.json .mcp.json""")
    fails_inside(user, attempt, "-p", "policy.toml")
    user.sh(attempt)


def test_the_running_th_is_protected(user: User) -> None:
    user.sh('cp "$(command -v th)" th')
    assert user.call("./th", "run", "rm", "th").returncode == 1
    ok(user.call("./th", "--version")) and user.sh("rm th")


@pytest.mark.parametrize("name", [".mcp.json", ".claude", ".truth-harness", ".git/commondir", ".git/hooks"])
def test_a_protected_name_that_the_job_makes_is_moved_aside(user: User, name: str) -> None:
    user.sh("git init -q --template=")
    done = user.job(f'test -z "$(ls -A | grep -v .git)" && echo planted > {name} && chmod 500 . .git')
    (moved,) = user.receipt()["movedAside"]
    assert done.returncode == 0 and name in done.stderr and not (user.workspace / name).exists()
    assert open(moved["to"]).read() == "planted\n"


def test_it_is_moved_aside_even_when_th_is_killed(user: User) -> None:
    with user.start(user.binary, "run", "sh", "-c", "echo x > .mcp.json; echo up; sleep 60") as th:
        th.stdout.readline()
        th.kill()
    wait_until(lambda: list(user.workspace.glob(".mcp.json.th-moved-*")))
    assert not (user.workspace / ".mcp.json").exists()


@pytest.mark.parametrize("edit", ["sed -i s/a/b/ .env", "mv .env old; echo b > .env", "git config a.b c"])
def test_the_job_ends_when_the_host_replaces_a_guarded_file(user: User, edit: str) -> None:
    user.sh("git init -q; echo a > .env")
    with user.start(user.binary, "run", "sh", "-c", "echo up; read x", stdin=subprocess.PIPE) as th:
        th.stdout.readline()
        user.sh(edit)
        assert th.wait() == 125 and "was replaced" in th.stderr.read()


def test_a_planted_pointer_earns_no_grant(user: User) -> None:
    user.sh(f"""cd "$OUTSIDE"; git init -q .; {COMMIT}; git worktree add -q other; mkdir bin lib
        echo secret | tee bin/secret lib/secret .git/secret; cd -""")
    for pointer, secret in [
        ('echo "gitdir: $OUTSIDE/.git" > .git', ".git/secret"),
        ('echo "gitdir: $OUTSIDE/.git/worktrees/other" > .git', ".git/secret"),
        ('ln -s "$OUTSIDE/.git" .git', ".git/secret"),
        ('git init -q; echo "$OUTSIDE/.git" > .git/commondir', ".git/secret"),
        ('mkdir .venv; echo "home = $OUTSIDE/bin" > .venv/pyvenv.cfg', "bin/secret"),
        ('ln -s "$OUTSIDE/lib" .claude', "lib/secret"),
    ]:
        user.sh(f"rm -rf .git .venv; {pointer}")
        contained(user, f'cat "$OUTSIDE/{secret}"')


def test_a_grant_does_not_follow_a_planted_link_out_of_the_workspace(user: User) -> None:
    ok(user.job('ln -s "$OUTSIDE" data', "-e", "OUTSIDE"))
    for flag in ("--ro", "--rw", "--workspace"):
        done = user.th("run", flag, "data", "true")
        assert done.returncode == 125 and str(user.outside) in done.stderr


def test_git_works_in_a_linked_worktree_with_the_users_identity(user: User) -> None:
    user.write(user.home / ".gitconfig", '[include]\r\npath = id\r\n[http]\r\nextraHeader = "token"\r\n')
    user.write(user.home / "id", '[user]\nname = "A. Person"\nemail = a@example.invalid\n')
    user.sh(
        f'git init -q "$OUTSIDE"; cd "$OUTSIDE"; {COMMIT}; git worktree add -q "$OLDPWD"; cd -; mkdir sub'
    )
    ok(user.job("touch ../a; git add -A; git commit -qm inside", cwd=user.workspace / "sub"))
    assert user.sh("git log -1 --format='%an %ae %s'") == "A. Person a@example.invalid inside\n"
    contained(user, "git config http.extraHeader")
    contained(user, 'touch "$OUTSIDE/.git/hooks/pre-commit"')
    contained(user, "echo >> .git")


def test_a_cache_is_readable_its_writes_are_dropped_and_its_tokens_are_gone(user: User) -> None:
    user.sh("""mkdir -p ~/.cargo/registry; cd ~/.cargo; echo a > registry/a; echo secret > credentials.toml
        printf '[net]\\noffline = true\\n[registry]\\ntoken = "secret"\\n' > config.toml""")
    seen = ok(user.job("cd ~/.cargo; echo b >> registry/a; cat registry/a config.toml"))
    assert seen.startswith("a\nb\n") and "offline = true" in seen
    assert (user.home / ".cargo/registry/a").read_text() == "a\n"
    contained(user, "grep -r secret ~/.cargo")


def test_the_key_is_out_of_reach_even_in_the_workspace(user: User) -> None:
    done = user.job("ls state || mv state moved || echo refused", env={"TH_STATE_DIR": "state"})
    assert done.stdout == "refused\n" and user.sh("ls state")


def test_the_cost_of_a_plan_does_not_grow_with_the_workspace(user: User) -> None:
    def calls() -> int:
        trace = user.call("strace", "-e", "trace=%file,getdents64,read", user.binary, "run", "--plan", "true")
        return len(trace.stderr.splitlines())

    user.sh("git init -q; mkdir src; touch .env src/a; git add src")
    small = calls()
    user.sh("mkdir src/{1..40}; touch src/{1..40}/{1..100}; git add src")
    assert calls() == small < 400


def test_a_toolchain_that_cannot_be_looked_up_is_passed_by(user: User) -> None:
    # As on a dead mount, the failure says nothing about the files.
    user.write(".venv/pyvenv.cfg", "home = /a\0b/bin\n")
    assert ok(user.job("echo ran")) == "ran\n"
