"""A full ledger beside an almost empty one, on the command line and in `th web`."""

import os
import time

import clients
import inputs
from bench import Bench, row
from measure import Call, Command, Timing, peak_kib


@row("ledger/read")
def read(bench: Bench) -> None:
    # The small one holds a page of `th log`.
    ledgers = (inputs.full_ledger(bench), inputs.ledger(bench, 20))
    for words in ("show ID", "log"):
        full, small = (
            Command(bench.th, *words.replace("ID", ledger.middle_id).split(), env=ledger.env)
            for ledger in ledgers
        )
        bench.compare(200, {f"`th {words}`, {ledgers[0].count:,} receipts": full, "20 receipts": small})


@row("ledger/scan")
def scan(bench: Bench) -> None:
    ledger = inputs.full_ledger(bench)
    for words in ("verify --require-sandbox", "log --grep ID"):
        call = Command(bench.th, *words.replace("ID", ledger.middle_id).split(), env=ledger.env)
        bench.once(f"`th {words}`, {ledger.count:,} receipts", call)


@row("web/empty")
def web_empty(bench: Bench) -> None:
    with clients.web(bench) as web:
        paths = ("/api/runs", "/api/claims", "/api/status", "/api/host")
        bench.alone(50, {f"`GET {path}`": web.get(path) for path in paths})


def pages(web: clients.Web, run_id: str) -> dict[str, Call]:
    if [found["runId"] for found in web.ask(f"/api/runs?q={run_id}")["receipts"]] != [run_id]:
        raise RuntimeError(f"a search did not find {run_id}")
    paths = {
        "The list": "/api/runs",
        "A page in the middle": f"/api/runs?before={run_id}",
        "A search, one match": f"/api/runs?q={run_id}",
        "A search, all match": "/api/runs?q=true",
        "A search, no match": "/api/runs?q=absent",
        "A filter, no match": "/api/runs?network=unknown",
        "One run": f"/api/runs/{run_id}",
    }
    return {name: web.get(path) for name, path in paths.items()}


@row("web/full")
def web_full(bench: Bench) -> None:
    ledger = inputs.full_ledger(bench)
    os.environ.update(ledger.env)
    start = time.perf_counter()
    with clients.web(bench) as web:

        def reached(what: str) -> None:
            name = f"From the start until {what}, {ledger.count:,} receipts"
            bench.report(Timing(name, [time.perf_counter() - start], peak_kib(web.pid)))

        if not all(receipt["verified"] for receipt in web.ask("/api/runs")["receipts"]):
            raise RuntimeError("a receipt did not verify")
        reached("the first list")
        while web.ask("/api/runs?limit=1")["indexing"]:
            time.sleep(0.05)
        reached("all can be searched")
        while web.ask("/api/runs?network=unknown")["next"]:
            time.sleep(0.25)
        reached("every signature was tried")
        bench.alone(40, pages(web, ledger.middle_id))
