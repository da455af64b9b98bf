import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { file, MARKUP, serve, visit } from "./harness.js";

const POLICY = `domain: demo
controllers:
  - {name: app, signal: latency, target: 200ms, min_rate: 10, max_rate: 1000}
descriptors:
  - {key: user, rate_limit: {algorithm: token_bucket, limit: 2, window: 1h}}
  - {key: path, rate_limit: {limit: 1000, window: 1s, controller: app}}
`;
const POSITIVE = /^[1-9]/;

const start = (t, env) => serve(t, file("policy.yaml", POLICY), env);

/** Does `action` again and again while `steps` run. */
async function repeating(action, steps) {
  let going = true;
  const send = async () => {
    while (going) {
      await action();
      await sleep(50);
    }
  };
  const stop = () => {
    going = false;
  };
  await Promise.all([send(), steps().finally(stop)]);
}

/** Sends calls and load reports while `steps` run. */
function underTraffic(weir, steps) {
  const send = async () => {
    await weir.decide("user", "ann");
    await weir.decide("path", "/");
    await weir.post("/v1/load", { domain: "demo", controller: "app", reporter: "a", latency_ms: 120 });
  };
  return repeating(send, steps);
}

test("rates and controllers appear under traffic", async (t) => {
  const weir = await start(t);
  await visit(weir.url, async (page, sees) => {
    await sees("#no-rules", "No calls yet");
    await sees(".empty", "No key has been refused");
    await underTraffic(weir, async () => {
      await sees("#admitted", POSITIVE);
      await sees("#refused", POSITIVE);
      await sees("#rules tr:has-text('user') .share", "100%");
      await sees("#rules tr:has-text('path') .passed", POSITIVE);
      await sees("#controllers .reading", "120 ms");
      await sees("#controllers .target", "200 ms");
      await sees("#controllers .demand", POSITIVE);
    });
    assert.match(await page.getAttribute("#traffic .refused .line", "d"), /^M.+L/);
    await page.getByLabel("Filter rules").fill("PATH");
    assert.deepEqual(await page.locator("#rules code").allTextContents(), ["path"]);
    await sees("#refused", /^0$/);
  });
});

test("a controller of requests in flight shows their count, its limit and how they ended", async (t) => {
  const weir = await serve(t, file("policy.yaml", POLICY.replace(/, signal: latency.*}/, "}")));
  const call = JSON.stringify({ domain: "demo", descriptors: [{ entries: [{ key: "path", value: "/" }] }] });
  const lease = async () => {
    const reply = await fetch(`http://${weir.http}/json`, { method: "POST", body: call });
    return (await reply.json()).dynamicMetadata.lease;
  };
  await visit(weir.url, async (page, sees) => {
    const held = [await lease(), await lease()];
    await sees("#controllers .reading", /^2$/);
    await sees("#controllers .target", POSITIVE);
    assert.deepEqual(await page.locator("#controllers dt").allTextContents(), [
      "In flight",
      "Limit",
      "Admitted",
      "Demand",
    ]);
    for (const it of held) await weir.post("/v1/release", { lease: it });
    await sees("#controllers .reading", /^0$/);
    const fail = async () => weir.post("/v1/release", { lease: await lease(), outcome: "failed" });
    await repeating(fail, () => sees("#controllers header", "100% failed"));
    await sees("#controllers header", "without a queue");
    assert.doesNotMatch(await page.textContent("#controllers"), /reporter|NaN/);
  });
});

test("only the busiest 50 rules show, and the filter finds the others", async (t) => {
  const names = Array.from({ length: 60 }, (_, index) => `rule${index}`);
  const rules = names.map((key) => `  - {key: ${key}, rate_limit: {limit: 9, window: 1s}}\n`);
  const weir = await serve(t, file("policy.yaml", POLICY + rules.join("")));
  for (const name of names) await weir.decide(name, "x");
  await visit(weir.url, async (page, sees) => {
    await sees("#rule-count", "The busiest 50 of 60");
    const shown = await page.locator("#rules code").allTextContents();
    assert.equal(shown.length, 50);
    const other = names.find((name) => !shown.includes(name));
    await page.getByLabel("Filter rules").fill(other);
    await sees("#rules code", other);
  });
});

