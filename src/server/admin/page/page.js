// Callers choose the text of keys, so text reaches the page only as text nodes, never as markup.

/**
 * @typedef {{error: string | null, last_success: string | null}} Attempts
 * @typedef {{domain: string, name: string, signal: string, rate: number, demand: number, target: number | null,
 *   reading: number | null, reporters: number, silent: boolean, invalid_reports: number}} Controller
 * @typedef {{domain: string, descriptor: string, refusals: number}} RefusedKey
 * @typedef {{kind: string, available: boolean, max_memory: number,
 *   memory: {bytes: number, counters: number, evictions: number},
 *   redis: {url: string, error: string | null, fallbacks: number} | null}} Store
 * @typedef {{version: string, healthy: boolean, uptime_seconds: number, shadow_mode: boolean, store: Store,
 *   policy: {domains: string[], domain_count: number, rule_count: number}, reload: Attempts, xds: Attempts | null,
 *   state_file: Attempts | null, certificates: Attempts | null, controllers: Controller[],
 *   most_refused: RefusedKey[] | null}} Status
 * @typedef {{domain: string, rule: string | null, admitted: number, refused: number, shadowed: number}} Rule
 * @typedef {{uptime_ms: number, rules: Rule[]}} Counts
 * @typedef {{name: string | null, algorithm: string, limit: number, overridden: boolean, window: string | null,
 *   used: number, remaining: number, reset_seconds: number, over: boolean}} Limit
 * @typedef {{rule: string | null, unlimited: boolean, shadow_mode: boolean, limits: Limit[],
 *   problem?: string | null, nearest?: string | null}} Match
 * @typedef {{admitted: boolean, note?: string | null, descriptors: Match[]}} Usage
 * @typedef {{domain: string, descriptors: {entries: {key: string, value: string}[]}[]}} Call
 * @typedef {{time: number, admitted: number, refused: number, controllers: Map<string, Controller>}} Sample
 * @typedef {{tone: string, title: string, detail?: string | null}} Alert
 */

const PERIOD_MS = 2_000;
/** Readings further apart than this give no rate, and no line joins them. */
const GAP_MS = 10_000;
const HISTORY_MINUTES = 10;
const MAX_RULES = 50;
const TOKEN = "weir-admin-token";

/** @type {Sample[]} Unknown values are NaN. */
let samples = [];
/** @type {Counts | undefined} */
let lastCounts;
/** @type {Rule[]} Each second, busiest first. */
let rates = [];
let timer = 0;
let polling = false;

// Words and numbers

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
function number(value) {
  if (Number.isNaN(value)) return "–";
  return (value >= 10 && value < 100_000 ? plain : compact).format(value);
}

/** @param {number} part */
const percent = (part) => (Number.isNaN(part) ? "–" : `${Number((part * 100).toFixed(1))}%`);

/** @param {number} seconds */
const latency = (seconds) => (seconds >= 1 ? `${number(seconds)} s` : `${number(seconds * 1000)} ms`);

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} count */
function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(count || 1) / 10));
  return `${number(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {string | null} time */
const when = (time) =>
  time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "Never";

/** @param {unknown} error */
const reason = (error) => (error instanceof Error ? error.message : String(error));

// The document

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @param {string} selector */
const input = (selector) => /** @type {HTMLInputElement} */ (find(selector));

/** @param {string} name */
const copy = (name) =>
  document.importNode(/** @type {HTMLTemplateElement} */ (find(`#${name}-template`)).content, true);

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Sets texts by selector. Those that are the same stay, so that a selection survives and alerts are not read twice.
 * @param {ParentNode} within
 * @param {Record<string, string>} texts
 */
function write(within, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const target = find(selector, within);
    if (target.textContent !== text) target.textContent = text;
  }
}

/** @type {(within: ParentNode, tone: string, text: string) => void} */
function setPill(within, tone, text) {
  find(".pill", within).className = `pill ${tone}`;
  write(within, { ".pill": text });
}

/** @type {(within: ParentNode, part: number) => void} */
const setBar = (within, part) => find(".bar", within).style.setProperty("--part", String(Math.min(1, part || 0)));

/**
 * Shows one row for each item. Rows are reused, which keeps the keyboard's focus.
 * @type {<T>(selector: string, template: string, items: T[], fill: (row: HTMLElement, item: T) => void) => void}
 */
