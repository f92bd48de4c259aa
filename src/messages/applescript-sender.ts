import type { Problem } from "../errors";
import { runAppleScript } from "../macos/osascript";
import { howToAllowAutomation } from "../macos/service-paths";
import type { System } from "../macos/system";
import type { Route } from "./route";

const NO_SUCH_TARGET = -1728;
const FAILED_WHILE_SENDING = 9001;

// Finding the target and sending are two steps. An error in the second gets a number of its own, because the
// message may have left all the same.
export const SEND_SCRIPT = `on run argv
  set theRoute to item 1 of argv
  set theAddress to item 2 of argv
  set theKind to item 3 of argv
  set thePayload to item 4 of argv
  if theKind is "file" then set thePayload to (POSIX file thePayload) as alias
  tell application "Messages"
    if theRoute is "chat" then set theTarget to chat id theAddress
    if theRoute is "iMessage" then set theTarget to participant theAddress of (first account whose service type is iMessage)
    if theRoute is "SMS" then set theTarget to participant theAddress of (first account whose service type is SMS)
    get id of theTarget
    try
      send thePayload to theTarget
    on error
      error "Messages failed while sending" number ${FAILED_WHILE_SENDING}
    end try
  end tell
end run
`;

export function appleScriptRoute(system: System): Route {
  return async ({ chat, sms, part }) => {
    if (part.kind === "reaction") return { outcome: "unsuited", problem: NO_REACTIONS };
    const run = (route: string, address: string) =>
      runAppleScript(system, SEND_SCRIPT, [route, address, part.kind, part.payload]);
    let result = chat.id ? await run("chat", chat.guid) : undefined;
    // On macOS 26 the app can lack a chat that the database has. A person can still be addressed; a group cannot.
    if (!result || (result.outcome === "error" && result.number === NO_SUCH_TARGET && chat.address)) {
      result = await run(sms ? "SMS" : "iMessage", chat.address ?? "");
    }
    if (result.outcome === "ok") return { outcome: "accepted" };
    if (result.outcome === "missing") return { outcome: "unsuited", problem: NO_OSASCRIPT };
    const problem = explainUnsent(result.number);
    return problem ? { outcome: "refused", problem } : { outcome: "unknown" };
  };
}

export const NO_REACTIONS: Problem = {
  code: "reaction_unavailable",
  message: "macOS offers programs no way to react to a message",
  fix: "Send a short message instead. With `ui_automation = true`, imsgc can use the Messages window to react to the newest one.",
};

export const NO_OSASCRIPT: Problem = {
  code: "send_unavailable",
  message: "This machine has no /usr/bin/osascript, so it cannot send through Messages",
  fix: "Run imsgc on a Mac that is signed in to Messages, or set [bluebubbles] url. To try it without one, run `imsgc demo`.",
};

function explainUnsent(number?: number): Problem | undefined {
  switch (number) {
    case -1743:
    case -1744:
      return {
        code: "automation_denied",
        message: `macOS does not let imsgc control Messages (${number})`,
        fix: howToAllowAutomation("Messages"),
      };
    case NO_SUCH_TARGET:
    case -1719:
      return {
        code: "chat_unavailable",
        message: `Messages does not know that chat or has no account for it (${number})`,
        fix: "Check that Messages is signed in, open the conversation there once, and send again.",
      };
    case -600:
    case -10810:
    case -10004:
      return {
        code: "messages_unreachable",
        message: `Messages is not running, or a sandbox keeps imsgc from it (${number})`,
        fix: "Log in on the Mac and open Messages. Run `imsgc service stop`, then `imsgc status` outside any sandbox.",
      };
    case -43:
    case -1700:
    case -2741:
      return {
        code: "script_rejected",
        message: `This release of macOS rejected the send script (${number})`,
        fix: "Report this as a bug, with your macOS version.",
      };
    default:
      return undefined;
  }
}
