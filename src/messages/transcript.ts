/** A conversation as Messages draws it: twins collapsed, and tapbacks and votes folded into their targets. */
import { loosely } from "../search/fold";
import { SECOND } from "../time";
import type { Chat } from "./directory";
import { isShown, type Message, oldestFirst } from "./message";
import type { Position, Span, Store } from "./store";

/** How far apart the two rows of one message to yourself can be dated. */
export const TWIN_WINDOW_MS = 10 * SECOND;
export const ALL_TIME: Span = { from: 0, to: Number.POSITIVE_INFINITY };
const MAX_NEIGHBOURS = 200;

export interface Bubble extends Message {
  twinGuid?: string;
  reactions: { reaction: string; sender?: string }[];
  /** The voters for each option of a poll, by option id; undefined is the local user. */
  voters?: Map<string, (string | undefined)[]>;
}

/** Equal for the two rows of one message. */
export function contentOf(message: Message): string {
  const { tapback, body, attachments } = message;
  if (tapback) return `${tapback.reaction}:${tapback.removed}`;
  return [loosely(body), ...attachments.map(({ name }) => name)].join("\n");
}

export class Transcript {
  private readonly selfIds: Set<number>;

  /** `selfChats` are those in which one message can appear twice, once in each direction. */
  constructor(
    private readonly store: Store,
    private readonly selfChats: Chat[],
  ) {
    this.selfIds = new Set(selfChats.map(({ id }) => id));
  }

  /** Up to `limit` messages, nearest to `past` first. */
  page(chats: Chat[], direction: "older" | "newer", span: Span, limit: number, past?: Position): Bubble[] {
    const [drawn, twins] = [new Map<string, Message>(), new Map<string, Message>()];
    for (let from = past, size = limit + 2 + (limit >> 3); drawn.size < limit; size = Math.min(2 * size, 1000)) {
      const rows = this.store.rows(chats, direction, span, size, from);
      this.pairTwins(rows, twins);
      for (const row of rows) if (drawn.size < limit && isDrawn(row, twins)) drawn.set(row.guid, row);
      if (rows.length < size) break;
      from = rows.at(-1);
    }
    return this.fold([...drawn.values()], twins);
  }

  /** Those of some scattered rows that are drawn by themselves. */
  bubbles(rows: Message[]): Bubble[] {
    const twins = new Map<string, Message>();
    for (const row of rows) if (this.selfIds.has(row.chatId) && !twins.has(row.guid)) this.pairTwins([row], twins);
    return this.fold(
      rows.filter((row) => isDrawn(row, twins)),
      twins,
    );
  }

  /** Each message with what was attached to it, or to its twin, from its own conversation. */
  fold(messages: Message[], twins = new Map<string, Message>()): Bubble[] {
    const targets = [...messages, ...messages.flatMap(({ guid }) => twins.get(guid) ?? [])];
    const byTarget = Map.groupBy(this.store.associatedWith(targets), targetOf);
    return messages.map((message) => {
      const twinGuid = twins.get(message.guid)?.guid;
      const inSelfChat = this.selfIds.has(message.chatId);
      const rows = [...(byTarget.get(message.guid) ?? []), ...(byTarget.get(twinGuid ?? "") ?? [])].filter(
        ({ chatId }) => chatId === message.chatId || (inSelfChat && this.selfIds.has(chatId)),
      );
      return Object.assign(message, { twinGuid }, folded(message, rows, inSelfChat));
    });
  }

  /** Pairs each outgoing row with its incoming copy, looking past both ends so that paging cannot split a pair. */
  private pairTwins(rows: Message[], twins: Map<string, Message>): void {
    const own = rows.filter((row) => this.selfIds.has(row.chatId)).sort(oldestFirst);
    const [first, last] = [own[0], own.at(-1)];
    if (!first || !last) return;
    const span = { from: first.at - 2 * TWIN_WINDOW_MS, to: last.at + 2 * TWIN_WINDOW_MS };
    const unread = this.selfChats.filter(({ id }) => !own.some((row) => row.chatId === id));
    const read = this.selfChats.filter((chat) => !unread.includes(chat));
    const around = [
      ...this.store.rows(read, "older", span, MAX_NEIGHBOURS, first),
      ...this.store.rows(read, "newer", span, MAX_NEIGHBOURS, last),
      ...this.store.rows(unread, "newer", span, own.length + MAX_NEIGHBOURS),
    ];
    const unpaired = new Map<string, Message[]>();
    for (const row of [...own, ...around].filter(isShown).sort(oldestFirst)) {
      const content = contentOf(row);
      const waiting = (unpaired.get(content) ?? []).filter((other) => row.at - other.at <= TWIN_WINDOW_MS);
      const twin = waiting[0]?.fromMe === !row.fromMe ? waiting.shift() : undefined;
      if (twin) twins.set(row.guid, twin).set(twin.guid, row);
      else waiting.push(row);
      unpaired.set(content, waiting);
    }
  }
}

function isDrawn(row: Message, twins: Map<string, Message>): boolean {
  return isShown(row) && (row.fromMe || !twins.has(row.guid));
}

function targetOf({ tapback, vote, extendsPoll }: Message): string | undefined {
  return tapback?.target ?? vote?.target ?? extendsPoll;
}

function folded(
  { poll }: Message,
  rows: Message[],
  inSelfChat: boolean,
): Pick<Bubble, "poll" | "reactions" | "voters"> {
  if (rows.length === 0) return { poll, reactions: [] };
  const reactions = new Map<string, Bubble["reactions"][number]>();
  const votes = new Map<string | undefined, string[]>();
  for (const { tapback, vote, sender, poll: extended } of rows.sort(oldestFirst)) {
    const slot = `${inSelfChat ? "" : sender}:${tapback?.part}`;
    if (tapback && !tapback.removed) reactions.set(slot, { reaction: tapback.reaction, sender });
    else if (tapback && reactions.get(slot)?.reaction === tapback.reaction) reactions.delete(slot);
    if (vote) votes.set(sender, vote.options);
    if (poll && extended) {
      const options = new Map([...poll.options, ...extended.options].map((option) => [option.id, option]));
      poll = { ...poll, options: [...options.values()] };
    }
  }
  const voters: Bubble["voters"] = new Map();
  for (const [voter, options] of votes) for (const id of options) voters.set(id, [...(voters.get(id) ?? []), voter]);
  return { poll, reactions: [...reactions.values()], voters };
}
