// Starts the real binary and a browser, and ends both with the test.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const WEIR = process.env.WEIR;
assert(WEIR, "set WEIR to the path of the weir binary");

export const MARKUP = "<img src=x onerror=alert(1)>";

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((directory) => [join(directory, "chromium"), join(directory, "chromium-browser")])
  .find(existsSync);
assert(executablePath, "these tests need chromium on PATH");

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const scratch = mkdtempSync(join(tmpdir(), "weir-"));
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/** Writes a file in a directory of its own, and returns its path. */
export function file(name, text) {
  const path = join(mkdtempSync(join(scratch, "case-")), name);
  writeFileSync(path, text);
  return path;
}

export async function serve(t, policy, env = {}) {
  const any = "127.0.0.1:0";
  const child = spawn(WEIR, ["serve", policy, "--drain", "0s"], {
    env: { WEIR_GRPC: any, WEIR_HTTP: any, WEIR_ADMIN: any, LOG_FORMAT: "json", ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = () => {
    child.kill();
    return exited;
  };
  t.after(stop);

  const log = [];
  const { http, admin } = await new Promise((resolve, reject) => {
    createInterface(child.stderr)
      .on("line", (line) => (line.includes('"serving"') ? resolve(JSON.parse(line)) : log.push(line)))
      .on("close", () => reject(new Error(`weir did not start:\n${log.join("\n")}`)));
  });
  const post = async (path, body) => {
    const response = await fetch(`http://${http}${path}`, { method: "POST", body: JSON.stringify(body) });
    await response.text();
    return response.status;
  };
  const decide = (key, value) => post("/json", { domain: "demo", descriptors: [{ entries: [{ key, value }] }] });
  return { admin, http, url: `http://${admin}/`, post, decide, stop };
}

/** Opens a page. The test fails on a request beyond `url`, a dialog, or an error that is not `expected`. */
export async function visit(url, steps, expected) {
  const page = await browser.newPage();
  const faults = [];
  page.setDefaultTimeout(15_000);
  page.on("request", (request) => request.url().startsWith(url) || faults.push(`requested ${request.url()}`));
  page.on("console", (line) => line.type() === "error" && !expected?.test(line.text()) && faults.push(line.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => {
    faults.push(`opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  try {
    await page.goto(url);
    await steps(page, (selector, hasText) => page.locator(selector, { hasText }).first().waitFor());
    assert.deepEqual(faults, []);
  } finally {
    await page.close();
  }
}
