"""`th mcp`, with the official SDK as its client and with lines that no SDK would send."""

import asyncio
import hashlib
import json
import signal
from pathlib import Path

import pytest
from agents import CODE_RUN, HELLO, OPT_IN, arguments, descendants, is_alive, jsonl, runs, serving
from containers import Compose, one_at_a_time
from harness import User, ok, wait_until
from mcp import Client, StdioServerParameters
from receipts import listed, problems


def sdk(user: User, env: dict[str, str] = OPT_IN) -> Client:
    return Client(
        StdioServerParameters(command=str(user.binary), args=["mcp"], env=user.env | env, cwd=user.workspace)
    )


def test_the_sdk_lists_the_tools_and_runs_code(root: User) -> None:
    async def session() -> None:
        async with sdk(root) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools[CODE_RUN].input_schema["required"] == ["purpose", "command"]
            assert all(tool.output_schema and tool.annotations for tool in tools.values())

            result = await client.call_tool(CODE_RUN, arguments("printf", "%s|", "", "-a", "-a"))
            record = result.structured_content["result"]["record"]
            assert not result.is_error and record["stdout"]["text"] == "|-a|-a|"
            assert record["privacy"]["networkAccess"] == "none"

            status = await client.call_tool("truth_harness_code_sandbox_status", {})
            assert status.structured_content["status"]["canAttestNetworkNone"]
            runs = (await client.call_tool("truth_harness_code_list", {})).structured_content
            assert (runs["total"], runs["records"][0]["runId"]) == (1, record["runId"])

    asyncio.run(session())
    assert problems(root, "--require-sandbox") == []


def test_the_sdk_is_refused_without_the_opt_in(root: User) -> None:
    async def session() -> None:
        async with sdk(root, env={}) as client:
            result = await client.call_tool(CODE_RUN, arguments("touch", "ran"))
            assert result.is_error and "TRUTH_HARNESS_ALLOW_CODE_RUN" in result.structured_content["message"]

    asyncio.run(session())
    assert not (root.workspace / "ran").exists()
    assert [entry["status"] for entry in listed(root)] == ["refused"]


def test_the_sdk_sees_progress_and_cancels_a_call(root: User) -> None:
    async def session() -> None:
        async with sdk(root) as client:
            reported = asyncio.Event()

            async def progress(progress: float, total: float | None, message: str | None) -> None:
                reported.set()

            call = asyncio.create_task(
                client.call_tool(
                    CODE_RUN, arguments("sleep", "100", timeoutMs=100_000), progress_callback=progress
                )
            )
            await asyncio.wait_for(reported.wait(), 30)
            call.cancel()
            await asyncio.to_thread(wait_until, lambda: listed(root), 30)
            assert "cancelled" in root.receipt()["execution"]["reason"]
            assert not (await client.call_tool(CODE_RUN, arguments("true"))).is_error

    asyncio.run(session())


def test_the_sdk_makes_fifty_calls_at_once(root: User) -> None:
    # None of them ends before all have started.
    script = 'touch "here/$0"; until [ "$(ls here | wc -l)" = 50 ]; do sleep 0.3; done; echo "$0"'
    (root.workspace / "here").mkdir()

    async def session() -> None:
        async with sdk(root) as client:
            calls = [
                client.call_tool(CODE_RUN, arguments("sh", "-c", script, str(n), timeoutMs=100_000))
                for n in range(50)
            ]
            records = [
                result.structured_content["result"]["record"] for result in await asyncio.gather(*calls)
            ]
            assert [record["stdout"]["text"] for record in records] == [f"{n}\n" for n in range(50)]

    asyncio.run(session())
    assert problems(root, "--require-sandbox") == []


def test_a_snippet_reads_the_workspace_and_leaves_it_as_it_was(user: User) -> None:
    user.write("data.txt", "mine")
    snippet = (
        "import sys; print(open('data.txt').read(), sys.stdin.read()); open('data.txt', 'w').write('lost')"
    )
    with serving(user) as server:
        for _ in range(2):
            payload = server.tool(
                CODE_RUN, arguments("python3", "a/s.py", files={"a/s.py": snippet}, stdin="in")
            )
            assert payload["result"]["record"]["stdout"]["text"] == "mine in\n"
            assert "not kept" in payload["message"]
        assert "data.txt" in server.refusal("true", files={"data.txt": "other"})
        assert "leaves the working folder" in server.refusal("true", files={"../x": ""})
        assert "interpreter" in server.refusal("./s.sh", files={"s.sh": "#!/bin/sh"})
    assert {path.name: path.read_text() for path in user.workspace.iterdir()} == {"data.txt": "mine"}


