"""The page of `th web`, in real Chromium."""

import json
import re
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from browser import chromium
from checks import Checks
from harness import User, ok
from playwright.sync_api import Browser, Page, expect
from receipts import edited, ledger, lines, run_id
from web import ALGEBRA, Server, batch, serving

HOSTILE = "<img src=x onerror=alert(1)></pre>\x1b[31m\u202e"
AS_TEXT = r"<img src=x onerror=alert(1)></pre>\u{1b}[31m\u{202e}"
# Chromium on Linux has no Bluetooth for the header to turn off.
NO_BLUETOOTH = "warning: Error with Permissions-Policy header: Unrecognized feature: 'bluetooth'."
VIEWS = ("Runs", "Claims", "Checks", "Engines", "Activity")


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def server(ordinary: User) -> Iterator[Server]:
    with serving(ordinary) as started:
        yield started


def watched(browser: Browser, server: Server) -> Iterator[Page]:
    """Chromium reports a CSP violation as a console error."""
    troubles: list[str] = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("console", lambda message: troubles.append(f"{message.type}: {message.text}"))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("request", lambda sent: server.origin in sent.url or troubles.append(sent.url))
        page.goto(server.link)
        yield page
    assert set(troubles) <= {NO_BLUETOOTH}


@pytest.fixture
def page(browser: Browser, server: Server) -> Iterator[Page]:
    yield from watched(browser, server)


@pytest.fixture
def lean_page(browser: Browser, checks: Checks) -> Iterator[Page]:
    with serving(checks.user) as server:
        yield from watched(browser, server)


