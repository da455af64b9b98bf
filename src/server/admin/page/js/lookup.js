// Looks up a key, and resets it.

import { ask } from "./api.js";
import { element, find, input, setBar } from "./dom.js";
import { duration, plain, reason } from "./words.js";

/** @import { Call, Limit, Usage } from "./types.js" */

/**
 * Reads `k=v,k=v`. A comma that starts no entry belongs to the value, and `\xNN` is a byte of a character that Weir writes so.
 * @param {string} descriptor
 */
function parseEntries(descriptor) {
  /** @param {string} text */
  const decode = (text) =>
    text.replace(/(\\x[\da-f]{2})+/gi, (bytes) => {
      try {
        return decodeURIComponent(bytes.replace(/\\x/gi, "%"));
      } catch {
        return bytes;
      }
    });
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

export function explain() {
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
