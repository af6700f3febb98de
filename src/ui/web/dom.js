// What all views share. Strings only ever become text nodes.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {{name: string, state: string, reason: string, message: string}} Standing */
/** @typedef {Standing & {labels: string[], cells: string, notes: string, runs: (number | null)[]}} Seed */
/** @typedef {Partial<Record<"seeds" | "done" | "updating" | "waiting" | "failed" | "away", number>>} Counts */
/** @typedef {{selects: string, counts: Counts, isPresent: boolean, worst: {seed: string, letter: string}[]}} Wave */
/** @typedef {{version: string, at: string, cause: string}} Rejection */
/** @typedef {{version: string, outcome: string, at: string | null, failedOn: string[]}} LastRelease */
/** @typedef {{waves: Wave[], last: LastRelease | null, rejected: Rejection[]}} Rollout */
/** @typedef {Standing & {runs?: string | null, wanted?: string | null, rollout?: Rollout | null}} Package */
/** @typedef {{seeds: Seed[], packages: Package[], versions: string[], problems: {name: string, message: string}[], problemCount: number, readSoFar: number | null}} Fleet */

/**
 * By its letter, the worst first. Each state has a shape of its own, so none rests on colour.
 * @type {Record<string, {word: string, shape: string}>}
 */
export const STATES = {
  S: { word: "Stalled", shape: "M8 3.5v5.5M8 12.2v.1" },
  H: { word: "Held back", shape: "M6 4L3.5 6.5 6 9M3.5 6.5H10a2.7 2.7 0 0 1 0 5.5H7" },
  A: { word: "Unknown", shape: "M5.5 6a2.5 2.5 0 1 1 3.8 2.1C8.4 8.7 8 9 8 9.8M8 12.5v.1" },
  P: { word: "Progressing", shape: "M12.5 8A4.5 4.5 0 1 1 10.5 4.3M11 1.8v3h-3" },
  X: { word: "Removing", shape: "M4.5 4.5l7 7M11.5 4.5l-7 7" },
  G: { word: "At the gate", shape: "M6 4.5v7M10 4.5v7" },
  R: { word: "Ready", shape: "M4 8.5l2.8 2.8L12 5.2" },
  ".": { word: "Not there", shape: "M6.5 8h3" },
};

/** @type {Record<string, string>} */
const LETTERS = { Ready: "R", Reconciling: "P", Waiting: "P", Stalled: "S", Unknown: "A", Unwanted: "." };

/**
 * @param {string} tag with its classes, as in `div.row.open`
 * @param {Record<string, string | number | boolean>} attributes
 * @param {...(Child | Child[])} children
 * @returns {HTMLElement}
 */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  for (const child of children.flat()) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(state: string) => HTMLElement} A letter, or the name of a state. */
export function mark(state) {
  const letter = LETTERS[state] ?? state;
  const [svg, path] = ["svg", "path"].map((it) => document.createElementNS("http://www.w3.org/2000/svg", it));
  svg.setAttribute("viewBox", "0 0 16 16");
  path.setAttribute("d", STATES[letter].shape);
  svg.append(path);
  return h("span.mark", { "data-state": letter, "aria-hidden": true }, svg);
}

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h("span.badge", {}, mark(state), state);

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** @type {(name: string) => string} */
export const packageName = (name) => name || "other objects";

/** @type {(time: string) => HTMLElement} */
export const when = (time) =>
  h(
    "time",
    { datetime: time, title: time },
    new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }),
  );

/** @type {(id: string, url: string | null) => HTMLElement} */
export const trace = (id, url) =>
  url
    ? h("a", { href: url, target: "_blank", rel: "noreferrer", "data-key": url }, id)
    : h("code", { title: "Start sower ui with --trace-url to make this a link" }, id);

/** @type {(parent: HTMLElement, key: string | null | undefined) => HTMLElement | undefined} */
export const byKey = (parent, key) =>
  [...parent.querySelectorAll("[data-key]")]
    .filter((it) => it instanceof HTMLElement)
    .find((it) => it.dataset.key === key);

/** @type {() => URLSearchParams} What is shown is in the address, so it can be passed on. */
export const place = () => new URLSearchParams(location.hash.slice(1));

/** @type {(changes: Record<string, string | null>) => string} */
export function link(changes) {
  const next = place();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, value);
  }
  return `#${next}`;
}

/** @type {(route: string, query: Record<string, string>) => Promise<unknown>} */
export async function ask(route, query) {
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response.json();
}

/** @type {(error: unknown) => HTMLElement} */
export const failure = (error) =>
  h("p.failure", { role: "alert" }, mark("S"), error instanceof Error ? error.message : String(error));

/** @type {(parent: HTMLElement, children: HTMLElement[]) => void} Keeps the focus, and a selection if nothing is new. */
export function redraw(parent, children) {
  if (children.length === parent.children.length && children.every((it, n) => it.isEqualNode(parent.children[n])))
    return;
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  parent.replaceChildren(...children);
  if (focused) byKey(parent, focused)?.focus();
}
