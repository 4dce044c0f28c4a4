"""What the boundary costs a job while it runs, and what a large workspace costs the start."""

import os
import subprocess
import sys
from pathlib import Path

from measure import Bench, bubblewrap, compare, runner

TESTS = """
import json, pytest
@pytest.mark.parametrize("n", range(1500))
def test_round_trip(n, tmp_path):
    (tmp_path / "f").write_text(json.dumps(list(range(n))))
    assert len(json.loads((tmp_path / "f").read_text())) == n
"""


def beside_bare(bench: Bench, title: str, rounds: int, *command: str) -> None:
    calls = {"th run": runner([bench.th, "run", "--", *command]), "no sandbox": runner(command)}
    compare(title, bench.count(rounds), calls)


def grow_tree(files: int) -> None:
    text = "".join(f"fn item_{line}() {{ let value = {line}; }}\n" for line in range(100))
    for number in range(files):
        folder = Path("tree", str(number // 5000), str(number // 100))
        if number % 100 == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.rs").write_text(text)


def builds(bench: Bench) -> None:
    subprocess.run(["cargo", "init", "-q", "--lib", "--name", "demo", "--vcs", "none"], check=True)
    subprocess.run(["cargo", "add", "-q", "--offline", "serde_json"], check=True)
    build = "rm -rf target; cargo build -q --offline"
    beside_bare(bench, "cargo build of serde_json and its dependencies", 8, "sh", "-c", build)
    Path("test_a.py").write_text(TESTS)
    pytest = [sys.executable, "-m", "pytest", "-q", "--basetemp=pytest-tmp", "test_a.py"]
    os.environ["PATH"] += f":{Path(sys.executable).parent}"
    beside_bare(bench, "pytest, 1,500 tests", 8, *pytest)


def output(bench: Bench) -> None:
    gigabytes = bench.count(10)
    job = f"head -c {gigabytes}G /dev/zero; echo >&2; read line"
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen([bench.th, "run", "sh", "-c", job], stdin=pipe, stdout=null, stderr=pipe) as th:
        assert th.stderr
        th.stderr.readline()
        peak = Path(f"/proc/{th.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"\nSupervisor's peak resident memory after {gigabytes} GB of output: {int(peak) / 1024:.1f} MiB")
    write = ["head", "-c", "1G", "/dev/zero"]
    hashing = "import hashlib; h, b = hashlib.sha256(), bytes(1 << 20)\nfor _ in range(1024): h.update(b)"
    calls = {
        "th run": runner([bench.th, "run", *write]),
        "SHA-256 alone": runner([sys.executable, "-c", hashing]),
    }
    compare("1 GB of output, relayed and hashed", bench.count(4), calls)


def run(bench: Bench) -> None:
    builds(bench)
    output(bench)
    files = bench.count(100_000)
    grow_tree(files)
    # Into a pipe on both sides: with /dev/null for stdout, grep stops at each file's first match.
    beside_bare(bench, f"grep -r over {files:,} files", 14, "sh", "-c", "grep -rc item_7 tree | tail -n1")
    calls = {
        "th run": runner([bench.th, "run", "--", "/bin/true"]),
        "th run --scratch": runner([bench.th, "run", "--scratch", "--", "/bin/true"]),
        "bubblewrap": runner(bubblewrap("/bin/true")),
    }
    compare(f"Cold start in a workspace of {files:,} files", bench.count(200), calls)
