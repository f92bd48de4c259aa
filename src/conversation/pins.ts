/** Anyone in a group can rename it, so what a name in the policy means is remembered. */
import { directKey } from "../addresses";
import type { Directory } from "../messages/directory";
import { foldName } from "../search/fold";
import type { State } from "./state";

/** An allowed name keeps the chat that it first meant; a denied name keeps every group that it ever matched. */
export type PinKind = "allowed" | "denied";

export function pinnedChats(state: State, kind: PinKind, name: string): string[] {
  return state
    .all<{ chat: string }>("SELECT chat FROM pins WHERE kind = ? AND name = ?", kind, name)
    .map(({ chat }) => chat);
}

export function pin(state: State, kind: PinKind, name: string, keys: string[]): void {
  for (const key of keys) state.run("INSERT OR IGNORE INTO pins (kind, name, chat) VALUES (?, ?, ?)", kind, name, key);
}

/** For each folded name, every group or person that has it, as the keys of their chats. */
export function bearersByName(directory: Directory): Map<string, string[][]> {
  const bearers = new Map<string, string[][]>();
  const add = (name: string, keys: string[]): void => void bearers.set(name, [...(bearers.get(name) ?? []), keys]);
  for (const [key, chats] of directory.byKey) {
    const title = chats.find((chat) => !chat.address && chat.title)?.title;
    if (title) add(foldName(title), [key]);
  }
  for (const person of new Set([...directory.people.values()].flat())) {
    const names = new Set([person.name, person.nickname ?? person.name].map(foldName));
    for (const name of names) add(name, person.addresses.map(directKey));
  }
  return bearers;
}
