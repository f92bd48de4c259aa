/** macOS has no usable list of its permissions, so each is tested by trying it. */
import type { Paths } from "../paths";
import { SECOND } from "../time";
import { runAppleScript } from "./osascript";
import type { System } from "./system";

export const HEAD = "/usr/bin/head";
export const OPEN = "/usr/bin/open";
const QUICK = { timeoutMs: 3 * SECOND };

// Asks for a chat that cannot exist. Only a program that may control Messages is told that it does not.
const PROBE_SCRIPT = `on run argv
  set theGuid to item 1 of argv
  tell application "Messages"
    set theTarget to chat id theGuid
    get id of theTarget
  end tell
end run
`;

export type Automation = "granted" | "denied" | "unanswered" | "unreachable" | "absent";

/** Raises macOS's dialog if it has never been answered. */
export async function probeAutomation(system: System, timeoutMs: number): Promise<Automation> {
  const result = await runAppleScript(system, PROBE_SCRIPT, ["iMessage;-;imsgc-probe"], timeoutMs);
  if (result.outcome === "missing") return "absent";
  if (result.outcome === "ok" || result.number === -1728) return "granted";
  if (result.number === -1743) return "denied";
  return [undefined, -1712, -1744].includes(result.number) ? "unanswered" : "unreachable";
}

/** A child has its parent's permissions, as any command that an agent runs here would. */
export async function shellCanReadMessages(paths: Paths, system: System): Promise<boolean> {
  const result = await system.run(HEAD, ["-c", "1", paths.chatDb], QUICK).catch(() => undefined);
  return result?.exitCode === 0;
}

/** Opens the Full Disk Access pane, and shows the program in Finder, ready to be dragged there. */
export async function openDiskAccessPane(system: System, program: string): Promise<void> {
  await system.run(OPEN, ["x-apple.systempreferences:com.apple.preference.security?Privacy_AllFiles"], QUICK);
  await system.run(OPEN, ["-R", program], QUICK);
}
