// Seeds by packages. Only the rows in sight exist.

import { STATES, byId, counted, h, link, mark, packageName, place, redraw } from "./dom.js";
import { shortened, widthOf } from "./names.js";
import { find } from "./search.js";

/** The height of a row, as in the style sheet. */
const ROW = 36;
/** Rows that are drawn above and below those in sight. */
const SPARE = 6;
const ORDER = Object.keys(STATES);
/** @type {Record<string, string>} */
const NOTES = { l: "lags", p: "pinned" };
/** What a row's heading needs besides the name, and a column's, in pixels. */
const PADDING = { seed: 56, package: 32 };

const [scroller, grid, body] = [byId("scroller"), byId("grid"), byId("rows")];
const [search, compact] = ["search", "compact"].map((it) => /** @type {HTMLInputElement} */ (byId(it)));

/** @type {import("./dom.js").Fleet} */
let fleet = { seeds: [], packages: [], versions: [], problems: [], problemCount: 0, readSoFar: null };
/** What is shown for each name, and all that this was worked out from. */
let names = { of: "", seeds: new Map(), packages: new Map() };
/** The open cell that was last brought into view. */
let revealed = "";
/** @type {import("./dom.js").Seed[]} */
let rows = [];
/** @type {number[]} Places in `fleet.packages`. */
let columns = [];
/** @type {Map<string, HTMLElement>} The rows that exist, by all that they show. */
let drawn = new Map();
/** The cell that has the tab stop. Column 0 is the seed's own. */
let cursor = { seed: "", column: 0 };

/** @type {(now: import("./dom.js").Fleet) => void} */
export function show(now) {
  fleet = now;
  const asked = place().get("q") ?? "";
  if (search.value !== asked) search.value = asked;
  const found = find(fleet, asked);
  // A cell that has not been read must not pass for one that is not there.
  columns = fleet.readSoFar === null ? found.columns : [];

  const only = place().get("only");
  /** @type {(seed: import("./dom.js").Seed) => number} */
  const rank = (seed) => Math.min(...[...letters(seed)].map((it) => ORDER.indexOf(it)));
  const ranked = found.seeds
    .filter((seed) => !only || letters(seed).has(only))
    .map((seed) => ({ seed, rank: rank(seed) }));
  const collator = new Intl.Collator("en", { numeric: true });
  rows = ranked.sort((a, b) => a.rank - b.rank || collator.compare(a.seed.name, b.seed.name)).map((it) => it.seed);
  cursor = {
    seed: (rows.find((it) => it.name === cursor.seed) ?? rows[0])?.name ?? "",
    column: Math.min(cursor.column, columns.length),
  };

  drawFilters(found.seeds, only);
  drawProblems();
  const count = `${rows.length < fleet.seeds.length ? `${rows.length.toLocaleString("en")} of ` : ""}${counted(fleet.seeds.length, "seed")}, ${counted(found.columns.length, "package")}`;
  if (byId("count").textContent !== count) byId("count").textContent = count;
  grid.style.setProperty("--columns", String(Math.max(columns.length, 1)));
  compact.checked = place().has("compact");
  grid.classList.toggle("dense", compact.checked);
  fitNames();
  grid.setAttribute("aria-rowcount", String(rows.length + 1));
  drawHeader();
  reveal();
}

/** @type {(seed: import("./dom.js").Seed) => Set<string>} The states of a seed and its cells. Ready is only ever alone. */
function letters(seed) {
  const all = new Set(columns.map((n) => seed.cells[n]).filter((it) => it !== "." && it !== "R"));
  if (seed.state === "Stalled") all.add("S");
  return all.size ? all : new Set([seed.state === "Ready" ? "R" : "P"]);
}

/** Makes the first column as wide as the window allows, and cuts the names that are still too long. */
function fitNames() {
  const [seeds, packages] = [fleet.seeds, fleet.packages].map((all) => all.map((it) => it.name));
  const of = JSON.stringify([seeds, packages, scroller.clientWidth, compact.checked]);
  if (of === names.of) return;
  const { fontFamily, fontSize } = getComputedStyle(grid);
  const [font, small] = [`500 ${fontSize} ${fontFamily}`, `600 12px ${fontFamily}`];
  const longest = seeds.reduce((most, it) => Math.max(most, widthOf(it, font)), 0) + PADDING.seed;
  const first = Math.min(Math.max(longest, 270), scroller.clientWidth * 0.5);
  scroller.style.setProperty("--first", `${first}px`);
  const cell = parseFloat(getComputedStyle(grid).getPropertyValue(compact.checked ? "--header" : "--cell"));
  names = {
    of,
    seeds: shortened(seeds, (it) => widthOf(it, font) + PADDING.seed <= first),
    packages: shortened(packages, (it) => widthOf(it, small) + PADDING.package <= cell),
  };
}

