import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { SimulatedMac } from "../src/demo/mac";

const SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12";
const BOTH_ERAS = ["tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"];
/** The other scenarios need resources, prompts, logging, or the suite's own tools. */
const SCENARIOS = {
  "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", ...BOTH_ERAS],
  "2026-07-28": ["server-stateless", "http-header-validation", "caching", ...BOTH_ERAS],
};
/** Single checks that need those too. */
const NOT_APPLICABLE = [
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
  "sep-2575-server-sends-tools-list-changed-on-subscription",
  "sep-2549-prompts-list-caching-hints",
  "sep-2549-resources-list-caching-hints",
  "sep-2549-resources-templates-list-caching-hints",
];

interface Check {
  id: string;
  status: string;
  errorMessage?: string;
}

const binary = join(import.meta.dir, "../dist/imsgc");
const token = crypto.randomUUID();
await using mac = new SimulatedMac([binary]);
mac.configure(`mail = { folders = ["*"], allow_bodies = true }
owner.handles = ["+12025550100"]
client.suite = { transport = "http", token_env = "TOKEN" }`);
await using server = Bun.spawn([binary, "mcp", "--http", "--port", "0"], {
  env: { ...mac.env, TOKEN: token },
  cwd: mac.folder("suite"),
  stderr: "pipe",
});
const greeting = Buffer.from((await server.stderr.getReader().read()).value ?? []).toString();
const url = /http:\S+/.exec(greeting)?.[0];
if (!url) throw new Error(greeting);

// The suite cannot send a token. This adds one, and passes every other header on as it is, Host included.
using relay = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  idleTimeout: 0,
  async fetch(request) {
    const { method, signal } = request;
    const headers = new Headers(request.headers);
    headers.set("authorization", `Bearer ${token}`);
    const body = method === "POST" ? await request.bytes() : undefined;
    return fetch(url, { method, headers, body, signal });
  },
  error: () => new Response(null, { status: 502 }),
});

for (const [era, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    const results = mac.folder(`${era}-${scenario}`);
    const options = ["--url", `${relay.url}mcp`, "--scenario", scenario, "--spec-version", era, "-o", results];
    const suite = Bun.spawn(["bun", "x", "--bun", SUITE, "server", ...options], { stdout: "ignore", stderr: "pipe" });
    const [complaints] = await Promise.all([suite.stderr.text(), suite.exited]);
    const [run] = readdirSync(results);
    if (!run) throw new Error(`${scenario} did not run: ${complaints}`);
    const checks: Check[] = JSON.parse(readFileSync(join(results, run, "checks.json"), "utf8"));
    const passed = checks.filter(({ status }) => status === "SUCCESS");
    const skipped = checks.filter(({ id }) => NOT_APPLICABLE.includes(id));
    const failed = checks.filter((check) => /FAILURE|WARNING/.test(check.status) && !skipped.includes(check));
    console.log(
      `${era} ${scenario}: ${passed.length} passed, ${failed.length} failed, ${skipped.length} not applicable`,
    );
    for (const { id, errorMessage } of failed) console.log(`  ${id}: ${errorMessage}`);
    if (failed.length > 0 || passed.length === 0) process.exitCode = 1;
  }
}
