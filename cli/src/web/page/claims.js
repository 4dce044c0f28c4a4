// The workspace's claims. The server works out each label; nothing here can set one.
import { get, post } from "./api.js";
import { badge, labelBadge, networkBadge } from "./badges.js";
import { button, code, command, copy, empty, fill, h, heading, make, notice, receiptLink, time } from "./dom.js";
import { algebraFields, busy, choice, field, form, pick, solverField, text, theoremFields, values } from "./forms.js";
import { citation } from "./journal.js";

const STATE_TONES = { met: "good", open: "doubt", stale: "doubt", rejected: "bad" };
const file = (example) => text("File in the workspace", "sourcePath", example, { required: true, wide: true });
const NEED_FIELDS = {
  cas: algebraFields,
  smt: () => [file("constraints.smt2"), pick("Answer that supports the claim", "expect", ["unsat", "sat"]), solverField()],
  proof: () => [file("Sum.lean"), theoremFields()],
};

export async function claimsView() {
  const list = h("div");
  const load = async () => {
    const { claims, faults, requestId } = await get("/api/claims");
    fill(
      list,
      faults.map(({ path, cause }) => notice("bad", code(path), ` counts for nothing: ${cause}`)),
      claims.length ? claims.toReversed().map((claim) => claimCard(claim, requestId, load)) : firstSteps(),
    );
  };
  await load();
  return [
    heading("Claims", "A claim has the label of its weakest check, for the files as they are now."),
    h("details.card", h("summary", "Make a claim"), claimForm(load)),
    list,
  ];
}

const firstSteps = () => empty(
  "No claims yet",
  h("p", "A claim is a statement and the checks that would settle it. Make one above, or in a terminal:"),
  command('th claim add "Squares differ by a product" --operation factor --expression "x^2 - 1" --result "(x - 1)*(x + 1)"'),
);

function claimForm(load) {
  const [needs, outcome] = [h("div", needFields()), h("div")];
  const statement = text("What is claimed", "statement", "The identity holds for every x", { required: true, wide: true });
  const add = async (filled) => {
    await post("/api/claims", { ...values(statement), needs: [...needs.children].map(values) });
    filled.reset();
    fill(needs, needFields());
    await load();
    return make("p.quiet", { role: "status" }, "The claim is signed, and listed below.");
  };
  const another = button("Add another check", () => needs.append(needFields(true)));
  return [form([h("div.fields", statement), needs, another], "Make the claim", outcome, "Signing…", add), outcome];
}

function needFields(isRemovable) {
  const fields = h("div.fields", NEED_FIELDS.cas());
  const change = (event) => fill(fields, NEED_FIELDS[event.target.value]());
  const kind = choice({ name: "kind", change }, { cas: "Algebra", smt: "An SMT file", proof: "A Lean proof" });
  const group = h("fieldset", h("div.fields", field("It needs", kind)), fields, isRemovable && button("Remove", () => group.remove()));
  return group;
}

function claimCard({ claimId, createdAt, statement, label, needs }, requestId, load) {
  const outcome = h("div");
  const check = async () => {
    await post(`/api/claims/${claimId}/check`, {});
    await load();
    document.getElementById(claimId)?.focus();
  };
  const cited = citation({ time: new Date().toISOString(), requestId, receiptId: claimId, label });
  const group = (title, members) => members.length > 0 && [h("h3", title), members.map(needRow)];
  return make(
    "section.card.claim",
    { id: claimId, tabindex: -1 },
    h("header.heading",
      h("div", h("h2", statement), h("p.badges", labelBadge(label), h("span.quiet", code(claimId), " · ", time(createdAt)))),
      h("div.actions", button("Copy citation", () => copy(cited)),
        needs.some((need) => need.state !== "met" && need.command) && make("button.primary", { click: (event) => busy(event.target, outcome, "The engines are working…", check) }, "Run its checks"))),
    outcome,
    group("Open obligations", needs.filter((need) => need.state !== "met")),
    group("Evidence", needs.filter((need) => need.state === "met")),
  );
}

function needRow({ state, description, detail, checkId, networkAccess, warnings, command: toRun }) {
  return h("div.need", h("div", badge(STATE_TONES[state], state)), h(
    "div",
    code(description),
    h("p.badges", h("span.quiet", detail), networkBadge(networkAccess), checkId && receiptLink(checkId)),
    warnings.map((warning) => notice("doubt", warning)),
    state !== "met" && toRun && command(toRun),
  ));
}
