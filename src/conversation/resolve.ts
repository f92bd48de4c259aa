/** From the way a caller names a chat to the chats that it may see. */
import { chatKey, directKey, isPersonal, looksLikePhone, parseAddress } from "../addresses";
import { ImsgcError } from "../errors";
import type { Chat } from "../messages/directory";
import { isShown } from "../messages/message";
import { ALL_TIME } from "../messages/transcript";
import { foldName } from "../search/fold";
import { carriesMarker } from "./compose";
import type { Scope } from "./scope";

const MAX_CANDIDATES = 10;

/** The same words whether the chat is forbidden or absent. */
export function chatNotFound(): ImsgcError {
  return new ImsgcError("chat_not_found", "No chat that you may use matches that", {
    fix: "List chats with imessage_chats or `imsgc chats`. The owner allows more under [chats] in the config.",
  });
}

function ambiguous(message: string, scope: Scope, chats: Chat[]): ImsgcError {
  const candidates = scope.store.recency.newestFirst(chats, MAX_CANDIDATES).slice(0, MAX_CANDIDATES);
  return new ImsgcError("chat_ambiguous", message, {
    fix: "Name the one you mean by its `guid`.",
    candidates: candidates.map((chat) => ({ guid: chat.guid, name: scope.directory.nameOf(chat) })),
  });
}

/** The key that a GUID or an address stands for; undefined for a name. */
function keyOf(scope: Scope, reference: string): string | undefined {
  const { region } = scope.directory;
  const address = parseAddress(reference, region);
  return chatKey(reference, region) ?? (address && directKey(address));
}

function isMe(reference: string): boolean {
  return foldName(reference) === "me";
}

/** Whether each word of the query starts a word of the name, as "may ch" does in "Maya Chen". */
function fitsName(query: string, name: string): boolean {
  const spaced = ` ${foldName(name).replace(/[-_(]/g, " ")}`;
  return query.split(/[ _-]/).every((word) => spaced.includes(/^[ -~]/.test(word) ? ` ${word}` : word));
}

function namesOf(scope: Scope, chat: Chat): string[] {
  if (!chat.address) return chat.title ? [chat.title] : [];
  // A business can text from a name instead of a number.
  const names = scope.directory.people.get(chat.address)?.flatMap(({ name, nickname }) => [name, nickname ?? name]);
  return names ?? (isPersonal(chat.address) ? [] : [chat.address]);
}

function byName(scope: Scope, reference: string, among: Chat[]): { chats: Chat[]; exact: boolean } {
  const name = foldName(reference);
  const exact = among.filter((chat) => namesOf(scope, chat).some((candidate) => foldName(candidate) === name));
  // An allowed name means the chat that it was pinned to, whatever that is called now.
  const pinned = among.filter((chat) => scope.facts(chat.key).pinnedAs.includes(name));
  if (pinned.length || exact.length) return { chats: pinned.length ? pinned : exact, exact: true };
  if (looksLikePhone(reference)) {
    throw new ImsgcError("chat_not_found", "That phone number is incomplete or has no country", {
      fix: "Write it with its country code, like +12025550100.",
    });
  }
  return {
    chats: name ? among.filter((chat) => namesOf(scope, chat).some((one) => fitsName(name, one))) : [],
    exact: false,
  };
}

function ownerChats(scope: Scope, usable: (chat: Chat) => boolean): Chat[] {
  if (scope.rules.settings.ownerHandles.length === 0) {
    throw new ImsgcError("owner_unknown", "imsgc does not know who the owner is", {
      fix: 'Add the owner\'s number or email to the config: handles = ["+12025550100"] under [owner].',
    });
  }
  const chats = scope.ownerChats.filter(usable);
  if (chats.length) return chats;
  throw new ImsgcError("chat_not_found", "There is no chat with the owner that you may use", {
    fix: 'The owner must text this Mac once from an address in [owner] handles, and keep "me" in [chats] allow.',
  });
}

/** Every chat to read for a reference: one person's several chats count as one. */
export function resolveForReading(scope: Scope, reference: string): Chat[] {
  const readable = (chat: Chat): boolean => scope.may("read", chat);
  if (isMe(reference)) return ownerChats(scope, readable);
  const key = keyOf(scope, reference);
  const keyed = (scope.directory.byKey.get(key ?? "") ?? []).filter(readable);
  const exact = keyed.filter(({ guid }) => guid === reference.trim());
  if (keyed.length) return exact.length ? exact : keyed;
  const { chats } = key && !/^\d+$/.test(reference) ? { chats: [] } : byName(scope, reference, scope.readable.chats);
  if (chats.length === 0) throw chatNotFound();
  const bearers = new Set(chats.map((chat) => scope.directory.people.get(chat.address ?? "")?.[0] ?? chat.key));
  if (bearers.size > 1) throw ambiguous("That name fits several chats", scope, chats);
  return chats;
}

