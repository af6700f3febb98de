// Each Package's rollout, wave by wave.

import { STATES, badge, byId, counted, h, link, mark, redraw, when } from "./dom.js";

/** @type {[keyof import("./dom.js").Counts, string][]} */
const PARTS = [
  ["done", "R"],
  ["failed", "S"],
  ["updating", "P"],
  ["away", "A"],
  ["waiting", "G"],
];
const ORDER = ["Stalled", "Reconciling", "Ready"];

/** @type {(fleet: import("./dom.js").Fleet) => void} */
export function show({ packages }) {
  const shown = packages.filter((it) => it.rollout || it.state !== "Ready");
  shown.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
  redraw(
    byId("rollouts"),
    shown.length
      ? shown.map(card)
      : [h("p.empty", {}, "No Package has had a rollout. Set spec.rollout to change seeds in waves.")],
  );
}

/** @type {(it: import("./dom.js").Package) => HTMLElement} */
function card({ name, state, reason, message, runs, wanted, rollout }) {
  const { waves = [], rejected = [], last } = rollout ?? {};
  return h(
    "article.card",
    {},
    h("div.head", {}, h("h2", {}, name), h("small", {}, reason), badge(state)),
    h("p", {}, message),
    wanted && h("p", {}, "Runs ", h("b", {}, runs ?? "nowhere"), ". Wanted: ", h("b", {}, wanted), "."),
    last ? ending(name, last) : rollout && !waves.length && h("p.none", {}, "No rollout is under way."),
    h(
      "ol.waves",
      {},
      waves.map((it, number) => wave(name, it, number)),
    ),
    h(
      "ul.entries",
      {},
      rejected.map((it) => h("li", {}, h("b", {}, `Rejected ${it.version}`), when(it.at), h("p", {}, it.cause))),
    ),
  );
}

/** @type {(name: string, last: import("./dom.js").LastRelease) => HTMLElement} */
function ending(name, { version, outcome, at, failedOn }) {
  const seeds = failedOn.map((seed) =>
    h("a", { href: link({ seed, package: name }), "data-key": `${name} ${seed}` }, mark("S"), seed),
  );
  return h("p.chips", {}, h("span", {}, `Last release, ${version}: `, h("b", {}, outcome)), at && when(at), seeds);
}

/** @type {(name: string, wave: import("./dom.js").Wave, number: number) => HTMLElement} */
function wave(name, { selects, counts, isPresent, worst }, number) {
  const parts = PARTS.filter(([part]) => counts[part]);
  const pieces = parts.map(([part, letter]) => {
    const piece = h("span", { "data-state": letter });
    piece.style.flexGrow = String(counts[part]);
    return piece;
  });
  const seeds = worst.map(({ seed, letter }) =>
    h(
      "a",
      {
        href: link({ seed, package: name }),
        "data-key": `${name} ${seed}`,
        "aria-label": `${seed}: ${STATES[letter].word}`,
      },
      mark(letter),
      seed,
    ),
  );
  return h(
    "li",
    { "aria-current": isPresent && "step" },
    h(
      "div.head",
      {},
      h("b", {}, `Wave ${number + 1}`),
      h("code", {}, selects),
      isPresent && h("b.now", {}, "now"),
      h("small", {}, counted(counts.seeds ?? 0, "seed")),
    ),
    h("div.bar", { "aria-hidden": true }, pieces),
    h("p", {}, parts.map(([part]) => `${counts[part]} ${part}`).join(" · ") || "no seeds"),
    h("p.chips", {}, seeds),
  );
}
