import { SECOND } from "../time";
import type { System } from "./system";

export const OSASCRIPT = "/usr/bin/osascript";
const TIMEOUT_MS = 20 * SECOND;

export type ScriptResult =
  | { outcome: "ok"; output: string }
  | { outcome: "missing" }
  /** With no number, the script was killed or said nothing usable. */
  | { outcome: "error"; number?: number };

/** The script is a constant and all data travels as arguments, so no text is ever compiled. */
export async function runAppleScript(
  system: System,
  script: string,
  args: string[],
  timeoutMs = TIMEOUT_MS,
  language?: "JavaScript",
): Promise<ScriptResult> {
  const argv = [...(language ? ["-l", language] : []), "-", ...args];
  const result = await system.run(OSASCRIPT, argv, { stdin: script, timeoutMs }).catch(() => {});
  if (!result) return { outcome: "missing" };
  if (result.exitCode === 0) return { outcome: "ok", output: result.stdout };
  // The words are localised and can quote the arguments; only the closing number is reliable.
  const number = result.exitCode === 1 ? /\((-?\d+)\)\s*$/.exec(result.stderr)?.[1] : undefined;
  return { outcome: "error", number: number === undefined ? undefined : Number(number) };
}
