"""`th cas check` and `th ask` against the real Maxima and SymPy."""

import pytest
from checks import Checks

ZERO = "(sin(x)^2 + cos(x)^2 - 1)"


@pytest.mark.parametrize(
    ("operation", "expression", "result"),
    [
        ("simplify", "sin(x)^2 + cos(x)^2", "1"),
        ("simplify", "-x^2 + 2**3**2 + ln(E)", "513 - x*x"),
        ("simplify", "0.1 + 0.20 + 010", "103/10"),
        ("simplify", "(gamma^2 - I^2)/(gamma - I) + sqrt(8)", "gamma + I + 2*sqrt(2)"),
        ("factor", "2 - 2*x^4", "2*(1 - x)*(1 + x)*(x^2 + 1)"),
        ("expand", "(x - y)^2", "x^2 - 2*x*y + y^2"),
        ("differentiate", "t^n*sin(x)", "t^n*cos(x)"),
        ("factor", "x*2^x + 2^x", "2^x*(x + 1)"),
        ("integrate", "a", "a*x"),
        ("integrate", "sin(x)*cos(x)", "7 - cos(x)^2/2"),
    ],
)
def test_a_true_result_is_cross_checked(checks: Checks, operation: str, expression: str, result: str) -> None:
    record = checks.cas(operation, expression, result)
    assert (record["status"], record["trust"], record["networkAccess"]) == ("passed", "cross-checked", "none")
    assert record["opinions"] == {"maxima": "equal", "sympy": "equal"}


@pytest.mark.parametrize(
    ("operation", "expression", "result", "opinion"),
    [
        ("simplify", "sqrt(x^2)", "abs(x)", "different"),
        ("simplify", "log(x*y)", "log(x) + log(y)", "different"),
        ("simplify", "1/3", "0." + "3" * 60, "different"),
        ("simplify", f"{ZERO}/{ZERO}", "1", "undefined"),
        ("simplify", "tan(pi/2)", "tan(pi/2)", "undefined"),
        ("factor", "x^2 - 1", "1*(x^2 - 1)", "wrong-form"),
        ("factor", "x^4 - 1", "(x^2 - 1)*(x^2 + 1)", "wrong-form"),
        ("factor", "x^2 - 1", "x^2 - sin(y)^2 - cos(y)^2", "wrong-form"),
        ("factor", "6", "2^(log(6)/log(2))", "wrong-form"),
        ("factor", "6*x", "x*2^(1 + log(3)/log(2))", "wrong-form"),
        ("expand", "x*(x + x)", "x*(x + x)", "wrong-form"),
        ("expand", "(2*x*y)^2", "(2*x*y)^2", "wrong-form"),
        ("expand", "(x + 1)^2", "x*(x + 2) + 1", "wrong-form"),
        ("expand", "(x + 1)^2", "sqrt(x + 1)^4", "wrong-form"),
        ("differentiate", "x^2", "2*x + 1", "different"),
        ("integrate", "x^n", "x^(n + 1)/(n + 1)", "undecided"),
    ],
)
def test_a_result_that_is_wrong_in_any_way_fails(
    checks: Checks, operation: str, expression: str, result: str, opinion: str
) -> None:
    record = checks.cas(operation, expression, result, "--fail-on-unverified", code=1)
    assert (record["status"], record["trust"], record["opinions"]["sympy"]) == (
        "failed",
        "unverified",
        opinion,
    )


@pytest.mark.parametrize(
    ("text", "column"), [("x)*0+(0", 2), ("system(true)", 1), ("__import__", 1), ("x$ quit()", 2)]
)
@pytest.mark.parametrize("flag", ["--expression", "--result", "--variable"])
def test_text_is_never_code(checks: Checks, flag: str, text: str, column: int) -> None:
    words = {"--operation": "simplify", "--expression": "x", "--result": "x", flag: text}
    refused = checks.run("cas", "check", *(word for pair in words.items() for word in pair), code=2)
    assert f"column {column}" in refused.stderr


def test_a_check_never_guesses_its_variable(checks: Checks) -> None:
    record = checks.cas("differentiate", "t^2", "2*t")
    assert (record["trust"], record["variable"]) == ("unverified", "x")
    assert "pass --variable" in record["warnings"][0]
    assert checks.cas("differentiate", "t^2", "2*t", "--variable", "t")["trust"] == "cross-checked"


def test_a_name_that_looks_like_a_constant_gets_a_warning(checks: Checks) -> None:
    [warning] = checks.cas("simplify", "e + e", "2*e")["warnings"]
    assert warning.startswith("`e` is read as a variable")


def test_a_question_from_maxima_ends_the_check(checks: Checks) -> None:
    # Differentiating never makes it ask, so the wrapper has it integrate instead.
    wrapper = checks.program(
        "asks", "sed 's/ diff(/ integrate(/; s/(diff(/(integrate(/' | maxima-sage \"$@\""
    )
    record = checks.cas("differentiate", "x^n", "n*x^(n - 1)", "--maxima-command", wrapper)
    assert (record["status"], record["trust"]) == ("error", "unverified")
    assert "Is n equal to -1?" in record["message"]


@pytest.mark.parametrize(
    ("request_text", "result"),
    [
        ("symbolic simplify sin(x)^2 + cos(x)^2", "1"),
        ("symbolic factor 2*x^2 - 2", "2*(x - 1)*(x + 1)"),
        ("symbolic expand (a + 1)^2", "a^2 + 2*a + 1"),
        ("symbolic differentiate x*t^2 with respect to t", "2*x*t"),
        ("symbolic integrate x*exp(x)", "(x - 1)*exp(x)"),
    ],
)
def test_ask_computes_and_cross_checks(checks: Checks, request_text: str, result: str) -> None:
    record = checks.json("ask", request_text)
    assert (record["result"], record["trust"], record["networkAccess"]) == (result, "cross-checked", "none")


def test_one_engine_alone_computes_but_never_cross_checks(checks: Checks) -> None:
    alone = ("--maxima-command", "/absent/maxima")
    assert checks.json("ask", "symbolic factor 12", *alone)["trust"] == "exact-computed"
    record = checks.cas("simplify", "x", "x", *alone)
    assert (record["status"], record["trust"], record["networkAccess"]) == (
        "solver-unavailable",
        "unverified",
        "unknown",
    )


def test_ask_gives_no_label_without_a_plain_result(checks: Checks) -> None:
    record = checks.json("ask", "symbolic integrate x^n")
    assert (record["result"], record["trust"]) == (None, "unverified")
    assert "differentiate or integrate" in checks.run("ask", "is 7 prime?", code=2).stderr
