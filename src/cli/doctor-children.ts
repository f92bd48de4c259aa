/** The checks that run another imsgc. This file loads little, so that those start while the doctor's rest loads. */
import type { Verdict } from "../audit/verify";
import type { Check } from "../checks";
import { ownCommand } from "../daemon/client";
import { ImsgcError, type Problem } from "../errors";
import { SECOND } from "../time";
import { plural } from "../units";
import { version } from "../version";

const VERIFY_MS = 5 * SECOND;

/** In a process of its own, since a long audit would hold up every other check. */
export async function auditCheck(): Promise<Check> {
  const child = Bun.spawn([...ownCommand(), "audit", "--json", "--limit", "0"], {
    stderr: "ignore",
    timeout: VERIFY_MS,
  });
  const output = await child.stdout.text();
  if (!output)
    return { id: "audit", status: "warn", detail: "It is too long to verify here", fix: "Run `imsgc audit`." };
  const verdict: Verdict & { error?: Problem } = JSON.parse(output);
  if (verdict.error) throw ImsgcError.from(verdict.error);
  if (!verdict.break) return { id: "audit", status: "ok", detail: "The audit's chain is intact" };
  const detail = `The audit has been tampered with at entry ${verdict.break.entry}`;
  return {
    id: "audit",
    status: "fail",
    detail,
    fix: "`imsgc audit` names the file and line. Restore it from a backup.",
  };
}

const GREETING = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "imsgc doctor", version } };
const EXCHANGE = [
  { id: 0, method: "initialize", params: GREETING },
  { method: "notifications/initialized" },
  { id: 1, method: "tools/list" },
  { id: 2, method: "tools/call", params: { name: "imessage_ping", arguments: {} } },
];

/** Each request's result, by its id. The SDK's client would take about as long to load as the whole trip does. */
async function exchange(): Promise<Map<number, unknown>> {
  // As a probe the server is no agent, so no command from the phone can be routed to it. It ends when its input does.
  const server = Bun.spawn([...ownCommand(), "mcp", "--probe"], { stdin: "pipe", stderr: "ignore" });
  process.once("exit", () => server.kill());
  server.stdin.write(EXCHANGE.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join(""));
  server.stdin.flush();
  let received = Buffer.alloc(0);
  for await (const bytes of server.stdout) {
    received = Buffer.concat([received, bytes]);
    const lines = received.toString().split("\n").slice(0, -1);
    const results = new Map(lines.map((line) => JSON.parse(line)).map(({ id, result }) => [id, result]));
    if (results.has(1) && results.has(2)) return results;
  }
  throw new ImsgcError("mcp_failed", "The server ended without answering", { fix: "Run `imsgc mcp` to see why." });
}

export async function mcpCheck(): Promise<Check> {
  const results = await exchange();
  const { tools = [] } = Object(results.get(1));
  // A ping that reports a problem has still made the trip, and another check names that problem.
  const code = results.get(2) ? Object(results.get(2)).structuredContent?.error?.code : "a protocol error";
  if (code === undefined || code === "policy_denied")
    return { id: "mcp", status: "ok", detail: `The MCP server listed ${plural(tools.length, "tool")} and ran one` };
  return { id: "mcp", status: "fail", detail: `The server answers with ${code}`, fix: "Fix the `daemon` check first." };
}
