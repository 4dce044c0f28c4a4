"""The code between a request and `execve` stays small enough to audit."""

from pathlib import Path

from harness import CHECKOUT

LIMIT = 8000
RUN_PATH = ("evidence/src/run.rs", "evidence/src/warm.rs")
# What serves a job that is running or has ended, and `th doctor`.
BESIDE_IT = """
    running outcome family limits/sampling doctor doctor/apparmor
    init/watch init/calls init/caller init/modes init/renames init/socket_files init/changes init/sweep
    stdio/streams stdio/input stdio/output stdio/hasher stdio/signals stdio/terminal
""".split()


def code_lines(file: Path) -> int:
    """Without blank lines, comments and tests."""
    lines = file.read_text().partition("\n#[cfg(test)]")[0].splitlines()
    return sum(1 for line in map(str.strip, lines) if line and not line.startswith("//"))


def test_the_code_before_execve_is_within_its_limit() -> None:
    files = {
        file for crate in ("policy", "probes", "supervisor") for file in CHECKOUT.glob(f"{crate}/src/**/*.rs")
    }
    for name in BESIDE_IT:
        files.remove(CHECKOUT / f"supervisor/src/{name}.rs")
    files |= {CHECKOUT / name for name in RUN_PATH}
    total = sum(code_lines(file) for file in files if "tests" not in str(file.relative_to(CHECKOUT)))
    print(total, "lines")
    assert total < LIMIT
