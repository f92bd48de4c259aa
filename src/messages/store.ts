import type { SQLQueryBindings } from "bun:sqlite";
import type { Region } from "../addresses";
import type { System } from "../macos/system";
import { LAST_STAMP, stampRanges, toStamp } from "./apple-time";
import { type ChatDb, IN_LIST } from "./chat-db";
import type { Contacts } from "./contacts";
import { type Chat, DIRECTORY_STAMP, Directory } from "./directory";
import { type Message, oldestFirst } from "./message";
import { Recency } from "./recency";
import { decodeRow, type Row, rowColumns } from "./rows";

/** A place in a chat's order. */
export type Position = Pick<Message, "stamp" | "rowId">;

export interface Span {
  /** Epoch milliseconds, from inclusive and to exclusive. */
  from: number;
  to: number;
}

const MAX_PARTS = 100;
const BY_MESSAGE = "FROM message m LEFT JOIN chat_message_join j ON j.message_id = m.ROWID";
const BY_CHAT = "FROM chat_message_join j CROSS JOIN message m ON m.ROWID = j.message_id";

/** Reads messages and chats. It knows nothing of policy: callers pass only the chats that may be read. */
export class Store {
  readonly recency: Recency;
  private known?: { revision: number; stamp: string; directory: Directory };
  private unreadAt?: { revision: number; counts: Map<number, number> };
  private queries?: { schema: object; columns: string; byTail: Map<string, string> };
  private renames = { through: 0, titles: new Map<number, Set<string>>() };

  constructor(
    readonly db: ChatDb,
    private readonly contacts: Contacts,
    private readonly system: System,
  ) {
    this.recency = new Recency(db, () => system.now());
  }

  /** Catches up with the database. Call it first: the other methods read through the directory that it returns. */
  refresh(region?: Region): Directory {
    const revision = this.db.refresh();
    const people = this.contacts.people(region);
    const last = this.known;
    const stamp = last?.revision === revision ? last.stamp : `${this.db.values(DIRECTORY_STAMP)}`;
    const unchanged = last?.stamp === stamp && last.directory.people === people && last.directory.region === region;
    this.known = { revision, stamp, directory: unchanged ? last.directory : new Directory(this.db, people, region) };
    return this.known.directory;
  }

  get directory(): Directory {
    return this.known?.directory ?? this.refresh();
  }

  /** How many messages are unread, by chat ROWID. */
  unread(): ReadonlyMap<number, number> {
    const { revision } = this.db;
    if (this.unreadAt?.revision === revision) return this.unreadAt.counts;
    const rows = this.db.values<[number, number]>(
      `SELECT j.chat_id, count(*) FROM message m CROSS JOIN chat_message_join j ON j.message_id = m.ROWID
       WHERE m.is_read = 0 AND m.is_from_me = 0 AND m.item_type = 0 AND m.is_finished = 1 AND m.is_system_message = 0
       GROUP BY j.chat_id`,
    );
    this.unreadAt = { revision, counts: new Map(rows) };
    return this.unreadAt.counts;
  }

  /** Up to `limit` rows of these chats within the span, nearest to `past` first and excluding it. */
  rows(chats: Chat[], direction: "older" | "newer", span: Span, limit: number, past?: Position): Message[] {
    const older = direction === "older";
    const { stamp, rowId } = past ?? { stamp: older ? LAST_STAMP : -1n, rowId: 0 };
    const [compare, order] = older ? ["<", "DESC"] : [">", "ASC"];
    const tail = `${BY_CHAT} WHERE j.chat_id = ?1 AND j.message_date >= ?2 AND j.message_date < ?3
      AND (j.message_date <> ?4 OR j.message_id ${compare} ?5)
      ORDER BY j.message_date ${order}, j.message_id ${order} LIMIT ?6`;
    const ranges = stampRanges(span.from, span.to).map(([from, to]): [bigint, bigint] =>
      older ? [from, to > stamp ? stamp + 1n : to] : [from < stamp ? stamp : from, to],
    );
    if (older) ranges.reverse();
    const found = chats.flatMap((chat) => {
      const rows: Message[] = [];
      for (const [from, to] of ranges) {
        if (from < to && rows.length < limit) rows.push(...this.select(tail, chat.id, from, to, stamp, rowId, limit));
      }
      return rows;
    });
    return found.sort((a, b) => (older ? oldestFirst(b, a) : oldestFirst(a, b))).slice(0, limit);
  }

  /** One entry for each chat that the message is in, or one with no chat. */
  byGuid(guid: string): Message[] {
    return this.select(`${BY_MESSAGE} WHERE m.guid = ?`, guid);
  }

  byRowId(...rowIds: number[]): Message[] {
    return this.select(`${BY_MESSAGE} WHERE m.ROWID ${IN_LIST}`, JSON.stringify(rowIds));
  }

  byAttachment(guid: string): Message[] {
    return this.select(
      `${BY_MESSAGE} WHERE m.ROWID IN (SELECT message_id FROM message_attachment_join
         WHERE attachment_id = (SELECT ROWID FROM attachment WHERE guid = ?))`,
      guid,
    );
  }

