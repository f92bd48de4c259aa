import { z } from "zod";
import { byRecency, findChats } from "../conversation/resolve";
import type { Scope } from "../conversation/scope";
import type { Chat } from "../messages/directory";
import type { Activity } from "../messages/store";
import { readCursor, writeCursor } from "./cursors";
import { cursor, limit, shortText, tool } from "./tool";
import { activeChatView, type ChatView, withinBudget } from "./views";

const MAX_FOUND = 50;
const everyChat = () => ({ read: "all readable" }) as const;
const sorted = new WeakMap<Scope, { activity: Activity; chats: Chat[] }>();

function readableByRecency(scope: Scope): Chat[] {
  const activity = scope.store.activity();
  if (sorted.get(scope)?.activity !== activity)
    sorted.set(scope, { activity, chats: byRecency(scope, scope.readable.chats) });
  return sorted.get(scope)!.chats;
}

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
    const { lastAt, unread } = scope.store.activity();
    const past = readCursor(input.cursor, "chats");
    let found = input.query ? byRecency(scope, findChats(scope, input.query)) : readableByRecency(scope);
    if (input.unread) found = found.filter(({ id }) => unread.has(id));
    if (past) {
      const place = found.findIndex(({ id, guid }) => guid === past.guid && BigInt(lastAt.get(id) ?? 0) === past.order);
      found = place < 0 ? found.filter(({ id }) => (lastAt.get(id) ?? 0) < past.order) : found.slice(place + 1);
    }
    const page = withinBudget(found.slice(0, input.limit).map((chat) => activeChatView(scope, chat)));
    const last = page.length < found.length ? found[page.length - 1] : undefined;
    return {
      chats: page,
      cursor: last && writeCursor({ kind: "chats", order: BigInt(lastAt.get(last.id) ?? 0), guid: last.guid }),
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
    const found = findChats(scope, participant);
    const page = withinBudget(found.slice(0, MAX_FOUND).map((chat) => activeChatView(scope, chat)));
    return {
      chats: page,
      note: page.length < found.length ? "There are more; page through them with imessage_chats." : undefined,
    };
  },
});
