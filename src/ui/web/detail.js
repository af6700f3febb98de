// The panel that tells of one cell, or of one seed.

import { ask, badge, byId, byKey, failure, h, link, mark, packageName, place, redraw, trace, when } from "./dom.js";
import * as grid from "./grid.js";
import { timeline } from "./history.js";

/** @typedef {{stage: string, state: string, subject: string, reason: string, message: string}} ChainLink */
/** @typedef {{type: string, status: string, reason: string, message: string, lastTransitionTime: string}} Condition */
/** @typedef {{time: string, type: string, reason: string, message: string}} Happening */
/** @typedef {{conditions: Condition[], events: Happening[] | string}} Past */
/** @typedef {{version?: string, revision: string}} Version */
/** @typedef {{runs?: Version | null, wanted?: Version | null, lags?: boolean, pinned?: boolean, unknown?: {since: string | null} | null}} Running */
/** @typedef {Past & Running & {name: string, namespace: string | null, conclusion: ChainLink, chain: ChainLink[], traceId: string | null, traceUrl: string | null}} Explanation */
/** @typedef {Past & {labels: Record<string, string> | null, explanations: Explanation[], more?: number}} Answer */

const panel = byId("detail");
/** The query that is shown. */
let shown = "";
/** @type {string | null | undefined} The key of the link that has opened it, unless a cell has. */
let opener;
/** In a narrow window it lies over the page. */
const covers = matchMedia("(width < 900px)");
let isAsking = false;
let isDue = false;

/** Opens, closes or refreshes the panel. */
export async function show() {
  const [seed, name] = [place().get("seed"), place().get("package")];
  const query = seed === null ? "" : JSON.stringify([seed, name]);
  if (query !== shown) {
    const hadFocus = panel.contains(document.activeElement);
    shown = query;
    panel.hidden = !query;
    if (query && !hadFocus) opener = document.activeElement?.getAttribute("data-key");
    shutOut();
    byId("title").textContent = name === null ? `Seed ${seed}` : `${packageName(name)} on ${seed}`;
    byId("explanation").replaceChildren();
    if (query) byId("title").focus();
    else if (hadFocus && byId("rollouts").hidden) grid.focus();
    else if (hadFocus) (byKey(byId("rollouts"), opener) ?? byKey(document.body, "rollouts"))?.focus();
  }
  isDue = isAsking;
  if (seed === null || isAsking) return;
  isAsking = true;
  /** @type {Record<string, string>} */
  const of = name === null ? { seed } : { seed, package: name };
  const parts = await Promise.all([ask("why", of), timeline(of)]).then(
    ([answer, history]) => [
      ...(name === null ? ofSeed : ofCell)(/** @type {Answer} */ (answer)),
      h("article", {}, h("h3", {}, "History"), history),
    ],
    (error) => [failure(error)],
  );
  isAsking = false;
  if (query === shown) redraw(byId("explanation"), parts);
  if (isDue) show();
}

/** @type {(answer: Answer) => HTMLElement[]} */
function ofSeed(answer) {
  const labels = Object.entries(answer.labels ?? {}).map(([key, value]) => h("code", {}, `${key}=${value}`));
  return [h("article", {}, h("p.chips", {}, labels), past(answer))];
}

/** @type {(answer: Answer) => HTMLElement[]} */
function ofCell({ explanations, more }) {
  if (!explanations.length)
    return [h("p.empty", {}, "Nothing asks for this here. `sower why` lists what the seed has instead.")];
  return [
    ...explanations.map(explanation),
    ...(more ? [h("p.empty", {}, `${more} more; \`sower why\` lists them.`)] : []),
  ];
}

/** @type {(explanation: Explanation) => HTMLElement} */
function explanation(it) {
  const { state, reason, message } = it.conclusion;
  const step = (/** @type {ChainLink} */ link) =>
    h(
      "li",
      {},
      mark(link.state),
      h("div", {}, h("b", {}, link.stage), h("small", {}, `${link.state} · ${link.subject}`), h("p", {}, link.message)),
    );
  return h(
    "article",
    {},
    h("div.verdict", { "data-of": state }, h("div", {}, badge(state), h("code", {}, reason)), h("p", {}, message)),
    versions(it),
    h("h3", {}, `Why ${it.name} is ${it.namespace ? `in ${it.namespace}` : "not there"}`),
    h("ol.chain", {}, it.chain.map(step)),

    it.traceId && [h("h3", {}, "Trace of its last delivery"), h("p.trace", {}, trace(it.traceId, it.traceUrl))],
    it.namespace && past(it),
  );
}

/** @type {(of: Running) => HTMLElement[]} */
function versions({ runs, wanted, lags, pinned, unknown }) {
  /** @type {(title: string, version: Version) => HTMLElement[]} */
  const part = (title, { version, revision }) => [
    h("h3", {}, title),
    h("p", {}, h("b", {}, version ?? revision), " ", version && h("small", {}, revision)),
  ];
  const since = unknown?.since ? `, before ${when(unknown.since).textContent}` : "";
  const other = wanted?.revision === runs?.revision ? ", with other values" : "";
  return [
    ...(runs ? part(unknown ? `Last ran${since}` : `Runs${pinned ? ", and is pinned" : ""}`, runs) : []),
    ...(wanted && lags ? part(`Wanted${other}`, wanted) : []),
  ];
}

/** @type {(of: Past) => HTMLElement[]} */
function past({ conditions, events }) {
  /** @type {(name: string, note: string, time: string, message: string) => HTMLElement} */
  const entry = (name, note, time, message) =>
    h("li", {}, h("b", {}, name), h("small", {}, note), when(time), message && h("p", {}, message));
  /** @type {(entries: HTMLElement[]) => HTMLElement} */
  const list = (entries) => (entries.length ? h("ul.entries", {}, entries) : h("p.none", {}, "None."));
  return [
    h("h3", {}, "Conditions"),
    list(conditions.map((it) => entry(`${it.type}: ${it.status}`, it.reason, it.lastTransitionTime, it.message))),
    h("h3", {}, "Events"),
    typeof events === "string"
      ? failure(events)
      : list(events.map((it) => entry(it.reason, it.type, it.time, it.message))),
  ];
}

/** Keeps the keyboard from what the panel lies over. */
function shutOut() {
  for (const part of document.querySelectorAll("header, main"))
    part.toggleAttribute("inert", !!shown && covers.matches);
}

function close() {
  location.hash = link({ seed: null, package: null });
}

byId("close").addEventListener("click", close);
covers.addEventListener("change", shutOut);
panel.addEventListener("keydown", (event) => {
  const stops = [...panel.querySelectorAll("a, button")].filter((it) => it instanceof HTMLElement);
  const edge = event.shiftKey ? [byId("title"), stops[0]] : [stops.at(-1)];
  if (event.key !== "Tab" || !covers.matches || !edge.some((it) => it === event.target)) return;
  event.preventDefault();
  stops.at(event.shiftKey ? -1 : 0)?.focus();
});
addEventListener("keydown", ({ key }) => key === "Escape" && shown && close());