/** Draws the rows, with the cell that the address names in view. */
function reveal() {
  const [seed, name] = [place().get("seed"), place().get("package")];
  const [open, isThere] = [JSON.stringify([seed, name]), rows.some((it) => it.name === seed)];
  const isNew = seed !== null && isThere && open !== revealed;
  if (isNew) cursor = { seed, column: columns.findIndex((n) => fleet.packages[n].name === name) + 1 };
  if (isNew || seed === null) revealed = open;
  draw();
  if (isNew) current()?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** What is stalled and is no seed's own, such as a Configuration. */
function drawProblems() {
  byId("problems").hidden = !fleet.problemCount;
  redraw(byId("problem-count"), [mark("S"), h("b", {}, `${counted(fleet.problemCount, "object")} on the hub stalled`)]);
  redraw(
    byId("problem-list"),
    fleet.problems.map((it) => h("li", {}, h("b", {}, it.name), ` ${it.message}`)),
  );
}

/** @type {(seeds: import("./dom.js").Seed[], only: string | null) => void} */
function drawFilters(seeds, only) {
  const counts = Object.fromEntries(ORDER.map((it) => [it, 0]));
  for (const seed of seeds) for (const letter of letters(seed)) counts[letter] += 1;
  const filter = (/** @type {string} */ letter) =>
    h(
      "button",
      { type: "button", "data-key": letter, "aria-pressed": only === letter },
      mark(letter),
      STATES[letter].word,
      h("b", {}, counts[letter].toLocaleString("en")),
    );
  redraw(byId("filters"), ORDER.filter((it) => it !== ".").map(filter));
}

/** @type {(seed: import("./dom.js").Seed, number: number) => HTMLElement} */
function row(seed, number) {
  const open = place();
  /** @type {(column: number, name: string | null) => Record<string, string | number | boolean>} */
  const cell = (column, name) => ({
    "data-column": column,
    tabindex: seed.name === cursor.seed && column === cursor.column ? 0 : -1,
    "aria-selected": open.get("seed") === seed.name && open.get("package") === name,
  });
  const title = `${seed.name}: ${seed.state}. ${seed.message}`;
  const labels = h("small", {}, seed.labels.join(" "));
  const head = h(
    "div",
    { role: "rowheader", title, "aria-label": title, ...cell(0, null) },
    mark(seed.state),
    h("span", {}, names.seeds.get(seed.name)),
    labels,
  );
  const cells = columns.map((n, column) => {
    const [{ name }, letter] = [fleet.packages[n], seed.cells[n]];
    const [version, note] = [fleet.versions[seed.runs[n] ?? -1], NOTES[seed.notes[n]]];
    const runs = version && `${letter === "A" ? "last ran" : "runs"} ${version}`;
    const label = [`${packageName(name)} on ${seed.name}: ${STATES[letter].word}`, runs, note]
      .filter(Boolean)
      .join(", ");
    // A revision begins with its package's name, which the column has.
    const short = version?.startsWith(`${name}-`)
      ? version.slice(name.length + 1)
      : version?.replace(/ at (\w{7})\w*/, " $1");
    return h(
      "div",
      { role: "gridcell", title: label, "aria-label": label, ...cell(column + 1, name) },
      mark(letter),
      short && h("span.version", {}, short, note && h("i", {}, note)),
    );
  });
  const element = h("div.row", { role: "row", "aria-rowindex": number + 2, "data-seed": seed.name }, head, cells);
  element.style.top = `${number * ROW}px`;
  return element;
}

function drawHeader() {
  const heading = (/** @type {number} */ n) => {
    const { name, state, message, runs } = fleet.packages[n];
    return h(
      "div",
      { role: "columnheader", title: `${packageName(name)}: ${state}. ${message}${runs ? `\nRuns ${runs}` : ""}` },
      state !== "Ready" && mark(state),
      h(
        "span",
        {},
        packageName(names.packages.get(name)),
        runs && h("i", {}, runs.replace(/ at \w+/g, "").replaceAll(`${name}-`, "")),
      ),
    );
  };
  redraw(byId("columns"), [h("div", { role: "columnheader" }, "Seed"), ...columns.map(heading)]);
  byId("none").hidden = rows.length > 0;
  byId("none").textContent = fleet.seeds.length
    ? "No seed matches."
    : "There are no seeds yet. `sower seed add` registers one.";
  body.style.height = `${rows.length * ROW}px`;
}

function draw() {
  const hadFocus = grid.contains(document.activeElement);
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW) - SPARE);
  const last = first + Math.ceil(scroller.clientHeight / ROW) + 2 * SPARE;
  const [before, open, heads] = [drawn, place(), columns.map((n) => [n, fleet.packages[n].name])];
  drawn = new Map();
  for (const [number, seed] of rows.entries()) {
    // The cursor's row stays, or scrolling would take the focus away.
    const hasCursor = seed.name === cursor.seed;
    if (!hasCursor && (number < first || number > last)) continue;
    const key = JSON.stringify([
      seed,
      number,
      heads,
      names.seeds.get(seed.name),
      seed.runs.map((it) => fleet.versions[it ?? -1]),
      hasCursor && cursor.column,
      open.get("seed") === seed.name && open.get("package"),
    ]);
    drawn.set(key, before.get(key) ?? row(seed, number));
  }
  for (const [key, element] of before) if (!drawn.has(key)) element.remove();
  [...drawn.values()].forEach(
    (element, n) => element.isConnected || body.insertBefore(element, body.children[n] ?? null),
  );
  if (hadFocus) current()?.focus({ preventScroll: true });
}

