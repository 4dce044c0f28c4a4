"""The chain shows what was done to it, and survives crashes, a full disk and archiving."""

import json
import random
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import User, ok
from receipts import edited, ledger, lines, listed, problems, run_id, statement

Lines = list[str]


def fill(user: User, count: int) -> Lines:
    user.sh(f"for n in $(seq {count}); do th run -- echo $n; done")
    return lines(user)


def failing(line: str) -> str:
    return edited(line, lambda record: record["execution"].update(status="failed"))


TAMPERING: dict[str, tuple[Callable[[Lines, Lines], Lines], str, int]] = {
    "edited": (lambda own, _: [*own[:2], failing(own[2]), *own[3:]], "edited", 3),
    "last edited": (lambda own, _: [*own[:4], failing(own[4]).strip()], "edited", 5),
    "key id edited": (
        lambda own, _: [own[0], own[1].replace('keyid":"', 'keyid":"0'), *own[2:]],
        "edited",
        2,
    ),
    "cut inside": (lambda own, _: [own[0], own[1][:500] + "\n", *own[2:]], "malformed", 2),
    "removed": (lambda own, _: own[:1] + own[3:], "removed", 2),
    "first removed": (lambda own, _: own[1:], "removed", 1),
    "all but one removed": (lambda own, _: own[4:], "removed", 1),
    "swapped": (lambda own, _: [own[0], own[2], own[1], *own[3:]], "reordered", 2),
    "first swapped": (lambda own, _: [own[1], own[0], *own[2:]], "reordered", 1),
    "moved late": (lambda own, _: [own[0], *own[2:], own[1]], "reordered", 5),
    "repeated": (lambda own, _: [*own[:3], own[2], *own[3:]], "reordered", 4),
    "foreign": (lambda own, other: [*own[:3], other[0], *own[3:]], "foreign", 4),
}


@pytest.mark.parametrize("case", TAMPERING)
def test_tampering_is_found_and_named(ordinary: User, root: User, case: str) -> None:
    change, kind, line = TAMPERING[case]
    ledger(ordinary).write_text("".join(change(fill(ordinary, 5), fill(root, 1))))
    assert [(each["kind"], each["place"]) for each in problems(ordinary)] == [
        (kind, f"{ledger(ordinary)}:{line}")
    ]


def test_an_entry_from_another_ledger_of_the_same_key_is_found(ordinary: User) -> None:
    other = fill(ordinary, 3)
    ledger(ordinary).unlink()
    own = fill(ordinary, 3)
    ledger(ordinary).write_text(own[0] + other[1] + own[2])
    assert run_id(other[1]) in [problem["runId"] for problem in problems(ordinary)]


def test_receipts_are_still_found_in_a_ledger_that_was_edited(ordinary: User) -> None:
    own = fill(ordinary, 5)
    ledger(ordinary).write_text("".join([own[0], "\n", *own[2:]]))
    for line in [own[0], *own[2:], fill(ordinary, 1)[-1]]:
        assert ok(ordinary.th("show", "--envelope", run_id(line))) == line
    assert ordinary.th("show", run_id(own[1])).returncode == 1


def test_only_a_kept_head_shows_a_cut_tail(ordinary: User) -> None:
    fill(ordinary, 3)
    page = ok(ordinary.th("verify"))
    assert "cannot show that its tail was cut" in page
    head, own = page.split()[-1], fill(ordinary, 1)
    assert not problems(ordinary, "--head", head)
    ledger(ordinary).write_text("".join(own[:2]))
    assert not problems(ordinary)
    assert [problem["kind"] for problem in problems(ordinary, "--head", head)] == ["removed"]


def test_a_torn_last_line_is_reported_and_recovered(ordinary: User) -> None:
    own = fill(ordinary, 2)
    for torn in (own[1][:1], own[1][:2000], own[1][:-2], own[1][:100] + "\0" * 4000):
        ledger(ordinary).write_text(own[0] + torn)
        assert "torn" in ok(ordinary.th("verify"))
        assert statement(fill(ordinary, 1)[1])["predicate"]["ledger"]["tornBytes"] == len(torn)
        assert "recovered" in ok(ordinary.th("verify"))
    ledger(ordinary).write_text("".join(own).strip())
    assert fill(ordinary, 1)[:2] == own
    assert not problems(ordinary)


