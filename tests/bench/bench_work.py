"""What the boundary costs a job while it runs."""

import os
import shutil
import subprocess
from pathlib import Path

import inputs
from bench import CALLERS_ENV, TOOLS, Bench, row
from measure import Command

TESTS = """
import json, pytest
@pytest.mark.parametrize("n", range({count}))
def test_round_trip(n, tmp_path):
    (tmp_path / "f").write_text(json.dumps(list(range(n))))
    assert len(json.loads((tmp_path / "f").read_text())) == n
"""


def beside_bare(bench: Bench, what: str, rounds: int, *command: str) -> None:
    bench.compare(rounds, {what: Command(bench.th, "run", "--", *command), "no sandbox": Command(*command)})


@row("work/cargo")
def cargo(bench: Bench) -> None:
    """The caller's toolchain and crates are copied, since another user may not reach them."""

    def callers(*argv: str) -> str:
        return subprocess.run(argv, env=CALLERS_ENV, check=True, stdout=subprocess.PIPE, text=True).stdout

    toolchain = Path.home() / ".rustup/toolchains/stable"
    with bench.fetching():
        callers("cargo", "init", "-q", "--lib", "--name", "demo", "--vcs", "none")
        callers("cargo", "add", "-q", "--offline", "serde_json")
        callers("cargo", "vendor", "-q", "--offline", "--respect-source-config")
        sysroot = Path(callers("rustc", "--print", "sysroot").strip())
        for part in ("bin", "lib"):
            shutil.copytree(sysroot / part, toolchain / part, symlinks=True)
    bench.settle()
    Path("src/lib.rs").write_text("pub use serde_json;\n")
    Path(".cargo").mkdir()
    Path(".cargo/config.toml").write_text(
        '[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "vendor"\n'
    )
    os.environ["PATH"] = f"{toolchain}/bin:{os.environ['PATH']}"
    beside_bare(
        bench, "`cargo build` of `serde_json`", 5, "sh", "-c", "rm -rf target; cargo build -q --offline"
    )


@row("work/pytest")
def pytest(bench: Bench) -> None:
    count = bench.size(750)
    Path("test_a.py").write_text(TESTS.format(count=count))
    os.environ["PATH"] = f"{TOOLS}/python/bin:{os.environ['PATH']}"
    # The plugins that happen to be installed can take longer to load than the tests to run.
    command = "env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --basetemp=tmp test_a.py".split()
    beside_bare(bench, f"pytest, {count:,} tests", 15, *command)


def grep(bench: Bench, what: str, rounds: int, arguments: str) -> None:
    # Into a pipe on both sides: with /dev/null for stdout, grep stops at each file's first match.
    beside_bare(bench, what, rounds, "bash", "-o", "pipefail", "-c", f"grep {arguments} | tail -n1")


@row("work/grep-small")
def grep_small(bench: Bench) -> None:
    os.chdir(inputs.huge_workspace(bench))
    grep(bench, f"`grep -rc` over {bench.size(inputs.HUGE_WORKSPACE):,} files of 3 KB", 5, "-rc item_7 tree")


@row("work/grep-source")
def grep_source(bench: Bench) -> None:
    # A copy, so that the job reads it in its workspace.
    names = sorted(Path("/usr/include").iterdir(), key=lambda path: (path.name != "stdlib.h", path))
    Path("include").mkdir()
    Command("cp", "-r", *names[: bench.size(len(names))], "include").run()
    bench.settle()
    sizes = [path.lstat().st_size for path in Path("include").rglob("*") if path.is_file()]
    what = f"`grep -rn malloc` over /usr/include: {len(sizes):,} files, {sum(sizes) >> 20} MB"
    grep(bench, what, 15, "-rn malloc include")
