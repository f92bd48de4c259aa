/** Who may do what, and where. */
import { z } from "zod";
import { foldName } from "../search/fold";
import { all, type Field, field, listed, lowest, refuseUnless } from "./field";
import { type Capability, type Request, writes } from "./request";
import {
  fitsPattern,
  matchesBroadly,
  matchesExactly,
  parseExactSelector,
  parseSelector,
  type Selector,
} from "./selectors";

const INTERACTIVE: Capability[] = ["read", "mail", "notify", "send", "react", "ask", "command"];
const CAPABILITIES = {
  off: [],
  read: ["read", "mail"],
  notify: ["notify"],
  interactive: INTERACTIVE,
  full: [...INTERACTIVE, "new_chat"],
} satisfies Record<string, Capability[]> as Record<string, Capability[]>;

const DOING: Record<Capability, string> = {
  read: "reading messages",
  mail: "reading mail",
  notify: "notices",
  send: "sending",
  react: "reactions",
  ask: "questions",
  command: "commands",
  new_chat: "new conversations",
};

const TOOL_NAMES = [
  ...["ping", "policy", "chats", "find_chat", "history", "search", "attachment", "receive"].map((n) => `imessage_${n}`),
  ...["notify", "send", "react", "ask"].map((name) => `imessage_${name}`),
  ...["list_folders", "search_mail", "get_message_metadata", "get_message_bodies"],
];

export const strings = z.array(z.string());

export const mode = field({
  key: "mode",
  schema: z.enum(["off", "read", "notify", "interactive", "full"]),
  example: '"off", "read", "notify", "interactive" or "full"',
  fallback: "interactive",
  parse: (raw) => raw,
  // Modes have no order: `read` met with `notify` allows nothing.
  meet: all,
  check: (value, { capability }) =>
    capability &&
    refuseUnless(CAPABILITIES[value]!.includes(capability), `Mode "${value}" does not allow ${DOING[capability]}`),
  explain: String,
});

export const transport = field({
  key: "transport",
  schema: z.enum(["stdio", "http"]),
  example: '"stdio" or "http"',
  parse: (raw) => raw,
  meet: all,
  check: (value, { caller }) =>
    caller && refuseUnless(caller.transport === value, `This client may connect only over ${value}`),
  explain: String,
});

export const tools = field({
  key: "tools",
  schema: z.array(z.enum(TOOL_NAMES)),
  example: `a list of names from: ${TOOL_NAMES.join(", ")}`,
  parse: (raw) => raw,
  meet: all,
  check: (names, { caller }) =>
    refuseUnless(!caller?.tool || names.includes(caller.tool), `${caller?.tool} is not among this client's tools`),
  explain: listed,
});

/** A switch that is off unless every layer with an opinion has it on. */
export function permission(
  key: string,
  needed: (request: Request) => unknown,
  reason: string,
): Field<boolean, boolean> {
  return field({
    key,
    schema: z.boolean(),
    example: "true or false",
    fallback: false,
    parse: (raw) => raw,
    meet: lowest(Number),
    check: (on, request) => refuseUnless(on || !needed(request), reason),
    explain: String,
  });
}

export function allowList(
  key: string,
  applies: (request: Request) => boolean,
  reason: string,
): Field<Selector[], string[]> {
  return field({
    key,
    schema: strings,
    example: '["me", "Ship Room", "+12025550142"]',
    parse: (raw, { region }) => raw.map((text) => parseExactSelector(text, region)),
    meet: all,
    check(selectors, request) {
      const { chat } = request;
      return chat && refuseUnless(!applies(request) || selectors.some((one) => matchesExactly(one, chat)), reason);
    },
    explain: listed,
    freeze: (selectors, guidsNamed) =>
      selectors.flatMap(({ kind, text }) => (kind === "name" ? guidsNamed(text) : text)),
  });
}

export const chatsAllow = { ...allowList("chats.allow", writes, "This chat may not be written to"), fallback: ["me"] };

export const chatsRead = allowList(
  "chats.read",
  ({ capability }) => capability === "read",
  "This chat may not be read",
);

export const chatsDeny = field({
  key: "chats.deny",
  schema: strings,
  example: '["Family*", "+12025550142"]',
  parse: (raw, { region }) => raw.map((text) => parseSelector(text, region)),
  meet: all,
  check: (selectors, { chat }) =>
    chat && refuseUnless(!selectors.some((one) => matchesBroadly(one, chat)), "This chat is denied"),
  explain: listed,
});

export const sms = permission(
  "chats.sms",
  ({ outgoing }) => outgoing?.sms,
  "This chat goes over SMS or RCS, which is off",
);

export const uiAutomation = permission(
  "ui_automation",
  (request) => request.uiAutomation,
  "This needs to drive the Messages window, which is off",
);

export const mailFolders = field({
  key: "mail.folders",
  schema: strings,
  example: '["iCloud/INBOX"]',
  fallback: [],
  parse: (raw) => raw.map((text) => ({ text, pieces: foldName(text).split("*") })),
  meet: all,
  check(folders, { capability, mail }) {
    // A name with no slash is a locator or `@accounts`, which no pattern or other letter case may match.
    const fits = (name: string): boolean =>
      folders.some(({ text, pieces }) => (name.includes("/") ? fitsPattern(pieces, foldName(name)) : text === name));
    if (capability !== "mail") return undefined;
    return mail?.folder
      ? refuseUnless(mail.folder.some(fits), "This folder is not allowed")
      : refuseUnless(folders.length > 0, "No mail folder is allowed");
  },
  explain: listed,
});

export const mailBodies = permission("mail.allow_bodies", ({ mail }) => mail?.body, "Mail bodies may not be read");
