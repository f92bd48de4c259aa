/** How outgoing text is marked, and how text that imsgc writes is made to fit the content rules. */
import type { Chat } from "../messages/directory";
import type { Message } from "../messages/message";
import type { Field } from "../policy/field";
import { mask } from "../policy/patterns";
import { valuesOf } from "../policy/policy";
import { denyPatterns, marker, maxLength, requireMarker } from "../policy/sending-fields";
import { loosely } from "../search/fold";
import type { Access } from "./guard";
import type { Scope } from "./scope";

type Keyed = Pick<Chat, "key">;

export function ruleValues<Value, Raw>(access: Access, field: Field<Value, Raw>, chat: Keyed): Value[] {
  return valuesOf(access.rules.policy, field, { caller: access.origin, chat: access.scope.facts(chat.key) });
}

/** Whether text starts with the owner's marker, which every marked message does. */
export function carriesMarker(scope: Scope, text: string): boolean {
  const start = `${loosely(text.slice(0, 100))} `;
  return valuesOf(scope.rules.policy, marker, {}).some((one) =>
    start.startsWith(loosely(one) + (one.endsWith(" ") ? " " : "")),
  );
}

/** A marker proves a row to be imsgc's only where its own rows can appear: outgoing, or echoed in the owner's chat. */
export function isMarkedAsOurs(scope: Scope, chat: Keyed, { fromMe, body }: Message): boolean {
  return (fromMe || scope.isOwner(chat)) && carriesMarker(scope, body);
}

/** `daemon` is the daemon's own access. Wherever it listens for commands, the marker is not optional. */
export function markersFor(access: Access, daemon: Access, chat: Keyed): string[] {
  const listening = access.scope.isOwner(chat) || daemon.scope.may("command", chat);
  if (!listening && !ruleValues(access, requireMarker, chat).includes(true)) return [];
  return [...new Set([...valuesOf(daemon.rules.policy, marker, {}), ...ruleValues(access, marker, chat)])];
}

export function lengthLimit(access: Access, chat: Keyed): number {
  return Math.max(1, Math.min(...ruleValues(access, maxLength, chat)));
}

export function masked(access: Access, chat: Keyed, text: string): string {
  return mask(ruleValues(access, denyPatterns, chat).flat(), text);
}

/** Masking comes first, since half a secret no longer matches its pattern. */
export function fitted(access: Access, chat: Keyed, text: string, limit = lengthLimit(access, chat)): string {
  return shortened(masked(access, chat, text.slice(0, 2 * limit + 1000)), limit);
}

const graphemes = new Intl.Segmenter();

/** Pieces of at most `limit` characters, never cut inside an emoji or an accented letter. */
export function pieces(text: string, limit: number): string[] {
  if (text.length <= limit) return [text];
  const result = [""];
  let length = 0;
  for (const { segment } of graphemes.segment(text)) {
    const size = [...segment].length;
    if (length > 0 && length + size > limit) [result[result.length], length] = ["", 0];
    result[result.length - 1] += segment;
    length += size;
  }
  return result;
}

export function shortened(text: string, limit: number): string {
  if (text.length <= limit || [...text].length <= limit) return text;
  return `${limit > 1 ? pieces(text.slice(0, 2 * limit + 32), limit - 1)[0]!.trimEnd() : ""}…`;
}

export function oneLine(text: string, limit: number): string {
  return shortened(text.replace(/[\s\p{Cc}]+/gu, " ").trim(), limit);
}
