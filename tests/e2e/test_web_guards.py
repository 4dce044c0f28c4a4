"""The guards of `th web`, against the real server."""

import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from harness import User, ok
from web import ALGEBRA, UUID, Reply, Server, serving

LIMIT = 16 << 10
FEATURES = ("camera", "microphone", "geolocation", "payment", "usb", "serial", "bluetooth")


@pytest.fixture
def server(ordinary: User) -> Iterator[Server]:
    with serving(ordinary) as started:
        yield started


def assert_headers(reply: Reply) -> None:
    policy = dict(part.split(maxsplit=1) for part in reply.headers["Content-Security-Policy"].split("; "))
    assert (policy["default-src"], policy["frame-ancestors"]) == ("'self'", "'none'")
    assert set(policy.values()) == {"'self'", "'none'"}
    assert set(reply.headers["Permissions-Policy"].split(", ")) == {f"{name}=()" for name in FEATURES}
    fixed = {
        "X-Frame-Options": "DENY",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
        "Access-Control-Allow-Origin": None,
    }
    assert {name: reply.headers[name] for name in fixed} == fixed


def assert_refused(
    server: Server, status: int, method: str, path: str, body: object = None, **headers: str | None
) -> str:
    reply = server.send(method, path, body, **headers)
    assert reply.status == status, reply.text
    assert_headers(reply)
    envelope = reply.json
    assert re.fullmatch(f"web_err_{UUID}", envelope["requestId"])
    assert envelope.pop("requestId") == reply.headers["X-Truth-Harness-Request-Id"]
    assert envelope.pop("createdAt").endswith("Z")
    message = envelope.pop("error")
    assert message
    assert envelope == {
        "schemaVersion": "truth-harness.web-error.v0",
        "localOnly": True,
        "externalCalls": [],
        "method": method,
        "path": path.partition("?")[0],
        "status": status,
    }
    return str(message)


def test_static_files_and_the_status_have_the_headers_and_need_no_token(server: Server) -> None:
    for path in ("/", "/main.js", "/style.css", "/icon.svg", "/api/status", "/api/openapi.json"):
        for method in ("GET", "HEAD"):
            reply = server.send(method, path, Authorization=None)
            assert (reply.status, bool(reply.text)) == (200, method == "GET")
            assert_headers(reply)


def test_the_status_holds_nothing_private_and_signs_nothing(server: Server) -> None:
    status, text = server.api("/api/status"), server.send("GET", "/api/status").text
    assert status["runtime"]["pid"] == server.process.pid
    assert status["safety"]["codeRunSandbox"]["canAttestNetworkNone"] is True
    assert status["dockerVerifier"]["missingEngines"] == ["sage"]
    for private in (str(server.user.top), server.token, server.user.account.pw_name, "/usr", "/opt"):
        assert private not in text
    assert server.api("/api/runs")["receipts"] == []


def test_every_other_route_needs_the_token(server: Server) -> None:
    paths = server.send("GET", "/api/openapi.json").json["paths"]
    routes = [(method.upper(), path.replace("{id}", "run_1")) for path in paths for method in paths[path]]
    routes.remove(("GET", "/api/status"))
    token = server.token
    for method, path in [*routes, ("GET", "/api/absent"), ("GET", f"/api/runs?token={token}")]:
        for wrong in (None, "Bearer", f"Bearer {token[:-1]}", f"Bearer {token}0", f"Basic {token}"):
            assert_refused(server, 401, method, path, Authorization=wrong)


def test_the_token_is_new_each_time_or_comes_from_the_variable(server: Server) -> None:
    with serving(server.user) as other, serving(server.user, TH_WEB_TOKEN="my-token") as chosen:
        assert len(other.token) == 48 and other.token != server.token
        assert chosen.token == "my-token" and chosen.api("/api/runs")
    done = server.user.th("web", "--port", "0", env={"TH_WEB_TOKEN": "two words"})
    assert done.returncode == 2 and "two words" not in done.stderr