def test_log_filters_and_pages(ordinary: User) -> None:
    ordinary.sh("""th run -- echo Needle; ! th run -- false; ! th run -- no-such-command
        th sandbox-status --write; cd "$OUTSIDE"; th run -- true""")
    ids = [run_id(line) for line in lines(ordinary)]
    for flags, expected in {
        "": [4, 3, 2, 1, 0],
        "-n 2": [4, 3],
        f"--before {ids[3]} -n 2": [2, 1],
        "--status failed,refused": [2, 1],
        "--network unknown": [2],
        "--kind status": [3],
        "--grep needle": [0],
        f"--workspace {ordinary.outside}": [4],
        "--since 1h --until 2100-01-01": [4, 3, 2, 1, 0],
        "--until 1h": [],
    }.items():
        assert [entry["runId"] for entry in listed(ordinary, *flags.split())] == [ids[n] for n in expected], (
            flags
        )
    assert ordinary.th("log", "--since", "yesterday").returncode == 2


def test_archives_keep_the_chain_checkable(ordinary: User) -> None:
    own = fill(ordinary, 5)
    ordinary.sh(
        "th log archive 1.jsonl --keep 3; th run -- true; th log archive 2.jsonl --keep 3; th run -- true"
    )
    assert (ordinary.workspace / "1.jsonl").read_text() == "".join(own[:2])
    assert "archived" in ok(ordinary.th("verify", "--require-sandbox"))
    assert "archived" not in ok(ordinary.th("verify", "1.jsonl", "2.jsonl", ledger(ordinary)))
    for line in lines(ordinary):
        assert ok(ordinary.th("show", "--envelope", run_id(line))) == line
    assert ordinary.th("show", run_id(own[0])).returncode == 1
    assert ordinary.th("log", "archive", "1.jsonl").returncode == 2

    ordinary.write("cut.jsonl", own[2])
    assert problems(ordinary, "1.jsonl", "cut.jsonl", ledger(ordinary))
    ledger(ordinary).write_text("".join(lines(ordinary)[1:]))
    assert [problem["kind"] for problem in problems(ordinary)] == ["removed"]
    assert ordinary.th("log", "archive", "3.jsonl").returncode == 1


def test_archiving_beside_writers_loses_nothing(ordinary: User) -> None:
    fill(ordinary, 1)
    ordinary.sh("""for _ in 1 2 3 4; do (for _ in $(seq 25); do th run -- true; done) & done
        for n in $(seq 8); do th log archive $n.jsonl; done; wait""")
    files = [*(f"{number}.jsonl" for number in range(1, 9)), str(ledger(ordinary))]
    report = json.loads(ok(ordinary.th("verify", "--json", *files)))
    assert (sum(file["networkNone"] for file in report["files"]), report["notes"]) == (101, [])


def test_a_thousand_kills_among_sixteen_writers_lose_no_reported_run(root: User) -> None:
    def writer(number: int) -> list[str]:
        chance, passed, kills, attempt, window = random.Random(number), [], 0, 0, 0.02
        while kills < 63 or len(passed) < 7:
            mark, attempt = f"{number}-{attempt}", attempt + 1
            run = subprocess.Popen(
                [root.binary, "run", "--", "true", mark],
                cwd=root.workspace,
                env=root.env,
                stdin=subprocess.DEVNULL,
            )
            time.sleep(chance.uniform(0, window))
            run.kill()
            assert run.wait() in (0, -signal.SIGKILL)
            passed += [mark] * (run.returncode == 0)
            kills += run.returncode != 0
            # Keeps the kills spread over the whole of a run, however busy the machine is.
            window *= 0.8 if run.returncode == 0 else 1.1
        return passed

    with ThreadPoolExecutor(16) as pool:
        reported = {f"true {mark}" for passed in pool.map(writer, range(16)) for mark in passed}
    assert len(reported) > 100
    assert reported <= {entry["summary"] for entry in listed(root, "--all")}
    assert not problems(root)


def test_a_full_disk_loses_no_reported_run(root: User) -> None:
    script = """mkdir "$TH_STATE_DIR"; mount -t tmpfs -o size=400k,mode=700 full "$TH_STATE_DIR"
        th run -- true && echo passed
        mkfifo started filled
        th run -- sh -c 'echo > started; cat filled' 2> during.txt & job=$!
        cat started > /dev/null; cat /dev/zero > "$TH_STATE_DIR/filler" 2> /dev/null; : > filled
        wait $job; echo "during: $?"
        th run -- touch ran 2> before.txt; echo "before: $?"
        rm "$TH_STATE_DIR/filler"
        for _ in 1 2 3 4; do (while th run -- true 2> /dev/null; do echo passed; done) & done; wait
        th verify --json > report.json"""
    printed = ok(root.call("unshare", "--mount", "bash", "-c", script))
    assert "during: 125\nbefore: 125\n" in printed
    assert "NOT stored" in (root.workspace / "during.txt").read_text()
    assert "Free some space" in (root.workspace / "before.txt").read_text()
    assert not (root.workspace / "ran").exists()
    report = json.loads((root.workspace / "report.json").read_text())
    assert (report["files"][0]["accepted"], report["notes"]) == (printed.count("passed"), [])
