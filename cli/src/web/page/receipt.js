// One receipt: what may be believed of it, then what it says.
import { get } from "./api.js";
import { badge, labelBadge, networkBadge, statusBadge } from "./badges.js";
import { boundaryCard } from "./boundary.js";
import { block, button, card, code, command, copy, download, duration, facts, h, make, names, notice, size, time } from "./dom.js";
import { findingsCard } from "./findings.js";
import { cite } from "./journal.js";

export const receiptView = async ({ id }) => receipt(await get(`/api/runs/${encodeURIComponent(id)}`), "h1");

export function receipt(reply, headingTag) {
  const { verdict, signature, record } = reply;
  return h(
    "article",
    summary(reply, headingTag),
    !verdict.verified && notice("bad", h("strong", "Not verified: "), `${signature.problem}. What follows is only what the receipt says.`),
    details(reply),
    card(
      "Signature",
      facts([
        ["State", verdict.verified ? badge("good", "verified") : badge("bad", "not verified")],
        ["Key", signature.keyId && code(signature.keyId)],
        ["Ledger entry", record.ledger?.sequence],
        ["Made by", record.producer && `th ${record.producer.version}, Linux ${record.producer.kernel}`],
      ]),
      h("p.quiet", "This page checks one receipt's signature and readings. To check the ledger's whole chain:"),
      command("th verify"),
      h("details", h("summary", "The record as JSON"), block(JSON.stringify(record, null, 2))),
    ),
  );
}

function summary({ verdict, receipt: signed, requestId }, headingTag) {
  const { runId, title, purpose, verified, trust } = verdict;
  return h(
    "header.heading",
    h(
      "div",
      h(`${headingTag}.subject`, verdict.summary || verdict.schemaVersion),
      (title ?? purpose) && h("p", [title, purpose].filter(Boolean).join(" · ")),
      h("p.badges", statusBadge(verdict), trust && labelBadge(trust), networkBadge(verdict.networkAccess),
        verified && badge("plain", "signature verified"), h("span.quiet", code(runId), " · ", time(verdict.createdAt))),
    ),
    h("div.actions", button("Copy citation", () => copy(cite(requestId))), button("Download receipt", () => download(`${runId}.json`, signed))),
  );
}

function details(reply) {
  try {
    if (reply.record.schemaVersion === "th.check.v1") return findingsCard(reply);
    if (reply.record.schemaVersion === "th.claim.v1") return claimNotice();
    if (reply.record.schemaVersion !== "th.run.v1") return boundaryCard(reply);
    const { execution, policy } = reply.record;
    return [
      execution.reason && notice("doubt", execution.reason),
      boundaryCard(reply),
      outputCard(reply),
      restrictionsCard(reply),
      h("div.columns", runCard(reply.record), policy && limitsCard(policy.limits, execution)),
      policy && policyCard(policy),
    ];
  } catch {
    // A forged record can have any shape, and its warning must still be shown.
    return notice("doubt", "The record lacks fields that its kind should have. Its JSON is below.");
  }
}

const claimNotice = () =>
  notice("doubt", "This receipt shows that the claim was made, not that it holds. ", make("a", { href: "#/claims" }, "Claims"), " has its label.");

const hashed = (path, sha256) => h("div", code(path), sha256 && h("div.hash", `sha256 ${sha256}`));

const MAX_MADE = 8;
// A file that was there before the run, and did not change, is not its work.
const madeIn = ({ changed = [] }) => changed.filter(({ after }) => after);

function runCard({ command: ran, inputs, execution, changes, movedAside = [], artifacts = [] }) {
  const made = artifacts.flatMap(madeIn);
  return card("Run", facts([
    ["Program", ran.resolvedPath && hashed(ran.resolvedPath, ran.sha256)],
    ["Folder", code(ran.workingDirectory)],
    ["Exit code", execution.exitCode],
    ["Signal", execution.signal],
    ["Git commit", inputs.gitCommit && code(inputs.gitCommit)],
    ["Inputs", [...(inputs.paths ?? []), ...(inputs.files ?? [])].map(({ path, sha256 }) => hashed(path, sha256))],
    ["Made", made.slice(0, MAX_MADE).map(({ path, after }) => hashed(path, after))],
    ["Also made", names(made.slice(MAX_MADE).map(({ path }) => path), 0)],
    ["Not made", names(artifacts.filter((artifact) => !artifact.problem && !madeIn(artifact).length).map(({ path }) => path))],
    ["Not all listed", artifacts.filter(({ problem }) => problem).map(({ path, problem }) => h("div", code(path), `: ${problem}`))],
    ["Changes, all dropped", changes && [h("div", changes.total), names(changes.listed.map(({ kind, path }) => `${kind} ${path}`))]],
    ["Moved aside", names(movedAside.map(({ path, to }) => `${path} → ${to}`))],
  ]));
}

function limitsCard(limits, execution) {
  const used = (amount, limit, show) => [show(amount), h("span.quiet", limit ? ` of ${show(limit)}` : ", no limit")];
  return card("Limits", facts([
    ["Limit hit", execution.limitHit && badge("bad", execution.limitHit)],
    ["Time", used(execution.durationMs, limits.timeoutMs, duration)],
    ["CPU time", used(execution.cpuTimeMs, limits.cpuTimeMs, duration)],
    ["Peak memory", used(execution.peakMemoryBytes, limits.memoryBytes, size)],
    ["Processes", limits.maxProcesses ? `${limits.maxProcesses} at most` : "The default limit"],
    ["Output", limits.maxOutputBytes ? `${size(limits.maxOutputBytes)} at most` : "No limit"],
  ]));
}

function policyCard({ workspace, workspaceAccess, ro, rw, hide, defaults, variables, droppedVariables }) {
  return card("Policy", facts([
    ["Workspace", workspace && [names([workspace]), workspaceAccess]],
    ["Read-write", names(rw)],
    ["Read-only", names([...ro, ...defaults.readOnly])],
    ["Writes discarded", names(defaults.discarded)],
    ["Git's folders", names(defaults.git)],
    ["Protected", names(defaults.protected)],
    ["Hidden", names([...hide, ...defaults.hidden])],
    ["Variables given", names(variables)],
    ["Variables dropped", names(droppedVariables)],
  ]));
}

function outputCard({ record, output, verdict }) {
  const stream = (name, digest, kept) => {
    const isSigned = verdict.verified && kept?.matchesHash;
    const state = kept?.text ? (isSigned ? badge("good", "matches the signed hash") : badge("doubt", "text not verified")) : null;
    const amount = digest.byteLength && !kept?.text ? `${size(digest.byteLength)}, of which only the hash was kept` : size(digest.byteLength);
    return h("div.stream", h("p.badges", h("strong", name), h("span.quiet", amount, digest.truncated && ", truncated"), state),
      kept?.text ? block(kept.text) : null, digest.byteLength > 0 && h("div.hash", `sha256 ${digest.sha256}`));
  };
  return record.stdout && card(
    "Output",
    stream(record.stderr ? "stdout" : "stdout and stderr", record.stdout, output?.stdout),
    record.stderr && stream("stderr", record.stderr, output?.stderr),
  );
}

function restrictionsCard({ restrictions }) {
  const rows = restrictions?.map(({ what, names: kept, fix }) => [what, [names(kept, 4), h("div.quiet", `Fix: ${fix}`)]]);
  return rows && h("details.card", h("summary", "What the policy kept from the job, in case that is why it failed"), facts(rows));
}
