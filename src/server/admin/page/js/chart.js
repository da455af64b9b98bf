// Line charts of the readings.

import { copy, find, write } from "./dom.js";
import { GAP_MS, HISTORY_MINUTES, samples } from "./readings.js";

/** @import { Sample } from "./types.js" */

/**
 * Draws two lines through the samples.
 * @param {HTMLElement} chart
 * @param {(value: number) => string} format
 * @param {Record<string, (sample: Sample) => number | null | undefined>} lines by tone
 */
export function draw(chart, format, lines) {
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