def test_only_a_local_host_is_served(server: Server) -> None:
    for host in ("localhost", f"LOCALHOST:{server.port}", "127.0.0.1:1", "[::1]", "[::1]:4180"):
        assert server.send("GET", "/api/runs", Host=host).status == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.test:80", "localhost:80@other.test", ""):
        for path in ("/", "/api/status", "/api/runs", "/absent"):
            assert_refused(server, 403, "GET", path, Host=host)


def test_it_listens_on_loopback_unless_allowed_more(server: Server) -> None:
    sockets = ok(server.user.call("ss", "-Hltn", f"sport = :{server.port}"))
    assert [line.split()[3] for line in sockets.splitlines()] == [f"127.0.0.1:{server.port}"]
    done = server.user.th("web", "--host", "0.0.0.0", "--port", "0")
    assert done.returncode == 2 and "TRUTH_HARNESS_WEB_ALLOW_NONLOCAL" in done.stderr
    with serving(server.user, TRUTH_HARNESS_WEB_ALLOW_NONLOCAL="yes") as wider:
        assert wider.send("GET", "/api/runs", Host="other.test").status == 200
        assert_refused(wider, 401, "GET", "/api/runs", Host="other.test", Authorization=None)


def test_a_write_must_come_from_the_same_origin(server: Server) -> None:
    claim = {"statement": "It factors", "needs": [{"kind": "cas"} | ALGEBRA]}
    for origin in ("null", "http://127.0.0.1", f"http://localhost:{server.port}", f"{server.origin}.test"):
        assert_refused(server, 403, "POST", "/api/claims", claim, Origin=origin)
    assert server.api("/api/claims")["total"] == 0
    assert server.send("POST", "/api/claims", claim, Origin=server.origin).status == 200
    assert server.api("/api/claims")["total"] == 1


def test_bad_requests_get_their_envelope(server: Server) -> None:
    for body in (
        "",
        "{",
        '["factor x"]',
        b'{"request": "\xff"}',
        '{"request":' + "[" * 9000,
        {"request": "hello"},
    ):
        assert_refused(server, 400, "POST", "/api/receipt", body)
    for path in ("/api/runs?limit=0", "/api/runs?limit=x", "/api/runs?network=all", "/api/runs/%ff"):
        assert_refused(server, 400, "GET", path)
    for path in ("/api/absent", "/absent", "/../Cargo.toml", "/api/runs/run_00", "/api/runs/..%2fkey"):
        assert_refused(server, 404, "GET", path)
    assert_refused(server, 405, "DELETE", "/api/claims")


def test_a_body_is_limited_to_16_kib(server: Server) -> None:
    padded = b'{"request": "hello"}'.ljust(LIMIT)
    for fits in (padded, iter([padded[:9], padded[9:]])):
        assert "symbolic" in assert_refused(server, 400, "POST", "/api/receipt", fits)
    for large in (padded + b" ", iter([padded, b" "]), padded * 256, iter([padded] * 256)):
        assert_refused(server, 413, "POST", "/api/receipt", large)


def test_slow_and_idle_connections_keep_nobody_out_and_are_dropped(server: Server) -> None:
    head = "POST /api/status HTTP/1.1\r\nHost: localhost\r\n"
    openings = ["", head, f"{head}Content-Length: 9\r\n\r\n{{"]
    with ExitStack() as stack:
        held = []
        for opening in openings * 250:
            held.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30)))
            held[-1].sendall(opening.encode())
        assert server.api("/api/runs")
        # Still open, so the answer did not have to wait for their time to run out.
        for connection in held[-3:]:
            connection.setblocking(False)
            with pytest.raises(BlockingIOError):
                connection.recv(1)
            connection.settimeout(30)
        assert [connection.recv(12) for connection in held[-3:]] == [b"", b"", b"HTTP/1.1 408"]
