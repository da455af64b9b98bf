// The dashboard's panels.

import { draw } from "./chart.js";
import { find, input, list, setBar, setPill, write } from "./dom.js";
import { explain } from "./lookup.js";
import { identity, rates, samples, sum } from "./readings.js";
import { bytes, counted, duration, latency, number, percent, when } from "./words.js";

/** @import { Alert, Controller, Counts, InFlight, RefusedKey, Sample, Status } from "./types.js" */

const MAX_RULES = 50;

/** @param {Alert[]} alerts */
export function showAlerts(alerts) {
  list("#alerts", "alert", alerts, (row, { tone, title, detail }) => {
    row.className = tone;
    write(row, { strong: title, pre: detail ?? "" });
  });
}

/** @param {Status} status */
export function showHealth(status) {
  const troubles = [
    { title: "The latest policy did not load, and is not in force", detail: status.reload.error },
    { title: "Redis is not available", detail: status.store.redis?.error },
    { title: "The xDS stream failed", detail: status.xds?.error },
    { title: "The state file was not saved", detail: status.state_file?.error },
    { title: "The new certificates did not load", detail: status.certificates?.error },
  ].flatMap((it) => (it.detail ? { ...it, tone: "refused" } : []));
  const shadow = { tone: "warn", title: "Shadow mode is on: calls are counted, but every one is admitted" };
  showAlerts(status.shadow_mode ? [...troubles, shadow] : troubles);
  if (!status.healthy) setPill(find(".top"), "refused", "Unhealthy");
  else if (troubles.length) setPill(find(".top"), "warn", "Needs attention");
  else setPill(find(".top"), "good", "Healthy");
  write(document, { "#about": `${status.version} · up ${duration(status.uptime_seconds)}` });
}

/** @param {Counts} counts */
export function showTraffic({ rules }) {
  const { admitted, refused } = samples[samples.length - 1];
  write(document, {
    "#admitted": number(admitted),
    "#refused": number(refused),
    "#share": percent(refused / (admitted + refused)),
    "#total": number(sum(rules, "admitted") + sum(rules, "refused")),
  });
  draw(find("#traffic"), number, { admitted: (it) => it.admitted, refused: (it) => it.refused });
}

export function showRules() {
  const filter = input("#filter").value.trim().toLowerCase();
  const matching = rates.filter((it) => `${it.domain} ${it.rule ?? "no rule"}`.toLowerCase().includes(filter));
  list("#rules", "rule", matching.slice(0, MAX_RULES), (row, { domain, rule, admitted, refused, shadowed }) => {
    const share = refused / (admitted + refused);
    write(row, {
      code: rule ?? "(no rule)",
      small: shadowed > 0 ? `${domain} · shadow mode spares ${number(shadowed)} /s` : domain,
      ".passed": number(admitted),
      ".stopped": number(refused),
      ".share": percent(share),
    });
    setBar(row, share);
  });
  const empty = rates.length ? "No rule matches the filter." : "No calls yet. A rule appears once a call reaches it.";
  write(document, {
    "#rule-count": matching.length > MAX_RULES ? `The busiest ${MAX_RULES} of ${number(matching.length)}` : "",
    "#no-rules": matching.length ? "" : empty,
  });
}

/** @param {RefusedKey[]} keys */
export function showKeys(keys) {
  list("#keys", "key", keys, (row, { domain, descriptor, refusals }) => {
    write(row, { code: descriptor, small: domain, b: number(refusals) });
    setBar(row, refusals / keys[0].refusals);
    row.title = `Look up ${descriptor}`;
    find("button", row).onclick = () => {
      input("#domain").value = domain;
      input("#descriptor").value = descriptor;
      input("#descriptor").focus();
      explain();
    };
  });
}

/** @type {Record<string, [string, (value: number) => string]>} */
const SIGNALS = {
  latency: ["Latency", latency],
  utilization: ["Utilization", percent],
  error_rate: ["Error rate", percent],
};

/**
 * The words for a controller that sets a rate.
 * @param {Controller} controller
 */
