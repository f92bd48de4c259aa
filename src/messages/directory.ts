import { chatKey, normalizeHandle, type Region } from "../addresses";
import type { ChatDb } from "./chat-db";
import type { People } from "./contacts";

export interface Chat {
  /** Its ROWID; 0 for a conversation that does not exist yet. */
  id: number;
  guid: string;
  /** Shared by one address's iMessage and SMS chats, and the same after a macOS upgrade. */
  key: string;
  /** The other party of a direct chat; a group has none. */
  address?: string;
  /** The name that a group's members gave it. */
  title?: string;
  members: string[];
}

/** Cheap to run after every commit, and different whenever a chat, its name or its members are. */
export const DIRECTORY_STAMP = `
  SELECT (SELECT count(*) || ':' || total(ROWID * length(guid)) FROM chat),
         (SELECT group_concat(ROWID || display_name) FROM chat WHERE display_name <> ''),
         (SELECT count(*) || ':' || total(chat_id * 7919 % 65521 * handle_id) FROM chat_handle_join),
         (SELECT count(*) || ':' || ifnull(max(ROWID), 0) FROM handle)`;

/** Every chat, handle and contact name, in memory. A new one is built whenever any of them changes. */
export class Directory {
  readonly chats: Chat[] = [];
  readonly byId = new Map<number, Chat>();
  readonly byKey: Map<string, Chat[]>;
  readonly handles = new Map<number, string>();

  constructor(
    db: ChatDb,
    readonly people: People,
    readonly region?: Region,
  ) {
    for (const [id, handle] of db.values<[number, string]>("SELECT ROWID, CAST(id AS TEXT) FROM handle")) {
      this.handles.set(id, normalizeHandle(handle, region));
    }
    const rows = db.values<[number, string, string | null]>(
      "SELECT ROWID, CAST(guid AS TEXT), CAST(display_name AS TEXT) FROM chat",
    );
    for (const [id, guid, title] of rows) {
      const key = chatKey(guid, region) ?? `+;${guid}`;
      const address = key.startsWith("-;") ? key.slice(2) : undefined;
      const chat = { id, guid, key, address, title: title || undefined, members: address ? [address] : [] };
      this.chats.push(chat);
      this.byId.set(id, chat);
    }
    for (const [chatId, handleId] of db.values<[number, number]>("SELECT chat_id, handle_id FROM chat_handle_join")) {
      const chat = this.byId.get(chatId);
      const member = this.handles.get(handleId);
      if (chat && member && !chat.address && !chat.members.includes(member)) chat.members.push(member);
    }
    this.byKey = Map.groupBy(this.chats, (chat) => chat.key);
  }

  contactName(address: string): string | undefined {
    return this.people.get(address)?.[0]?.name;
  }

  /** What Messages shows in its sidebar. */
  nameOf(chat: Chat): string {
    const names = chat.members.map((member) => this.contactName(member) ?? member);
    return (chat.address ? names[0] : chat.title) ?? (names.join(", ") || "Unnamed group");
  }

  /** The address, and every other on the same contact cards. */
  addressesOfPerson(address: string): string[] {
    return [...new Set([address, ...(this.people.get(address) ?? []).flatMap((person) => person.addresses)])];
  }
}
