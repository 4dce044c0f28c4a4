"""The engines' image targets and compose services, with no network."""

import json
import shutil
from pathlib import Path

import pytest
from containers import BASE, Compose, docker, one_at_a_time
from harness import CHECKOUT, User, ok

MAMBA = "th-test-micromamba"
GUIDE = """
    th ask "symbolic simplify sin(x)^2 + cos(x)^2"
    th cas check --operation simplify --expression "sin(x)^2 + cos(x)^2" --result 1 --write
    th smt check docs/examples/constraints.smt2 --write --fail-on-unverified
    th cas backends; th smt backends; th proof backends; th proof project .
    th engines verify --require-maxima --require-z3 --require-cvc5 --json > report.json
"""


def build(compose: Compose, target: str) -> str:
    arguments = {"BASE": BASE, "RUST": BASE, "MAMBA": MAMBA, "BINARY": "th"}
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    flags += ["--quiet", "--network=host", f"--target={target}", "--file=images/Dockerfile"]
    with one_at_a_time():
        ok(
            docker(
                "build", *flags, f"--tag={compose.project}_{target}", ".", cwd=compose.context, timeout=3000
            )
        )
    return target


def test_the_guides_commands_run_in_engine_smoke(compose: Compose, mounted: Path) -> None:
    shutil.copytree(CHECKOUT / "docs/examples", mounted / "docs/examples")
    service = build(compose, "engine-smoke")
    lines = ok(compose("run", "--rm", "-T", service, "sh", "-ec", GUIDE, workspace=mounted)).splitlines()
    assert (lines.count("cross-checked (passed)"), lines.count("smt-checked (sat)")) == (2, 1)
    report = json.loads((mounted / "report.json").read_text())
    assert (report["status"], report["requiredPassed"], report["networkAccess"]) == ("passed", 3, "none")


def write_and_verify_pack(
    compose: Compose, mounted: Path, reviewer: User, service: str, target: str
) -> list[str]:
    """What the pack's audit cites, as a reviewer outside the container sees it."""
    ok(docker("tag", f"{compose.project}_{build(compose, target)}", f"{compose.project}_{service}"))
    key = reviewer.write("key.pem", ok(compose("run", "--rm", "-T", service, workspace=mounted)))
    (folder,) = mounted.glob("credibility-pack-*")
    (pack,) = json.loads(ok(reviewer.th("verify", folder, "--key", key, "--require-sandbox", "--json")))[
        "packs"
    ]
    assert pack["audit"]["passed"]
    return [cited["what"] for cited in pack["audit"]["cited"]]


def test_professor_evidence_writes_a_pack(compose: Compose, mounted: Path, root: User) -> None:
    cited = write_and_verify_pack(compose, mounted, root, "professor-evidence", "engine-smoke")
    assert cited == ["the sandbox", "Z3", "cvc5", "Maxima"]


@pytest.fixture(scope="module")
def micromamba(compose: Compose, tmp_path_factory: pytest.TempPathFactory) -> None:
    """An image with this machine's micromamba and the authorities that it trusts, so none is pulled."""
    context = tmp_path_factory.mktemp("micromamba")
    shutil.copy(shutil.which("micromamba") or "micromamba", context)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", context)
    steps = f"FROM {BASE}\nCOPY micromamba /usr/local/bin/\nCOPY ca-certificates.crt /etc/ssl/certs/\n"
    (context / "Dockerfile").write_text(steps)
    ok(docker("build", "--quiet", "--tag", MAMBA, context))


@pytest.mark.sage
@pytest.mark.timeout(3600)
@pytest.mark.usefixtures("micromamba")
@pytest.mark.parametrize(("service", "required"), [("lean-proof", 1), ("sage-math", 1), ("all-engines", 5)])
def test_each_large_service_verifies_its_engines(
    compose: Compose, mounted: Path, service: str, required: int
) -> None:
    shown = ok(compose("run", "--rm", "-T", build(compose, service), workspace=mounted))
    assert shown.count("passed (required)") == required


@pytest.mark.sage
@pytest.mark.timeout(3600)
@pytest.mark.usefixtures("micromamba")
def test_professor_evidence_all_covers_every_engine(compose: Compose, mounted: Path, root: User) -> None:
    cited = write_and_verify_pack(compose, mounted, root, "professor-evidence-all", "all-engines")
    assert cited == ["the sandbox", "Z3", "cvc5", "Maxima", "Sage", "Lean"]