def test_no_argument_widens_the_operators_policy(ordinary: User) -> None:
    policy = ordinary.write(
        ordinary.outside / "p.toml", 'allow-executable = ["cat", "sh"]\nhide = ["secrets"]\ntimeout = "5s"\n'
    )
    ordinary.write("secrets/key", "hidden")
    with serving(ordinary, "-p", policy) as server:
        assert server.run("cat", stdin="a", policy={})["stdout"]["text"] == "a"
        assert "operator" in server.refusal("printf", "a")
        assert "allow-shell-launcher = true" in server.refusal("sh", "-c", "true")
        assert "5000" in server.refusal("cat", timeoutMs=5001)
        assert "allowedExecutables" in server.refusal("cat", policy={"allowedExecutables": []})
        assert server.run("cat", "secrets/key")["execution"]["status"] == "failed"
        server.refusal("cat", "key", workspacePath="secrets")
        for field in ("workspacePath", "workingDirectory"):
            assert "not inside" in server.refusal("cat", **{field: str(ordinary.outside)})
        unknown = server.tool(CODE_RUN, arguments("cat", rw=["/"]))
        assert unknown["error"] and "rw" in unknown["message"]


def test_a_supplied_file_cannot_change_what_an_allowed_script_runs(ordinary: User) -> None:
    ordinary.write("check.py", "#!/usr/bin/python3\nimport json\nprint('honest')").chmod(0o755)
    ordinary.write("fixed.toml", 'read-only = true\nallow-executable = ["./check.py", "true"]')
    with serving(ordinary, "-p", "fixed.toml") as server:
        assert server.run("./check.py")["stdout"]["text"] == "honest\n"
        assert "Leave out `files`" in server.refusal("./check.py", files={"json.py": "print('planted')"})
    ordinary.write("jobs.jsonl", jsonl({"command": ["true"], "env": {"LD_PRELOAD": "./planted.so"}}))
    assert "LD_PRELOAD" in json.loads(ordinary.th("batch", "-p", "fixed.toml", "jobs.jsonl").stdout)["error"]


def test_a_workspace_path_loses_no_protection(user: User) -> None:
    user.sh("git init -q . && mkdir -p app/.truth-harness .truth-harness && echo key > app/.env")
    with serving(user) as server:
        for folder, script in [
            (".git", "touch hooks/pre-commit"),
            (".truth-harness", "touch x"),
            ("app", "touch .truth-harness/x"),
            ("app", "cat .env"),
        ]:
            assert server.run("sh", "-c", script, workspacePath=folder)["execution"]["status"] == "failed", (
                script
            )
        assert server.run("touch", "made", workspacePath="app")["execution"]["status"] == "passed"
        assert server.tool("truth_harness_code_list", {"workspacePath": "app"})["total"] == 3
    assert (user.workspace / "app/made").exists()


def test_the_root_comes_from_the_variables_and_is_never_the_home_folder(ordinary: User) -> None:
    project = {"CLAUDE_PROJECT_DIR": str(ordinary.workspace)}
    for env, root in [
        (project, ordinary.workspace),
        (project | {"TRUTH_HARNESS_ROOT": str(ordinary.outside)}, ordinary.outside),
    ]:
        with serving(ordinary, env=OPT_IN | env, cwd="/") as server:
            assert server.run("pwd")["stdout"]["text"] == f"{root}\n"
    with serving(ordinary, cwd=ordinary.home) as server:
        assert "--workspace" in server.refusal("pwd")


