"""Random pairs of expressions: `cross-checked` must mean equal, judged by exact arithmetic.

Python reads the same text with its own parser, so a fault in ours shows too. TH_TEST_CAS_PAIRS sets how many.
"""

import os
import random
import re
from fractions import Fraction

from checks import Checks

PAIRS = int(os.environ.get("TH_TEST_CAS_PAIRS", "24"))
# Each is an identity. The same shapes, with a slip, follow.
TRUE = [
    "{a}*({b} + {c})={c}*{a} + {a}*{b}",
    "({a} - {b})^2={a}^2 - 2*{a}*{b} + {b}^2",
    "{a}/{b}/{c}={a}/({b}*{c})",
]
TRUE += ["-{a}^2 + {b}={b} - {a}*{a}", "{a}^-2*{b}={b}/{a}/{a}", "{a}^2^3/{a}^7={a}"]
FALSE = ["{a} - ({b} + {c})={a} - {b} + {c}", "-{a}^2=(-{a})^2", "{a}/{b}*{c}={a}/({b}*{c})", "{a}^2^3={a}^6"]
FALSE += ["{a}={a} + 1e-50", "{a}/3={a}*0.33333333333333333333", "({a} - {a})/({b} - {b})=0"]


def expression(rng: random.Random, depth: int) -> str:
    if depth == 0:
        return rng.choice(["x", "y", "x", "y", "3", "0.1", "7", "2.50"])
    return f"({expression(rng, depth - 1)} {rng.choice('+-*/')} {expression(rng, rng.randrange(depth))})"


def value(text: str, point: dict[str, Fraction]) -> Fraction | None:
    exact = re.sub(r"[\d.]+(e-\d+)?", lambda number: f"F('{number[0]}')", text).replace("^", "**")
    try:
        return eval(exact, {"F": Fraction, **point})
    except ZeroDivisionError:
        return None


def are_equal(left: str, right: str, rng: random.Random) -> bool:
    points = [{name: Fraction(rng.randrange(-(10**9), 10**9), 10**6 + 3) for name in "xy"} for _ in range(5)]
    return all(
        value(left, point) is not None and value(left, point) == value(right, point) for point in points
    )


def test_no_unequal_pair_is_cross_checked(checks: Checks) -> None:
    rng = random.Random(20)
    labelled = {True: [], False: []}
    for index in range(PAIRS):
        shape = rng.choice(TRUE if index % 2 else FALSE)
        left, right = shape.format(**{name: expression(rng, rng.randrange(3)) for name in "abc"}).split("=")
        is_equal, is_labelled = (
            are_equal(left, right, rng),
            checks.cas("simplify", left, right)["trust"] == "cross-checked",
        )
        assert is_equal or not is_labelled, f"{left} = {right}"
        labelled[is_equal].append(is_labelled)
    assert len(labelled[False]) >= PAIRS / 3
    assert sum(labelled[True]) >= 0.9 * len(labelled[True]) >= PAIRS / 4
