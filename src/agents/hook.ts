/** Runs inside a coding agent's hook, so whatever goes wrong, it stays silent and lets the agent go on. */
import { appendFileSync, existsSync, rmSync, statSync } from "node:fs";
import { DaemonClient } from "../daemon/client";
import type { HookEvent, HookVerdict } from "../daemon/hook-events";
import { ImsgcError, invalidInput, problemOf } from "../errors";
import { type Paths, pathsIn } from "../paths";
import { endsWithin, isoDate, MINUTE, SECOND } from "../time";
import { type Dialect, type HookInput, outputFor } from "./hook-dialects";

const MAX_INPUT_BYTES = 32 << 20;
const MAX_LOG_BYTES = 64 << 10;
const DAEMON_WAIT_MS = 4 * SECOND;
const PHONE_WAIT_MS = 9.5 * MINUTE;

export interface HookOptions {
  dialect: Dialect;
  client?: string;
  /** Codex's `notify` passes its JSON as an argument. */
  argument?: string;
}

async function inTime<T>(ms: number, work: Promise<T>, what: string): Promise<T> {
  if (await endsWithin(ms, work)) return work;
  throw new ImsgcError("hook_timeout", `${what} took more than ${ms / SECOND} s`, { fix: "Run `imsgc doctor`." });
}

export async function readHookInput(waitMs: number, argument?: string): Promise<HookInput> {
  const read = async (): Promise<string> => {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of Bun.stdin.stream()) {
      size += chunks[chunks.push(chunk) - 1]!.length;
      if (size > MAX_INPUT_BYTES)
        throw invalidInput("The hook's input is over 32 MB", "Nothing; this one event was passed over.");
    }
    return new TextDecoder().decode(Buffer.concat(chunks));
  };
  const text = argument ?? (await inTime(waitMs, read(), "Reading the hook's input"));
  try {
    return Object(JSON.parse(text));
  } catch {
    // The parser's own message would quote the input.
    throw invalidInput(
      text.trim() ? "The hook's input is not JSON" : "The hook's input is empty",
      "Register the hook as the docs show.",
    );
  }
}

/** `imsgc doctor` reports these. */
export function logHookProblem(paths: Paths, agent: string, error: unknown): void {
  const { code, message } = problemOf(error);
  try {
    if ((statSync(paths.hookLog, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) rmSync(paths.hookLog);
    appendFileSync(paths.hookLog, `${JSON.stringify({ at: isoDate(Date.now()), agent, code, message })}\n`, {
      mode: 0o600,
    });
  } catch {
    // With no folder there is no log, and imsgc is not set up.
  }
}

/** Returns what to print. */
export async function reportEvent(
  { dialect, client }: HookOptions,
  input: HookInput,
  event: HookEvent,
): Promise<object | undefined> {
  const paths = pathsIn();
  if (!existsSync(paths.config)) return undefined;
  // The agent's `cwd` follows its shell, which could leave the project and its rules behind.
  const folder = [process.env.CLAUDE_PROJECT_DIR, input.cwd].find(
    (one): one is string => typeof one === "string" && existsSync(one),
  );
  const daemon = new DaemonClient({ role: "command", client, folder });
  const session = String(input.session_id ?? input["thread-id"] ?? "").slice(0, 200);
  await inTime(DAEMON_WAIT_MS, daemon.connect(), "Reaching the daemon");
  const asksThePhone = event.type === "permission" || (event.type === "tool" && event.choices);
  const verdict = await inTime(
    asksThePhone ? PHONE_WAIT_MS : DAEMON_WAIT_MS,
    daemon.control<HookVerdict>("hook", { session, event }),
    "The daemon",
  );
  return outputFor(dialect, input, verdict);
}