function list(selector, template, items, fill) {
  const parent = find(selector);
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
  while (parent.children.length < items.length) parent.append(find("*", copy(template)));
  for (const [index, item] of items.entries()) fill(/** @type {HTMLElement} */ (parent.children[index]), item);
}

/**
 * Draws two lines through the samples.
 * @param {HTMLElement} chart
 * @param {(value: number) => string} format
 * @param {Record<string, (sample: Sample) => number | null | undefined>} lines by tone
 */
function draw(chart, format, lines) {
  if (!chart.firstChild) chart.append(copy("chart"));
  const now = samples[samples.length - 1].time;
  const minutes = [1, 2, 4].find((span) => now - samples[0].time <= span * 66_000) ?? HISTORY_MINUTES;
  const shown = samples.filter(({ time }) => now - time <= minutes * 60_000 + GAP_MS);
  const highest = Math.max(0, ...Object.values(lines).flatMap((read) => shown.map((it) => read(it) || 0))) || 1;
  const scale = 10 ** Math.floor(Math.log10(highest));
  const top = scale * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * scale >= highest) ?? 10);

  for (const [index, [tone, read]] of Object.entries(lines).entries()) {
    /** @type {number[][][]} */
    const runs = [];
    let previous = -Infinity;
    for (const sample of shown) {
      const value = read(sample) ?? NaN;
      if (Number.isNaN(value)) continue;
      if (sample.time - previous > GAP_MS) runs.push([]);
      runs[runs.length - 1].push([100 - (now - sample.time) / (minutes * 600), 100 - (value / top) * 100]);
      previous = sample.time;
    }
    const group = chart.querySelectorAll("g")[index];
    group.setAttribute("class", tone);
    // `h0` makes a lone point show as a dot.
    find(".line", group).setAttribute("d", runs.map((run) => `M${run.join("L")}h0`).join(""));
    find(".area", group).setAttribute("d", runs.map((run) => `M${run.join("L")}V100H${run[0][0]}Z`).join(""));
  }
  write(chart, {
    ".y :nth-child(1)": format(top),
    ".y :nth-child(2)": format(top / 2),
    ".y :nth-child(3)": "0",
    ".x :nth-child(1)": `${minutes} min ago`,
    ".x :nth-child(2)": minutes === 1 ? "30 s ago" : `${minutes / 2} min ago`,
  });
}

// Readings

/** @type {(domain: string, name: string | null) => string} */
const identity = (domain, name) => JSON.stringify([domain, name]);

/** @type {(rules: Rule[], field: "admitted" | "refused") => number} */
const sum = (rules, field) => rules.reduce((total, rule) => total + rule[field], 0);

