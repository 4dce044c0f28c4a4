// The activity log and its exports.
import { badge } from "./badges.js";
import { button, code, copy, download, empty, fill, h, heading, make, receiptLink, table, time } from "./dom.js";
import { citation, clear, entries, line } from "./journal.js";

function report(log) {
  const cited = log.filter((entry) => entry.receiptId).map((entry) => `- ${citation(entry)}`);
  const requests = ["```text", ...log.map(line), "```"];
  const lead = "This report is not signed. `th show ID` and `th verify` check the receipts that it cites.";
  return ["# Workbench report", "", lead, "", "## Receipts", "", ...cited, "", "## Requests", "", ...requests, ""].join("\n");
}

export function activityView() {
  const view = h("div");
  const show = () => {
    const log = entries();
    const actions = log.length > 0 && [
      button("Copy", () => copy(log.map(line).join("\n"))),
      button("Download JSON", () => download("th-activity.json", JSON.stringify(log, null, 2))),
      button("Download report", () => download("th-report.md", report(log))),
      button("Clear", () => show(clear())),
    ];
    return fill(view, heading("Activity", "This tab's requests, with their ids. It holds nothing that you typed.", actions), list(log));
  };
  return show();
}

function list(log) {
  if (!log.length) return empty("No requests yet", h("p", make("a", { href: "#/runs" }, "Open a run"), " or run a check, and it is noted here."));
  const rows = log.toReversed().map(({ time: stamp, method, path, status, requestId, receiptId }) => [
    badge(status < 400 ? "plain" : "bad", status),
    [code(`${method} ${path}`), h("div.hash", requestId)],
    receiptId && receiptLink(receiptId),
    time(stamp),
  ]);
  return h("div.card.flush", table("activity", ["Answer", "Request", "Receipt", "When"], rows));
}
