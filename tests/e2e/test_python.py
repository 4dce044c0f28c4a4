"""The Python client, on the real `th batch`."""

import asyncio
import itertools
import os
import signal
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import th_sandbox
from harness import User, wait_until
from receipts import edited, lines
from th_sandbox import Job, JobFailed, NotVerified, Pool, PoolLost, Refused, run, verify
from trials import processes_naming


@pytest.fixture(autouse=True)
def as_root(root: User, monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in root.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(root.workspace)


@pytest.fixture
def pool(as_root: None) -> Iterator[Pool]:
    with Pool(2) as made:
        yield made


def echo(number: int) -> Job:
    return Job(["echo", str(number)])


def sleeping(seconds: str) -> bool:
    return bool(processes_naming(f"sleep\0{seconds}\0"))


def test_run_returns_the_output_the_status_and_the_receipt(root: User) -> None:
    program = "import os, sys; print(input(), os.environ['A']); sys.exit('bad')"
    result = run(["python3", Path("x.py")], files={"x.py": program}, stdin="é\n", env={"A": "b"}, id="one")
    assert (result.stdout, result.stderr, result.returncode) == ("é b\n", "bad\n", 1)
    assert (result.id, result.status, result.network_access) == ("one", "failed", "none")
    assert lines(root) == [result.receipt + "\n"]
    assert verify([result.receipt], [th_sandbox.public_key()]) == 1


def test_how_a_job_ends(pool: Pool) -> None:
    slow = pool.run(["sleep", "60"], timeout=0.05)
    assert (slow.status, slow.returncode) == ("timed-out", -signal.SIGKILL)
    assert pool.run(["sh", "-c", "kill -TERM $$"]).returncode == -signal.SIGTERM
    assert pool.run(["seq", "1000"], max_output_bytes=100).truncated
    assert pool.run(["printf", r"\377"]).stdout == "\ufffd"
    with pytest.raises(JobFailed) as raised:
        pool.run(["false"], check=True)
    assert raised.value.result and raised.value.result.returncode == 1


def test_a_refusal_raises_and_the_pool_goes_on(pool: Pool) -> None:
    with pytest.raises(Refused, match="not found") as raised:
        pool.run(["no-such-command"])
    assert raised.value.result and verify([raised.value.result.receipt], require_sandbox=False) == 1
    with pytest.raises(Refused, match="leaves the working folder"):
        pool.run(["true"], files={"../x": ""})
    with pytest.raises(Refused, match="16 MiB"):
        pool.run(["true"], stdin="x" * (17 << 20))
    with pytest.raises(TypeError, match="text, not bytes"):
        pool.run(["cat"], stdin=b"x")
    results = list(pool.map([echo(1), Job([], id="empty"), echo(3)], return_errors=True))
    assert isinstance(results[1], Refused) and results[1].id == "empty" and results[2].stdout == "3\n"


def test_grants_reach_th_and_slips_do_not(root: User) -> None:
    data = root.write(root.outside / "data", "shared")
    assert run(["cat", data]).returncode == 1
    assert run(["cat", data], ro=[root.outside]).stdout == "shared"
    assert run(["cat", data], ro=[root.outside], hide=[data]).returncode == 1
    for slip in (
        lambda: Pool(ro="/data"),
        lambda: Pool(hidden=["x"]),
        lambda: run("true"),
        lambda: run(["true"], hid=[]),
    ):
        with pytest.raises(TypeError):
            slip()
    with pytest.raises(PoolLost, match="missing.toml"):
        run(["true"], policy="missing.toml")
    with pytest.raises(PoolLost, match="--policy"):
        run(["true"], policy="")


def test_a_submitted_job_keeps_its_pool() -> None:
    pool = Pool(1)
    future, held = pool.submit(echo(1)), weakref.ref(pool)
    del pool
    with held():
        assert future.result().stdout == "1\n"


def test_a_ray_node_serves_under_an_allowlist(root: User) -> None:
    from th_sandbox.ray import Worker  # Slow to import.

    worker = Worker(1, {"policy": root.write("only.toml", 'allow-executable = ["echo"]')})
    with worker.pool:
        assert worker.start() == th_sandbox.public_key()
        allowed, other = worker.run([echo(1), Job(["true"])])
    assert allowed.stdout == "1\n" and isinstance(other, Refused)


def test_map_keeps_order_and_reads_only_a_little_ahead(pool: Pool) -> None:
    numbers = itertools.count()
    endless = itertools.chain([Job(["sh", "-c", "sleep 0.3; echo first"])], map(echo, numbers))
    results = [result.stdout for result in itertools.islice(pool.map(endless), 20)]
    assert results == ["first\n", *(f"{number}\n" for number in range(19))]
    assert next(numbers) <= 20 + 64 * pool.jobs


def test_threads_get_their_own_answers_from_two_pools(pool: Pool) -> None:
    def ask(number: int) -> bool:
        # Larger than a pipe holds, in both directions, and every job has the same id.
        text = f"{number:04}" * 40_000
        return pools[number % 2].run(["cat"], stdin=text, id=0, max_output_bytes=1 << 20).stdout == text

    with Pool(1) as other, ThreadPoolExecutor(16) as threads:
        pools = (pool, other)
        assert all(threads.map(ask, range(64)))


def test_asyncio_and_a_cancelled_wait() -> None:
    async def main() -> list[str]:
        async with Pool(2) as pool:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(pool.arun(["sleep", "0.5"]), 0.1)
            together = await asyncio.gather(*(pool.arun(["echo", str(number)]) for number in range(20)))
            mapped = [result async for result in pool.amap(map(echo, range(20, 40)))]
            return [result.stdout for result in together + mapped]

    assert asyncio.run(main()) == [f"{number}\n" for number in range(40)]


def test_close_waits_and_an_exception_kills() -> None:
    with Pool(1) as pool:
        future = pool.submit(Job(["sh", "-c", "sleep 0.2; echo done"]))
    assert future.result(0).stdout == "done\n"
    with pytest.raises(PoolLost):
        pool.run(["true"])

    seconds = f"60.{os.getpid()}"
    with pytest.raises(KeyboardInterrupt), Pool(1) as pool:
        future = pool.submit(Job(["sleep", seconds], id="slow"))
        wait_until(lambda: sleeping(seconds))
        raise KeyboardInterrupt
    assert isinstance(error := future.exception(0), PoolLost) and error.id == "slow"
    wait_until(lambda: not sleeping(seconds), 10)


def test_a_forked_child_neither_uses_the_pool_nor_keeps_it_open(pool: Pool) -> None:
    if not (child := os.fork()):
        try:
            pool.run(["true"])
        except th_sandbox.Error:
            time.sleep(60)
        finally:
            os._exit(1)
    assert pool.run(["true"]).status == "passed"
    pool.close()
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def test_verify_rejects_what_th_rejects(pool: Pool, root: User) -> None:
    receipts = [result.receipt for result in pool.map(map(echo, range(6)))]
    assert verify(receipts[::-2]) == 3
    forged = edited(receipts[1], lambda predicate: predicate.update(id="other"))
    stranger = root.sh("openssl genpkey -algorithm ed25519 | openssl pkey -pubout")
    with pytest.raises(NotVerified, match="receipt-1"):
        verify([receipts[0], forged])
    for arguments in ((receipts, [stranger]), (receipts, []), ([], None), ([""], None)):
        with pytest.raises(NotVerified):
            verify(*arguments)
