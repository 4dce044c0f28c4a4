// Picks the view that the address names.
import { activityView } from "./activity.js";
import { get, hasToken, setToken } from "./api.js";
import { checksView } from "./checks.js";
import { claimsView } from "./claims.js";
import { command, empty, failure, fill, h, make } from "./dom.js";
import { enginesView, sandboxBadge } from "./engines.js";
import { receiptView } from "./receipt.js";
import { runsView } from "./runs.js";

const VIEWS = new Map([
  ["runs", (route) => (route.id ? receiptView(route) : runsView(route))],
  ["claims", claimsView],
  ["checks", checksView],
  ["engines", enginesView],
  ["activity", activityView],
]);

const main = document.getElementById("view");
let current = new AbortController();

async function show(event) {
  // The token comes in the fragment, which no request carries. It leaves the address bar at once.
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/runs");
  }
  current.abort();
  const { signal } = (current = new AbortController());
  const [path, query] = location.hash.slice(2).split("?");
  const [named, id] = path.split("/");
  const name = VIEWS.has(named) ? named : "runs";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · th workbench`;

  const view = hasToken() ? VIEWS.get(name) : lockedView;
  const content = await Promise.resolve({ id, query: new URLSearchParams(query), signal }).then(view).catch(failure);
  if (signal.aborted) return;
  fill(main, content);
  if (event) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function lockedView() {
  const input = make("input", { type: "text", required: "", autocomplete: "off", placeholder: "Link or token", "aria-label": "Link or token" });
  const submit = (event) => {
    event.preventDefault();
    setToken(input.value.trim().split("#token=").pop().replace(/[^!-~]/g, ""));
    show(event);
  };
  return empty(
    "This tab needs the token",
    h("p", "Other users of this machine can reach this port. Open the link that this command printed, or paste it here."),
    command("th web"),
    make("form.inline", { submit }, input, h("button.primary", "Unlock")),
  );
}

addEventListener("hashchange", show);
addEventListener("locked", show);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
document.getElementById("skip").addEventListener("click", () => main.focus());
show();
get("/api/status", { quiet: true }).then(({ safety }) => fill(document.getElementById("host"), sandboxBadge(safety.codeRunSandbox)));
