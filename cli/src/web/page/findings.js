// A check's question, and what its engines said.
import { block, card, code, facts, h, names, notice, receiptLink } from "./dom.js";

const MAX_ROWS = 100;

function some(list = [], show) {
  const rest = list.length > MAX_ROWS && h("div.quiet", `and ${list.length - MAX_ROWS} more`);
  return list.length > 0 && [list.slice(0, MAX_ROWS).map((item) => h("div", show(item))), rest];
}

export function findingsCard({ record, verdict }) {
  const { source, opinions = {} } = record;
  const quoted = (text) => (text ? code(text) : null);
  return card(
    verdict.verified ? "Findings" : "Findings, as claimed",
    h("p.message", record.message),
    record.warnings.map((warning) => notice("doubt", warning)),
    facts([
      ["Operation", record.operation],
      ["Expression", quoted(record.expression)],
      [record.computed ? "Computed result" : "Claimed result", quoted(record.result)],
      ["Source", record.kind !== "cas" && [code(source.path), h("div.hash", `sha256 ${source.sha256}`)]],
      ["Expected", record.expect],
      ["Queries", some(record.queries, ({ line, status, model }) => [`Line ${line}: `, h("strong", status), model && block(model)])],
      ["Asked for", quoted([record.declaration, record.statement].filter(Boolean).join(" : "))],
      ["Theorems", some(record.theorems, ({ name, statement }) => code(`${name} : ${statement}`))],
      ["Axioms", record.axioms && (record.axioms.length ? names(record.axioms) : "None")],
      ["Lean printed", record.diagnostics && block(record.diagnostics)],
      ["Engines", some(record.engines, ({ id, version }) => `${id} ${version ?? ""}${opinions[id] ? `: ${opinions[id]}` : ""}`)],
      ["Sandboxed runs", some(record.runIds, receiptLink)],
    ]),
  );
}
