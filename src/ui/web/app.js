// Follows the fleet, and shows the view that the address names.

import * as actors from "./actors.js";
import * as detail from "./detail.js";
import { ask, byId, link, mark, place, when } from "./dom.js";
import * as grid from "./grid.js";
import * as releases from "./history.js";
import * as rollouts from "./rollouts.js";

const VIEWS = ["fleet", "rollouts", "history", "actors"];
/** The least time between two drawings, in milliseconds. */
const PAUSE = 400;

/** @type {import("./dom.js").Fleet | null} */
let fleet = null;
let view = "";

function draw() {
  const before = view;
  view = VIEWS.find((it) => it === place().get("view")) ?? "fleet";
  for (const name of VIEWS) {
    byId(name).hidden = name !== view;
    document.querySelector(`nav [data-view=${name}]`)?.setAttribute("aria-current", name === view ? "page" : "false");
  }
  detail.show();
  if (view === "fleet" && fleet) grid.show(fleet);
  if (view === "rollouts" && fleet) rollouts.show(fleet);
  if (view === "history" && fleet) releases.show(fleet);
  if (view === "actors" && before !== view) actors.show();
}

/** @type {(state: string, words: string) => void} */
function say(state, words) {
  if (byId("live").textContent !== words) byId("live").replaceChildren(mark(state), words);
}

async function follow() {
  for (let after = 0; ; await new Promise((wake) => setTimeout(wake, PAUSE))) {
    let answer;
    try {
      answer = /** @type {{version: number, isCurrent: boolean, stoppedSince: string | null, fleet: typeof fleet}} */ (
        await ask("fleet", { after: String(after) })
      );
    } catch (error) {
      const isRefused = error instanceof Error && error.cause === 401;
      say(
        "S",
        `Out of date: ${isRefused ? "open the new link that sower ui has printed" : "sower ui does not answer"}`,
      );
      continue;
    }
    if (!answer.isCurrent) say("S", "Out of date: the hub does not answer");
    else if (answer.stoppedSince)
      say("S", `No replica runs: all is as it was on ${when(answer.stoppedSince).textContent}`);
    else if (typeof answer.fleet?.readSoFar === "number")
      say("P", `Reading the Installations: ${answer.fleet.readSoFar.toLocaleString("en")} so far`);
    else say("R", "Live");
    document.body.classList.toggle("stale", Boolean(answer.stoppedSince));
    after = answer.version;
    if (answer.fleet) {
      fleet = answer.fleet;
      draw();
    }
  }
}

/** @type {(theme: string) => void} */
function wear(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

const system = matchMedia("(prefers-color-scheme: dark)");
const wearChosen = () => wear(localStorage.getItem("theme") ?? (system.matches ? "dark" : "light"));
system.addEventListener("change", wearChosen);
byId("theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  wearChosen();
});
addEventListener("hashchange", draw);
// The search and the filter stay in the address, whichever view is shown.
for (const tab of document.querySelectorAll("nav a"))
  tab.addEventListener("click", () =>
    tab.setAttribute("href", link({ view: tab.getAttribute("data-view"), seed: null, package: null })),
  );
// The cookie has the token by now, and an address that is passed on must not.
history.replaceState(null, "", location.pathname + location.hash);
wearChosen();
draw();
follow();
