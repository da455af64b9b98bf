// Polls the server, and wires up the forms.

import { ask, NeedsToken, TOKEN } from "./api.js";
import { find, input, list, setPill, write } from "./dom.js";
import { explain } from "./lookup.js";
import {
  showAlerts,
  showController,
  showFacts,
  showHealth,
  showKeys,
  showRules,
  showTraffic,
  suggestDomains,
} from "./panels.js";
import { interrupt, record, samples } from "./readings.js";
import { reason } from "./words.js";

/** @import { Counts, Status } from "./types.js" */

const PERIOD_MS = 2_000;

let timer = 0;
let polling = false;

async function refresh() {
  /** @type {[Status, Counts]} */
  const [status, counts] = await Promise.all([ask("status"), ask("rules")]);
  record(status, counts);
  showHealth(status);
  showTraffic(counts);
  showRules();
  showKeys(status.most_refused ?? []);
  list("#controllers", "controller", status.controllers, showController);
  showFacts(status);
  suggestDomains(status.policy.domains);
  find("#dashboard").hidden = false;
  find("#dashboard").classList.remove("stale");
}

/** @param {unknown} error */
function showUnreachable(error) {
  const last = samples.at(-1);
  const age = last ? ` The figures are from ${new Date(last.time).toLocaleTimeString()}.` : "";
  showAlerts([{ tone: "refused", title: `Cannot reach Weir. Trying again.${age}`, detail: reason(error) }]);
  setPill(find(".top"), "refused", "Unreachable");
  find("#dashboard").classList.add("stale");
  interrupt();
}

function showLogin() {
  write(document, { "#login-error": sessionStorage.getItem(TOKEN) ? "The server refused that token." : "" });
  sessionStorage.removeItem(TOKEN);
  showAlerts([]);
  setPill(find(".top"), "", "Signed out");
  find("#dashboard").hidden = true;
  find("#login").hidden = false;
  input("#token").focus();
}

async function poll() {
  if (polling || document.hidden || !find("#login").hidden) return;
  clearTimeout(timer);
  polling = true;
  await refresh().catch((error) => (error instanceof NeedsToken ? showLogin() : showUnreachable(error)));
  polling = false;
  timer = setTimeout(poll, PERIOD_MS);
}

find("#inspect").addEventListener("submit", (event) => {
  event.preventDefault();
  explain();
});
find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN, input("#token").value.trim());
  input("#token").value = "";
  find("#login").hidden = true;
  poll();
});
find("#filter").addEventListener("input", showRules);
document.addEventListener("visibilitychange", poll);
poll();
