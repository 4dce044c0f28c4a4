"""Times `th` beside bubblewrap or the bare tool, and prints Markdown tables."""

import argparse
import importlib
import os
import pwd
import shutil
import sys
import tempfile
import time
from pathlib import Path

from bench import CHECKOUT, ROWS, Bench
from table import Tables

ORDINARY_USER = "th-test"


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/bench", description=__doc__)
    add = parser.add_argument
    add(
        "names", nargs="*", help="a row, as cold/empty, or either half of a name, as mcp or 1gb; default: all"
    )
    add("--list", action="store_true", help="print the rows' names")
    add("--as", dest="who", choices=["root", "user"], help="default: both when started as root")
    add("--th", type=Path, default=CHECKOUT / "target/release/th")
    add("--scale", type=float, default=1, help="multiply the sizes, and below 1 the rounds too")
    add("--rounds", type=float, default=1, metavar="FACTOR", help="multiply the rounds, for steadier figures")
    return parser


def selected(names: list[str]) -> list[str]:
    found = {name: [row for row in ROWS if name in (row, *row.split("/"))] for name in names}
    if unknown := [name for name, rows in found.items() if not rows]:
        raise ValueError(f"no row is named {unknown[0]}. --list prints them")
    return list(dict.fromkeys(row for rows in found.values() for row in rows)) or list(ROWS)


def accounts(who: str | None) -> list[pwd.struct_passwd]:
    if os.getuid():
        if who == "root":
            raise ValueError("--as root needs root")
        return [pwd.getpwuid(os.getuid())]
    names = {"user": ORDINARY_USER, "root": "root"}
    try:
        return [pwd.getpwnam(name) for kind, name in names.items() if who in (None, kind)]
    except KeyError:
        raise ValueError(f"there is no user {ORDINARY_USER}. tests/setup creates it") from None


def main() -> None:
    for module in ("jobs", "work", "engines", "ledger", "claims", "growth"):
        importlib.import_module(f"bench_{module}")
    parser = arguments()
    args = parser.parse_args()
    try:
        rows, users = selected(args.names), accounts(args.who)
    except ValueError as error:
        parser.error(str(error))
    if args.list:
        return print(*rows, sep="\n")
    if not args.th.is_file():
        parser.error(f"{args.th} is missing. Run cargo build --release, or give --th")
    if os.getuid() == 0:
        os.setgroups([])

    start, tables, benches = time.monotonic(), Tables(), []
    # Not under /tmp, which a job has its own of.
    with tempfile.TemporaryDirectory(prefix="th-bench-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        th = Path(shutil.copy(args.th, f"{folder}/th"))
        for account in users:
            (top := Path(folder, str(account.pw_uid))).mkdir()
            os.chown(top, account.pw_uid, account.pw_gid)
            benches.append(Bench(th, account, top, tables, args.scale, args.rounds))
        for row in rows:
            for bench in benches:
                bench.run(row)
    print(f"\nThat took {time.monotonic() - start:.0f} s.", file=sys.stderr)


main()
