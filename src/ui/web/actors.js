// The actors of each replica. Asking costs the hub a write, so it is done only on request.

import { ask, byId, counted, failure, h, mark } from "./dom.js";

/** @typedef {{depth: number, name: string, count: number, restarts?: number, busy?: boolean}} Actor */
/** @typedef {{name: string, role: string, worker?: string, problem?: string, tree?: {version: string, shards: number, nodes: Actor[]}}} Replica */

let asked = 0;

export async function show() {
  const [turn, key] = [++asked, /** @type {HTMLInputElement} */ (byId("key")).value.trim()];
  byId("replicas").replaceChildren(h("p.empty", { role: "status" }, "Asking the replicas…"));
  const cards = await ask("actors", { key }).then(
    (answer) => /** @type {{replicas: Replica[]}} */ (answer).replicas.map((it) => card(it, key)),
    (error) => [failure(error)],
  );
  if (turn === asked) byId("replicas").replaceChildren(...cards);
}

/** @type {(actors: Actor[]) => number} */
const restarts = (actors) => actors.reduce((sum, it) => sum + (it.depth % 2 ? (it.restarts ?? 0) : 0), 0);

/** @type {(replica: Replica, key: string) => HTMLElement} */
function card({ name, role, worker, problem, tree }, key) {
  const notes = [
    role,
    worker && `worker ${worker}`,
    tree && `sower ${tree.version}`,
    tree && counted(tree.shards, "shard"),
    tree && counted(restarts(tree.nodes), "restart"),
  ];
  return h(
    "article.card",
    {},
    h("div.head", {}, h("h2", {}, name), h("small", {}, notes.filter(Boolean).join(" · "))),
    problem && failure(`No answer: ${problem}`),
    tree && branches(tree.nodes, key),
  );
}

/** @type {(nodes: Actor[], key: string) => HTMLElement} `nodes` are siblings, each followed by those below it. */
function branches(nodes, key) {
  const starts = [...nodes.keys()].filter((n) => nodes[n].depth === nodes[0].depth);
  const items = starts.map((start, n) => {
    const [node, ...below] = nodes.slice(start, starts[n + 1]);
    const [isType, shown] = [node.depth % 2 === 0, below.filter((it) => it.depth === node.depth + 1).length];
    const note = isType
      ? counted(node.count, "actor") + (shown < node.count ? `, ${shown} shown` : "")
      : counted(node.count, "pass", "passes");
    const crashes = restarts([node, ...below]);
    const line = [
      h(isType ? "b" : "span", {}, node.name),
      h("small", {}, note),
      node.busy && h("span.badge", {}, mark("P"), "busy"),
      crashes > 0 && h("span.badge", {}, mark("S"), counted(crashes, "restart")),
    ];
    if (!below.length) return !(key && node.depth === 0) && h("li", {}, h("div", {}, line));
    return h(
      "li",
      {},
      h(
        "details",
        key || crashes || node.name === "seed" ? { open: "" } : {},
        h("summary", {}, line),
        branches(below, key),
      ),
    );
  });
  return h("ul.tree", {}, items);
}

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  show();
});
