// Puts a question to the engines, and shows the receipt.
import { post } from "./api.js";
import { h, heading, make } from "./dom.js";
import { algebraFields, form, pick, solverField, text, theoremFields, values } from "./forms.js";
import { receipt } from "./receipt.js";

const secondEngine = () => pick("SymPy must agree with", "backend", { maxima: "Maxima", sage: "Sage" });
const sourceFields = (language, example, file) => [
  text(`${language} text`, "source", example, { lines: 6 }),
  text("Or a file in the workspace", "sourcePath", file, { wide: true }),
];

const KINDS = [
  {
    id: "ask",
    title: "Ask",
    path: "/api/receipt",
    lead: "Write simplify, factor, expand, differentiate or integrate, then an expression. SymPy computes it, and a second engine checks it.",
    fields: () => [text("Request", "request", "symbolic factor x^2 - 1", { required: true }), secondEngine()],
  },
  {
    id: "cas",
    title: "Algebra",
    path: "/api/checks/cas",
    lead: "Your result earns cross-checked when two independent engines agree with it.",
    fields: () => [algebraFields(), secondEngine()],
  },
  {
    id: "smt",
    title: "SMT",
    path: "/api/checks/smt",
    lead: "A definite answer to every query earns smt-checked.",
    fields: () => [
      sourceFields("SMT-LIB", "(declare-const x Int)\n(assert (> x 2))\n(check-sat)", "constraints.smt2"),
      solverField(),
      pick("Expected answer", "expect", { "": "Either", sat: "sat", unsat: "unsat" }),
    ],
  },
  {
    id: "proof",
    title: "Proof",
    path: "/api/checks/proof",
    lead: "A proof that Lean's kernel accepts, on the standard axioms alone, earns proved.",
    fields: () => [sourceFields("Lean", "theorem two : 1 + 1 = 2 := rfl", "Sum.lean"), theoremFields()],
  },
];

export function checksView({ id }) {
  const kind = KINDS.find((known) => known.id === id) ?? KINDS[0];
  const result = make("div", { "aria-live": "polite" });
  const check = async (filled) => receipt(await post(kind.path, values(filled)), "h2");
  const tabs = KINDS.map((tab) => make("a", { href: `#/checks/${tab.id}`, "aria-current": tab === kind && "true" }, tab.title));
  return [
    heading("Checks", "Engines run in the sandbox. Whatever they answer is signed into the ledger."),
    h("section.card", h("div.tabs", tabs), h("p.quiet", kind.lead),
      form(h("div.fields", kind.fields()), "Run the check", result, "The engines are working…", check)),
    result,
  ];
}
