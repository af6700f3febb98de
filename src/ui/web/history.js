// Releases and orders as a timeline, newest first.

import { ask, byId, failure, h, link, mark, place, redraw, trace, when } from "./dom.js";

/** @typedef {{commit?: string, author?: string, manager?: string, user: string | null, reason: string | null}} Who */
/** @typedef {{outcome?: string, cause?: string, failedOn: string[], traceId: string | null, traceUrl: string | null}} End */
/** @typedef {Who & End & {at: string, action: string, package: string | null, seeds: string[], number: number | null, version?: string, revision?: string, changes: string[]}} Event */

/** @type {Record<string, string>} */
const LETTERS = { Complete: "R", Progressing: "P", Failed: "S", RolledBack: "S", Superseded: ".", Unused: "." };
const NAMED = 4;
const choices = ["package", "seed"].map((it) => /** @type {HTMLSelectElement} */ (byId(`${it}-choice`)));
let isAsking = false;
let isDue = false;

/** @type {(it: Event) => HTMLElement} */
function entry(it) {
  const by = [
    it.user,
    it.author,
    it.commit && `commit ${it.commit.slice(0, 10)}`,
    it.manager && `field manager ${it.manager}`,
  ].filter(Boolean);
  const more = it.seeds.length > NAMED ? ` and ${it.seeds.length - NAMED} more` : "";
  const title = [it.action, it.number && `#${it.number}`, it.package, it.version ?? it.revision].filter(Boolean);
  return h(
    "li",
    {},
    mark(it.outcome ? LETTERS[it.outcome] : it.action === "removal" ? "X" : "G"),
    h(
      "div",
      {},
      h("strong", {}, title.join(" ")),
      h("small", {}, [it.outcome, it.version && it.revision].filter(Boolean).join(" · ")),
      h("p", {}, when(it.at), it.seeds.length > 0 && ` on ${it.seeds.slice(0, NAMED).join(", ")}${more}`),
      it.changes.map((change) => h("p", {}, change)),
      by.length > 0 && h("p", {}, `by ${by.join(", ")}${it.reason ? `: ${it.reason}` : ""}`),
      it.cause && h("p", {}, it.cause),
      it.traceId && h("p.trace", {}, trace(it.traceId, it.traceUrl)),
    ),
  );
}

/** @type {(of: Record<string, string>) => Promise<HTMLElement>} That of a seed, a package, or both. */
export const timeline = (of) =>
  ask("history", of).then((answer) => {
    const events = /** @type {Event[]} */ (answer);
    return events.length ? h("ol.chain.timeline", {}, events.map(entry)) : h("p.none", {}, "None yet.");
  }, failure);

/** @type {(fleet: import("./dom.js").Fleet) => Promise<void>} */
export async function show(fleet) {
  /** @type {Record<string, string>} */
  const of = {};
  for (const [n, all] of [fleet.packages, fleet.seeds].entries()) {
    const [choice, chosen] = [choices[n], place().get(`of-${choices[n].name}`) ?? ""];
    const names = new Set(["", ...all.map((it) => it.name), chosen]);
    redraw(
      choice,
      [...names].map((value) => h("option", { value }, value || `All ${choice.name}s`)),
    );
    choice.value = chosen;
    if (chosen) of[choice.name] = chosen;
  }
  isDue = isAsking;
  if (isAsking) return;
  isAsking = true;
  const shown = await timeline(of);
  isAsking = false;
  redraw(byId("timeline"), [shown]);
  if (isDue) show(fleet);
}

for (const choice of choices)
  choice.addEventListener("change", () => (location.hash = link({ [`of-${choice.name}`]: choice.value || null })));
