"""Prints Markdown tables a line at a time."""

from collections.abc import Sequence

from measure import Timing

TIMES = ("Row", "What", "Who", "Rounds", "Median", "p99", "Peak", "Beside", "Its median (p99)", "Ratio")
GROWTH = ("Row", "What", "Who", "Usual", "10 times", "100 times", "Peak", "Growth")
# Work that is all in the job takes ten times as long. The rest is allowed for noise.
STEEP = 12


class Tables:
    def __init__(self) -> None:
        self._head: Sequence[str] = ()

    def times(self, row: str, who: str, timing: Timing, baseline: Timing | None) -> None:
        own = [str(len(timing.seconds)), duration(timing.median), duration(timing.p99), memory(timing)]
        beside = ["", "", ""]
        if baseline:
            figures = f"{duration(baseline.median)} ({duration(baseline.p99)})"
            beside = [baseline.name, figures, f"{timing.median / baseline.median:.2f}"]
        self._print(TIMES, [f"`{row}`", timing.name, who, *own, *beside])

    def growth(self, row: str, what: str, who: str, timings: Sequence[Timing]) -> None:
        steps = [large.median / small.median for small, large in zip(timings, timings[1:], strict=False)]
        growth = ", ".join(f"{step:.1f}" for step in steps) + " **faster than its job**" * (
            max(steps) > STEEP
        )
        figures = [f"{timing.name}: {duration(timing.median)}" for timing in timings]
        self._print(GROWTH, [f"`{row}`", what, who, *figures, memory(timings[-1]), growth])

    def _print(self, head: Sequence[str], cells: Sequence[str]) -> None:
        if head != self._head:
            self._head = head
            print(f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
        print(f"| {' | '.join(cells)} |", flush=True)


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def memory(timing: Timing) -> str:
    return "" if timing.peak_kib is None else f"{timing.peak_kib / 1024:.1f} MiB"