  /** The tapbacks, votes and added poll options that name any of these messages, in whatever chat they are. */
  associatedWith(messages: Message[]): Message[] {
    const names: string[] = [];
    for (const { guid, partCount } of messages) {
      names.push(guid, `bp:${guid}`);
      for (let part = 0; part < Math.min(partCount, MAX_PARTS); part++) names.push(`p:${part}/${guid}`);
    }
    return names.length
      ? this.select(`${BY_MESSAGE} WHERE m.associated_message_guid ${IN_LIST}`, JSON.stringify(names))
      : [];
  }

  /** Rows in (afterRowId, throughRowId] dated `notBefore` or later, in the order they were written. */
  written(afterRowId: number, throughRowId: number, notBefore: number): Message[] {
    const tail = `${BY_MESSAGE} WHERE m.ROWID > ? AND m.ROWID <= ? AND +m.date >= ? ORDER BY m.ROWID`;
    return this.select(tail, afterRowId, throughRowId, toStamp(notBefore));
  }

  /** The first ROWID past `afterRowId` that is dated `notBefore` or later, or the last ROWID if there is none. */
  firstWritten(afterRowId: number, notBefore: number): number {
    const sql = "SELECT min(+ROWID) FROM message WHERE date >= ? AND +ROWID > ?";
    return this.db.values<[number | null]>(sql, toStamp(notBefore), afterRowId)[0]?.[0] ?? this.lastRowId();
  }

  lastRowId(): number {
    return this.db.values<[number | null]>("SELECT max(ROWID) FROM message")[0]?.[0] ?? 0;
  }

  /** The ROWID before the first row that is dated within the span, or the last ROWID if none is. */
  rowIdBefore({ from, to }: Span): number {
    const sql = "SELECT min(+ROWID) - 1 FROM message WHERE date >= ? AND date < ?";
    return this.db.values<[number | null]>(sql, toStamp(from), toStamp(to))[0]?.[0] ?? this.lastRowId();
  }

  /** The last row at or before a ROWID. */
  rowAtOrBefore(rowId: number): { rowId: number; guid: string } {
    const sql = "SELECT ROWID AS rowId, guid FROM message WHERE ROWID <= ? ORDER BY ROWID DESC LIMIT 1";
    return this.db.all<{ rowId: number; guid: string }>(sql, rowId)[0] ?? { rowId: 0, guid: "" };
  }

  /** Whether a send here would go as SMS or RCS. Since macOS 26 the GUID does not say, so the last send does. */
  usesSms(chat: Chat): boolean {
    if (!chat.guid.startsWith("any;")) return !chat.guid.startsWith("iMessage");
    const lately = `SELECT service FROM (SELECT m.service, m.is_from_me ${BY_CHAT}
      WHERE j.chat_id = ?1 AND m.item_type = 0 ORDER BY j.message_date DESC LIMIT 50)`;
    const sql = `SELECT coalesce((${lately} WHERE is_from_me LIMIT 1), (${lately} LIMIT 1), service_name) FROM chat WHERE ROWID = ?1`;
    const service = this.db.values<[string | null]>(sql, chat.id)[0]?.[0];
    return /^(sms|rcs)/i.test(service ?? "");
  }

  /** Whether any of its latest messages went over iMessage. */
  hasIMessage(chat: Chat): boolean {
    const lately = `SELECT m.service ${BY_CHAT} WHERE j.chat_id = ? ORDER BY j.message_date DESC LIMIT 50`;
    return this.db.values(`SELECT 1 FROM (${lately}) WHERE service = 'iMessage' LIMIT 1`, chat.id).length > 0;
  }

  /** Every name that each group was ever given, by chat ROWID. No index covers this, so it reads only new rows. */
  formerTitles(): ReadonlyMap<number, ReadonlySet<string>> {
    const last = this.lastRowId();
    if (last < this.renames.through) this.renames = { through: 0, titles: new Map() };
    const { through, titles } = this.renames;
    const rows = this.db.values<[number, string]>(
      `SELECT j.chat_id, CAST(m.group_title AS TEXT) FROM message m CROSS JOIN chat_message_join j ON j.message_id = m.ROWID
       WHERE m.ROWID > ? AND m.item_type = 2 AND m.group_title IS NOT NULL`,
      // The newest rows are read again, since a row's join can follow it.
      through - 100,
    );
    for (const [chatId, title] of rows) titles.set(chatId, (titles.get(chatId) ?? new Set<string>()).add(title));
    this.renames.through = last;
    return titles;
  }

  private select(tail: string, ...params: SQLQueryBindings[]): Message[] {
    const schema = this.db.schema();
    if (this.queries?.schema !== schema) this.queries = { schema, columns: rowColumns(this.db), byTail: new Map() };
    const { columns, byTail } = this.queries;
    if (!byTail.has(tail)) byTail.set(tail, `SELECT ${columns} ${tail}`);
    const rows = this.db.all<Row>(byTail.get(tail)!, ...params);
    const now = rows.length && this.system.now();
    return rows.map((row) => decodeRow(row, this.db, this.directory, now));
  }
}
