"""What the routes of `th web` answer, `th web doctor`, and the compose service."""

import json
import shutil
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest
from containers import Compose, call
from harness import User, ok, wait_until
from receipts import edited, ledger, lines, listed, run_id
from web import ALGEBRA, Client, Server, batch, serving

SAT = "(declare-const x Int)(assert (> x 2))(check-sat)"


@pytest.fixture
def server(ordinary: User) -> Iterator[Server]:
    with serving(ordinary) as started:
        yield started


def search(server: Server, **query: str | int) -> list[str]:
    """The ids on every page."""
    wait_until(lambda: not server.api("/api/runs?limit=1")["indexing"])
    page = server.api(f"/api/runs?{urlencode(query)}")
    older = search(server, **query | {"before": page["next"]}) if page["next"] else []
    return [receipt["runId"] for receipt in page["receipts"]] + older


def test_a_search_finds_what_th_log_finds_also_after_archiving(ordinary: User) -> None:
    jobs = [{"command": ["true", f"Word{number}"]} for number in range(450)]
    batch(ordinary, {"command": ["false", "pad " * 200, "Ending"]}, *jobs)

    def compare() -> None:
        for text in ("word1", "WORD44", "ending", "nowhere", ""):
            expected = [entry["runId"] for entry in listed(ordinary, "--all", "--grep", text)]
            assert search(server, q=text, limit=70) == expected

    with serving(ordinary) as server:
        assert len(search(server, status="failed,refused")) == len(search(server, q="ending")) == 1
        compare()
        ok(ordinary.th("log", "archive", ordinary.outside / "old.jsonl", "--keep", "300"))
        ok(ordinary.th("run", "--", "true", "word1-again"))
        assert len(search(server, kind="run", network="none")) == 301
        compare()


@pytest.mark.parametrize("forgery", ["edited", "edited in place", "signed without the readings"])
def test_a_forged_receipt_is_never_called_verified(server: Server, forgery: str) -> None:
    user = server.user
    user.job("exit 3")
    [line] = lines(user)
    assert search(server, network="none") == [run_id(line)]
    if forgery == "edited":
        forged = edited(line, lambda run: run["execution"].update(status="passed"))
    elif forgery == "edited in place":
        forged = line[:-20] + ("B" if line[-20] == "A" else "A") + line[-19:]
    else:
        key = user.state / "signing-key.pem"
        forged = edited(line, lambda run: run["boundary"]["readings"]["privileges"].update(effective=1), key)
    ledger(user).write_text(forged)

    shown = server.api(f"/api/runs/{run_id(line)}")
    assert shown["record"]["networkAccess"] == "none" and "keyId" not in shown["signature"]
    for verdict in (shown["verdict"], server.api("/api/runs")["receipts"][0]):
        assert (verdict["verified"], verdict["networkAccess"]) == (False, "unknown")
    assert search(server, network="none") == []
    with serving(user) as later:
        assert search(later, network="unknown") == [run_id(line)]


def test_kept_output_is_held_against_its_signed_hash(server: Server) -> None:
    batch(server.user, {"command": ["echo", "honest"]})
    path = f"/api/runs/{search(server)[0]}"
    assert server.api(path)["output"]["stdout"] == {"text": "honest\n", "matchesHash": True}
    [kept] = (server.user.state / "output").iterdir()
    kept.write_text(kept.read_text().replace("honest", "forged"))
    assert server.api(path)["output"]["stdout"] == {"text": "forged\n", "matchesHash": False}


def test_a_check_answers_with_a_receipt_that_verifies(server: Server) -> None:
    asked = server.api("/api/receipt", {"request": "symbolic simplify sin(x)^2 + cos(x)^2"})
    assert (asked["record"]["result"], asked["verdict"]["trust"]) == ("1", "cross-checked")
    ok(server.user.th("verify", "--require-sandbox", server.user.write("asked.json", asked["receipt"])))
    wrong = server.api("/api/checks/cas", ALGEBRA | {"result": "x*(x - 1)"})["verdict"]
    assert (wrong["status"], wrong["trust"]) == ("failed", "unverified")
    server.user.write("a.smt2", SAT)
    for source in ({"source": SAT}, {"sourcePath": "a.smt2"}):
        verdict = server.api("/api/checks/smt", source | {"backend": "both"})["verdict"]
        assert (verdict["status"], verdict["trust"]) == ("sat", "smt-checked")


