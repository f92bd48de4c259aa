/** What `imsgc init` needs the daemon for: it alone holds the permissions. */
import { randomInt } from "node:crypto";
import type { Check } from "../checks";
import { type Problem, problemOf } from "../errors";
import { probeAutomation } from "../macos/probes";
import { MINUTE, SECOND } from "../time";
import type { ControlContext } from "./control";
import { automationFinding } from "./doctor-sending";
import type { Hello } from "./protocol";

/** Someone at a terminal is waiting to click the dialog. */
const DIALOG_MS = 2 * MINUTE;
const UNATTENDED_MS = 5 * SECOND;
const CLOCK_SKEW_MS = 10 * MINUTE;

export function diskAccess({ conversation }: ControlContext): { problem?: Problem } {
  try {
    conversation.store.db.refresh();
    return {};
  } catch (error) {
    return { problem: problemOf(error) };
  }
}

export async function automationConsent({ system, hello }: ControlContext): Promise<Check> {
  return automationFinding(await probeAutomation(system, hello.terminal ? DIALOG_MS : UNATTENDED_MS));
}

export interface Pairing {
  code: string;
  /** The other end of the chat that the code appeared in, and whether this Mac's own account wrote it. */
  found?: { address: string; fromMe: boolean };
  /** The code came, but by a way that cannot carry commands. */
  misplaced?: "group" | "sms";
}

const offers = new WeakMap<Hello, { code: string; afterRowId: number; at: number }>();

/** The daemon picks the code and looks only at later rows, so this cannot be used to search anyone's messages. */
export function pairing({ conversation: { guard, store }, origin, hello }: ControlContext): Pairing {
  const access = guard.access(origin);
  const directory = store.refresh(access.rules.settings.region);
  if (!offers.has(hello)) {
    access.record({});
    offers.set(hello, {
      code: `imsgc ${randomInt(100_000, 1_000_000)}`,
      afterRowId: store.lastRowId(),
      at: guard.now(),
    });
  }
  const { code, afterRowId, at } = offers.get(hello)!;
  const bare = (text: string): string => text.toLowerCase().replace(/[^\p{L}\d]/gu, "");
  let misplaced: Pairing["misplaced"];
  for (const row of store.written(afterRowId, store.lastRowId(), at - CLOCK_SKEW_MS)) {
    const chat = directory.byId.get(row.chatId);
    if (!chat || row.tapback || bare(row.body) !== bare(code)) continue;
    if (!chat.address) misplaced = "group";
    else if (row.service !== "iMessage") misplaced = "sms";
    else return { code, found: { address: chat.address, fromMe: row.fromMe } };
  }
  return { code, misplaced };
}
