"""SymPy's part of a check: reads one JSON request from stdin, and prints its version and a JSON reply.

An expression arrives as a tree, such as ["pow", ["variable", "v0"], ["number", "2", 0]].
Nothing here evaluates text. Variables are complex, and nothing else is assumed about them.
"""

import json
import operator
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import sympy

Tree = list[Any]
Expr = Any
Point = dict[Expr, Expr]

FUNCTIONS = {
    name: getattr(sympy, "Abs" if name == "abs" else name)
    for name in ("sin", "cos", "tan", "cot", "sec", "csc", "asin", "acos", "atan", "sinh", "cosh", "tanh")
    + ("asinh", "acosh", "atanh", "exp", "log", "sqrt", "abs", "erf")
}
# What must not be zero for a function to have a value.
POLES: dict[str, Callable[[Expr], Expr]] = {
    "tan": sympy.cos,
    "sec": sympy.cos,
    "cot": sympy.sin,
    "csc": sympy.sin,
    "tanh": sympy.cosh,
    "log": lambda a: a,
    "atan": lambda a: 1 + a**2,
    "atanh": lambda a: 1 - a**2,
}
OPERATORS: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": pow,
}
# Both signs and both half planes, and far enough out to cross the branch cuts of log and roots.
SAMPLES = ((37, 0), (-141, 0), (53, 71), (-229, -437), (467, 0))


class Finding(Exception):
    """Ends a check with a verdict other than `equal`."""

    def __init__(self, verdict: str, detail: str) -> None:
        self.reply = {"verdict": verdict, "detail": detail}


def build(tree: Tree, divisors: list[Expr]) -> Expr:
    """Notes each divisor on the way, because SymPy cancels `a/a` and `0/a` without looking at `a`."""
    kind = tree[0]
    if kind == "number":
        return sympy.Integer(int(tree[1])) * sympy.Integer(10) ** tree[2]
    if kind == "variable":
        return sympy.Symbol(tree[1])
    if kind in ("pi", "E"):
        return getattr(sympy, kind)
    parts = [build(part, divisors) for part in tree[1:]]
    if kind == "neg":
        return -parts[0]
    if kind == "div":
        divisors.append(parts[1])
    elif kind == "pow" and not parts[1].is_positive:
        divisors.append(parts[0])
    elif kind in POLES:
        divisors.append(POLES[kind](parts[0]))
    return (OPERATORS.get(kind) or FUNCTIONS[kind])(*parts)


def points(variables: list[Expr]) -> Iterator[Point]:
    for index, (real, imaginary) in enumerate(SAMPLES if variables else SAMPLES[:1]):
        sign = -1 if index == len(SAMPLES) - 1 else 1
        yield {
            variable: sign**n * (real + imaginary * sympy.I + 17 * n * n) / sympy.Integer(100)
            for n, variable in enumerate(variables)
        }


def is_nonzero_at(value: Expr, point: Point) -> bool:
    """Rounding noise changes with the precision, and a true value does not."""
    try:
        coarse, fine = (value.evalf(digits, subs=point, strict=True) for digits in (15, 40))
        return bool(fine.is_finite and abs(coarse - fine) < abs(fine) / 10**9)
    except (ArithmeticError, TypeError, ValueError):
        return False


def reduces_to_zero(value: Expr) -> bool:
    rewrites: tuple[Callable[[Expr], Expr], ...] = (
        lambda e: e,
        sympy.expand,
        lambda e: sympy.expand(sympy.numer(sympy.together(e))),
        lambda e: sympy.expand(sympy.numer(sympy.together(sympy.expand(e.rewrite(sympy.exp))))),
        sympy.simplify,
        lambda e: sympy.simplify(sympy.expand_trig(sympy.expand_log(e, factor=True))),
    )
    return any(rewrite(value) == 0 for rewrite in rewrites)


def defined_points(divisors: list[Expr], variables: list[Expr]) -> list[Point]:
    doubtful = {divisor for divisor in divisors if not (divisor.is_Rational and divisor != 0)}
    for divisor in doubtful:
        if sympy.expand(divisor) == 0 or (not divisor.is_rational_function() and reduces_to_zero(divisor)):
            raise Finding("undefined", "it divides by zero, or takes a function at a pole")
    found = [
        point for point in points(variables) if all(is_nonzero_at(divisor, point) for divisor in doubtful)
    ]
    if not found:
        raise Finding("undefined", "no point was found at which both sides have a value")
    return found


def written_terms(tree: Tree) -> list[Tree]:
    if tree[0] == "sub":
        return [*written_terms(tree[1]), tree[2]]
    if tree[0] == "add":
        return written_terms(tree[1]) + written_terms(tree[2])
    return [tree]


def written_factors(tree: Tree) -> list[Tree]:
    if tree[0] in ("mul", "div"):
        return written_factors(tree[1]) + written_factors(tree[2])
    # Any other exponent could hold the whole expression, as in `2^(log(6)/log(2))`.
    is_plain_power = tree[0] == "pow" and build(tree[2], []).is_Rational
    return written_factors(tree[1]) if is_plain_power or tree[0] in ("neg", "sqrt") else [tree]


def multiply_out(value: Expr) -> Expr:
    return sympy.expand(value, power_base=False, power_exp=False, log=False)


def has_bracket(term: Tree) -> bool:
    """Read from the tree, since SymPy multiplies out `x*(x + x)` and `(2*x)^2` as it builds them."""
    kind, *parts = term
    if kind in ("mul", "neg", "div"):
        return any(map(has_bracket, parts[:1] if kind == "div" else parts))
    if kind == "pow" and parts[1][0] == "number" and build(parts[1], []).is_Integer:
        return parts[0][0] in ("add", "sub", "mul", "div", "neg")
    return kind in ("add", "sub")


