"""The Dockerfile, the compose file and their wrapper."""

import os
from pathlib import Path

from containers import Compose, call, docker
from harness import CHECKOUT, ok


def test_the_image_has_the_user_folder_and_variables(image: str) -> None:
    script = 'id -un; id -u; pwd; echo "$TRUTH_HARNESS_CONTAINER $TRUTH_HARNESS_MAXIMA"; th --version'
    lines = ok(docker("run", "--rm", "--network=none", image, "sh", "-ec", script)).splitlines()
    assert lines[:4] == ["truth", "10001", "/workspace", "1 maxima-sage"]


def test_the_service_is_hardened_and_offline(compose: Compose, mounted: Path) -> None:
    script = (
        "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status; ls /sys/class/net; touch made;"
        "cat /sys/fs/cgroup/pids.max 2> /dev/null || cat /sys/fs/cgroup/pids/pids.max"
    )
    seen = ok(compose("run", "--rm", "-T", "truth-harness", "sh", "-ec", script, workspace=mounted)).split()
    assert seen[-6:] == ["CapBnd:", "0" * 16, "NoNewPrivs:", "1", "lo", "1024"]
    assert (mounted / "made").exists()


def test_verify_fails_when_docker_is_down(tmp_path: Path) -> None:
    done = call(CHECKOUT / "images/verify", env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "Start Docker" in done.stderr
