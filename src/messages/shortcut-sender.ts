import { isPersonal } from "../addresses";
import type { System } from "../macos/system";
import { SECOND } from "../time";
import { type Route, unsuited } from "./route";

export const SHORTCUTS = "/usr/bin/shortcuts";
export const SHORTCUT_NAME = "imsgc send";
const LIST_TIMEOUT_MS = 4 * SECOND;
const RUN_TIMEOUT_MS = 20 * SECOND;
const USE_APPLESCRIPT = 'Add "applescript" or "bluebubbles" to [backend] send.';

/** The identifiers of the shortcuts with imsgc's name; undefined if the list cannot be had. */
export async function findShortcuts(system: System): Promise<string[] | undefined> {
  const listing = system.run(SHORTCUTS, ["list", "--show-identifiers"], { timeoutMs: LIST_TIMEOUT_MS });
  const result = await listing.catch(() => {});
  if (result?.exitCode !== 0) return undefined;
  return result.stdout.split("\n").flatMap((line) => {
    const [, name, id] = /^(.*) \(([\dA-F-]{36})\)$/i.exec(line.trim()) ?? [];
    return name?.toLowerCase() === SHORTCUT_NAME ? [id!] : [];
  });
}

/** A shortcut that the user made. It is given an address, so it cannot choose a group, or the service. */
export function shortcutRoute(system: System): Route {
  return async ({ chat, part, objections }) => {
    const { address } = chat;
    if (part.kind !== "text" || !address || !isPersonal(address))
      return unsuited("The Shortcut sends only text, and only to one person", USE_APPLESCRIPT);
    const ids = await findShortcuts(system);
    if (ids?.length !== 1) {
      return unsuited(
        `There is not exactly one shortcut called "${SHORTCUT_NAME}"`,
        "Make it in the Shortcuts app, by the steps in docs/routes.md.",
      );
    }
    if (!chat.id && !address.includes("@") && objections.sms) {
      const message = "The Shortcut could reach a new number by SMS, which is off";
      return { outcome: "refused", problem: { ...objections.sms, message } };
    }
    const stdin = JSON.stringify({ to: address, text: part.payload });
    const result = await system.run(SHORTCUTS, ["run", ids[0]!, "-i", "-"], { stdin, timeoutMs: RUN_TIMEOUT_MS });
    // A failure does not say how far the shortcut got.
    return { outcome: result.exitCode === 0 ? "accepted" : "unknown" };
  };
}