def require_expanded(tree: Tree, result: Expr) -> None:
    terms = written_terms(tree)
    for written in terms:
        term = build(written, [])
        if has_bracket(written) or term.is_Add or multiply_out(term) != term:
            raise Finding("wrong-form", "the result is not expanded: a term can still be multiplied out")
    if len(terms) != len(sympy.Add.make_args(result)):
        raise Finding("wrong-form", "the result is not expanded: like terms are not collected")


def factors_of(value: Expr) -> set[Expr]:
    """With either sign, and without their powers."""
    return {
        sign * part.as_base_exp()[0] for part in sympy.Mul.make_args(sympy.factor(value)) for sign in (1, -1)
    }


def require_factored(tree: Tree, expression: Expr) -> None:
    """Each written factor must be one of the expression's own irreducible factors."""
    irreducible = factors_of(expression)
    for written in written_factors(tree):
        part = build(written, [])
        if expression.is_Rational:
            fits = written[0] == "number" and (part in (0, 1) or (part.is_Integer and sympy.isprime(part)))
        elif part.is_Rational:
            fits = True
        elif written[0] in ("add", "sub"):
            content, rest = sympy.factor(part).as_coeff_Mul()
            fits = part.is_Add and abs(content.p) == 1 and rest in irreducible
        else:
            hides_factors = not part.atoms(sympy.log) <= expression.atoms(sympy.log)
            fits = not part.is_Add and not hides_factors and part.as_base_exp()[0] in irreducible
        if not fits:
            raise Finding("wrong-form", f"the result is not factored over the rationals: see `{part}`")


def require_no_new_condition(variable: Expr, given: list[Expr], added: list[Expr]) -> None:
    """`x^(n+1)/(n+1)` is no antiderivative of `x^n` when n is -1."""

    def conditions(divisors: list[Expr]) -> set[Expr]:
        parts = {part for divisor in divisors for part in factors_of(sympy.numer(divisor))}
        return {part for part in parts if part.free_symbols and not part.has(variable)}

    for condition in sorted(conditions(added) - conditions(given), key=str, reverse=True):
        raise Finding(
            "undecided", f"the result has no value when {condition} = 0, and nothing rules that out"
        )


def check(request: dict[str, Any]) -> dict[str, Any]:
    operation, variable = request["operation"], sympy.Symbol(request["variable"])
    given: list[Expr] = []
    added: list[Expr] = []
    expression, result = build(request["expression"], given), build(request["result"], added)
    variables = sorted({s for e in [expression, result, *given, *added] for s in e.free_symbols}, key=str)
    samples = defined_points(given + added, variables)
    left = expression.diff(variable) if operation == "differentiate" else expression
    right = result.diff(variable) if operation == "integrate" else result
    if any(side.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo) for side in (expression, result, left, right)):
        raise Finding("undefined", "a side has no finite value")
    difference = left - right
    for point in samples:
        if difference != 0 and is_nonzero_at(difference, point):
            place = ", ".join(f"{name} = {value.evalf(3)}" for name, value in point.items())
            raise Finding(
                "different", f"the two sides differ at {place}" if place else "the two sides differ"
            )
    if not reduces_to_zero(difference):
        raise Finding("undecided", "the difference of the two sides did not reduce to 0")
    if operation == "expand":
        require_expanded(request["result"], result)
    elif operation == "factor":
        require_factored(request["result"], expression)
    elif operation == "integrate":
        require_no_new_condition(variable, given, added)
    return {"verdict": "equal"}


def factor(value: Expr) -> Expr:
    if not value.is_Rational or abs(value) in (0, 1):
        return sympy.factor(value)
    # SymPy would multiply a product of numbers out again, so it stays text, under a symbol's name.
    powers = sorted(sympy.factorrat(abs(value)).items())
    primes = "*".join(f"{prime}" if power == 1 else f"{prime}^{power}" for prime, power in powers)
    return sympy.Symbol(f"-{primes}" if value < 0 else primes)


def compute(request: dict[str, Any]) -> dict[str, Any]:
    variable = sympy.Symbol(request["variable"])
    operations: dict[str, Callable[[Expr], Expr]] = {
        "simplify": sympy.simplify,
        "factor": factor,
        "expand": multiply_out,
        "differentiate": lambda e: e.diff(variable),
        "integrate": lambda e: sympy.integrate(e, variable),
    }
    result = operations[request["operation"]](build(request["expression"], []))
    if result.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise Finding("undefined", "it has no finite value")
    if result.has(sympy.Piecewise):
        raise Finding("undecided", f"the answer depends on a condition: {result}")
    return {"verdict": "computed", "detail": str(result)}


def warm_up() -> None:
    """Pays for SymPy's late imports while nobody waits."""
    x = ["variable", "x"]
    square = ["mul", ["sin", x], ["sin", x]]
    for operation in ("simplify", "factor", "expand"):
        check({"operation": operation, "variable": "x", "expression": square, "result": square})
    value = build(["add", square, ["div", ["cos", x], ["add", x, ["pi"]]]], [])
    reduces_to_zero(value)
    is_nonzero_at(value, next(points([sympy.Symbol("x")])))


def main() -> None:
    sys.setrecursionlimit(20_000)
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    if os.environ.get("TH_AHEAD"):
        warm_up()
    print("th-version", sympy.__version__, flush=True)
    request = json.loads(sys.stdin.readline())
    try:
        reply = check(request) if request["result"] else compute(request)
    except Finding as finding:
        reply = finding.reply
    print("th-reply", json.dumps(reply), flush=True)
    # Tearing down SymPy's modules takes longer than most checks.
    os._exit(0)


main()
