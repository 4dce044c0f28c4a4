"""The project's images on the real Docker engine, from a base that needs no image registry."""

import fcntl
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import CHECKOUT, TOOLS, Done, ok

BASE = "th-test-base"
TRUTH = 10001
HARDENED = ("--cap-drop", "ALL", "--security-opt", "no-new-privileges:true", "--pids-limit", "1024")


def call(*argv: str | Path, **options: Any) -> Done:  # noqa: ANN401
    stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
    return subprocess.run(argv, **{"capture_output": True, "text": True, "timeout": 900} | stdin | options)


def docker(*args: str | Path, **options: Any) -> Done:  # noqa: ANN401
    return call("docker", *args, **options)


def unique_name() -> str:
    return f"th-test-{uuid.uuid4().hex[:12]}"


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Test workers share the engine's images and its build cache."""
    (TOOLS / "images").mkdir(exist_ok=True)
    with (TOOLS / "images/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_base() -> None:
    """Debian's minimal system with Python, made once and kept."""
    archive = TOOLS / "images/base.tar"
    with one_at_a_time():
        if not archive.exists():
            root = TOOLS / "images/root"
            shutil.rmtree(root, ignore_errors=True)
            ok(call("debootstrap", "--variant=minbase", "--include=python3", "bookworm", root))
            partial = archive.with_suffix(".part")
            ok(call("tar", "-C", root, "--exclude=*.deb", "--exclude=./usr/share/doc", "-cf", partial, "."))
            partial.rename(archive)
            shutil.rmtree(root)
        if docker("image", "inspect", BASE).returncode:
            ok(docker("import", archive, BASE))


@dataclass
class Compose:
    """The project's compose file, in a build context that holds the binary under test."""

    context: Path
    project: str

    def __call__(self, *args: str, workspace: Path | None = None, **options: Any) -> Done:  # noqa: ANN401
        folder = workspace or self.context
        env = {"PWD": str(folder), "TH_BASE_IMAGE": BASE, "TH_RUST_IMAGE": BASE, "TH_BINARY": "th"}
        tool = ["docker-compose"] if docker("compose", "version").returncode else ["docker", "compose"]
        named = ["--file", str(self.context / "images/compose.yaml"), "--project-name", self.project]
        env = os.environ | env | options.pop("env", {})
        return call(*tool, *named, *args, cwd=folder, env=env, **options)

    def image(self, *packages: str) -> str:
        """Builds the runtime image with these Debian packages, and returns its id."""
        arguments = {"BASE": BASE, "RUST": BASE, "BINARY": "th", "PACKAGES": " ".join(packages)}
        flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        flags += ["--quiet", "--network=host", "--target=runtime", "--file=images/Dockerfile"]
        with one_at_a_time():
            return ok(docker("build", *flags, ".", cwd=self.context)).strip()


@contextmanager
def new_compose(context: Path, binary: Path) -> Iterator[Compose]:
    ensure_base()
    shutil.copytree(CHECKOUT / "images", context / "images")
    shutil.copy(binary, context / "th")
    compose = Compose(context, unique_name())
    try:
        yield compose
    finally:
        ok(compose("down", "--volumes", "--timeout", "1"))


@dataclass
class Container:
    """A running container. Its commands run as its user, in its workspace."""

    name: str

    def argv(self, *argv: str) -> list[str]:
        return ["docker", "exec", "--interactive", self.name, *argv]

    def call(self, *argv: str, **options: Any) -> Done:  # noqa: ANN401
        return call(*self.argv(*argv), **options)

    def sh(self, script: str) -> str:
        """Runs bash outside the sandbox. It must succeed."""
        return ok(self.call("bash", "-eo", "pipefail", "-c", script))

    def job(self, script: str, *flags: str) -> Done:
        return self.call("th", "run", *flags, "--", "bash", "-c", script)

    def start_job(self, script: str, *flags: str) -> subprocess.Popen[str]:
        """Returns once the job has printed a line."""
        argv = self.argv("th", "run", *flags, "--", "bash", "-c", script)
        pipe = subprocess.PIPE
        job = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        assert job.stdout and job.stdout.readline(), job.communicate()
        return job

    def receipt(self) -> dict[str, Any]:
        return json.loads(self.sh("th show --json"))

    def commands(self) -> list[str]:
        """The names of its processes, as the host sees them."""
        return [line.split()[1] for line in ok(docker("top", self.name, "-o", "pid,comm")).splitlines()[1:]]


@contextmanager
def running(image: str, *flags: str, network: str = "none", hardened: bool = True) -> Iterator[Container]:
    name = unique_name()
    flags = ("--detach", "--init", f"--name={name}", f"--network={network}", *HARDENED * hardened, *flags)
    ok(docker("run", *flags, image, "tail", "-f", "/dev/null"))
    try:
        yield Container(name)
    finally:
        ok(docker("rm", "--force", name))


@contextmanager
def new_network() -> Iterator[str]:
    """A bridge that leads nowhere."""
    name = unique_name()
    ok(docker("network", "create", "--internal", name))
    try:
        yield name
    finally:
        ok(docker("network", "rm", name))
