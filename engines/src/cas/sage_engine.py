"""Sage's part of a check: reads one JSON request from stdin, and prints its version and a JSON reply.

The trees are those that SymPy is given. Sage's own arithmetic and its Maxima decide, never its SymPy.
"""

import json
import operator
import os
import sys
from typing import Any

import sage.all as sage
from sage.version import version

Expr = Any
OPERATORS: dict[str, Any] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "neg", "abs")
}
OPERATORS["div"] = operator.truediv


def to_sage(tree: list[Any]) -> Expr:
    kind, *parts = tree
    if kind == "number":
        return sage.SR(sage.Integer(parts[0], 10) * sage.Integer(10) ** parts[1])
    if kind == "variable":
        return sage.SR.symbol(parts[0], domain="complex")
    if kind in ("pi", "E"):
        return sage.SR(sage.pi if kind == "pi" else sage.e)
    function = OPERATORS.get(kind) or getattr(sage, kind)
    return sage.SR(function(*map(to_sage, parts)))


def is_equal(request: dict[str, Any]) -> bool:
    variable = to_sage(["variable", request["variable"]])
    left, right = to_sage(request["expression"]), to_sage(request["result"])
    if request["operation"] == "differentiate":
        left = left.diff(variable)
    elif request["operation"] == "integrate":
        right = right.diff(variable)
    # canonicalize_radical and simplify_log are left out: they pick branches freely.
    rewrites = ("expand", "simplify_rational", "simplify_trig", "simplify_full")
    return any(getattr(left - right, rewrite)().is_trivial_zero() for rewrite in rewrites)


sys.setrecursionlimit(20_000)
print("th-version", version, flush=True)
try:
    reply = {"verdict": "equal" if is_equal(json.loads(sys.stdin.readline())) else "undecided"}
except ArithmeticError:
    reply = {"verdict": "undefined"}
except ValueError as error:
    # Sage turns a question from its Maxima into this.
    reply = {"verdict": "question", "detail": str(error)}
print("th-reply", json.dumps(reply), flush=True)
os._exit(0)
