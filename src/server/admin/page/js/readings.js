// What the page remembers of the server's answers.

/** @import { Counts, Rule, Sample, Status } from "./types.js" */

/** Readings further apart than this give no rate, and no line joins them. */
export const GAP_MS = 10_000;
export const HISTORY_MINUTES = 10;

/** @type {Sample[]} Unknown values are NaN. */
export let samples = [];
/** @type {Counts | undefined} */
let lastCounts;
/** @type {Rule[]} Each second, busiest first. */
export let rates = [];

/** @type {(domain: string, name: string | null) => string} */
export const identity = (domain, name) => JSON.stringify([domain, name]);

/** @type {(rules: Rule[], field: "admitted" | "refused") => number} */
export const sum = (rules, field) => rules.reduce((total, rule) => total + rule[field], 0);

/** @type {(status: Status, counts: Counts) => void} */
export function record(status, counts) {
  // Uptime runs backwards over a restart.
  const elapsed = counts.uptime_ms - (lastCounts?.uptime_ms ?? NaN);
  const seconds = elapsed > 0 && elapsed <= GAP_MS ? elapsed / 1000 : NaN;
  const before = new Map(lastCounts?.rules.map((it) => [identity(it.domain, it.rule), it]));
  lastCounts = counts;
  rates = counts.rules.map((now) => {
    const then = before.get(identity(now.domain, now.rule));
    /** @param {"admitted" | "refused" | "shadowed"} field */
    const rate = (field) => Math.max(0, now[field] - (then?.[field] ?? 0)) / seconds;
    return { ...now, admitted: rate("admitted"), refused: rate("refused"), shadowed: rate("shadowed") };
  });
  rates.sort((a, b) => b.admitted + b.refused - (a.admitted + a.refused));

  const time = Date.now();
  const controllers = new Map(status.controllers.map((it) => [identity(it.domain, it.name), it]));
  samples = samples.filter((sample) => time - sample.time <= HISTORY_MINUTES * 60_000 + GAP_MS);
  samples.push({ time, admitted: sum(rates, "admitted"), refused: sum(rates, "refused"), controllers });
}

/** The next reading gives no rate. */
export function interrupt() {
  lastCounts = undefined;
}
