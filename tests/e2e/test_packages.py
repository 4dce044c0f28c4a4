"""Each way to install `th`, away from the checkout, up to a verified receipt."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from containers import BASE, HARDENED, call, docker, ensure_base
from harness import CHECKOUT, TOOLS, User, ok

FIRST_RUN = "th run --receipt receipt.json -- true; th verify --require-sandbox receipt.json"
CLIENT = "import th_sandbox as th; print(th.verify([th.run(['true'], check=True).receipt]))"


def test_the_packages_install_and_run(ordinary: User) -> None:
    """One test, so that they are packed once."""
    dist = ordinary.top / "dist"
    ok(call(CHECKOUT / "images/package", ordinary.binary, dist))
    assert ordinary.sh("sha256sum --check SHA256SUMS", cwd=dist).count(": OK") == 3

    ordinary.env["PATH"] = "/usr/bin:/bin"
    ordinary.sh(f"tar -xf {dist}/*.tar.gz -C ~ --strip-components=1; PATH=~/bin:$PATH; {FIRST_RUN}")
    assert "GNU C Library" in (ordinary.home / "share/doc/th-sandbox/copyright").read_text()

    (wheel,) = dist.glob("*manylinux*.whl")
    ordinary.sh(f"python3 -m venv ~/venv; ~/venv/bin/pip install -q --no-index {wheel}")
    check_environment(ordinary, ordinary.home / "venv")
    assert (ordinary.home / "venv/bin/th").read_bytes() == ordinary.binary.read_bytes()
    ordinary.sh(f'th() {{ {TOOLS}/python/bin/uvx --offline --from {wheel} th "$@"; }}; {FIRST_RUN}')

    ensure_base()
    script = f"""dpkg --install /dist/*.deb; mkdir /ws; cd /ws; {FIRST_RUN}
        test -s /etc/apparmor.d/th; zgrep -q scratch /usr/share/man/man1/th-run.1.gz
        source /usr/share/bash-completion/completions/th
        COMP_WORDS=(th ver) COMP_CWORD=1; _th th ver th; test "${{COMPREPLY[*]}}" = verify
        dpkg --purge th-sandbox; test ! -e /usr/bin/th -a ! -e /etc/apparmor.d/th"""
    flags = (
        "--rm",
        "--network=none",
        *HARDENED,
        "--env=TRUTH_HARNESS_CONTAINER=1",
        f"--volume={dist}:/dist:ro",
    )
    assert "networkAccess: none" in ok(docker("run", *flags, BASE, "bash", "-ec", script))


def check_environment(user: User, folder: Path) -> None:
    assert (folder / "bin/th").read_bytes().startswith(b"\x7fELF")
    user.sh(f"PATH={folder}/bin:$PATH; {FIRST_RUN}")
    # The client finds the wheel's binary although it is not on PATH.
    assert ok(user.call(folder / "bin/python", "-c", CLIENT)) == "1\n"


def test_licences_duplicates_and_sources_pass_cargo_deny() -> None:
    ok(call(TOOLS / "lint/bin/cargo-deny", "--locked", "check", "licenses", "bans", "sources", cwd=CHECKOUT))


@pytest.mark.source
@pytest.mark.timeout(3600)
def test_cargo_and_pip_install_from_a_git_url(ordinary: User) -> None:
    """Root builds, since the Rust toolchain may be its alone. Another user runs what it installed."""
    top = ordinary.top
    ok(call("git", "clone", "-q", CHECKOUT, top / "th"))
    env = os.environ | {"CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR", str(top / "target"))}
    for install in (
        ["cargo", "install", "--locked", "--git", f"file://{top}/th", "--root", top / "cargo"],
        [sys.executable, "-m", "venv", top / "venv"],
        [top / "venv/bin/pip", "install", f"git+file://{top}/th"],
    ):
        subprocess.run(["nice", *install], cwd=top, env=env, check=True)
    shutil.rmtree(top / "th")

    ordinary.env["PATH"] = "/usr/bin:/bin"
    ordinary.sh(f"PATH={top}/cargo/bin:$PATH; {FIRST_RUN}")
    check_environment(ordinary, top / "venv")
    for binary in (top / "cargo/bin/th", top / "venv/bin/th"):
        assert "INTERP" not in ok(call("readelf", "--program-headers", binary))
