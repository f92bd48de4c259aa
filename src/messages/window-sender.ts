import { parseAddress } from "../addresses";
import type { Problem } from "../errors";
import { runAppleScript, type ScriptResult } from "../macos/osascript";
import { howToAllowAutomation, responsibleProgram } from "../macos/service-paths";
import type { System } from "../macos/system";
import { foldName } from "../search/fold";
import { NO_OSASCRIPT } from "./applescript-sender";
import type { Chat, Directory } from "./directory";
import { isShown, REACTIONS } from "./message";
import { type Handover, type Parcel, type Route, unsuited } from "./route";
import type { Store } from "./store";
import { ALL_TIME } from "./transcript";
import * as scripts from "./window-scripts";

const TIMED_OUT = -1712;
const CONNECTION_LOST = -609;
/** Messages may have to start. Each look waits a fifth of a second. */
const MAX_LOOKS = 15;
/** Titles that the window has when no conversation is open. */
const NOT_A_CHAT = ["messages", "new message", ""];

/** The message that the window's shortcut reacts to. */
export function newestIncoming(store: Store, { key }: Chat): string | undefined {
  const chats = store.directory.byKey.get(key) ?? [];
  return store.rows(chats, "older", ALL_TIME, 200).find((row) => !row.fromMe && isShown(row) && !row.event)?.guid;
}

export const NOT_NEWEST: Problem = {
  code: "not_newest",
  message: "macOS offers a way to react only to a chat's newest incoming message, and that is now another one",
  fix: "Read the chat again, and send a short message if you still mean the earlier one.",
};

/** The window shows only a title, so that title must fit this chat and no other. */
function isOnlyChatTitled(title: string, chat: Chat, directory: Directory): boolean {
  const [name, address] = [foldName(title), parseAddress(title, directory.region)];
  const fits = (one: Chat): boolean => {
    if (one.title !== undefined && foldName(one.title) === name) return true;
    if (!one.address && foldName(directory.nameOf(one)) === name) return true;
    // An unnamed group that all but one have left is shown as that person.
    const [person, ...others] = one.members;
    if (!person || others.length || (!one.address && one.title)) return false;
    const cards = directory.people.get(person) ?? [];
    const names = cards.flatMap((card) => [card.name, card.name.split(" ")[0]!, card.nickname ?? ""]);
    return person === address || names.some((candidate) => foldName(candidate) === name);
  };
  return !NOT_A_CHAT.includes(name) && fits(chat) && !directory.chats.some((one) => one.key !== chat.key && fits(one));
}

function linkTo({ address, key }: Chat): string {
  return `imessage://open?${address ? "address" : "groupid"}=${encodeURIComponent(key.slice(2))}`;
}

/** Whether a script that ended so may have done anything, or may still be doing it. */
function isUnfinished(result: ScriptResult): boolean {
  const numbers = [undefined, TIMED_OUT, CONNECTION_LOST, scripts.FAILED_WHILE_SENDING];
  return result.outcome === "error" && numbers.includes(result.number);
}

/** The window's title, as soon as it is this chat's and no other's. */
async function awaitTitle(system: System, { chat, store }: Parcel): Promise<string | Problem> {
  for (let looks = 1; ; looks++) {
    const result = await runAppleScript(system, scripts.TITLE_SCRIPT, []);
    const title = result.outcome === "ok" ? result.output.replace(/\n$/, "") : "";
    if (isOnlyChatTitled(title, chat, store.refresh(store.directory.region))) return title;
    if (looks === MAX_LOOKS || isUnfinished(result)) return explainWindow(result);
  }
}

async function useWindow(system: System, parcel: Parcel): Promise<Handover> {
  const { chat, part, store } = parcel;
  const title = await awaitTitle(system, parcel);
  if (typeof title !== "string") return { outcome: "refused", problem: title };
  if (part.kind === "reaction" && newestIncoming(store, chat) !== part.reaction.target)
    return { outcome: "refused", problem: NOT_NEWEST };
  // Choosing a reaction that is already there removes it.
  const result =
    part.kind === "reaction"
      ? await runAppleScript(system, scripts.REACT_SCRIPT, [title, `${REACTIONS.indexOf(part.reaction.name) + 1}`])
      : await runAppleScript(system, scripts.TYPE_SCRIPT, [title, part.payload]);
  if (result.outcome === "ok") return { outcome: "accepted" };
  return isUnfinished(result) ? { outcome: "unknown" } : { outcome: "refused", problem: explainWindow(result) };
}

/** Drives the Messages window through Accessibility, and hands the focus back afterwards. */
export function windowRoute(system: System): Route {
  return async (parcel) => {
    const { chat, part, objections } = parcel;
    if (objections.window) return { outcome: "unsuited", problem: objections.window };
    if (part.kind === "file" || !chat.id || !(chat.address || chat.title)) {
      return unsuited(
        "The Messages window is not used for files, new conversations or unnamed groups",
        "Give the group a name, or let imsgc use another route.",
      );
    }
    const opened = await runAppleScript(system, scripts.OPEN_SCRIPT, [linkTo(chat)]);
    if (opened.outcome === "missing") return { outcome: "unsuited", problem: NO_OSASCRIPT };
    if (opened.outcome !== "ok") return { outcome: "refused", problem: explainWindow(opened) };
    try {
      return await useWindow(system, parcel);
    } finally {
      await runAppleScript(system, scripts.RESTORE_SCRIPT, [opened.output.trim()]);
    }
  };
}

const UNSURE_OF_CHAT: Problem = {
  code: "window_unsure",
  message: "imsgc could not make sure that the Messages window showed the right chat, so nothing was sent",
  fix: "Unlock the Mac, leave it alone for a moment and try again. A chat that shares its name with another needs another route.",
};

export function explainWindow(result: ScriptResult): Problem {
  switch (result.outcome === "error" ? result.number : undefined) {
    case -1743:
    case -1744:
      return {
        code: "automation_denied",
        message: "macOS does not let imsgc control System Events",
        fix: howToAllowAutomation("System Events"),
      };
    case -1719:
    case -25211:
    case 1002:
      return accessibilityDenied();
    case scripts.DRAFT_IN_FIELD:
      return {
        code: "window_busy",
        message: "Someone has an unsent draft in that chat's window, so nothing was typed",
        fix: "Send or clear the draft in Messages, then try again.",
      };
    case scripts.NO_PICKER:
      return {
        code: "reaction_unavailable",
        message: "Messages did not open its reaction picker, as happens on macOS 27",
        fix: "Send a short message instead.",
      };
    default:
      return UNSURE_OF_CHAT;
  }
}

export function accessibilityDenied(): Problem {
  return {
    code: "accessibility_denied",
    message: "macOS does not let imsgc use the Messages window",
    fix: `Turn on ${responsibleProgram()} in System Settings > Privacy & Security > Accessibility, and keep a Messages window open.`,
  };
}