def test_no_route_takes_a_label_a_program_or_a_file_outside_the_workspace(server: Server) -> None:
    outside = server.user.write(server.user.outside / "a.smt2", SAT)
    (server.user.workspace / "link.smt2").symlink_to(outside)
    need = {"kind": "cas"} | ALGEBRA
    refused: list[tuple[str, dict[str, Any]]] = [
        ("claims", {"statement": "s", "needs": [need], "label": "proved"}),
        ("claims", {"statement": "s", "needs": [need | {"trust": "proved"}]}),
        ("checks/cas", ALGEBRA | {"trust": "proved"}),
        ("checks/smt", {"source": SAT, "backend": "/bin/sh"}),
        ("checks/smt", {"source": SAT, "z3Command": "/bin/sh"}),
    ]
    for path in (str(outside), "../outside/a.smt2", "link.smt2"):
        refused.append(("checks/smt", {"sourcePath": path}))
        refused.append(
            ("claims", {"statement": "s", "needs": [{"kind": "smt", "sourcePath": path, "expect": "sat"}]})
        )
    for route, body in refused:
        assert server.send("POST", f"/api/{route}", body).status == 400, body
    assert search(server) == []


def test_a_claim_earns_and_loses_its_label_as_on_the_command_line(server: Server) -> None:
    def standing() -> tuple[str, str]:
        claims = server.api("/api/claims")["claims"]
        assert claims == json.loads(ok(server.user.th("claim", "list", "--json")))["claims"]
        return claims[0]["label"], claims[0]["state"]

    server.user.write("a.smt2", SAT)
    need = {"kind": "smt", "sourcePath": "a.smt2", "expect": "sat"}
    claim = server.api("/api/claims", {"statement": "x can pass 2", "needs": [need]})["claim"]
    assert standing() == ("unverified", "open")
    server.api(f"/api/claims/{claim['claimId']}/check", {})
    assert standing() == ("smt-checked", "met")
    server.user.write("a.smt2", SAT.replace("2", "3"))
    assert standing() == ("unverified", "stale")


def test_schemathesis_finds_no_server_error(ordinary: User, tmp_path: Path) -> None:
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    flags = f"--checks {checks} --max-examples 15 --seed 1 --phases examples,coverage,fuzzing".split()
    tool = Path(sys.executable).with_name("schemathesis")
    # Lean would take seconds for each text, and has tests of its own.
    with serving(ordinary, TRUTH_HARNESS_LEAN="/absent/lean") as server:
        flags += ["--header", f"Authorization: Bearer {server.token}", "--request-timeout", "120"]
        report = ok(call(tool, "run", f"{server.origin}/api/openapi.json", *flags, cwd=tmp_path))
    assert "Tested: 12" in report


def doctor(user: User, port: int) -> dict[str, Any]:
    done = user.th("web", "doctor", "--port", str(port), "--json")
    report: dict[str, Any] = json.loads(done.stdout)
    assert done.returncode == (0 if report["state"] == "current" else 1)
    return report


def test_the_doctor_tells_current_from_stale_and_stops_nothing(server: Server) -> None:
    user = server.user
    report = doctor(user, server.port)
    assert (report["state"], report["owner"]["pid"]) == ("current", server.process.pid)
    assert report["runtime"]["version"] in ok(user.th("--version"))
    older = Path(shutil.copy(user.binary, user.outside / "th"))
    with older.open("ab") as file:
        file.write(b"another build")
    with serving(user, program=str(older)) as stale:
        report = doctor(user, stale.port)
        assert report["stale"] and report["command"].startswith(f"kill {stale.process.pid} && ")
        assert stale.api("/api/runs")
    assert doctor(user, stale.port)["state"] == "free"


def test_the_doctor_offers_to_stop_nothing_of_anothers(ordinary: User, root: User) -> None:
    with serving(root) as theirs, socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (theirs.port, silent.getsockname()[1]):
            report = doctor(ordinary, port)
            assert (report["state"], report["owner"]["uid"], report["command"]) == (
                "foreign",
                0,
                "th web --port 0",
            )
        taken = ordinary.th("web", "--port", str(theirs.port))
        assert taken.returncode == 2 and "th web doctor" in taken.stderr


def test_the_compose_service_is_published_to_localhost_only(
    compose: Compose, mounted: Path, root: User
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        client = Client(free.getsockname()[1], "compose-token")
    env = {"TH_WEB_PORT": str(client.port), "TH_WEB_TOKEN": client.token}
    ok(compose("up", "--detach", "web", workspace=mounted, env=env))
    try:
        assert ok(compose("port", "web", "4180")).split() == [f"127.0.0.1:{client.port}"]
        wait_until(lambda: doctor(root, client.port)["state"] == "current")
        status = client.api("/api/status")
        assert status["runtime"]["kind"] == "container"
        assert status["safety"]["codeRunSandbox"]["canAttestNetworkNone"] is False
        assert client.api("/api/claims")["total"] == 0
        assert client.send("GET", "/api/runs", Authorization=None).status == 401
    finally:
        ok(compose("rm", "--stop", "--force", "web"))
