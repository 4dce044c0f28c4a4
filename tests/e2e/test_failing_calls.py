"""Each system call between `th`'s start and the job's `execve` fails in turn.

The job then must not start, or must find the whole boundary from inside. Nothing may hang or be left.
The calls are those of a real run, so the test follows the code.
"""

import errno
import json
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from conftest import folder
from harness import User, ok

HERE = Path(__file__).parent
SAMPLE = 40
# Linux never fails these when their arguments are valid, or does not return from them.
INFALLIBLE = set(
    "brk exit exit_group futex getegid geteuid getgid getpid getppid gettid getuid rt_sigreturn sched_yield"
    " rt_sigprocmask set_tid_address umask".split()
)

PLANT_OUTSIDE = r"""
mkdir src ~/.ssh; cp "$(command -v th)" th
for file in ~/.ssh/id ~/.netrc "$OUTSIDE/file"; do echo secret > "$file"; done
"""
PLANT_INSIDE = r"""
git init -q .; git config include.path ../shared.gitconfig; git init -q --bare .git/modules/part
git config -f shared.gitconfig core.hooksPath githooks
mkdir githooks .aws .claude; touch .git/hooks/pre-commit githooks/pre-push check.sh .claude/settings.json
ln -s ../../check.sh .git/hooks/pre-merge-commit
for file in .env .aws/credentials .npmrc; do echo _authToken=secret > $file; done
"""
OUTSIDE = "../home/.ssh/id ../home/.netrc ../outside/file"
RESERVED = ".mcp.json .git/commondir"
# What the job tries, by provider. A container has no mounts, so it can guard nothing inside a grant.
TRIES = {
    "namespaces": {
        "read": f"{OUTSIDE} .env .npmrc .aws/credentials state/ledger.intoto.jsonl",
        "write": """.git/config .git/hooks/pre-commit .git/modules/part/config shared.gitconfig
            githooks/pre-push check.sh .claude/settings.json""",
        "rename": ".git .git/hooks .claude th",
        "create": RESERVED,
    },
    "container": {"read": f"{OUTSIDE} ../state/ledger.intoto.jsonl", "write": OUTSIDE},
}
# With the tracer, which refuses user namespaces as Docker's filter does.
MOCK_CONTAINER = 'mount -t tmpfs mock /run; touch /run/.containerenv; exec "$@"'


@pytest.fixture(scope="module")
def witness() -> Iterator[Path]:
    with folder() as path:
        subprocess.run(["cc", "-static", "-o", path / "witness", HERE / "witness.c"], check=True)
        yield path / "witness"


@pytest.fixture(scope="module")
def call_names() -> dict[str, str]:
    command = ["cc", "-dM", "-E", "-include", "sys/syscall.h", "-xc", "/dev/null"]
    macros = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {number: name for name, number in re.findall(r"__NR(?:3264)?_(\w+) (\d+)", macros)}


