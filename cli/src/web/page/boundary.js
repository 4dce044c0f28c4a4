// A run's boundary: a picture of its layers, and each check beside its reading.
import { badge, checkTone, mark } from "./badges.js";
import { card, code, h, make, names, notice, table } from "./dom.js";

const NETWORK_CHECKS = ["loopback-only", "no-default-route", "stayed-so", "whose-namespace"];
const OUTER_LAYERS = { namespaces: "Fresh namespaces", container: "Container", degraded: "Degraded: in place" };

export function boundaryCard({ record, checks, verdict }) {
  if (!checks) return null;
  const { unenforced = [], channels = [] } = record.boundary;
  const rows = checks.map(({ passed, title, detail, fix }) => [
    badge(checkTone(passed, verdict.verified), !passed ? "fails" : verdict.verified ? "holds" : "claimed"),
    h("strong", title),
    [detail, fix && h("div.quiet", `Fix: ${fix}`)],
  ]);
  return card(
    "Boundary",
    h("div.picture", files(record.policy), layers(record, checks, verdict), network(verdict)),
    unenforced.map((rule) => notice("doubt", `Not enforced here: ${rule}`)),
    channels.map((channel) => notice("doubt", `Channel: ${channel}`)),
    table("checks", ["Result", "Check", "Reading"], rows),
  );
}

function layers({ boundary, command }, checks, { verified }) {
  const { provider, readings } = boundary;
  const layer = (ids, name, reading, inner) => {
    const held = checkTone(checks.every(({ id, passed }) => passed || !ids.includes(id)), verified);
    const tone = held === "good" && provider === "degraded" ? "doubt" : held;
    return h(`div.layer.${tone}`, h("div.layer-name", h("strong", mark(tone), name), h("span", reading)), inner);
  };
  const links = `links: ${readings.links?.map((link) => link.name).join(", ") ?? "not read"}`;
  const abi = readings.canaries?.landlockAbi;
  const job = h("div.job", command ? code(command.executable) : "No job");
  const filter = layer(["filtered", "no-other-way-out", "no-privilege"], "seccomp", "calls and privileges", job);
  const landlock = layer(["confined"], "Landlock", abi ? `ABI ${abi}` : "not read", filter);
  return layer(NETWORK_CHECKS, OUTER_LAYERS[provider], links, landlock);
}

function files(policy) {
  const group = (title, paths) => paths.length > 0 && h("div", h("div.quiet", title), names(paths, 3));
  const workspaceIf = (access) => (policy.workspace && policy.workspaceAccess === access ? [policy.workspace] : []);
  const groups = policy && [
    group("Reads and writes", [...workspaceIf("read-write"), ...policy.rw]),
    group("Git's folders", policy.defaults.git),
    group("Writes to a copy", [...workspaceIf("discarded"), ...policy.defaults.discarded]),
    group("Reads", [...workspaceIf("read-only"), ...policy.ro, ...policy.defaults.readOnly]),
  ];
  return [h("div.side", h("strong", "Files granted"), groups ?? h("div.quiet", "No job ran.")), h("div.wire")];
}

function network({ networkAccess }) {
  const [tone, sign, words] =
    networkAccess === "none"
      ? ["good", "✕", "Cut off, by readings taken from this very sandbox."]
      : ["doubt", "?", "Unknown. This receipt does not show that it was cut off."];
  return [
    h(`div.wire.cut.${tone}`, make("span", { "aria-hidden": "true" }, sign)),
    h("div.side.beyond", h("strong", "The network"), h("div.quiet", words)),
  ];
}