function rateView({ signal, reporters }) {
  const [load, format] = SIGNALS[signal] ?? ["Load", number];
  const notes = [counted(reporters, "reporter")];
  return { load, bound: "Target", rate: "Allowed rate", silence: "No reports", format, notes };
}

/**
 * Those for one that bounds the requests under way.
 * @param {InFlight} inFlight
 */
function inFlightView({ base_latency, abandoned, failed }) {
  const base = base_latency === null ? [] : [`${latency(base_latency)} without a queue`];
  const notes = [...base, `${percent(abandoned)} abandoned`, `${percent(failed)} failed`];
  const silence = "No releases: admitting all";
  return { load: "In flight", bound: "Limit", rate: "Admitted", silence, format: number, notes };
}

/** @param {Controller} [controller] */
const loadOf = (controller) => controller?.in_flight?.count ?? controller?.reading ?? NaN;
/** @param {Controller} [controller] */
const boundOf = (controller) => controller?.in_flight?.limit ?? controller?.target ?? NaN;

/** @type {(row: HTMLElement, controller: Controller) => void} */
export function showController(row, controller) {
  const { domain, name, rate, demand, silent, invalid_reports, in_flight } = controller;
  const view = in_flight ? inFlightView(in_flight) : rateView(controller);
  const ignored = invalid_reports ? [counted(invalid_reports, "invalid report")] : [];
  /** @param {number} value */
  const shown = (value) => (Number.isNaN(value) ? "–" : view.format(value));
  write(row, {
    h2: `Controller ${name}`,
    "header .muted": [domain, ...view.notes, ...ignored].join(" · "),
    ".key.load": view.load,
    ".key.bound": view.bound,
    ".key.admitted": view.rate,
    ".reading": shown(loadOf(controller)),
    ".target": shown(boundOf(controller)),
    ".rate": number(rate),
    ".demand": number(demand),
  });
  if (silent) setPill(row, "warn", view.silence);
  else if (demand > rate) setPill(row, "load", "Limiting");
  else setPill(row, "good", "Admitting all");
  /** @param {Sample} sample */
  const past = (sample) => sample.controllers.get(identity(domain, name));
  draw(find(".loads", row), view.format, { load: (it) => loadOf(past(it)), guide: (it) => boundOf(past(it)) });
  draw(find(".rates", row), number, { admitted: (it) => past(it)?.rate, guide: (it) => past(it)?.demand });
}

/** @param {Status} status */
export function showFacts({ store: { redis, memory, max_memory, available }, policy, reload, state_file }) {
  const [state, tone] = available ? ["available", "good"] : ["not available", "refused"];
  const facts = [
    { name: "Store", value: `${redis ? "Redis" : "Memory"}, ${state}`, tone },
    redis && { name: "Address", value: redis.url },
    redis && { name: "Answered without it", value: counted(redis.fallbacks, "call") },
    { name: "Memory", value: `${bytes(memory.bytes)} of ${bytes(max_memory)}`, part: memory.bytes / max_memory },
    { name: "Counters", value: number(memory.counters) },
    { name: "Evicted in use", value: number(memory.evictions), tone: memory.evictions ? "warn" : "" },
    { name: "Policy", value: `${counted(policy.rule_count, "rule")} in ${counted(policy.domain_count, "domain")}` },
    { name: "Loaded", value: when(reload.last_success) },
    state_file && { name: "State saved", value: when(state_file.last_success) },
  ].filter((fact) => fact !== null);
  list("#facts", "fact", facts, (row, { name, value, tone, part }) => {
    row.className = tone ?? "";
    write(row, { dt: name, dd: value });
    find(".bar", row).hidden = part === undefined;
    setBar(row, part ?? 0);
  });
}

/** @param {string[]} domains */
export function suggestDomains(domains) {
  const suggestions = find("#domains");
  if (suggestions.textContent === domains.join("")) return;
  suggestions.replaceChildren(...domains.map((domain) => new Option(domain)));
  input("#domain").defaultValue = domains[0] ?? "";
}
