import { Database, type SQLQueryBindings } from "bun:sqlite";
import { columnsOf, isUnsentFile, MESSAGE_COLUMNS } from "./columns";
import type { Described, WireChat, WireHandle } from "./queries";

const NAMES = Object.keys(MESSAGE_COLUMNS) as (keyof typeof MESSAGE_COLUMNS)[];
const PUT_MESSAGE = `INSERT INTO message (digest, ${NAMES}) VALUES (?, ${NAMES.map(() => "?")})`;

const SCHEMA = `
  PRAGMA temp_store = MEMORY;
  CREATE TABLE message (${NAMES.map((name) => `${name} ${MESSAGE_COLUMNS[name]}`)}, digest INTEGER,
    attributedBody BLOB, message_summary_info BLOB, is_finished INTEGER DEFAULT 1);
  CREATE TABLE handle (ROWID INTEGER PRIMARY KEY, id TEXT);
  CREATE TABLE chat (ROWID INTEGER PRIMARY KEY, guid TEXT UNIQUE, display_name TEXT, service_name TEXT);
  CREATE TABLE attachment (ROWID INTEGER PRIMARY KEY, guid TEXT UNIQUE, filename TEXT, transfer_name TEXT,
    mime_type TEXT, total_bytes INTEGER, transfer_state INTEGER, hide_attachment INTEGER);
  CREATE TABLE chat_handle_join (chat_id INTEGER, handle_id INTEGER, PRIMARY KEY (chat_id, handle_id)) WITHOUT ROWID;
  CREATE TABLE chat_message_join (message_id INTEGER, chat_id INTEGER, message_date INTEGER,
    PRIMARY KEY (message_id, chat_id)) WITHOUT ROWID;
  CREATE TABLE message_attachment_join (message_id INTEGER, attachment_id INTEGER,
    PRIMARY KEY (message_id, attachment_id)) WITHOUT ROWID;
  CREATE INDEX joins_by_date ON chat_message_join (chat_id, message_date, message_id);
  CREATE INDEX attachments_by_id ON message_attachment_join (attachment_id);
  CREATE INDEX messages_by_target ON message (associated_message_guid) WHERE associated_message_guid IS NOT NULL;
  CREATE INDEX messages_unread ON message (is_read) WHERE is_read = 0;`;

/** The server's rows in chat.db's layout and under its ROWIDs, so that all reading is written once. Never on disk. */
export class Mirror {
  private readonly db = new Database(":memory:");
  readonly columns: ReadonlySet<string> = new Set([
    ...[...NAMES, "attributedBody"].map((name) => `message.${name}`),
    "attachment.transfer_state",
    "attachment.hide_attachment",
  ]);
  /** Grows with every write. */
  revision = 0;
  /** The server's ROWIDs no longer mean what they did, as after iCloud has rebuilt its database. */
  renumbered = false;
  /** What each ROWID stood for when it was last written. */
  private readonly chats = new Map<number, string>();
  private readonly handles = new Map<number, string>();

  constructor(private readonly now: () => number) {
    this.db.run(SCHEMA);
  }

  get bytes(): number {
    return this.list<number>("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0]!;
  }

  all<Row>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return this.db.query<Row, SQLQueryBindings[]>(sql).all(...params);
  }

