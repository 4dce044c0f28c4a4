"""`th batch`."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

from agents import Json, answers, descendants, is_alive, jsonl, runs
from harness import User, ok, wait_until
from receipts import lines, problems, statement


def shell(script: str, **more: object) -> Json:
    return {"command": ["sh", "-c", script]} | more


def texts(output: str) -> list[str]:
    return [answer["record"]["stdout"]["text"] for answer in answers(output)]


def test_each_job_has_its_files_and_nothing_of_the_others(user: User) -> None:
    user.write("mine.txt", "")
    script = f"""sleep 0.05; find . -type f; cat; echo "$N"
        ls "$HOME" {user.workspace} 2>/dev/null | grep -c mine; touch left "$HOME/mine" """
    jobs = [
        shell(script, id=f"job{n}", files={f"d/{n}.txt": "x"}, stdin=f"in{n}\n", env={"N": str(n)})
        for n in range(8)
    ]
    done = user.th("batch", "-j4", input=jsonl(*jobs))
    assert texts(ok(done)) == [f"./d/{n}.txt\nin{n}\n{n}\n0\n" for n in range(8)]
    assert [answer["id"] for answer in answers(done.stdout)] == [job["id"] for job in jobs]
    assert "8 jobs" in done.stderr and "passed: 8" in done.stderr
    assert len(lines(user)) == 8 and problems(user, "--require-sandbox") == []


def test_a_bad_line_gets_an_error_and_the_rest_go_on(ordinary: User) -> None:
    bad = {
        "{oops": "not valid JSON",
        "[1]": "not a JSON object",
        '{"id": "a"}': "missing field `command`",
        '{"id": "a", "command": []}': "empty",
        '{"id": "a", "command": "ls -l"}': "command",
        '{"id": "a", "command": ["true"], "timeout": 1}': "timeoutMs",
        '{"id": "a", "command": ["true"], "timeoutMs": 9000}': "5000",
        '{"id": "a", "command": ["true"], "files": {"../x": ""}}': "leaves the working folder",
        '{"id": "a", "command": ["true"], "files": {"/tmp/x": ""}}': "leaves the working folder",
        '{"id": "a", "command": ["true"], "env": {"A=B": ""}}': "not a variable's name",
        '{"id": [], "command": ["true"]}': "`id` must be",
        json.dumps({"id": "a", "command": ["true"], "stdin": "x" * (17 << 20)}): "16 MiB",
        json.dumps({"id": "a", "command": ["true", "x" * (9 << 20)]}): "8 MiB",
    }
    done = ordinary.th("batch", "-t", "5s", input="\n".join(bad) + "\n" + jsonl(shell("echo last")))
    *errors, last = answers(done.stdout)
    for number, (error, (line, cause)) in enumerate(zip(errors, bad.items(), strict=True), 1):
        assert cause in error["error"] and (error["id"], error["line"]) == (
            "a" if '"a"' in line[:12] else None,
            number,
        )
    assert (last["id"], last["record"]["stdout"]["text"], done.returncode) == (len(bad) + 1, "last\n", 1)


def test_a_file_as_people_save_it_gives_the_same_answers(ordinary: User) -> None:
    clean = jsonl(shell("echo é"), shell("echo b"))
    file = ordinary.workspace / "jobs.jsonl"
    for saved in [
        "\ufeff" + clean,
        clean.replace("\n", "\r\n"),
        "\n" + clean.replace("\n", "\n \n"),
        clean.strip(),
    ]:
        file.write_bytes(saved.encode())
        assert texts(ok(ordinary.th("batch", file))) == ["é\n", "b\n"]
    file.write_bytes(clean.encode("utf-16"))
    done = ordinary.th("batch", file)
    assert done.returncode == 2 and "UTF-16" in done.stderr


def test_limits_and_the_gate_apply_to_each_job(ordinary: User) -> None:
    policy = ordinary.write("p.toml", 'allow-executable = ["sleep", "seq", "false"]\n')
    jobs = [
        {"command": ["sleep", "9"], "timeoutMs": 50},
        {"command": ["seq", "9999"], "maxOutputBytes": 10},
        {"command": ["false"]},
        shell("true"),
    ]
    done = ordinary.th("batch", "-p", policy, input=jsonl(*jobs))
    records = [answer["record"] for answer in answers(done.stdout)]
    assert [record["execution"]["status"] for record in records] == [
        "timed-out",
        "passed",
        "failed",
        "refused",
    ]
    assert records[1]["stdout"]["truncated"] and records[1]["stdout"]["byteLength"] == 48888
    assert done.returncode == 1
    assert ordinary.th("batch", input=jsonl(jobs[2])).returncode == 0
    assert ordinary.th("batch", "--fail-on-nonzero", input=jsonl(jobs[2])).returncode == 1


def test_a_supplied_file_cannot_stand_in_for_an_allowed_command(ordinary: User) -> None:
    policy = ordinary.write("p.toml", 'allow-executable = ["nice", "seq"]')
    fake = {"files": {"seq": "#!/bin/sh\necho fake"}, "env": {"PATH": "/tmp/job:/usr/bin"}}
    jobs = jsonl(*({"command": command} | fake for command in (["nice", "seq", "1"], ["./seq"])))
    assert texts(ok(ordinary.th("batch", input=jobs))) == ["fake\n"] * 2
    assert "refused: 2" in ordinary.th("batch", "-p", policy, input=jobs).stderr


def test_it_answers_each_line_as_it_comes_and_ends_with_its_caller(user: User) -> None:
    with user.start(user.binary, "batch", "-j2", "--envelope", stdin=subprocess.PIPE, bufsize=1) as process:
        assert process.stdin and process.stdout
        process.stdin.write(jsonl({"command": ["sleep", "100"]}))
        for number in range(3):
            process.stdin.write(jsonl(shell(f"echo {number}")))
            answer = json.loads(process.stdout.readline())
            assert answer["record"]["stdout"]["text"] == f"{number}\n"
            assert answer["receipt"] + "\n" == lines(user)[-1]
        wait_until(lambda: runs(process.pid, "sleep"))
        started = descendants(process.pid)
        process.stdout.close()
        assert process.wait(30) == 2
        wait_until(lambda: not any(map(is_alive, started)), 30)


def test_a_terminal_gets_a_progress_bar(ordinary: User) -> None:
    file = ordinary.write("jobs.jsonl", jsonl(*[shell("sleep 0.1")] * 3))
    master, terminal = pty.openpty()
    ordinary.start(
        ordinary.binary, "batch", "-j1", file, stderr=terminal, env={"TERM": "xterm"}
    ).communicate()
    os.close(terminal)
    shown = b""
    # A read can be short. EIO follows the last byte.
    with open(master, "rb", buffering=0) as screen, suppress(OSError):
        while part := screen.read(1 << 16):
            shown += part
    assert b"1/3 jobs" in shown and b"passed: 3" in shown


def run_into(user: User, output: Path, *args: str | Path) -> subprocess.Popen[str]:
    with output.open("a") as file:
        os.chown(output, user.account.pw_uid, user.account.pw_gid)
        return user.start(user.binary, "batch", "-j2", *args, stdout=file, stderr=subprocess.DEVNULL)


def recorded_ids(user: User) -> list[int]:
    return sorted(statement(line)["predicate"]["id"] for line in lines(user))


def test_after_kills_resume_loses_no_job_and_repeats_none(user: User) -> None:
    count, output = 600, user.outside / "answers.jsonl"
    file = user.write("jobs.jsonl", "oops\n" + jsonl(*({"id": n, "command": ["true"]} for n in range(count))))
    for reached in (100, 200, 300, 400):
        process = run_into(user, output, file, "--resume")
        wait_until(lambda: output.read_bytes().count(b"\n") >= reached)  # noqa: B023
        process.kill()
        process.wait()
    assert run_into(user, output, file, "--resume").wait() == 1
    assert [answer["id"] for answer in answers(output.read_text())] == [None, *range(count)]
    assert recorded_ids(user) == list(range(count)) and problems(user, "--require-sandbox") == []


def test_resume_mends_a_kill_at_each_point_of_an_answer(ordinary: User) -> None:
    file, output = (
        ordinary.write("jobs.jsonl", jsonl(shell("echo a"), shell("echo b"))),
        ordinary.outside / "out",
    )
    whole = ok(ordinary.th("batch", "-j1", file))
    [journal] = (ordinary.state / "batches").iterdir()
    before_last_note = "".join(journal.read_text().splitlines(keepends=True)[:-1])
    for written in (whole.index("\n") + 1, len(whole) - 100, len(whole)):
        journal.write_text(before_last_note)
        output.write_text(whole[:written])
        assert run_into(ordinary, output, file, "--resume").wait() == 0
        assert answers(output.read_text()) == answers(whole)
    assert recorded_ids(ordinary) == [1, 2]


def test_resume_follows_an_edited_file_and_a_plain_run_starts_anew(ordinary: User) -> None:
    first, second = shell("echo a", id=1), shell("echo b", id=2)
    file = ordinary.write("jobs.jsonl", jsonl(first, first))
    ok(ordinary.th("batch", file))
    ordinary.write(file, jsonl(second, first, first, first))
    assert texts(ok(ordinary.th("batch", file, "--resume"))) == ["b\n", "a\n"]
    assert len(texts(ok(ordinary.th("batch", file)))) == 4


def test_a_running_batch_is_not_resumed(ordinary: User) -> None:
    file = ordinary.write("jobs.jsonl", jsonl({"command": ["sleep", "100"]}))
    with ordinary.start(ordinary.binary, "batch", file) as process:
        wait_until(lambda: runs(process.pid, "sleep"))
        done = ordinary.th("batch", file, "--resume")
        process.kill()
    assert done.returncode == 2 and "still running" in done.stderr


def test_a_job_that_ends_just_past_its_cpu_time_has_not_passed(user: User) -> None:
    spin = "import os, time\nwhile time.process_time() < 0.103: pass\nos._exit(0)"
    job = {"command": ["/usr/bin/python3", "-S", "-c", spin], "cpuTimeMs": 100}
    done = user.th("batch", "-j1", input=jsonl(*[job] * 10))
    assert {answer["record"]["execution"]["status"] for answer in answers(done.stdout)} == {"cpu-limit"}


def test_files_that_do_not_fit_in_memory_name_the_limit(user: User) -> None:
    job = {"command": ["true"], "files": {"f": "x" * (15 << 20)}, "memoryBytes": 8 << 20}
    (answer,) = answers(user.th("batch", input=jsonl(job)).stdout)
    assert "--memory" in answer["record"]["execution"]["reason"]


def test_supplied_files_count_once_against_memory(user: User) -> None:
    files = {"empty": "", "big": "x" * (12 << 20), "run": "#!/bin/sh\nwc -c empty big | tr -s ' '"}
    job = {"command": ["./run"], "files": files, "memoryBytes": 20 << 20}
    (answer,) = answers(ok(user.th("batch", input=jsonl(job))))
    assert answer["record"]["stdout"]["text"] == " 0 empty\n12582912 big\n12582912 total\n"
    assert answer["record"]["execution"]["status"] == "passed"


def test_files_past_the_callers_size_limit_refuse_their_job_alone(ordinary: User) -> None:
    jobs = jsonl(shell("true", files={"large": "x" * (2 << 20)}), shell("cat small", files={"small": "y"}))
    done = ordinary.call("bash", "-c", "ulimit -f 1024; th batch", input=jobs)
    refused, passed = (answer["record"] for answer in answers(done.stdout))
    assert "ulimit -f" in refused["execution"]["reason"]
    assert passed["stdout"]["text"] == "y"
