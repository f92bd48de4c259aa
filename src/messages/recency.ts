import { MINUTE } from "../time";
import { epochMsSql, toStamp } from "./apple-time";
import { type ChatDb, JOIN_ORDER } from "./chat-db";
import type { Chat } from "./directory";

const IN_CHAT = "FROM chat_message_join WHERE chat_id = value";
// Send Later rows are dated in the future, and do not count yet. A LIMIT keeps a subquery from running at each use.
const LATEST = `SELECT value, ${epochMsSql("latest")} * (latest IS NOT NULL), scheduled FROM (
  SELECT value, last > ?2 AS scheduled,
    CASE WHEN last > ?2 THEN (SELECT max(message_date) ${IN_CHAT} AND message_date <= ?2) ELSE last END AS latest
  FROM (SELECT value, (SELECT max(message_date) ${IN_CHAT}) AS last FROM json_each(?1) LIMIT -1) LIMIT -1)`;
const LAST_JOIN = `SELECT rowid, chat_id, message_id, CAST(message_date AS TEXT) FROM chat_message_join
  WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1`;

/**
 * When each chat was last written in. Reading every chat after every commit is slow, and needless: a chat rises only
 * by gaining a row, so any other's old date can only be too high, and matters only if it would be shown.
 */
export class Recency {
  /** Epoch milliseconds by chat ROWID, or 0 for an empty chat. */
  private dates: number[] = [];
  /** The chats that have been read since the last commit. */
  private readonly exact = new Set<number>();
  private readonly scheduled = new Set<number>();
  /** Grows whenever `dates` may have changed. */
  private changes = 0;
  private readonly orders = new WeakMap<readonly Chat[], { sorted: Chat[]; changes: number }>();
  private seen: { revision?: number; schema?: object; join?: unknown[] } = {};

  constructor(
    private readonly db: ChatDb,
    private readonly now: () => number,
  ) {}

  lastAt(chat: Chat): number | undefined {
    this.catchUp();
    if (!this.exact.has(chat.id)) this.read([chat]);
    return this.dates[chat.id] || undefined;
  }

  /** Only the first `count` are sure to be in their places. */
  newestFirst(chats: readonly Chat[], count = chats.length): readonly Chat[] {
    if (chats.length < 2) return chats;
    this.catchUp();
    const { dates, exact } = this;
    // A list that was sorted before is nearly in order still, and wholly if no date has changed.
    const order = this.orders.get(chats) ?? { sorted: [...chats], changes: -1 };
    this.orders.set(chats, order);
    for (;;) {
      if (order.changes !== this.changes) {
        this.read(chats.filter(({ id }) => dates[id] === undefined));
        order.sorted.sort((a, b) => dates[b.id]! - dates[a.id]! || b.id - a.id);
        order.changes = this.changes;
      }
      const doubtful = order.sorted.slice(0, count).filter(({ id }) => !exact.has(id));
      if (doubtful.length === 0) return order.sorted;
      this.read(doubtful);
    }
  }

  private read(chats: Chat[]): void {
    if (chats.length === 0) return;
    const ids = chats.map(({ id }) => id);
    const rows = this.db.values<[number, number, number]>(LATEST, JSON.stringify(ids), toStamp(this.now() + MINUTE));
    for (const [id, at, scheduled] of rows) {
      if (this.dates[id] !== at) this.changes++;
      this.dates[id] = at;
      this.exact.add(id);
      if (scheduled) this.scheduled.add(id);
    }
  }

  private catchUp(): void {
    const { db, seen } = this;
    if (seen.revision === db.revision) return;
    const joinAt = (rowId: unknown): unknown[] | undefined =>
      db.has(JOIN_ORDER) ? db.values(LAST_JOIN, rowId as number)[0] : undefined;
    const join = joinAt(Number.MAX_SAFE_INTEGER);
    // If the last join that was seen has gone or moved, later ones may have taken its number.
    if (seen.join && seen.schema === db.schema() && Bun.deepEquals(seen.join, joinAt(seen.join[0]))) {
      const risen = db.values<[number]>("SELECT chat_id FROM chat_message_join WHERE rowid > ?", Number(seen.join[0]));
      for (const id of [...risen.flat(), ...this.scheduled]) delete this.dates[id];
    } else this.dates = [];
    this.changes++;
    this.exact.clear();
    this.scheduled.clear();
    this.seen = { revision: db.revision, schema: db.schema(), join };
  }
}