/** @type {(status: Status, counts: Counts) => void} */
function record(status, counts) {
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

// Panels

/** @param {Alert[]} alerts */
function showAlerts(alerts) {
  list("#alerts", "alert", alerts, (row, { tone, title, detail }) => {
    row.className = tone;
    write(row, { strong: title, pre: detail ?? "" });
  });
}

/** @param {Status} status */
function showHealth(status) {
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
function showTraffic({ rules }) {
  const { admitted, refused } = samples[samples.length - 1];
  write(document, {
    "#admitted": number(admitted),
    "#refused": number(refused),
    "#share": percent(refused / (admitted + refused)),
    "#total": number(sum(rules, "admitted") + sum(rules, "refused")),
  });
  draw(find("#traffic"), number, { admitted: (it) => it.admitted, refused: (it) => it.refused });
}

function showRules() {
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
function showKeys(keys) {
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

/** @type {(row: HTMLElement, controller: Controller) => void} */
function showController(row, { domain, name, signal, rate, demand, target, reading, ...reports }) {
  const [label, format] = SIGNALS[signal] ?? ["Load", number];
  const ignored = reports.invalid_reports ? ` · ${counted(reports.invalid_reports, "invalid report")}` : "";
  write(row, {
    h2: `Controller ${name}`,
    "header .muted": `${domain} · ${counted(reports.reporters, "reporter")}${ignored}`,
    ".key.load": label,
    ".reading": reading === null ? "–" : format(reading),
    ".target": target === null ? "–" : format(target),
    ".rate": number(rate),
    ".demand": number(demand),
  });
  if (reports.silent) setPill(row, "warn", "No reports: the rate holds");
  else if (demand > rate) setPill(row, "load", "Limiting");
  else setPill(row, "good", "Admitting all");
  /** @type {(field: "reading" | "target" | "rate" | "demand") => (sample: Sample) => number | null | undefined} */
  const past = (field) => (sample) => sample.controllers.get(identity(domain, name))?.[field];
  draw(find(".loads", row), format, { load: past("reading"), guide: past("target") });
  draw(find(".rates", row), number, { admitted: past("rate"), guide: past("demand") });
}

/** @param {Status} status */
function showFacts({ store: { redis, memory, max_memory, available }, policy, reload, state_file }) {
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
function suggestDomains(domains) {
  const suggestions = find("#domains");
  if (suggestions.textContent === domains.join("")) return;
  suggestions.replaceChildren(...domains.map((domain) => new Option(domain)));
  input("#domain").defaultValue = domains[0] ?? "";
}

// The server

class NeedsToken extends Error {}

/** @type {<T>(path: string, call?: Call) => Promise<T>} */
async function ask(path, call) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`v1/${path}`, {
    method: call ? "POST" : "GET",
    body: JSON.stringify(call),
    headers: token ? { authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(5_000),
  });
  if (response.ok) return response.json();
  const message = (await response.text()).trim() || `HTTP ${response.status}`;
  throw response.status === 401 ? new NeedsToken(message) : new Error(message);
}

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
  lastCounts = undefined;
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

// Looking up a key

/**
 * Reads `k=v,k=v`. A comma that starts no entry belongs to the value, and `\xNN` is the character that Weir writes so.
 * @param {string} descriptor
 */
function parseEntries(descriptor) {
  /** @param {string} text */
  const decode = (text) => text.replace(/\\x([0-7][\da-f])/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  return descriptor.split(/,(?=[^,=]+=)/).map((entry) => {
    const at = entry.indexOf("=");
    if (at < 1) throw new Error("Write the descriptor as key=value,key=value.");
    return { key: decode(entry.slice(0, at).trim()), value: decode(entry.slice(at + 1)) };
  });
}

/** @param {Limit} limit */
function describeLimit({ name, algorithm, limit, overridden, window, used, remaining, reset_seconds, over }) {
  const size = `${plain.format(limit)} ${window ? `per ${window}` : "at once"}${overridden ? " by override" : ""}`;
  const reset = reset_seconds ? ` · ${over ? "passes" : "resets"} in ${duration(reset_seconds)}` : "";
  const row = element(
    "div",
    over ? "limit refused" : "limit",
    element("b", "", [name, size, algorithm].filter(Boolean).join(" · ")),
    element("span", "muted", `${plain.format(used)} used · ${plain.format(remaining)} left${reset}`),
    element("span", "bar"),
  );
  setBar(row, used / (used + remaining));
  return row;
}

/** @type {(call: Call, usage: Usage) => HTMLElement[]} */
function describe(call, { admitted, note, descriptors: [match] }) {
  const verdict = element(
    "span",
    `pill ${admitted ? "good" : "refused"}`,
    `Would be ${admitted ? "admitted" : "refused"}`,
  );
  const rule = match.rule ? ["Rule ", element("code", "", match.rule)] : ["No rule applies"];
  const remarks = [match.problem, note, match.unlimited && "it is unlimited", match.shadow_mode && "in shadow mode"];
  const parts = [element("p", "", verdict, ...rule), ...match.limits.map(describeLimit)];
  for (const remark of remarks) {
    if (remark) parts.push(element("p", "", `${remark[0].toUpperCase()}${remark.slice(1)}.`));
  }
  if (match.nearest) parts.push(element("p", "muted", "Nearest: ", element("code", "", match.nearest)));
  if (match.limits.length) {
    const button = element("button", "", "Reset this key");
    button.onclick = () => reset(call);
    parts.push(button);
  }
  return parts;
}

/** @param {() => Promise<HTMLElement[]>} work */
async function answer(work) {
  const parts = await work().catch((error) => [element("p", "refused", reason(error))]);
  find("#answer").replaceChildren(...parts);
  find("#answer").scrollIntoView({ block: "nearest" });
}

function explain() {
  return answer(async () => {
    const entries = parseEntries(input("#descriptor").value);
    const call = { domain: input("#domain").value, descriptors: [{ entries }] };
    return describe(call, await ask("explain", call));
  });
}

/** @param {Call} call */
function reset(call) {
  input("#descriptor").focus({ preventScroll: true });
  return answer(async () => {
    await ask("reset", call);
    return [element("strong", "", "The key was reset."), ...describe(call, await ask("usage", call))];
  });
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
