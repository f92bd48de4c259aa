/** The ways a policy names chats and people. */
import { chatKey, directKey, looksLikePhone, parseAddress, type Region } from "../addresses";
import { foldName } from "../search/fold";
import { BadValue } from "./field";
import type { ChatFacts, Person } from "./request";

export type Selector = { text: string } & (
  | { kind: "all" }
  | { kind: "me" }
  | { kind: "key"; key: string }
  | { kind: "name"; name: string }
  | { kind: "pattern"; name: string; pieces: string[] }
);

export function parseSelector(text: string, region?: Region): Selector {
  const name = foldName(text);
  if (name === "") throw new BadValue("has an empty entry", "Remove it.");
  if (name === "*") return { text, kind: "all" };
  if (name === "me") return { text, kind: "me" };
  if (name.includes("*")) {
    const compact = /^\+[\d\s().*-]+$/.test(name) ? name.replace(/[\s().-]/g, "") : name;
    return { text, kind: "pattern", name, pieces: compact.split("*") };
  }
  const address = parseAddress(text, region);
  const key = address ? directKey(address) : chatKey(text, region);
  if (key) return { text, kind: "key", key };
  if (looksLikePhone(text) && !/^\d{4}([-/]\d\d){2}$|^\d{4}[-/]\d{4}$/.test(name)) throw badNumber();
  return { text, kind: "name", name };
}

/** For lists that grant something, which must not match whatever a stranger names a group. */
export function parseExactSelector(text: string, region?: Region): Selector {
  const selector = parseSelector(text, region);
  if (selector.kind !== "pattern") return selector;
  throw new BadValue("has a name pattern, but patterns can only deny: anyone can name a group", "List each chat.");
}

export function parsePerson(text: string, region?: Region): { text: string; address: string } {
  const address = foldName(text) === "me" ? "me" : parseAddress(text, region);
  if (address) return { text, address };
  if (looksLikePhone(text)) throw badNumber();
  throw new BadValue("has an entry that is no phone number or email", 'Write it like "+12025550100" or "me".');
}

function badNumber(): BadValue {
  return new BadValue(
    "has a phone number that is incomplete or has no country",
    'Write it with its country code, like "+12025550100", or set `region` under [owner].',
  );
}

export function includesPerson(people: { address: string }[], person: Person): boolean {
  return people.some(({ address }) => address === person.address || (address === "me" && person.isOwner));
}

/** For granting: a name matches only the chat that it is pinned to. */
export function matchesExactly(selector: Selector, chat: ChatFacts): boolean {
  switch (selector.kind) {
    case "all":
      return true;
    case "me":
      return chat.isOwner;
    case "key":
      return selector.key === chat.key;
    default:
      return chat.pinnedAs.includes(selector.name);
  }
}

/** For restricting: also the same person's other addresses, and every name that the chat has had. */
export function matchesBroadly(selector: Selector, chat: ChatFacts): boolean {
  switch (selector.kind) {
    case "all":
    case "me":
      return matchesExactly(selector, chat);
    case "key":
      return selector.key === chat.key || (selector.key[0] === "-" && chat.related.includes(selector.key.slice(2)));
    case "name":
      return chat.names.includes(selector.name) || chat.onceMatched.includes(selector.name);
    case "pattern": {
      const fits = (name: string): boolean => fitsPattern(selector.pieces, name);
      return chat.names.some(fits) || chat.related.some(fits) || chat.onceMatched.includes(selector.name);
    }
  }
}

/** `pieces` is a pattern split at each `*`. One pass, with no backtracking. */
export function fitsPattern(pieces: string[], text: string): boolean {
  if (pieces.length === 1) return text === pieces[0];
  if (!text.startsWith(pieces[0]!)) return false;
  let at = pieces[0]!.length;
  for (let i = 1; i < pieces.length - 1; i++) {
    at = text.indexOf(pieces[i]!, at);
    if (at < 0) return false;
    at += pieces[i]!.length;
  }
  return text.length - pieces.at(-1)!.length >= at && text.endsWith(pieces.at(-1)!);
}
