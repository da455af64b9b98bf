import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { file, MARKUP, visit, WEIR } from "./harness.js";

const POLICY = "{domain: demo, descriptors: [{key: user, rate_limit: {limit: 2, window: 1m}}]}";

test("the report of `weir simulate` stands alone, and shows markup as text", async () => {
  const lines = Array.from({ length: 40 }, (_, i) => `2026-01-01T00:00:${10 + i}Z,${i % 4 ? MARKUP : "ann"}\n`);
  const log = file("log.csv", `time,name\n${lines.join("")}`);
  const report = file("report.html", "");
  const policy = file("policy.yaml", POLICY);
  execFileSync(WEIR, ["simulate", policy, "--log", log, "--descriptor", "user=name", "--html", report]);
  await visit(pathToFileURL(report).href, async (page, sees) => {
    await sees("svg");
    await sees("table", MARKUP);
    assert.equal(await page.locator("img").count(), 0);
  });
});
