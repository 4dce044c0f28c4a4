// The ledger, newest first, kept up to date.
import { get } from "./api.js";
import { labelBadge, networkBadge, statusBadge } from "./badges.js";
import { button, command, duration, empty, failure, fill, h, heading, make, table, time } from "./dom.js";
import { choice } from "./forms.js";

const POLL_MS = 1500;
const TYPING_MS = 120;
const FILTERS = {
  kind: { "": "All receipts", run: "Runs", check: "Checks", claim: "Claims" },
  status: {
    "": "Any outcome",
    "passed,accepted,sat,unsat": "Passed or answered",
    "failed,rejected": "Failed or rejected",
    "timed-out,cpu-limit,out-of-memory,output-limit": "Hit a limit",
    refused: "Refused",
    "error,unknown,solver-unavailable,backend-unavailable": "No answer",
  },
  network: { "": "Any network", none: "No network", unknown: "Network unknown" },
};

export async function runsView({ query, signal }) {
  const [results, progress] = [h("div"), h("p.quiet.live")];
  let shown, timer, latest;

  async function load(quiet) {
    clearTimeout(timer);
    const asked = (latest = get(`/api/runs?${query}`, { quiet }).catch((error) => ({ error })));
    const { error, receipts, next, indexed, indexing } = await asked;
    if (signal.aborted || asked !== latest) return;
    const count = `${indexed?.toLocaleString()} ${indexed === 1 ? "receipt" : "receipts"}`;
    fill(progress, error ? "Not live" : indexing ? `Reading the ledger: ${count} so far` : `Live · ${count}`);
    const content = JSON.stringify([error?.message, receipts, next, indexing, `${query}`]);
    if (content !== shown) keepingFocus(results, error ? failure(error) : list({ receipts, next, indexing }, query, change));
    shown = content;
    if (!error?.requestId) timer = setTimeout(() => signal.aborted || load(true), POLL_MS);
  }

  function change(name, value, delay = 0) {
    query.delete("before");
    if (value) query.set(name, value);
    else query.delete(name);
    history.replaceState(null, "", `#/runs?${query}`);
    clearTimeout(timer);
    latest = null;
    timer = setTimeout(load, delay);
  }

  const search = make("input", {
    type: "search",
    value: query.get("q"),
    maxlength: 500,
    placeholder: "Search commands, titles and ids  ( / )",
    "aria-label": "Search",
    input: () => change("q", search.value.trim(), TYPING_MS),
  });
  const filters = Object.entries(FILTERS).map(([name, options]) =>
    choice({ "aria-label": `Filter by ${name}`, change: (event) => change(name, event.target.value) }, options, query.get(name)),
  );
  await load();
  return [
    heading("Runs", "Every receipt in your ledger. Each is verified again as it is listed.", progress),
    make("div.filters", { role: "search" }, search, filters),
    results,
  ];
}

function keepingFocus(place, content) {
  const focused = place.contains(document.activeElement) && document.activeElement;
  fill(place, content);
  if (!focused) return;
  const controls = [...place.querySelectorAll("a, button")];
  (controls.find((control) => control.isEqualNode(focused)) ?? controls[0])?.focus();
}

function list({ receipts, next, indexing }, query, change) {
  const pager = h(
    "div.actions.pager",
    query.has("before") && button("Newest", () => change("before", "")),
    next && button("Older", () => change("before", next)),
  );
  if (receipts.length) return [h("div.card.flush", table("runs", ["Outcome", "What ran", "Network", "Took", "When"], receipts.map(row))), pager];
  if (next || indexing) return [empty("Nothing matches so far", h("p", "Older receipts have not been searched yet.")), pager];
  if (`${query}`) return [empty("Nothing matches", h("p", "Try fewer words, or loosen a filter.")), pager];
  return empty(
    "Nothing has run yet",
    h("p", "Run a command in the sandbox, in any terminal. Its signed receipt appears here at once."),
    command("th run -- echo hello"),
    h("p", "Or ", make("a", { href: "#/checks" }, "ask an engine a question"), "."),
  );
}

function row(listed) {
  const { runId, summary, title, purpose, via, trust, durationMs } = listed;
  const about = [runId, via && `via ${via}`, title ?? purpose].filter(Boolean).join(" · ");
  return [
    [statusBadge(listed), trust && listed.verified ? labelBadge(trust) : null],
    [make("a.what", { href: `#/runs/${runId}` }, summary || listed.schemaVersion), h("div.about", about)],
    networkBadge(listed.networkAccess),
    durationMs !== null && duration(durationMs),
    time(listed.createdAt),
  ];
}
