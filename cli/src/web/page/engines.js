// What this host is ready for, and how to verify in a container.
import { get, post } from "./api.js";
import { badge } from "./badges.js";
import { card, code, command, facts, fill, h, heading, make, table, time } from "./dom.js";
import { busy } from "./forms.js";

// None is green: being there earns no label.
const READINESS = { available: ["plain", "starts"], found: ["doubt", "not tried"], missing: ["doubt", "missing"], error: ["bad", "does not start"] };
const USES = { smt: "SMT", cas: "Algebra", proof: "Proofs" };

export const sandboxBadge = ({ canAttestNetworkNone }) =>
  canAttestNetworkNone ? badge("good", "This host can attest") : badge("doubt", "This host cannot attest");

export async function enginesView() {
  const [content, outcome] = [h("div"), h("div")];
  const load = async () => {
    const [status, host] = await Promise.all([get("/api/status"), get("/api/host")]);
    fill(content, readiness(status, host), h("div.columns", hostCard(status, host), verifierCard(status.dockerVerifier)));
  };
  const start = async () => {
    await post("/api/engines", {});
    await load();
  };
  await load();
  const starter = make("button.primary", { click: () => busy(starter, outcome, "Starting each engine…", start) }, "Try each engine");
  return [heading("Engines", "Trying an engine starts it in the sandbox to read its version. That earns no label.", starter), outcome, content];
}

function readiness({ engineManifest }, { inventory }) {
  const rows = engineManifest.backends.map(({ backendId, name, kind, status }) => {
    const report = inventory?.backends.find((backend) => backend.backendId === backendId);
    const untried = status === "found" ? "Its program was found." : "No program was found.";
    const detail = report ? (report.message ?? [report.version, " · ", code(report.command)]) : untried;
    return [badge(...READINESS[status]), h("strong", name), USES[kind], h("span.quiet", detail)];
  });
  return h("div.card.flush", table("engines", ["Readiness", "Engine", "For", "Detail"], rows));
}

function hostCard({ runtime }, { sandbox, workspace }) {
  return card("This host", facts([
    ["Sandbox", [sandboxBadge(sandbox), h("p.quiet", sandbox.reason)]],
    ["Measured", time(runtime.startedAt)],
    ["Workspace", workspace ? code(workspace) : "None"],
    ["Server", `th ${runtime.version}, ${runtime.kind}, process ${runtime.pid}`],
  ]), !sandbox.available && command("th doctor"));
}

function verifierCard({ commands, missingEngines, notes }) {
  const missing = missingEngines.length > 0 && h("p", `Missing here: ${missingEngines.join(", ")}.`);
  return card("Safe verifier", h("p.quiet", notes.join(" ")), missing, commands.map(command));
}
