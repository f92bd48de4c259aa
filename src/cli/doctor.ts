import { existsSync } from "node:fs";
import type { Check } from "../checks";
import { hasService } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { checksWithin } from "../daemon/doctor-timeout";
import { type Paths, pathsIn } from "../paths";
import { SECOND, within } from "../time";
import { plural } from "../units";
import { version } from "../version";
import type { Handler, Invocation } from "./command";
import { callControl, report } from "./daemon-access";
import { auditCheck, mcpCheck } from "./doctor-children";
import { withTilde } from "./init-prompts";
import { paint, safeLine } from "./terminal";

/** A little longer than the daemon gives each of its own checks. */
const TIMEOUT_MS = 8 * SECOND;
const MARKS = { ok: ["green", "✓"], warn: ["yellow", "!"], fail: ["red", "✗"], skip: ["dim", "-"] } as const;

const bounded = checksWithin(TIMEOUT_MS);

export const doctor: Handler = async (invocation) => {
  const paths = pathsIn();
  const mcp = bounded("mcp", mcpCheck);
  const daemon = bounded("daemon", () => daemonChecks(invocation, paths));
  const audit = bounded("audit", async () => {
    // A daemon's first start creates state.db, which must not be read half made.
    if (!existsSync(paths.socket)) await within(SECOND, daemon);
    return auditCheck();
  });
  const [mac, agents, { systemFor }, { Layers }] = await Promise.all([
    import("./doctor-mac"),
    import("./doctor-agents"),
    import("./system"),
    import("../policy/layers"),
  ]);
  const system = await systemFor(paths);
  const layers = new Layers(paths, system);
  const found = await Promise.all([
    bounded("config", () => mac.policyChecks(paths, layers)),
    audit,
    bounded("service", () => mac.serviceCheck(paths, system, layers)),
    bounded("terminal", () => mac.terminalCheck(paths, system)),
    daemon,
    mcp,
    bounded("agents", () => agents.agentChecks(paths, layers)),
    bounded("hooks", () => agents.hookCheck(paths, system)),
  ]);
  const checks = found.flat().map(anonymous);
  for (const id of ["read", "send"])
    if (!checks.some((check) => check.id === id)) checks.push({ id, status: "skip", detail: "It needs the daemon" });
  report(invocation, { version, platform: `${process.platform} ${process.arch}`, checks }, () => forPeople(checks));
  return checks.some(({ status }) => status === "fail") ? 1 : 0;
};

async function daemonChecks(invocation: Invocation, paths: Paths): Promise<Check[]> {
  const answer = await callControl(invocation, "doctor");
  return [daemonCheck(answer, hasService(paths)), ...answer.checks];
}

function daemonCheck({ version: theirs, byLaunchd }: Controls["doctor"], service: boolean): Check {
  const restart = "Run `imsgc service restart`.";
  if (service && !byLaunchd) {
    const detail = "The running daemon is not the service, so it lacks the service's permissions";
    return { id: "daemon", status: "fail", detail, fix: restart };
  }
  if (theirs === version) return { id: "daemon", status: "ok", detail: `imsgc ${version} answers` };
  return {
    id: "daemon",
    status: "warn",
    detail: `The daemon is imsgc ${theirs}, and this is ${version}`,
    fix: restart,
  };
}

/** The checks hold nothing personal by design. An error that one of them passes on might. */
function anonymous(check: Check): Check {
  const scrub = (text: string): string =>
    withTilde(text)
      .replace(/(?<=\/(?:Users|home)\/)[^/\s]+/g, "…")
      .replace(/[^\s"'`/]+@(?!example\.com)[^\s"'`/]+\.[a-z]+|(?!\+12025550100)\+\d[\d ]{5,}\d/gi, "…");
  return { ...check, detail: scrub(check.detail), fix: check.fix && scrub(check.fix) };
}

function forPeople(checks: Check[]): string {
  const width = Math.max(...checks.map(({ id }) => id.length));
  const lines = checks.flatMap(({ id, status, detail, fix }) => [
    `${paint(MARKS[status][0], MARKS[status][1])} ${id.padEnd(width)}  ${safeLine(detail)}`,
    ...(fix ? [`${" ".repeat(width + 4)}${paint("cyan", `→ ${safeLine(fix)}`)}`] : []),
  ]);
  const counted = (status: Check["status"], noun: string): string[] => {
    const count = checks.filter((check) => check.status === status).length;
    return count ? [plural(count, noun)] : [];
  };
  const verdict = [...counted("fail", "failure"), ...counted("warn", "warning")].join(" and ") || "All is well";
  return `${lines.join("\n")}\n\n${verdict}.`;
}
