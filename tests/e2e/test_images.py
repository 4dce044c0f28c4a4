"""The Dockerfile, the compose file and their wrapper."""

import os
import shutil
from pathlib import Path

import pytest
from containers import BASE, Compose, call, docker, ensure_base, unique_name
from harness import CHECKOUT, ok


def test_the_image_has_the_user_folder_and_variables(image: str) -> None:
    script = 'id -un; id -u; pwd; echo "$TRUTH_HARNESS_CONTAINER $TRUTH_HARNESS_MAXIMA"; th --version'
    lines = ok(docker("run", "--rm", "--network=none", image, "sh", "-ec", script)).splitlines()
    assert lines[:4] == ["truth", "10001", "/workspace", "1 maxima-sage"]


def test_the_service_is_hardened_and_offline(compose: Compose, mounted: Path) -> None:
    script = (
        "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status; ls /sys/class/net; touch made;"
        "th run -- getent -s files hosts $(uname -n) > /dev/null;"
        "cat /sys/fs/cgroup/pids.max 2> /dev/null || cat /sys/fs/cgroup/pids/pids.max"
    )
    seen = ok(compose("run", "--rm", "-T", "truth-harness", "sh", "-ec", script, workspace=mounted)).split()
    assert seen[-6:] == ["CapBnd:", "0" * 16, "NoNewPrivs:", "1", "lo", "1024"]
    assert (mounted / "made").exists()


def test_verify_fails_when_docker_is_down(tmp_path: Path) -> None:
    done = call(CHECKOUT / "images/verify", env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "Start Docker" in done.stderr


RUST_IMAGE = f"""FROM {BASE}
RUN apt-get update -qq && apt-get install -qq --no-install-recommends gcc libc6-dev
COPY . /usr/local/
ENV CARGO_HOME=/usr/local/cargo CARGO_NET_OFFLINE=true
"""


@pytest.mark.timeout(3600)
@pytest.mark.source
def test_verify_builds_and_tests_the_committed_source(tmp_path: Path) -> None:
    ensure_base()
    # This host's toolchain and crates stand in for Rust's official image.
    ok(call("cargo", "fetch", "--locked", cwd=CHECKOUT))
    toolchain = Path(ok(call("rustc", "--print=sysroot")).strip())
    crates = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry"
    for part in (toolchain / "bin", toolchain / "lib"):
        shutil.copytree(part, tmp_path / part.name, symlinks=True)
    shutil.copytree(crates, tmp_path / "cargo/registry", ignore=lambda top, _: ["src"] * (top == str(crates)))
    (tmp_path / "Dockerfile").write_text(RUST_IMAGE)
    rust = unique_name()
    ok(docker("build", "--network=host", "--tag", rust, tmp_path))
    try:
        arguments = [f"--build-arg={one}" for one in (f"BASE={BASE}", f"RUST={rust}", "PROFILE=dev")]
        output = ok(call(CHECKOUT / "images/verify", "--network=host", *arguments, timeout=3600))
    finally:
        ok(docker("rmi", rust))
    assert "test result: ok" in output
    assert "uses the container provider" in output
