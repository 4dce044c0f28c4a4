"""Each path at its usual size, ten times that, and ten times again, where fixed costs hide nothing."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import clients
import inputs
from bench import SHORT_PATH, Bench, row
from bench_claims import make_claims
from bench_jobs import TRUE, zeros
from measure import Call, Command, interleaved

# Takes the size, a folder for the inputs, and a stack that is left once the timing is over.
Maker = Callable[[Bench, int, Path, ExitStack], Call]


def grows(name: str, what: str, usual: int, rounds: int = 5) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        @row(f"growth/{name}")
        def _(bench: Bench) -> None:
            calls = {}
            with ExitStack() as stack:
                for size in (max(step + 1, bench.size(usual * 10**step)) for step in range(3)):
                    # Beside the workspace, and short, since a variable holds only 128 KiB.
                    (folder := bench.scratch / str(size)).mkdir()
                    calls[f"{size:,}"] = make(bench, size, folder, stack)
                timings = interleaved(bench.rounds(rounds), calls)
            bench.tables.growth(bench.row, what, bench.who, timings)

        return make

    return register


def folders(top: Path, count: int) -> list[Path]:
    made = [top / str(number) for number in range(count)]
    for folder in made:
        folder.mkdir()
    return made


# Root can have 240 grants, and each folder on PATH is one.
@grows("grants", "`--ro` folders", 2)
def grants(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "run", *(f"--ro={folder}" for folder in folders(top, size)), *TRUE)


@grows("hidden", "`--hide` folders", 10)
def hidden(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "run", f"--ro={top}", *(f"--hide={path}" for path in folders(top, size)), *TRUE)


@grows("path", "Folders on `PATH`", 2)
def path(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    entries = [*map(str, folders(top, size)), SHORT_PATH]
    return Command(bench.th, "run", "true", env={"PATH": os.pathsep.join(entries)})


@grows("variables", "Variables passed with `-e`", 50)
def variables(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    env = {f"VARIABLE_{number}": "a value" for number in range(size)}
    return Command(bench.th, "run", *(f"--env={name}" for name in env), *TRUE, env=env)


@grows("arguments", "Arguments", 100)
def arguments(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "run", "--", *TRUE, *(f"src/{number}.c" for number in range(size)))


@grows("gate", "Arguments of `code_run`", 100)
def gate(bench: Bench, size: int, _top: Path, stack: ExitStack) -> Call:
    return stack.enter_context(clients.mcp(bench)).code_run([*TRUE, *(f"src/{n}.c" for n in range(size))])


@grows("files", "Files of 1 KB supplied to `code_run`", 20)
def files(bench: Bench, size: int, _top: Path, stack: ExitStack) -> Call:
    supplied = {f"src/{number // 20}/{number}.py": "#" * 1024 for number in range(size)}
    return stack.enter_context(clients.mcp(bench)).code_run(TRUE, files=supplied)


@grows("stdin", "KB of stdin", 1000)
def stdin(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    (top / "stdin").write_bytes(bytes(size << 10))
    return Command(bench.th, "run", "wc", "-l", stdin=top / "stdin")


@grows("output", "KB of output", 1000)
def output(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "run", *zeros(size << 10))


@grows("batch", "Lines of a batch", 5, rounds=3)
def batch(bench: Bench, size: int, _top: Path, stack: ExitStack) -> Call:
    return stack.enter_context(clients.batch(bench, [{"command": TRUE}] * size))


@grows("ledger", "Receipts that `th verify` reads", 100, rounds=3)
def ledger(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "verify", env=inputs.ledger(bench, size).env)


@grows("claims", "Claims that `th workspace release-audit` reads", 3)
def claims(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    return Command(bench.th, "workspace", "release-audit", f"--workspace={make_claims(bench, top, size)}")


@grows("artifacts", "`--artifact` files that the job makes", 10)
def artifacts(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    made = [str(top / str(number)) for number in range(size)]
    script = 'for file; do echo $RANDOM > "$file"; done'
    flags = (f"--artifact={file}" for file in made)
    return Command(bench.th, "run", f"--workspace={top}", *flags, "bash", "-c", script, "-", *made)


@grows("inputs", "Files in an `--input` folder", 100)
def hashed(bench: Bench, size: int, top: Path, _: ExitStack) -> Call:
    return Command(
        bench.th, "run", f"--workspace={top}", f"--input={inputs.grow_tree(top / 'in', size)}", *TRUE
    )


@grows("scratch", "Files made under `--scratch`", 100)
def scratch(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    # The list of changes goes to stderr.
    script = f"\"$0\" run --scratch sh -c 'seq {size} | xargs touch' 2>&1"
    return Command("sh", "-c", script, bench.th)


@grows("smt", "Queries in an SMT file", 10, rounds=3)
def smt(bench: Bench, size: int, _top: Path, _: ExitStack) -> Call:
    queries = (f"(push 1)(assert (> x {number}))(check-sat)(pop 1)\n" for number in range(size))
    Path(f"{size}.smt2").write_text("(set-logic QF_LIA)(declare-const x Int)\n" + "".join(queries))
    return Command(bench.th, "smt", "check", f"{size}.smt2", "--expect=sat")
