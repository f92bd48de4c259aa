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

export async function mcpCheck(): Promise<Check> {
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  // As a probe the server is no agent, so no command from the phone can be routed to it.
  const [command, ...args] = [...ownCommand(), "mcp", "--probe"];
  const transport = new StdioClientTransport({ command: command!, args, stderr: "ignore" });
  const client = new Client({ name: "imsgc doctor", version });
  process.once("exit", () => transport.pid && process.kill(transport.pid));
  await client.connect(transport);
  const [{ tools }, ping] = await Promise.all([client.listTools(), client.callTool({ name: "imessage_ping" })]);
  // A ping that reports a problem has still made the trip, and another check names that problem.
  const code = Object(ping.structuredContent).error?.code;
  if (code === undefined || code === "policy_denied")
    return { id: "mcp", status: "ok", detail: `An MCP client listed ${plural(tools.length, "tool")} and called one` };
  return { id: "mcp", status: "fail", detail: `The server answers with ${code}`, fix: "Fix the `daemon` check first." };
}
