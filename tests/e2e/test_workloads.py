"""Real tools give the same results inside as outside, with no flags.

Those marked `long` need more packages, or minutes: run them with `tests/workloads`.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import CHECKOUT, User, ok
from trials import unbroken

SUITE = """
import subprocess, sys
def test_files_and_children(tmp_path):
    (tmp_path / "a").write_text("1")
    assert subprocess.check_output([sys.executable, "-c", "print(1)"]) == b"1\\n"
"""


def lend_rust(user: User) -> None:
    """Gives the user the toolchain that built `th`, on PATH in their home."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True, cwd=CHECKOUT).strip()
    copy = user.home / "rust"
    if subprocess.run(["cp", "-al", sysroot, copy], capture_output=True).returncode:
        shutil.copytree(sysroot, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("doc"))
    user.env["PATH"] = f"{copy}/bin:{user.env['PATH']}"


def test_cargo_tests_a_crate(user: User) -> None:
    lend_rust(user)
    user.sh("cargo init -q --lib --name demo")
    unbroken(user, "cargo test --offline -q | grep -o '[0-9]* passed'")


def test_a_parallel_make_builds_and_runs(user: User) -> None:
    user.write("Makefile", "all: a b c\n\t./a && ./b && ./c\n")
    user.sh("for n in a b c; do echo 'int puts(); int main() { puts(__FILE__); }' > $n.c; done")
    unbroken(user, "make -sBj3")


def test_gdb_stops_at_a_breakpoint(user: User) -> None:
    user.write("a.c", "int n = 41; int main() { return n - 42; }")
    unbroken(
        user, "cc -g a.c; gdb -batch -ex 'b main' -ex r -ex 'p ++n' -ex c a.out | grep -oE '= 42|exited n.*y'"
    )


def test_address_sanitizer_finds_a_leak(user: User) -> None:
    user.write("a.c", "#include <stdlib.h>\nint main() { for (int n = 9; n--;) *(char *)malloc(7) = 0; }")
    unbroken(user, "cc -fsanitize=address a.c; (./a.out 2>&1 || :) | grep -o 'detected memory leaks'")


@pytest.mark.long
def test_pytest_in_a_virtualenv_and_under_uv(user: User) -> None:
    user.env |= {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "SSL_"))}
    user.write("test_a.py", SUITE)
    user.write("pyproject.toml", '[project]\nname = "a"\nversion = "1"\ndependencies = ["pytest"]\n')
    user.sh("python3 -m venv ~/env; ~/env/bin/pip -q install pytest uv; ~/env/bin/uv -q sync; rm -r .venv")
    for tool in ("pytest", "uv run --offline pytest"):
        user.env["PATH"] = f"{user.home}/env/bin:{user.env['PATH']}"
        unbroken(user, f"{tool} -q | grep -o '1 passed'")


@pytest.mark.long
def test_node_runs_a_projects_tests(user: User) -> None:
    user.write("a.test.js", 'require("node:test")("a", () => { require("child_process").execSync("true") })')
    unbroken(user, "node --test | grep -E '^# (pass|fail)'")


@pytest.mark.long
def test_java_compiles_and_runs(user: User) -> None:
    main = 'System.out.println(System.getProperty("user.name") + Runtime.getRuntime().availableProcessors());'
    user.write("A.java", f"class A {{ public static void main(String[] a) {{ {main} }} }}")
    unbroken(user, "javac A.java; java A")


@pytest.mark.long
def test_headless_chromium_runs_a_script(user: User) -> None:
    user.write("a.html", "<script>document.write(6 * 7)</script>")
    offline = "--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND'"
    unbroken(user, f"chromium --headless --no-sandbox {offline} --dump-dom a.html | grep -o '>42'")


@pytest.mark.long
def test_the_job_starts_a_postgresql_server(ordinary: User) -> None:
    # PostgreSQL refuses root, with or without a sandbox.
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    start = f"{tools}/pg_ctl -sD db -l log -o \"-k $PWD -h ''\" start"
    query = f'{tools}/psql -h "$PWD" -Atc "select 6 * 7" postgres'
    unbroken(
        ordinary, f"{tools}/initdb -NA peer db > log; {start}; {query}; {tools}/pg_ctl -sD db stop; rm -r db"
    )


@pytest.mark.long
@pytest.mark.timeout(3000)
def test_this_project_builds_and_passes_its_unit_tests(user: User) -> None:
    lend_rust(user)
    registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry"
    shutil.copytree(
        registry, user.home / ".cargo/registry", ignore=lambda top, _: ["src"] * (top == str(registry))
    )
    subprocess.run(f"git -C {CHECKOUT} archive HEAD | tar -xC {user.workspace}", shell=True, check=True)
    subprocess.run(
        ["chown", "-R", f"{user.account.pw_name}:", user.workspace, user.home / ".cargo"], check=True
    )
    results = ok(user.job("cargo build --offline && cargo test --offline", timeout=3000))
    assert re.search(r"ok\. [1-9]\d* passed", results)


# These name a second user or group, and a job has only one. docs/policy.md explains it.
NAME_ANOTHER_ID = {"test_user", "test_group", "test_chown_with_root", "test_chown_without_permission"}


@pytest.mark.long
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("suite", ["subprocess", "asyncio", "multiprocessing_spawn", "os", "signal"])
def test_cpythons_own_tests(user: User, suite: str) -> None:
    done = user.th("run", "/usr/bin/python3", "-m", "test", "-v", f"test_{suite}", timeout=1400)
    report = done.stdout + done.stderr
    assert re.search(r"^Ran [1-9]", report, re.M), report
    assert set(re.findall(r"^(?:FAIL|ERROR): (\S+)", report, re.M)) <= NAME_ANOTHER_ID
