"""Hatch's build hook: puts the `th` binary itself among the wheel's scripts."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Binary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            raise SystemExit("th runs on Linux only. Install it in a Linux VM or container")
        binary = os.environ.get("TH_BINARY") or build(self.root)
        build_data["shared_scripts"] = {os.path.abspath(binary): "th"}
        build_data["pure_python"] = False
        self.notices = NamedTemporaryFile()
        subprocess.run([sys.executable, f"{self.root}/images/notices"], check=True, stdout=self.notices)
        os.chmod(self.notices.name, 0o644)
        build_data["extra_metadata"] = {self.notices.name: "NOTICES"}
        systems = ["manylinux_2_17", "musllinux_1_1"] if is_static(binary) else ["linux"]
        build_data["tag"] = "py3-none-" + ".".join(f"{system}_{platform.machine()}" for system in systems)


def build(source: str) -> str:
    if not shutil.which("cargo"):
        raise SystemExit("Building th needs cargo on PATH. Install Rust, or install a built wheel")
    command = "cargo build --locked --release --package th-sandbox --message-format json-render-diagnostics"
    messages = subprocess.run(command.split(), cwd=source, check=True, stdout=subprocess.PIPE).stdout
    executables = (json.loads(line).get("executable") for line in messages.splitlines())
    return next(str(path) for path in executables if path and Path(path).name == "th")


def is_static(binary: str) -> bool:
    headers = subprocess.run(["readelf", "--program-headers", binary], check=True, stdout=subprocess.PIPE)
    return b"INTERP" not in headers.stdout
