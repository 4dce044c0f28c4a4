// Builds the page. Strings only ever become text nodes, so nothing from a receipt is markup.

// What a terminal would obey, or what would reorder or hide the text around it.
const INVISIBLE = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const visible = (text) => text.replace(INVISIBLE, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
const isAbsent = (value) => value === null || value === undefined || value === false;

export function fill(parent, ...children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child));
  parent.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(String(child)))));
  return parent;
}

/** `make("tag.class", attributes, ...children)`. A function listens for the event of its name. */
export function make(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (!isAbsent(value)) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const h = (selector, ...children) => make(selector, {}, ...children);
export const code = (text) => h("code", text);
export const button = (label, click) => make("button", { type: "button", click }, label);
export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const notice = (tone, ...children) => h(`div.notice.${tone}`, children);
export const block = (text) => make("pre", { tabindex: 0 }, text);
export const receiptLink = (id) => make("a.mono", { href: `#/runs/${encodeURIComponent(id)}` }, id);
export const empty = (title, ...children) => h("section.card.empty", h("h2", title), children);

export function heading(title, lead, ...actions) {
  return h("header.heading", h("div", h("h1", title), h("p.quiet", lead)), h("div.actions", actions));
}

export function failure(error) {
  const id = error.requestId && h("p.quiet", "Request ", code(error.requestId));
  return make("div.notice.bad", { role: "alert" }, h("p", error.message), id);
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => !isAbsent(value) && value.length !== 0);
  return h("dl.facts", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function table(kind, titles, rows) {
  const head = h("thead", h("tr", titles.map((title) => make("th", { scope: "col" }, title))));
  return h(`table.${kind}`, head, h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))))));
}

/** Words to copy or search, with a long tail folded away. */
export function names(list = [], shown = 8) {
  const chips = list.map((name) => [h("code.chip", name), " "]);
  if (list.length <= shown) return chips;
  return [chips.slice(0, shown), h("details", h("summary", `${list.length - shown} more`), chips.slice(shown))];
}

export function time(stamp) {
  const date = new Date(stamp);
  const isToday = date.toDateString() === new Date().toDateString();
  const shown = isToday ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return make("time", { datetime: stamp, title: stamp }, shown);
}

export const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${+(ms / 1000).toFixed(1)} s`);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

let toastTimer;
function toast(message) {
  const place = fill(document.getElementById("toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), 2500);
}

export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("The browser did not allow copying. Select the text, or download it");
  }
}

export function command(text) {
  const copier = make("button", { type: "button", click: () => copy(text), "aria-label": `Copy ${text}` }, "Copy");
  return h("div.command", code(text), copier);
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
