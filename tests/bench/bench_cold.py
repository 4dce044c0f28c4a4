"""A cold `th run`: every layer, every probe, the signature and the ledger."""

from measure import Bench, bubblewrap, compare, runner


def run(bench: Bench) -> None:
    calls = {
        "no sandbox": runner(["/bin/true"]),
        "th run": runner([bench.th, "run", "--", "/bin/true"]),
        "bubblewrap": runner(bubblewrap("/bin/true")),
    }
    compare("Cold start, /bin/true, back to back", bench.count(1000), calls)
    compare("Cold start, /bin/true, 10 ms apart", bench.count(300), calls, pause=0.01)