/** The one chat to write to. A guess here is a wrong recipient, so a name must be whole and mean one address. */
export function resolveForWriting(scope: Scope, reference: string): Chat {
  if (isMe(reference)) return ownersChat(scope);
  const key = keyOf(scope, reference);
  if (key && scope.sees({ key })) {
    const chats = scope.directory.byKey.get(key) ?? [];
    const chat = chats.find(({ guid }) => guid === reference.trim()) ?? preferred(scope, chats)[0];
    if (chat) return chat;
    const address = parseAddress(reference, scope.directory.region);
    if (address && scope.facts(key).isOwner) return ownersChat(scope);
    if (address && isPersonal(address)) return newConversation(address);
  }
  const visible = scope.directory.chats.filter((chat) => scope.sees(chat));
  const { chats, exact } =
    key && !/^\d+$/.test(reference) ? { chats: [], exact: true } : byName(scope, reference, visible);
  if (chats.length === 0) throw chatNotFound();
  if (!exact) throw ambiguous("That is only part of a name", scope, chats);
  if (new Set(chats.map((chat) => chat.key)).size > 1) throw ambiguous("That name fits several chats", scope, chats);
  return preferred(scope, chats)[0]!;
}

export function newConversation(address: string): Chat {
  return { id: 0, guid: `iMessage;-;${address}`, key: directKey(address), address, members: [address] };
}

/** iMessage before SMS, and then the most recent. */
function preferred(scope: Scope, chats: Chat[]): Chat[] {
  const overIMessage = chats.length > 1 ? chats.filter((chat) => !scope.store.usesSms(chat)) : chats;
  return overIMessage.length ? overIMessage : chats;
}

/** Where the owner last wrote, unless a setting pins it. */
export function ownersChat(scope: Scope): Chat {
  const { ownerChat } = scope.rules.settings;
  const visible = ownerChats(scope, (chat) => scope.sees(chat) && (!ownerChat || chat.key === ownerChat));
  const writable = visible.filter((chat) => scope.may("notify", chat));
  const chats = preferred(scope, writable.length ? writable : visible);
  if (chats.length === 1) return chats[0]!;
  const rows = scope.store.rows(chats, "older", ALL_TIME, 50);
  const last = rows.find((row) => isShown(row) && row.text && !carriesMarker(scope, row.body)) ?? rows[0];
  return chats.find(({ id }) => id === last?.chatId) ?? chats[0]!;
}

/** The addresses that a number, an email, a contact's name or "me" can stand for. */
export function addressesMeant(scope: Scope, who: string): { isMeant: (address: string) => boolean; isOwner: boolean } {
  const { directory, rules } = scope;
  const address = parseAddress(who, directory.region);
  const name = foldName(who);
  const exact = isMe(who)
    ? rules.settings.ownerHandles
    : address && !/^\d+$/.test(address) && directory.addressesOfPerson(address);
  const verdicts = new Map<string, boolean>();
  const fits = (candidate: string): boolean => {
    const people = directory.people.get(candidate) ?? [];
    return (
      candidate.toLowerCase().includes(name) ||
      people.some((person) => fitsName(name, `${person.name} ${person.nickname ?? ""}`))
    );
  };
  const isMeant = (candidate: string): boolean => {
    if (!verdicts.has(candidate))
      verdicts.set(candidate, exact ? exact.includes(candidate) : name !== "" && fits(candidate));
    return verdicts.get(candidate)!;
  };
  return { isMeant, isOwner: isMe(who) || rules.settings.ownerHandles.some(isMeant) };
}

/** Chats with a participant or a name that fits. */
export function findChats(scope: Scope, participant: string): Chat[] {
  const { isMeant } = addressesMeant(scope, participant);
  const key = chatKey(participant, scope.directory.region);
  const name = isMe(participant) ? "" : foldName(participant);
  return scope.readable.chats.filter(
    (chat) => chat.key === key || chat.members.some(isMeant) || (name && chat.title && fitsName(name, chat.title)),
  );
}
