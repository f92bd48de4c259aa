import { z } from "zod";
import { addressesMeant, resolveForReading } from "../conversation/resolve";
import { maskOf, type Scope } from "../conversation/scope";
import { searchableText } from "../messages/message";
import type { Filter, Hit } from "../messages/message-index";
import type { Bubble } from "../messages/transcript";
import { matchesAll, parseQuery } from "../search/query";
import { readCursor, writeCursor } from "./cursors";
import { chatReference, cursor, limit, moment, shortText, tool } from "./tool";
import { type MessageView, messageView, withinBudget } from "./views";

const LOCAL_USER = 0;

function sendersMeant(scope: Scope, from: string): Set<number> {
  const { isMeant, isOwner } = addressesMeant(scope, from);
  const handles = [...scope.directory.handles].filter(([, address]) => isMeant(address)).map(([id]) => id);
  return new Set(isOwner ? [LOCAL_USER, ...handles] : handles);
}

export const search = tool({
  name: "imessage_search",
  description:
    'Search all history, newest first. Finds substrings, ignoring case and accents. Every word must occur; "quotes" make a phrase. Read around a hit with imessage_history.',
  input: z.strictObject({
    query: shortText,
    chat: chatReference.optional(),
    from: shortText.optional().describe('Sender: address, name or "me"'),
    before: moment.describe("ISO 8601"),
    after: moment.describe("ISO 8601"),
    limit: limit(20, 500),
    cursor,
  }),
  capability: "read",
  target: ({ chat }, { scope }) => ({ read: chat ? resolveForReading(scope, chat) : ("all readable" as const) }),
  async run(input, _target, { index, conversation, origin }): Promise<{ messages: MessageView[]; cursor?: string }> {
    const terms = parseQuery(input.query);
    const past = readCursor(input.cursor, "search");
    await index.catchUp();
    // The rules may have changed while the index was being built.
    const access = conversation.guard.access(origin);
    access.require({ capability: "read" });
    const { scope } = access;
    const chats = input.chat ? maskOf(resolveForReading(scope, input.chat)) : scope.readable.mask;
    const inScope = ({ chatId }: { chatId: number }): boolean => chats[chatId] === 1;
    const filter: Filter = {
      chats,
      senders: input.from ? sendersMeant(scope, input.from) : undefined,
      from: input.after ?? 0,
      to: input.before ?? Number.POSITIVE_INFINITY,
      past: past && { at: Number(past.order), rowId: scope.store.byGuid(past.guid).find(inScope)?.rowId ?? 0 },
    };
    const bubbles: Bubble[] = [];
    for (let wanted = input.limit + 1; bubbles.length <= input.limit; wanted = Math.min(2 * wanted, 5000)) {
      const hits: Hit[] = index.find(terms, filter, wanted);
      const live = Map.groupBy(scope.store.byRowId(...hits.map(({ rowId }) => rowId)), ({ rowId }) => rowId);
      const rows = hits.flatMap(({ rowId }) => live.get(rowId)?.find(inScope) ?? []);
      bubbles.push(...scope.transcript.bubbles(rows.filter((row) => matchesAll(searchableText(row), terms))));
      if (hits.length < wanted) break;
      filter.past = hits.at(-1);
    }
    const messages = withinBudget(bubbles.slice(0, input.limit).map((bubble) => messageView(scope, bubble)));
    const last = messages.length < bubbles.length ? bubbles[messages.length - 1] : undefined;
    return { messages, cursor: last && writeCursor({ kind: "search", order: BigInt(last.at), guid: last.guid }) };
  },
});
