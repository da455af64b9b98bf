// Asks Weir for decisions, takes and releases a lease, and reports load.

import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { credentials, makeClientConstructor } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/** @import { ServiceDefinition } from "@grpc/grpc-js" */

const address = process.env.WEIR_GRPC ?? "127.0.0.1:8081";
const protos = loadSync(["envoy/service/ratelimit/v3/rls.proto", "weir/v1/limiter.proto"], {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  enums: String,
});

/** @param {string} service */
function connect(service) {
  const Client = makeClientConstructor(/** @type {ServiceDefinition} */ (protos[service]), service);
  const client = new Client(address, credentials.createInsecure());
  /** @type {(method: string, request: object) => Promise<any>} */
  return (method, request) => promisify(client[method]).call(client, request, { deadline: Date.now() + 5_000 });
}

const rateLimit = connect("envoy.service.ratelimit.v3.RateLimitService");
const limiter = connect("weir.v1.Limiter");

/** @type {(key: string, value: string) => Promise<any>} */
const decide = (key, value) =>
  rateLimit("ShouldRateLimit", { domain: "demo", descriptors: [{ entries: [{ key, value }] }] });

for (let i = 0; i < 3; i++) {
  console.log("decision:", (await decide("user", "node")).overallCode);
}

const reply = await decide("job", "export");
if (reply.overallCode === "OK") {
  try {
    console.log("lease: taken"); // The work goes here.
  } finally {
    const lease = reply.dynamicMetadata.fields.lease.stringValue;
    const { released } = await limiter("Release", { lease, outcome: "ok" }); // or "failed", or "abandoned"
    console.log("lease:", released ? "released" : "expired");
  }
}

const report = { domain: "demo", controller: "backend", reporter: "node", utilization: 0.5 };
console.log("rate:", (await limiter("ReportLoad", report)).rate);
