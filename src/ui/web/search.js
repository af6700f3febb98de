// Which seeds and packages a search finds. Labels are matched as by `kubectl -l`.

/** A term with a list in brackets, one with an operator, or a word. */
const TERM = /([^\s,!=()]+)\s+(in|notin)\s*\(([^)]*)\)?|([^\s,!=]+)\s*(!=|==|=)\s*([^\s,]*)|[^\s,]+/g;

/** @type {(seed: import("./dom.js").Seed, key: string) => string | undefined} */
const label = (seed, key) => seed.labels.find((it) => it.startsWith(`${key}=`))?.slice(key.length + 1);

/** @type {(term: RegExpMatchArray) => (seed: import("./dom.js").Seed) => boolean} */
function test([word, listKey, listOperator, list, key, operator, value]) {
  if (listKey || key) {
    const values = key ? [value] : list.split(",").map((it) => it.trim());
    const isNegated = operator === "!=" || listOperator === "notin";
    return (seed) => values.some((it) => it === label(seed, key ?? listKey)) !== isNegated;
  }
  if (word.startsWith("!")) return (seed) => label(seed, word.slice(1)) === undefined;
  return (seed) =>
    seed.name.includes(word.toLowerCase()) ||
    label(seed, word) !== undefined ||
    seed.labels.some((it) => it.endsWith(`=${word}`));
}

/** @type {(fleet: import("./dom.js").Fleet, text: string) => {seeds: import("./dom.js").Seed[], columns: number[]}} */
export function find({ seeds, packages }, text) {
  const terms = [...text.matchAll(TERM)].map((term) => ({ word: term[0].toLowerCase(), fits: test(term) }));
  // A word that fits both is taken for the seeds, unless it is a package's whole name.
  const ofPackages = terms.filter(
    ({ word, fits }) =>
      packages.some((it) => it.name === word) || (packages.some((it) => it.name.includes(word)) && !seeds.some(fits)),
  );
  return {
    seeds: seeds.filter((seed) => terms.every((term) => ofPackages.includes(term) || term.fits(seed))),
    columns: [...packages.keys()].filter(
      (n) => !ofPackages.length || ofPackages.some(({ word }) => packages[n].name.includes(word)),
    ),
  };
}