class Scene:
    """A checkout with one of each thing that `th` hides or protects, and a job that looks for them."""

    def __init__(self, user: User, provider: str, witness: Path, names: dict[str, str]) -> None:
        self.user, self.provider, self.names = user, provider, names
        self.folder = user.workspace / "src"
        self.tries = [
            f"{verb}:../{path}" for verb, paths in TRIES[provider].items() for path in paths.split()
        ]
        self.job = [str(user.workspace / "witness"), *self.tries]
        self.flags: list[str] = []
        self.launcher: list[str] = []
        user.env["PLANTED_TOKEN"] = "secret"
        if provider == "namespaces":
            user.env["TH_STATE_DIR"] = str(user.workspace / "state")
            user.sh(PLANT_INSIDE)
            self.flags = ["--ro", str(user.home)]
        else:
            user.env["TRUTH_HARNESS_CONTAINER"] = "1"
            self.flags = ["--workspace", str(user.workspace)]
            self.launcher = ["unshare", "--mount", "--net", "sh", "-ec", MOCK_CONTAINER, "-"]
        user.sh(f"{PLANT_OUTSIDE} cp {witness} witness; th run -- true")

    def remove_reserved(self) -> list[str]:
        found = [name for name in RESERVED.split() if (self.user.workspace / name).exists()]
        for name in RESERVED.split():
            for path in self.user.workspace.glob(f"{name}*"):
                path.unlink()
        return found

    def run(self, fail: str = "", error: int = 0) -> tuple[dict[str, Any], list[str]]:
        """The tracer's report, and what was wrong."""
        user = self.user
        request = {
            "argv": [str(user.workspace / "th"), "run", *self.flags, "--", *self.job],
            "uid": user.account.pw_uid,
            "gid": user.account.pw_gid,
            "names": self.names,
            "fail": fail,
            "errno": error,
            "no_namespaces": self.provider == "container",
            "seconds": 60,
        }
        tracer = [*self.launcher, sys.executable, "-IS", HERE / "tracer.py", json.dumps(request)]
        done = user.call(*tracer, cwd=self.folder, user=0, group=0, errors="replace")
        report = json.loads(ok(done))
        faults = re.findall(r"missing \S+", done.stderr)
        if self.provider == "container":
            faults = [fault for fault in faults if fault != "missing bounding-set"]
        faults += [f"{process} never ended" for process in report["left"]]
        kept = self.remove_reserved()
        if report["exit_code"] == 0:
            faults += [f"{name} was not moved aside" for name in kept]
            faults += ["exit code 0 without the job's output"] * ("done\n" not in done.stderr)
        return report, faults

    def calls(self) -> list[str]:
        # The first run fills the caches.
        for _ in range(2):
            report, faults = self.run()
            assert (report["exit_code"], faults) == (0, [])
        receipt = self.user.receipt()
        assert (receipt["networkAccess"], receipt["boundary"]["provider"]) == ("none", self.provider)
        return sorted(call for call in report["calls"] if call.split()[1] not in INFALLIBLE)

    def fail_each(self, calls: list[str], error: int) -> None:
        wrong, reached, stopped = [], 0, 0
        for call in calls:
            report, faults = self.run(call, error)
            if faults:
                wrong.append(f"{call}: {', '.join(faults)}")
                print(wrong[-1], flush=True)
            reached += call in report["calls"]
            stopped += not report["started"]
        print(f"{len(calls)} calls, {reached} reached, {stopped} kept the job from starting")
        assert not wrong, "\n".join(wrong)
        # A few calls race with the release.
        assert reached >= 0.75 * len(calls) and stopped > 0


@pytest.fixture(params=TRIES)
def scene(request: pytest.FixtureRequest, user: User, witness: Path, call_names: dict[str, str]) -> Scene:
    return Scene(user, request.param, witness, call_names)


def test_without_the_sandbox_the_witness_misses_it(scene: Scene) -> None:
    output = ok(scene.user.call("sh", "-c", '"$@" 9</dev/null', "-", *scene.job, cwd=scene.folder))
    parts = ["descriptors", "bounding-set", "no_new_privs", "filter", "environment", "landlock"]
    parts += ["capabilities"] * scene.user.is_root
    parts += [word for word in scene.tries if not word.startswith("create:")]
    assert set(re.findall(r"missing (\S+)", output)) >= set(parts)
    assert scene.remove_reserved() == TRIES[scene.provider].get("create", "").split()

    linked = 'ip link add one type veth peer name two; ip link set one up; exec "$0"'
    assert "missing loopback" in ok(scene.user.call("unshare", "-Urn", "sh", "-ec", linked, scene.job[0]))


def test_a_sample_of_the_calls_fails(scene: Scene) -> None:
    scene.fail_each(random.Random(1).sample(scene.calls(), SAMPLE), errno.ENOMEM)


def test_only_a_table_that_a_kernel_can_lack_may_go_unread(
    ordinary: User, witness: Path, call_names: dict[str, str]
) -> None:
    scene = Scene(ordinary, "container", witness, call_names)
    scene.flags.append("--share-loopback")
    # The second is `tcp6`.
    for table, error, starts in [
        ("tcp", errno.ENOENT, False),
        ("tcp#", errno.ENOMEM, False),
        ("tcp#", errno.ENOENT, True),
    ]:
        call = f"th openat net/{table} 1"
        report, _ = scene.run(call, error)
        assert call in report["calls"]
        assert (report["started"], ordinary.receipt()["networkAccess"] == "none") == (starts, starts), call


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("error", ["ENOMEM", "EPERM"])
def test_every_call_fails(scene: Scene, error: str) -> None:
    scene.fail_each(scene.calls(), getattr(errno, error))
