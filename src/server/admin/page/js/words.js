// Numbers and times, for people.

export const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function number(value) {
  if (Number.isNaN(value)) return "–";
  return (value >= 10 && value < 100_000 ? plain : compact).format(value);
}

/** @param {number} part */
export const percent = (part) => (Number.isNaN(part) ? "–" : `${Number((part * 100).toFixed(1))}%`);

/** @param {number} seconds */
export const latency = (seconds) => (seconds >= 1 ? `${number(seconds)} s` : `${number(seconds * 1000)} ms`);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(count || 1) / 10));
  return `${number(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {string | null} time */
export const when = (time) =>
  time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "Never";

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
