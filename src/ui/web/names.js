// Long names are cut where they are alike, so that no two look the same.

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @type {(text: string, font: string) => number} */
export function widthOf(text, font) {
  if (ruler.font !== font) ruler.font = font;
  return ruler.measureText(text).width;
}

/** @type {(name: string, fits: (text: string) => boolean) => string} */
function withoutMiddle(name, fits) {
  let cut = name;
  for (let kept = name.length - 1; kept >= 2 && !fits(cut); kept -= 1)
    cut = `${name.slice(0, Math.ceil(kept / 2))}…${name.slice(-Math.floor(kept / 2))}`;
  return cut;
}

/** @type {(names: string[], at: (name: string, place: number) => string | undefined) => number} */
function inCommon(names, at) {
  let length = 0;
  while (at(names[0], length) && names.every((it) => at(it, length) === at(names[0], length))) length += 1;
  return length;
}

/** @type {(names: Iterable<string>, look: (name: string) => string) => Map<string, string[]>} */
function byLook(names, look) {
  const alike = new Map();
  for (const name of names) alike.set(look(name), [...(alike.get(look(name)) ?? []), name]);
  return alike;
}

/** @type {(names: string[], fits: (text: string) => boolean) => Map<string, string>} What to show for each name. */
export function shortened(names, fits) {
  const shown = whereTheyDiffer(names, fits);
  // Names that differ in two places have been told apart by only one.
  for (const [look, group] of byLook(shown.keys(), (name) => shown.get(name) ?? name)) {
    if (group.length === 1) continue;
    const head = inCommon(group, (it, place) => it[place]);
    for (const name of group) {
      const start = name.slice(head, head + 3);
      let rest = look.slice(1);
      while (rest.length > 2 && !fits(`${start}…${rest}`)) rest = rest.slice(1);
      shown.set(name, `${start}…${rest}`);
    }
  }
  return shown;
}

/** @type {typeof shortened} */
function whereTheyDiffer(names, fits) {
  const alike = byLook(new Set(names), (name) => withoutMiddle(name, fits));
  const shown = new Map();
  for (const [cut, group] of alike) {
    if (group.length === 1) {
      shown.set(group[0], cut);
      continue;
    }
    const head = inCommon(group, (it, place) => it[place]);
    const rests = group.map((it) => it.slice(head));
    const tail = inCommon(rests, (it, place) => it.at(-1 - place));
    const middles = rests.map((it) => it.slice(0, it.length - tail));
    const own = shortened(middles, (text) => fits(`…${text}…`));
    const room = (/** @type {number} */ more) =>
      middles.every((it) => fits(`…${group[0].slice(head - more, head)}${own.get(it)}…`));
    let context = 0;
    while (context < head && room(context + 1)) context += 1;
    const before = group[0].slice(head - context, head);
    group.forEach((name, n) => shown.set(name, `…${before}${own.get(middles[n])}…`));
  }
  return shown;
}