def go(page: Page, view: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(view)


def press(page: Page, button: str) -> None:
    page.get_by_role("button", name=button, exact=True).click()


def downloaded(page: Page, button: str) -> str:
    with page.expect_download() as download:
        press(page, button)
    return Path(download.value.path()).read_text()


def copied(page: Page, button: str) -> str:
    press(page, button)
    expect(page.locator("#toast")).to_have_text("Copied")
    return str(page.evaluate("navigator.clipboard.readText()"))


def test_runs_arrive_live_and_are_found_and_opened_by_keyboard(page: Page, server: Server) -> None:
    main, rows = page.locator("main"), page.locator(".runs tbody tr")
    expect(main).to_contain_text("th run -- echo hello")
    assert server.token not in page.url
    batch(server.user, {"command": ["echo", "needle"], "timeoutMs": 9000}, {"command": ["false"]})
    expect(rows).to_have_count(2)
    page.get_by_label("Filter by status").select_option(label="Failed or rejected")
    expect(rows).to_have_text([re.compile("failed .1.false")])
    page.get_by_label("Filter by status").select_option(label="Any outcome")
    main.focus()
    page.keyboard.type("/NEEDLE")
    expect(rows).to_have_text([re.compile("passedecho needle")])
    for key in ["Tab"] * 4 + ["Enter"]:
        page.keyboard.press(key)

    expect(page.get_by_role("heading", level=1)).to_have_text("echo needle")
    expect(page.locator(".checks .badge.good")).to_have_count(8)
    expect(page.locator(".picture .layer.good")).to_have_count(3)
    for shown in (
        "links: lo; addresses",
        "of 9 s",
        "matches the signed hash",
        "signature verified",
        "Policy",
    ):
        expect(main).to_contain_text(shown)
    assert downloaded(page, "Download receipt") == lines(server.user)[0]


def test_what_is_not_verified_never_looks_like_success(page: Page, server: Server) -> None:
    batch(server.user, {"command": ["echo", "hello"]})
    server.api("/api/checks/smt", {"source": "(check-sat)"})
    forged = [edited(line, lambda record: record.update(title="forged")) for line in lines(server.user)]
    forged[1] = edited(forged[1], lambda run: run.update(policy={}))
    ledger(server.user).write_text("".join(forged))
    page.reload()
    expect(page.locator(".runs .badge.bad")).to_have_count(len(forged))
    assert page.locator("main .good").count() == 0
    for line in forged:
        page.goto(f"{server.origin}/#/runs/{run_id(line)}")
        expect(page.locator(".heading")).to_contain_text(run_id(line))
        expect(page.locator(".notice.bad")).to_contain_text("Not verified")
        assert page.locator("main .good").count() == 0


def test_a_file_that_was_there_before_is_not_shown_as_made(page: Page, server: Server) -> None:
    server.user.write("old.txt", "1")
    ok(server.user.job("echo 2 > new.txt", "--artifact", "old.txt", "--artifact", "new.txt"))
    page.locator(".what").click()
    expect(page.locator("dt:text-is('Made') + dd code")).to_have_text(["new.txt"])
    expect(page.locator("dt:text-is('Not made') + dd code")).to_have_text(["old.txt"])


def test_markup_and_escapes_show_as_text(page: Page, server: Server) -> None:
    flags = ("--command", "echo", "--arg", HOSTILE, "--allow-executable", "echo", "--title", HOSTILE)
    ok(server.user.th("code", "run", "a purpose", *flags))
    expect(page.locator(".about")).to_contain_text(AS_TEXT)
    page.locator(".what").click()
    expect(page.locator(".stream pre")).to_have_text(AS_TEXT)
    expect(page.locator(".heading")).to_contain_text(AS_TEXT)
    assert page.locator("main img").count() == 0
    server.api("/api/claims", {"statement": HOSTILE, "needs": [{"kind": "cas"} | ALGEBRA]})
    go(page, "Claims")
    expect(page.locator(".claim h2")).to_have_text(AS_TEXT)
    assert page.locator("main img").count() == 0


def test_a_claim_is_made_and_then_earns_its_label(page: Page) -> None:
    go(page, "Claims")
    expect(page.locator("main")).to_contain_text("No claims yet")
    page.get_by_text("Make a claim", exact=True).click()
    page.get_by_label("What is claimed").fill("Squares differ by a product")
    form = page.locator("form")
    form.get_by_label("Operation").select_option("factor")
    form.get_by_label("Expression").fill(ALGEBRA["expression"])
    form.get_by_label("Result").fill(ALGEBRA["result"])
    page.keyboard.press("Enter")
    claim = page.locator(".claim")
    expect(claim).to_contain_text(re.compile("unverified.*Open obligations.*th cas check"))
    assert claim.locator(".good").count() == 0
    press(page, "Run its checks")
    expect(claim).to_contain_text(re.compile("cross-checked.*Evidence"))
    assert re.search("label cross-checked .request `web_req_", copied(page, "Copy citation"))
    claim.get_by_role("link").click()
    expect(page.locator(".message")).to_have_text("Maxima and SymPy agree")


def test_each_kind_of_check_shows_its_receipt(lean_page: Page) -> None:
    page = lean_page
    go(page, "Checks")
    for tab, fields, label in [
        ("Ask", {"Request": "symbolic expand (x + 1)^2"}, "cross-checked"),
        ("Algebra", {"Expression": "x + x", "Result": "3*x"}, "unverified"),
        ("SMT", {"SMT-LIB text": "(assert false)\n(check-sat)"}, "smt-checked"),
        ("Proof", {"Lean text": "theorem two : 1 + 1 = 2 := rfl"}, "proved"),
    ]:
        page.get_by_role("link", name=tab).click()
        for name, text in fields.items():
            page.get_by_label(name).fill(text)
        press(page, "Run the check")
        expect(page.locator("article .heading .badge").nth(1)).to_contain_text(label, timeout=200_000)


def test_the_verifier_card_starts_nothing_and_engines_start_on_request(page: Page, server: Server) -> None:
    go(page, "Engines")
    command = server.api("/api/status")["dockerVerifier"]["commands"][0]
    assert copied(page, f"Copy {command}") == command
    assert server.api("/api/runs")["receipts"] == []
    press(page, "Try each engine")
    expect(page.get_by_role("row", name="Z3")).to_contain_text("starts")
    expect(page.get_by_role("row", name="Sage")).to_contain_text("missing")
    assert page.locator(".engines .good").count() == 0


def test_the_activity_exports_keep_request_ids_and_no_bodies(page: Page, server: Server) -> None:
    with page.expect_response(re.compile("q=private_word")):
        page.get_by_label("Search").fill("private_word")
    page.goto(f"{server.origin}/#/checks/smt")
    page.get_by_label("SMT-LIB text").fill("(declare-const private_word Int)(check-sat)")
    with page.expect_response("**/api/checks/smt") as sent:
        press(page, "Run the check")
    request, receipt = sent.value.json()["requestId"], sent.value.json()["verdict"]["runId"]
    expect(page.locator("article")).to_contain_text(receipt)
    go(page, "Activity")
    text, log, report = (
        copied(page, "Copy"),
        downloaded(page, "Download JSON"),
        downloaded(page, "Download report"),
    )
    assert f"POST /api/checks/smt 200 {request}" in text
    assert json.loads(log)[-1]["requestId"] == request
    assert (
        f"`{receipt}`: signature verified, networkAccess none, label smt-checked (request `{request}`"
        in report
    )
    for private in ("private_word", server.token):
        assert private not in text + log + report


def test_every_view_fits_a_narrow_window_in_light_and_dark(page: Page, server: Server) -> None:
    batch(server.user, {"command": ["echo", "long" * 200]})
    page.set_viewport_size({"width": 340, "height": 700})
    page.locator(".what").click()
    expect(page.locator(".picture")).to_be_visible()
    for view in (None, *VIEWS):
        if view:
            go(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view
    colours = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colours) != light


def test_a_tab_without_the_token_asks_for_it(browser: Browser, server: Server) -> None:
    with browser.new_page() as page:
        page.goto(f"{server.origin}/#token=old")
        page.get_by_label("Link or token").fill(server.link)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("Nothing has run yet")


def test_a_second_local_page_cannot_write(browser: Browser, server: Server, tmp_path: Path) -> None:
    body = json.dumps({"statement": "s", "needs": [{"kind": "cas"} | ALGEBRA]})
    # A form needs no preflight, and its answer can be seen.
    form = f'<form method="post" action="{server.origin}/api/claims"><button>Go</button></form>'
    (tmp_path / "index.html").write_text(form)
    with_token = """([url, Authorization, body]) =>
        fetch(url, {method: "POST", headers: {Authorization}, body}).then(() => "sent", () => "blocked")"""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert (
            page.evaluate(with_token, [f"{server.origin}/api/claims", f"Bearer {server.token}", body])
            == "blocked"
        )
        with page.expect_response("**/api/claims") as sent:
            press(page, "Go")
        envelope = sent.value.json()
        other.shutdown()
    assert (envelope["schemaVersion"], envelope["status"]) == ("truth-harness.web-error.v0", 403)
    assert server.api("/api/claims")["total"] == 0