const current = () => /** @type {HTMLElement | null} */ (grid.querySelector("[tabindex='0']"));

export function focus() {
  current()?.scrollIntoView({ block: "nearest", inline: "nearest" });
  current()?.focus({ preventScroll: true });
}

function open() {
  location.hash = link({
    seed: cursor.seed,
    package: cursor.column ? fleet.packages[columns[cursor.column - 1]].name : null,
  });
}

// Not at the click, by when a change may have drawn the cell anew.
grid.addEventListener("mousedown", ({ target, button }) => {
  const cell = button === 0 && target instanceof Element ? target.closest("[data-column]") : null;
  if (!(cell instanceof HTMLElement)) return;
  cursor = { seed: cell.parentElement?.dataset.seed ?? "", column: Number(cell.dataset.column) };
  open();
});

grid.addEventListener("keydown", (event) => {
  const [page, far] = [Math.floor(scroller.clientHeight / ROW) - 4, event.ctrlKey ? rows.length : 0];
  /** @type {Record<string, [number, number] | undefined>} */
  const moves = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
    PageUp: [-page, 0],
    PageDown: [page, 0],
    Home: [-far, -columns.length],
    End: [far, columns.length],
  };
  const move = event.altKey || event.metaKey ? undefined : moves[event.key];
  if (move) {
    /** @type {(value: number, most: number) => number} */
    const within = (value, most) => Math.max(0, Math.min(value, most));
    const number = within(rows.findIndex((it) => it.name === cursor.seed) + move[0], rows.length - 1);
    cursor = { seed: rows[number].name, column: within(cursor.column + move[1], columns.length) };
    draw();
    focus();
  } else if (event.key === "Enter" || event.key === " ") open();
  else return;
  event.preventDefault();
});

byId("filters").addEventListener("click", ({ target }) => {
  const letter = target instanceof Element && target.closest("button")?.dataset.key;
  if (letter) location.hash = link({ only: place().get("only") === letter ? null : letter });
});
search.addEventListener("input", () => {
  history.replaceState(null, "", link({ q: search.value || null }));
  scroller.scrollTop = 0;
  cursor.seed = "";
  show(fleet);
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  focus();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || byId("fleet").hidden) return;
  event.preventDefault();
  search.select();
});
scroller.addEventListener("scroll", draw);
compact.addEventListener("change", () => (location.hash = link({ compact: compact.checked ? "" : null })));
addEventListener("resize", () => byId("fleet").hidden || show(fleet));
