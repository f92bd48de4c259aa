import { z } from "zod";
import { findChats } from "../conversation/resolve";
import type { Chat } from "../messages/directory";
import { readCursor, writeCursor } from "./cursors";
import { cursor, limit, shortText, tool } from "./tool";
import { activeChatView, type ChatView, withinBudget } from "./views";

const MAX_FOUND = 50;
const everyChat = () => ({ read: "all readable" }) as const;

export const chats = tool({
  name: "imessage_chats",
  description: "List the chats you may read, most recent first.",
  input: z.strictObject({
    query: shortText.optional().describe("Part of a chat's or participant's name, or an address"),
    unread: z.boolean().optional().describe("Only chats with unread messages"),
    limit: limit(20, 500),
    cursor,
  }),
  capability: "read",
  target: everyChat,
  run(input, _target, { access: { scope } }): { chats: ChatView[]; cursor?: string } {
    const { recency } = scope.store;
    const orderOf = (chat: Chat): bigint => BigInt(recency.lastAt(chat) ?? 0);
    const past = readCursor(input.cursor, "chats");
    let found: readonly Chat[] = input.query ? findChats(scope, input.query) : scope.readable.chats;
    if (input.unread) found = found.filter(({ id }) => scope.store.unread().has(id));
    found = recency.newestFirst(found, past ? found.length : input.limit);
    if (past) {
      const place = found.findIndex((chat) => chat.guid === past.guid && orderOf(chat) === past.order);
      found = place < 0 ? found.filter((chat) => orderOf(chat) < past.order) : found.slice(place + 1);
    }
    const page = withinBudget(found.slice(0, input.limit).map((chat) => activeChatView(scope, chat)));
    const last = page.length < found.length ? found[page.length - 1] : undefined;
    return {
      chats: page,
      cursor: last && writeCursor({ kind: "chats", order: orderOf(last), guid: last.guid }),
    };
  },
});

export const findChat = tool({
  name: "imessage_find_chat",
  description: "Find a person's chats: direct ones on any of their addresses first, then groups they are in.",
  input: z.strictObject({ participant: shortText.describe("Phone number, email, or contact or group name") }),
  capability: "read",
  target: everyChat,
  run({ participant }, _target, { access: { scope } }) {
    const found = scope.store.recency
      .newestFirst(findChats(scope, participant))
      .toSorted((a, b) => Number(!a.address) - Number(!b.address));
    const page = withinBudget(found.slice(0, MAX_FOUND).map((chat) => activeChatView(scope, chat)));
    return {
      chats: page,
      note: page.length < found.length ? "There are more; page through them with imessage_chats." : undefined,
    };
  },
});
