// The panel that tells of one cell, or of one seed.

import { ask, badge, byId, failure, h, link, mark, packageName, place, redraw, when } from "./dom.js";
import * as grid from "./grid.js";

/** @typedef {{stage: string, state: string, subject: string, reason: string, message: string}} ChainLink */
/** @typedef {{type: string, status: string, reason: string, message: string, lastTransitionTime: string}} Condition */
/** @typedef {{time: string, type: string, reason: string, message: string}} Happening */
/** @typedef {{conditions: Condition[], events: Happening[] | string}} Past */
/** @typedef {Past & {name: string, namespace: string | null, version: string | null, conclusion: ChainLink, chain: ChainLink[], traceId: string | null, traceUrl: string | null}} Explanation */
/** @typedef {Past & {labels: Record<string, string> | null, explanations: Explanation[], more?: number}} Answer */

const panel = byId("detail");
/** The query that is shown. */
let shown = "";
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
    byId("title").textContent = name === null ? `Seed ${seed}` : `${packageName(name)} on ${seed}`;
    byId("explanation").replaceChildren();
    if (query) byId("title").focus();
    else if (hadFocus) grid.focus();
  }
  isDue = isAsking;
  if (seed === null || isAsking) return;
  isAsking = true;
  const parts = await ask("why", name === null ? { seed } : { seed, package: name }).then(
    (answer) => (name === null ? ofSeed : ofCell)(/** @type {Answer} */ (answer)),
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
  const trace = it.traceUrl
    ? h("a", { href: it.traceUrl, target: "_blank", rel: "noreferrer", "data-key": it.traceUrl }, it.traceId)
    : h("code", { title: "Start sower ui with --trace-url to make this a link" }, it.traceId);
  return h(
    "article",
    {},
    h("div.verdict", { "data-of": state }, h("div", {}, badge(state), h("code", {}, reason)), h("p", {}, message)),
    h("h3", {}, `Why ${it.name} is ${it.namespace ? `in ${it.namespace}` : "not there"}`),
    h("ol.chain", {}, it.chain.map(step)),
    it.version && [h("h3", {}, "Runs"), h("p.trace", {}, h("code", {}, it.version))],
    it.traceId && [h("h3", {}, "Trace of its last delivery"), h("p.trace", {}, trace)],
    it.namespace && past(it),
  );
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

function close() {
  location.hash = link({ seed: null, package: null });
}

byId("close").addEventListener("click", close);
addEventListener("keydown", ({ key }) => key === "Escape" && shown && close());
