/** What a message must pass to be an instruction. */
import type { Chat } from "../messages/directory";
import type { Message } from "../messages/message";
import { requiredPrefixes } from "../policy/remote-fields";
import type { Person } from "../policy/request";
import { MINUTE } from "../time";
import { type Command, parseCommand } from "./command-syntax";
import { ruleValues } from "./compose";
import type { Access } from "./guard";

export const FRESH_MS = 10 * MINUTE;

export type Gate = "chat" | "sender" | "prefix" | "mention" | "verb" | "authentic" | "fresh";

export interface Screening {
  command: Command;
  /** The first gate that it failed. */
  gate?: Gate;
  /** It starts like a command, so its failure is worth recording. */
  prefixed: boolean;
  byCommander: boolean;
}

/** Whatever this Mac's account sends is the owner's: it is how the owner's own phone appears here. */
export function authorOf(access: Access, message: Message): Person {
  const { ownerHandles } = access.rules.settings;
  const address = message.sender ?? ownerHandles[0] ?? "me";
  return { address, isOwner: message.fromMe || ownerHandles.includes(address) };
}

/** The owner is one person under any of their handles. */
export function anyGuise(access: Access, author: Person, passes: (person: Person) => boolean): boolean {
  const handles = author.isOwner ? access.rules.settings.ownerHandles : [];
  return [author.address, ...handles].some((address) => passes({ ...author, address }));
}

/** An SMS sender can be forged, and an edit changes what was seen. */
export function isAuthentic(message: Message): boolean {
  const { service, edited, unsent, damaged, automatic, event } = message;
  return service === "iMessage" && !edited && !unsent && !damaged && !automatic && !event;
}

export function prefixesFor(access: Access, chat: Chat): string[] {
  return [...new Set(ruleValues(access, requiredPrefixes, chat).flat())];
}

export function screen(access: Access, message: Message, chat: Chat, names: string[], now: number): Screening {
  const prefixes = prefixesFor(access, chat);
  const command = parseCommand(message.typed, prefixes, names, !chat.address);
  const author = authorOf(access, message);
  const passes = (more: { words?: string[]; verb?: string }, where?: Chat): boolean =>
    anyGuise(
      access,
      author,
      (sender) => !access.objection({ capability: "command", chat: where, command: { sender, ...more } }),
    );
  const gates: [Gate, () => boolean][] = [
    ["chat", () => !access.halt && access.scope.may("command", chat) && access.scope.may("read", chat)],
    ["sender", () => passes({}, chat)],
    ["prefix", () => passes({ words: command.words }, chat)],
    ["mention", () => chat.address !== undefined || command.mention !== undefined],
    ["verb", () => passes({ verb: command.verb }, chat)],
    ["authentic", () => isAuthentic(message)],
    ["fresh", () => Math.abs(now - message.at) < FRESH_MS],
  ];
  const gate = gates.find(([, passed]) => !passed())?.[0];
  const prefixed =
    command.words.length > 0 || (prefixes.length === 0 && gate !== "chat" && gate !== "sender" && gate !== "mention");
  return { command, gate, prefixed, byCommander: prefixed && gate !== "sender" && passes({}) };
}

export function explainGate(gate: Gate, prefixes: string[]): string {
  const start = prefixes.join(" ");
  return {
    chat: "that chat is not bound for control ([remote] chats), or imsgc was paused or not taking commands",
    sender: "the sender is not a commander ([remote] commanders)",
    prefix: `a command must start with “${start}”`,
    mention: `in a group, name the agent: “${start} @agent …”`,
    verb: `that verb is not allowed ([remote] verbs); “${start} help” lists them`,
    authentic: "it was edited, or came by SMS or an auto-reply; send it again as a new iMessage",
    fresh: "it was over ten minutes old when the Mac saw it; send it again if you still want it",
  }[gate];
}
