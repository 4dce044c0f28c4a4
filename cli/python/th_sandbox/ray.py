"""Spreads jobs over a Ray cluster, with one `Pool` on each node."""

from __future__ import annotations

import itertools
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, overload

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .job import Error, Job, PoolLost, Refused, Result
from .pool import Pool, PoolOptions
from .receipts import public_key

if TYPE_CHECKING:
    from typing import Unpack

# Jobs in one call to a node. Each of its processors gets one call at a time, and one more waits.
CHUNK = 8
SECONDS_BETWEEN_LOOKS = 5


class Worker:
    """The actor. It signs with its node's key, into its node's ledger."""

    def __init__(self, jobs: int, options: PoolOptions) -> None:
        self.pool = Pool(jobs, **options)
        self.options = options

    def start(self) -> str:
        """The public key, once a first job has shown that this node can run any."""
        try:
            check(self.pool)
        except Refused:
            # A policy's allowlist need not have `true`. An unfit node refuses it without the policy too.
            plain = self.options.copy()
            if plain.pop("policy", None) is None:
                raise
            with Pool(1, **plain) as pool:
                check(pool)
        return public_key(th=self.options.get("th"))

    def run(self, jobs: list[Job]) -> list[Result | Error]:
        return list(self.pool.map(jobs, return_errors=True))


@dataclass(eq=False)
class Node:
    id: str
    actor: Any
    window: int
    # The call to `start`, until it has answered.
    starting: Any


@dataclass
class Chunk:
    jobs: list[Job]
    losses: int = 0


class Cluster:
    """A pool on every node that has processors. Call `ray.init` first. One `map` runs at a time."""

    def __init__(self, *, retries: int = 3, **options: Unpack[PoolOptions]) -> None:
        if not ray.is_initialized():
            raise Error("Ray is not connected. Call ray.init first")
        self.keys: dict[str, str] = {}
        """The public key of every node that has served, by Ray's node id."""
        self._retries, self._options = retries, options
        self._nodes: dict[str, Node] = {}
        self._unfit: dict[str, str] = {}
        self._next_look = 0.0

    @overload
    def map(self, jobs: Iterable[Job], *, return_errors: Literal[False] = False) -> Iterator[Result]: ...
    @overload
    def map(self, jobs: Iterable[Job], *, return_errors: bool) -> Iterator[Result | Error]: ...
    def map(self, jobs: Iterable[Job], *, return_errors: bool = False) -> Iterator[Result | Error]:
        """Yields one result for each job, as they end. A job without an id gets its position, from 0."""
        fresh = chunks(jobs)
        lost: deque[Chunk] = deque()
        calls: dict[Any, tuple[Node, Chunk]] = {}
        upcoming = next(fresh, None)
        while upcoming or lost or calls:
            self._look()
            while (node := self._freest(calls)) and (chunk := lost.popleft() if lost else upcoming):
                calls[node.actor.run.remote(chunk.jobs)] = node, chunk
                if chunk is upcoming:
                    upcoming = next(fresh, None)
            starting = {node.starting: node for node in self._nodes.values() if node.starting}
            ready, _ = ray.wait([*starting, *calls], timeout=SECONDS_BETWEEN_LOOKS)
            for call in ready:
                if call in starting:
                    self._admit(starting[call])
                    continue
                for outcome in self._collect(call, *calls.pop(call), lost):
                    if isinstance(outcome, Error) and not return_errors:
                        raise outcome
                    yield outcome

    def _collect(self, call: Any, node: Node, chunk: Chunk, lost: deque[Chunk]) -> list[Result | Error]:  # noqa: ANN401
        """A call gives all of its results or none, so a retry never repeats one."""
        try:
            return list(ray.get(call))
        except RayError as error:
            if isinstance(error, RayTaskError) and not isinstance(error.cause, PoolLost):
                raise
            self._drop(node)
            if chunk.losses >= self._retries:
                reason = f"its worker was lost {chunk.losses + 1} times: {error}"
                return [PoolLost(reason, job.id) for job in chunk.jobs]
            # One by one, so that a job that brings its worker down soon fails alone.
            lost.extend(Chunk([job], chunk.losses + 1) for job in chunk.jobs)
            return []

    def _look(self) -> None:
        """Starts a worker on each live node that has none."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        for entry in ray.nodes():  # type: ignore[no-untyped-call]
            id, processors = entry["NodeID"], int(entry["Resources"].get("CPU", 0))
            if entry["Alive"] and processors and id not in self._nodes and id not in self._unfit:
                there = NodeAffinitySchedulingStrategy(id, soft=False)
                placed = ray.remote(Worker).options(
                    num_cpus=0, max_concurrency=processors + 1, scheduling_strategy=there
                )
                actor: Any = placed.remote(processors, self._options)
                self._nodes[id] = Node(id, actor, processors + 1, actor.start.remote())
        if not self._nodes:
            raise Error("\n".join(["no node with a processor can run jobs", *self._unfit.values()]))

    def _admit(self, node: Node) -> None:
        try:
            self.keys[node.id] = ray.get(node.starting)
            node.starting = None
        except RayError as error:
            self._unfit[node.id] = f"node {node.id} is left out: {error}"
            warnings.warn(self._unfit[node.id], stacklevel=3)
            self._drop(node)

    def _freest(self, calls: dict[Any, tuple[Node, Chunk]]) -> Node | None:
        room = {node: node.window for node in self._nodes.values() if not node.starting}
        for node, _ in calls.values():
            if node in room:
                room[node] -= 1
        return max((node for node in room if room[node] > 0), key=room.__getitem__, default=None)

    def _drop(self, node: Node) -> None:
        ray.kill(node.actor)
        if self._nodes.get(node.id) is node:
            del self._nodes[node.id]
        self._next_look = 0

    def close(self) -> None:
        """Ends the workers, and any job that is still running."""
        for node in list(self._nodes.values()):
            self._drop(node)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check(pool: Pool) -> None:
    pool.run(["true"], purpose="check this node", check=True)


def chunks(jobs: Iterable[Job]) -> Iterator[Chunk]:
    named = (replace(job, id=position) if job.id is None else job for position, job in enumerate(jobs))
    while some := list(itertools.islice(named, CHUNK)):
        yield Chunk(some)
