"""A job through each interface in each setting: the rows INTERFACE/SETTING."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import clients
import inputs
from bench import CHECKOUT, ROWS, Bench, row
from cryptography.hazmat.primitives import hashes
from measure import Call, Command, bubblewrap, timed

sys.path.insert(0, str(CHECKOUT / "cli/python"))
import th_sandbox  # noqa: E402

TRUE = ("/bin/true",)
SNIPPET = "print(sum(range(1000)))"
PYTHON = "/usr/bin/python3"


@dataclass(frozen=True)
class Setting:
    words: str
    command: tuple[str, ...] = TRUE
    # Of the rounds that the main rows get.
    share: float = 0.25
    # A batch's jobs have no workspace, and are granted this.
    folders: tuple[Path, ...] = ()

    def of(self, rounds: int) -> int:
        return round(rounds * self.share)


def empty(_: Bench) -> Setting:
    return Setting("`true`", share=1)


def developer(bench: Bench) -> Setting:
    os.environ.update(inputs.developers_env(bench))
    return Setting("`true`, a developer's home", share=0.5)


def huge(bench: Bench) -> Setting:
    os.chdir(inputs.huge_workspace(bench))
    return Setting(f"`true`, {bench.size(inputs.HUGE_WORKSPACE):,} files", folders=(Path.cwd(),))


def full(bench: Bench) -> Setting:
    ledger = inputs.full_ledger(bench)
    os.environ.update(ledger.env)
    return Setting(f"`true`, {ledger.count:,} receipts")


def kilobyte(_: Bench) -> Setting:
    return Setting("1 KB of output", zeros(1 << 10))


def zeros(count: int) -> tuple[str, ...]:
    return ("/usr/bin/head", "-c", str(count), "/dev/zero")


def cold(bench: Bench, setting: Setting) -> None:
    run, baseline = Command(bench.th, "run", "--", *setting.command), Command(*bubblewrap(*setting.command))
    calls = {"No sandbox": Command(*setting.command), f"`th run`, {setting.words}": run}
    bench.compare(setting.of(500), calls | {"bubblewrap": baseline})
    bench.compare(setting.of(120), {"The same, 10 ms apart": run, "bubblewrap": baseline}, pause=0.01)


def mcp(bench: Bench, setting: Setting) -> None:
    with clients.mcp(bench) as server:
        calls = {
            f"`code_run`, {setting.words}, 20 ms apart": server.code_run(setting.command),
            "bubblewrap": Command(*bubblewrap(*setting.command)),
        }
        bench.compare(setting.of(120), calls, pause=0.02)


def two_loops(count: int, *command: str) -> Call:
    one = Command(*bubblewrap(*command))

    def loops() -> None:
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda _: [one.run() for _ in range(count // 2)], range(2)))

    return Call(loops)


def batch(bench: Bench, setting: Setting) -> None:
    count = 2 * bench.size(2000 if setting.share == 1 else setting.of(600))
    grants = [f"--ro={folder}" for folder in setting.folders]
    with clients.batch(bench, [{"command": setting.command}] * count, *grants) as jobs:
        calls = {
            f"`th batch -j 2`, {count:,} jobs, {setting.words}": jobs,
            "two bubblewrap loops": two_loops(count, *setting.command),
        }
        # The kernel is still taking down the last one's namespaces.
        bench.compare(3, calls, pause=0.5 * setting.share)


def on_pool(pool: th_sandbox.Pool, command: Sequence[str], **options: Any) -> Call:  # noqa: ANN401
    """The open pool's `th batch` is this thread's only child."""
    (server,) = Path("/proc/thread-self/children").read_text().split()
    return Call(lambda: clients.check(pool.run(command, **options).record), int(server))


def captured(*command: str) -> Call:
    return Call(partial(subprocess.run, bubblewrap(*command), check=True, capture_output=True))


def python(bench: Bench, setting: Setting) -> None:
    with th_sandbox.Pool(2, th=bench.th, ro=setting.folders) as pool:
        run = on_pool(pool, setting.command)
        calls = {f"`Pool.run`, {setting.words}, 20 ms apart": run, "bubblewrap": captured(*setting.command)}
        bench.compare(setting.of(100), calls, pause=0.02)


def in_setting(
    interface: Callable[[Bench, Setting], None], enter: Callable[[Bench], Setting], bench: Bench
) -> None:
    interface(bench, enter(bench))


SETTINGS = {"empty": empty, "developer": developer, "huge": huge, "full": full, "1kb": kilobyte}
for interface in (cold, mcp, batch, python):
    for name, enter in SETTINGS.items():
        ROWS[f"{interface.__name__}/{name}"] = partial(in_setting, interface, enter)


@row("cold/options")
def options(bench: Bench) -> None:
    Path("data").write_bytes(bytes(1 << 10))
    policy = bench.scratch / "policy.toml"
    policy.write_text('ro = ["/opt"]\nenv = ["A=1"]\ntimeout = "30s"\nallow-executable = ["true"]\n')
    flags = {
        "`--read-only`": ["--read-only"],
        "`--scratch`": ["--scratch"],
        "every limit": "-t 30s --cpu-time 30s -m 512M --max-processes 64 --max-output 1M".split(),
        "`--policy`": [f"--policy={policy}"],
        "`--receipt`": ["--receipt=receipt.json"],
        "`--input` and `--artifact`": ["--input=data", "--artifact=data"],
        "`--plan`": ["--plan"],
    }
    calls = {
        f"`th run` with {name}": Command(bench.th, "run", *given, *TRUE) for name, given in flags.items()
    }
    gate = ("bench", "--command=true", "--allow-executable=true", "--fail-on-nonzero")
    calls["`th code run`"] = Command(bench.th, "code", "run", *gate)
    Command(bench.th, "run", "--receipt=first.json", *TRUE).run()
    calls["`th replay`"] = Command(bench.th, "replay", "first.json")
    calls["`th sandbox-status`"] = Command(bench.th, "sandbox-status")
    bench.compare(60, calls | {"bubblewrap": Command(*bubblewrap(*TRUE))})


@row("cold/scratch")
def scratch(bench: Bench) -> None:
    name = f"`th run --scratch`, {huge(bench).words}"
    calls = {name: Command(bench.th, "run", "--scratch", *TRUE), "bubblewrap": Command(*bubblewrap(*TRUE))}
    bench.compare(150, calls)


@row("cold/reports")
def reports(bench: Bench) -> None:
    Command(bench.th, "run", *TRUE).run()
    commands = ("--version", "key", "code list")
    bench.alone(100, {f"`th {words}`": Command(bench.th, *words.split()) for words in commands})
    bench.alone(5, {"`th doctor`": Command(bench.th, "doctor")})


@row("mcp/reports")
def mcp_reports(bench: Bench) -> None:
    with clients.mcp(bench) as server:
        server.code_run(TRUE).run()
        tools = ("code_list", "code_sandbox_status", "engine_manifest")
        bench.alone(10, {f"`{name}`": server.tool(name) for name in tools})


@row("python/map")
def mapped(bench: Bench) -> None:
    count = bench.size(300)
    receipts: list[str] = []

    def through_python() -> None:
        with th_sandbox.Pool(2, th=bench.th) as pool:
            for result in pool.map([th_sandbox.Job(TRUE)] * count):
                clients.check(result.record)
                receipts.append(result.receipt)

    with clients.batch(bench, [{"command": TRUE}] * count) as jobs:
        bench.compare(3, {f"`Pool.map`, {count:,} jobs": Call(through_python), "`th batch`": jobs})
    verify = Call(partial(th_sandbox.verify, receipts[:count], th=bench.th))
    bench.alone(10, {f"`verify`, {count:,} receipts": verify})


@row("python/run")
def without_a_pool(bench: Bench) -> None:
    run = Call(lambda: clients.check(th_sandbox.run(TRUE, th=bench.th).record))
    bench.compare(40, {"`run` with no pool, 20 ms apart": run, "bubblewrap": captured(*TRUE)}, pause=0.02)


@row("snippet/python")
def snippet(bench: Bench) -> None:
    Path("here.py").write_text(SNIPPET)
    command, files = (PYTHON, "sent.py"), {"sent.py": SNIPPET}
    with th_sandbox.Pool(2, th=bench.th) as pool:
        run = on_pool(pool, command, files=files)
        with clients.mcp(bench) as server:
            calls = {
                "`th run`, a line of Python": Command(bench.th, "run", PYTHON, "here.py"),
                "`code_run` with `files`": server.code_run(command, files=files),
                "`Pool.run` with `files`": run,
                "bubblewrap": Command(*bubblewrap(PYTHON, "here.py")),
            }
            bench.compare(30, calls, pause=0.02)


def fastest_sha256(count: int) -> Call:
    """Hashes from the processor's cache, with no process, pipe or file, by whichever way wins a trial."""

    def digest(new: Callable[[], Callable[[bytes], object]], block: bytes, total: int) -> None:
        update = new()
        for _ in range(total // len(block)):
            update(block)
        update(block[: total % len(block)])

    libraries = (lambda: hashlib.sha256().update, lambda: hashes.Hash(hashes.SHA256()).update)
    ways = [partial(digest, new, bytes(size)) for new in libraries for size in (64 << 10, 1 << 20)]
    best = min(ways, key=lambda way: min(timed(partial(way, 8 << 20)) for _ in range(5)))
    return Call(partial(best, count))


def amount(count: int) -> str:
    return f"{count / (1 << 30):g} GB" if count >= 1 << 30 else f"{count / (1 << 20):.0f} MB"


def beside_sha256(bench: Bench, rounds: int, name: str, make: Callable[[Sequence[str]], Call]) -> None:
    count = bench.size(1 << 30)
    calls = {f"{name}, {amount(count)} of output": make(zeros(count)), "SHA-256 alone": fastest_sha256(count)}
    bench.compare(rounds, calls)


@row("cold/1gb")
def relayed(bench: Bench) -> None:
    beside_sha256(bench, 4, "`th run`", lambda command: Command(bench.th, "run", *command))


@row("cold/10gb")
def relayed_at_length(bench: Bench) -> None:
    count = bench.size(10 << 30)
    bench.once(f"`th run`, {amount(count)} of output", Command(bench.th, "run", *zeros(count)))


@row("mcp/1gb")
def kept_by_mcp(bench: Bench) -> None:
    with clients.mcp(bench) as server:
        beside_sha256(bench, 1, "`code_run`", server.code_run)


@row("batch/1gb")
def kept_by_batch(bench: Bench) -> None:
    with ExitStack() as stack:
        beside_sha256(
            bench, 1, "`th batch`", lambda job: stack.enter_context(clients.batch(bench, [{"command": job}]))
        )


@row("python/1gb")
def kept_by_python(bench: Bench) -> None:
    with th_sandbox.Pool(2, th=bench.th) as pool:
        beside_sha256(bench, 1, "`Pool.run`", partial(on_pool, pool))