test("a refused key with markup and terminal escapes shows as text, and can be looked up", async (t) => {
  const weir = await start(t);
  for (let i = 0; i < 50; i++) await weir.decide("user", `${MARKUP}\x1b[31m`);
  await visit(weir.url, async (page, sees) => {
    assert.equal(await page.textContent("#keys code"), `user=${MARKUP}\\x1b[31m`);
    await page.click("#keys button");
    await sees("#answer", "Would be refused");
    await page.getByLabel("Domain").fill(MARKUP);
    await page.getByRole("button", { name: "Explain" }).click();
    await sees("#answer", MARKUP);
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("a reload's errors show until the policy is mended", async (t) => {
  const policy = file("policy.yaml", POLICY);
  const weir = await serve(t, policy);
  await visit(weir.url, async (page, sees) => {
    await sees("#health", "Healthy");
    writeFileSync(policy, POLICY.replace("token_bucket", "token_buckle"));
    await sees("#alerts", "token_buckle");
    await sees("#health", "Needs attention");
    writeFileSync(policy, POLICY);
    await page.locator("#alerts").waitFor({ state: "hidden" });
  });
});

test("a descriptor is explained, and its key is reset", async (t) => {
  const weir = await start(t);
  await weir.decide("user", "Doe, Ann");
  await weir.decide("user", "Doe, Ann");
  await visit(weir.url, async (page, sees) => {
    const explain = async (descriptor) => {
      await page.getByLabel("Descriptor", { exact: true }).fill(descriptor);
      await page.keyboard.press("Enter");
    };
    await explain("ann");
    await sees("#answer", "Write the descriptor as");
    await explain("usr=ann");
    await sees("#answer", /matches no rule.*Nearest: user/);
    await explain("user=ann,plan=free");
    await sees("#answer", "one too many");
    await explain("user=Doe, Ann");
    await sees("#answer", /Would be refused.*2 used/);
    await page.getByRole("button", { name: "Reset this key" }).click();
    await sees("#answer", /was reset.*Would be admitted.*0 used/);
  });
  assert.equal(await weir.decide("user", "Doe, Ann"), 200);
});

test("the token is asked for, checked, and kept for the tab", async (t) => {
  const token = "a-token-that-is-long-enough";
  const weir = await start(t, { WEIR_ADMIN_TOKEN: token });
  const steps = async (page, sees) => {
    const signIn = async (text) => {
      await page.getByLabel("Admin token").fill(text);
      await page.getByRole("button", { name: "Sign in" }).click();
    };
    await signIn("wrong");
    await sees("#login-error", "refused that token");
    assert(await page.isHidden("#dashboard"));
    await signIn(token);
    await sees("#facts", "2 rules in 1 domain");
    await page.reload();
    await sees("#facts", "2 rules in 1 domain");
    assert.equal(await page.evaluate(() => localStorage.length), 0);
  };
  await visit(weir.url, steps, /status of 401/);
});

test("a stopped server shows as unreachable, and rates come back after its restart", async (t) => {
  const first = await start(t);
  const steps = async (page, sees) => {
    await underTraffic(first, () => sees("#admitted", POSITIVE));
    await first.stop();
    await sees("#alerts", "Cannot reach Weir");
    const second = await start(t, { WEIR_ADMIN: first.admin });
    await sees("#health", "Healthy");
    await underTraffic(second, () => sees("#admitted", POSITIVE));
    assert.doesNotMatch(await page.getAttribute("#traffic .admitted .line", "d"), /NaN|Infinity/);
  };
  await visit(first.url, steps, /net::ERR_/);
});

test("a hidden page does not poll", async (t) => {
  const weir = await start(t);
  await visit(weir.url, async (page, sees) => {
    // A headless browser never hides a page.
    const hide = (value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    };
    await sees("#health", "Healthy");
    await page.evaluate(hide, true);
    await assert.rejects(page.waitForRequest("**/v1/*", { timeout: 3_000 }), /Timeout/);
    await Promise.all([page.waitForRequest("**/v1/status"), page.evaluate(hide, false)]);
  });
});

test("the page follows the colour scheme, and fits a narrow window", async (t) => {
  const weir = await start(t);
  for (let i = 0; i < 50; i++) await weir.decide("user", "long".repeat(50));
  await visit(weir.url, async (page, sees) => {
    await sees("#keys", "longlong");
    const brightness = async (colorScheme) => {
      await page.emulateMedia({ colorScheme });
      return Number((await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).match(/\d+/));
    };
    assert((await brightness("light")) > 200);
    assert((await brightness("dark")) < 50);
    await page.setViewportSize({ width: 360, height: 700 });
    assert((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360);
  });
});