  values<Row extends unknown[]>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return this.db.query(sql).values(...params) as Row[];
  }

  /** The first column of each row. */
  list<Value>(sql: string, ...params: SQLQueryBindings[]): Value[] {
    return this.values<[Value]>(sql, ...params).map(([value]) => value);
  }

  hasChat({ originalROWID, guid }: WireChat): boolean {
    return this.chats.get(originalROWID) === guid;
  }

  /** The rows in any chat with a ROWID in [from, to). */
  rowIdsIn(from: number, to: number): number[] {
    const sql = "SELECT DISTINCT message_id FROM chat_message_join WHERE message_id >= ? AND message_id < ?";
    return this.list(sql, from, to);
  }

  putChats(chats: WireChat[]): void {
    this.renumbered ||= chats.some((chat) => this.contradicts([chat], chat.participants));
    if (this.renumbered) return;
    this.db.transaction(() => {
      this.run("DELETE FROM chat_handle_join");
      const unused = "NOT EXISTS (SELECT 1 FROM chat_message_join WHERE chat_id = chat.ROWID)";
      for (const id of this.list<number>(`DELETE FROM chat WHERE ${unused} RETURNING ROWID`)) this.chats.delete(id);
      for (const chat of chats) this.putChat(chat);
    })();
  }

  /** Writes the rows, and drops those of `replaced` that are not among them. Returns whether any was written. */
  put(rows: Described[], replaced: number[] = []): boolean {
    const now = this.now();
    const byRowId = new Map(rows.map((row) => [row.originalROWID, row]));
    const known = this.values<[rowId: number, guid: string, digest: number]>(
      `SELECT ROWID, guid, digest FROM message
       WHERE ROWID IN (SELECT value FROM json_each(?)) OR guid IN (SELECT value FROM json_each(?))`,
      JSON.stringify([...byRowId.keys()]),
      JSON.stringify(rows.map(({ guid }) => guid)),
    );
    this.renumbered ||=
      known.some(([rowId, guid]) => byRowId.get(rowId)?.guid !== guid) ||
      rows.some(({ chats, handle }) => this.contradicts(chats, handle && [handle]));
    if (this.renumbered) return false;
    const digests = new Map(known.map(([rowId, , digest]) => [rowId, digest]));
    return this.db.transaction(() => {
      for (const rowId of replaced) if (!byRowId.has(rowId)) this.remove(rowId);
      const before = this.revision;
      for (const row of rows) this.putMessage(row, digests.get(row.originalROWID), now);
      return this.revision !== before;
    })();
  }

  /** Writing such a chat or handle would move the messages that point at its ROWID to someone else. */
  private contradicts(chats?: WireChat[] | null, handles?: WireHandle[] | null): boolean {
    return Boolean(
      chats?.some(({ originalROWID, guid }) => (this.chats.get(originalROWID) ?? guid) !== guid) ||
        handles?.some(({ originalROWID, address }) => (this.handles.get(originalROWID) ?? address) !== address),
    );
  }

  private putMessage(row: Described, known: number | undefined, now: number): void {
    const rowId = row.originalROWID;
    const columns = columnsOf(row, now);
    const values = NAMES.map((name) => columns[name]);
    const [chats, files] = [row.chats ?? [], row.attachments ?? []];
    const digest = Bun.hash.xxHash32(`${values}${chats.map(({ guid }) => guid)}${JSON.stringify(files)}`);
    if (known === digest) return;
    if (known !== undefined) this.remove(rowId);
    this.run(PUT_MESSAGE, digest, ...values);
    if (row.handle) this.putHandle(row.handle);
    for (const chat of chats) {
      if (!this.hasChat(chat)) this.putChat(chat);
      this.run("REPLACE INTO chat_message_join VALUES (?, ?, ?)", rowId, chat.originalROWID, columns.date);
    }
    for (const { originalROWID, guid, transferName, mimeType, totalBytes, transferState, hideAttachment } of files) {
      const facts = [transferName, mimeType, totalBytes, transferState, hideAttachment || isUnsentFile(row, guid)];
      this.run("REPLACE INTO attachment VALUES (?, ?, NULL, ?, ?, ?, ?, ?)", originalROWID, guid, ...facts);
      this.run("REPLACE INTO message_attachment_join VALUES (?, ?)", rowId, originalROWID);
    }
  }

  private putChat({ originalROWID, guid, displayName, participants }: WireChat): void {
    // The server does not report a chat's service. This guess counts only for a chat with no message.
    const service = participants?.every((member) => member.service === "iMessage") ? "iMessage" : "SMS";
    this.run("REPLACE INTO chat VALUES (?, ?, ?, ?)", originalROWID, guid, displayName, service);
    this.chats.set(originalROWID, guid);
    for (const member of participants ?? []) {
      this.putHandle(member);
      this.run("REPLACE INTO chat_handle_join VALUES (?, ?)", originalROWID, member.originalROWID);
    }
  }

  private putHandle({ originalROWID, address }: WireHandle): void {
    if (!this.handles.has(originalROWID)) this.run("INSERT INTO handle VALUES (?, ?)", originalROWID, address);
    this.handles.set(originalROWID, address);
  }

  private remove(rowId: number): void {
    this.run("DELETE FROM message WHERE ROWID = ?", rowId);
    this.run("DELETE FROM chat_message_join WHERE message_id = ?", rowId);
    this.run("DELETE FROM message_attachment_join WHERE message_id = ?", rowId);
  }

  private run(sql: string, ...params: (SQLQueryBindings | undefined)[]): void {
    this.db.query(sql).run(...(params as SQLQueryBindings[]));
    this.revision++;
  }
}
