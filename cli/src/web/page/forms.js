// Form controls, and the fields of each kind of question. Their names are the API's.
import { failure, fill, h, make } from "./dom.js";

/** `options` maps values to words. A list of values is its own words. */
export function choice(attributes, options, selected) {
  const pairs = Array.isArray(options) ? options.map((value) => [value, value]) : Object.entries(options);
  return make("select", attributes, pairs.map(([value, words]) => make("option", { value, selected: value === selected && "" }, words)));
}

export const field = (label, control, isWide) => h(isWide ? "label.wide" : "label", h("span", label), control);
export const pick = (label, name, options) => field(label, choice({ name }, options));

export function text(label, name, placeholder, { required, wide, lines } = {}) {
  const attributes = { name, placeholder, required: required && "", rows: lines, spellcheck: "false", autocomplete: "off" };
  return field(label, make(lines ? "textarea" : "input", attributes), wide || lines);
}

export const algebraFields = () => [
  pick("Operation", "operation", ["simplify", "factor", "expand", "differentiate", "integrate"]),
  text("Variable (optional)", "variable", "x"),
  text("Expression", "expression", "sin(x)^2 + cos(x)^2", { required: true }),
  text("Result", "result", "1", { required: true }),
];

export const solverField = () => pick("Solver", "backend", { z3: "Z3", cvc5: "cvc5", both: "Both, which must agree" });

export const theoremFields = () => [
  text("Declaration (optional)", "declaration", "Every theorem"),
  text("It must prove (optional)", "statement", "1 + 1 = 2"),
];

/** The named controls inside `place` that are not blank. */
export function values(place) {
  const controls = [...place.querySelectorAll("[name]")].filter((control) => control.value.trim());
  return Object.fromEntries(controls.map((control) => [control.name, control.value]));
}

/** Runs `work` once at a time, and shows its result or its failure in `place`. */
export async function busy(control, place, words, work) {
  if (control.ariaDisabled) return;
  // Not `disabled`, which would drop the keyboard's focus.
  control.ariaDisabled = "true";
  fill(place, make("p.quiet.waiting", { role: "status" }, words));
  fill(place, await work().catch(failure));
  control.ariaDisabled = null;
}

export function form(children, action, place, words, work) {
  const send = h("button.primary", action);
  const submit = (event) => {
    event.preventDefault();
    busy(send, place, words, () => work(event.target));
  };
  return make("form", { submit }, children, h("div.actions", send));
}