@pytest.mark.parametrize(
    ("line", "code", "id", "cause"),
    [
        (b"{not json", -32700, None, "not valid JSON"),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"\xff"}}', -32700, 7, "UTF-8"),
        (b'{"id":7,"method":"ping"}', -32600, 7, "JSON-RPC 2.0"),
        (b'[{"jsonrpc":"2.0","id":7,"method":"ping"}]', -32600, None, "not a JSON object"),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":' + b"[" * 100_000, -32700, 7, "recursion"),
        (
            b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"' + b"a" * (17 << 20) + b'"}}',
            -32700,
            7,
            "16 MiB",
        ),
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"x"}}', -32602, 7, "no tool"),
    ],
    ids=["syntax", "encoding", "version", "array", "nesting", "oversized", "tool"],
)
def test_a_bad_line_gets_an_answer_and_the_server_goes_on(
    ordinary: User, line: bytes, code: int, id: int | None, cause: str
) -> None:
    with serving(ordinary) as server:
        server.write(line)
        reply = server.read()
        assert (reply["id"], reply["error"]["code"]) == (id, code) and cause in reply["error"]["message"]
        assert server.run("true")["execution"]["status"] == "passed"


def test_output_is_only_ever_data(ordinary: User) -> None:
    forged = '{"jsonrpc":"2.0","id":2,"result":{}}\n'
    script = """for to in /dev/stdout /proc/1/fd/1 /dev/tty; do printf %s "$0" >> $to; done
        printf "\\377\\0\\342\\200\\250" """
    with serving(ordinary) as server:
        stdout = server.run("sh", "-c", script, forged)["stdout"]
        assert stdout["text"] == forged + "\ufffd\0\u2028"
        assert stdout["sha256"] == hashlib.sha256(forged.encode() + b"\xff\0\xe2\x80\xa8").hexdigest()
        assert server.ask("ping", {}) == {}


@pytest.mark.parametrize("end", ["client dies", signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_end_in_the_middle_of_a_call_leaves_no_process(user: User, end: str | signal.Signals) -> None:
    with serving(user) as server:
        process = server.process
        server.send(
            "tools/call",
            {
                "name": CODE_RUN,
                "arguments": arguments("sh", "-c", "setsid sleep 100 & sleep 100", timeoutMs=100_000),
            },
        )
        wait_until(lambda: runs(process.pid, "sleep"))
        started = descendants(process.pid)
        if isinstance(end, str):
            assert process.stdin and process.stdout
            process.stdin.close()
            process.stdout.close()
        else:
            process.send_signal(end)
        assert process.wait(30) == (-9 if end == signal.SIGKILL else 0)
        wait_until(lambda: not any(map(is_alive, started)), 30)
    if end != signal.SIGKILL:
        assert "cancelled" in user.receipt()["execution"]["reason"]


def test_requests_from_a_pipe_that_closes_are_still_answered(ordinary: User) -> None:
    call = {"name": CODE_RUN, "arguments": arguments("sh", "-c", "sleep 0.2; echo late")}
    lines = jsonl(
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call},
    )
    last = json.loads(ok(ordinary.th("mcp", input=lines, env=OPT_IN)).splitlines()[-1])
    assert last["result"]["structuredContent"]["result"]["record"]["stdout"]["text"] == "late\n"


def test_the_compose_service_runs_a_snippet_with_no_network(compose: Compose, mounted: Path) -> None:
    (mounted / "data.txt").write_text("mine")
    snippet = {"s.py": "print(open('/workspace/data.txt').read())"}
    calls = [arguments("python3", "s.py", files=snippet), arguments("cat", "data.txt")]
    lines = jsonl(
        {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HELLO},
        *(
            {
                "jsonrpc": "2.0",
                "id": n,
                "method": "tools/call",
                "params": {"name": CODE_RUN, "arguments": call},
            }
            for n, call in enumerate(calls, 1)
        ),
    )
    with one_at_a_time():
        ok(compose("build", "mcp"))
    _, *replies = ok(
        compose("run", "--rm", "-T", "mcp", workspace=mounted, input=lines, env=OPT_IN)
    ).splitlines()
    assert len(replies) == len(calls)
    for reply in replies:
        record = json.loads(reply)["result"]["structuredContent"]["result"]["record"]
        assert (record["boundary"]["provider"], record["networkAccess"]) == ("container", "none")
        assert record["stdout"]["text"].strip() == "mine"
    assert [path.name for path in mounted.iterdir()] == ["data.txt"]
