import { Database, type SQLQueryBindings } from "bun:sqlite";
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { toStamp } from "../messages/apple-time";
import { abbreviateHome, type Paths } from "../paths";
import { attributedBody, plist, type Span } from "./archives";
import { chatSchema } from "./schema";
import { readSimulation } from "./simulation";

type Columns = Record<string, SQLQueryBindings | undefined>;

export interface RowOptions {
  /** The sender's address; absent for this Mac's account. */
  from?: string;
  at?: number;
  files?: { name: string; data?: Uint8Array | string }[];
  /** False leaves the row in no chat until `join` is called. */
  joined?: boolean;
  /** Anything else, by its name in chat.db. */
  columns?: Columns;
}

/** In the order of Apple's codes. The simulated Mac keeps its own list, so that a slip in imsgc's would show. */
export const TAPBACKS = ["love", "like", "dislike", "laugh", "emphasize", "question"];

/** Writes chat.db as Messages does: the text in `attributedBody`, and a row and its join as separate commits. */
export class MessagesApp {
  readonly db: Database;
  private lastAt = 0;

  constructor(private readonly paths: Paths) {
    mkdirSync(paths.attachments, { recursive: true });
    this.db = new Database(paths.chatDb, { create: true });
    this.db.run("PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF");
    if (!this.db.query("SELECT 1 FROM sqlite_master").get()) this.db.run(chatSchema(readSimulation(paths).macos));
  }

  /** Never the same twice, as no two real messages are dated alike. */
  now(): number {
    this.lastAt = Math.max(this.lastAt + 1, Date.now() + readSimulation(this.paths).clockOffsetMs);
    return this.lastAt;
  }

  insert(table: string, columns: Columns): number {
    const names = Object.keys(columns).filter((name) => columns[name] !== undefined);
    const sql = `INSERT INTO ${table} (${names}) VALUES (${names.map(() => "?")})`;
    return Number(this.db.query(sql).run(...names.map((name) => columns[name]!)).lastInsertRowid);
  }

  update(guid: string, columns: Columns): void {
    const assignments = Object.keys(columns).map((name) => `${name} = ?`);
    this.db
      .query(`UPDATE message SET ${assignments} WHERE guid = ?`)
      .run(...(Object.values(columns) as SQLQueryBindings[]), guid);
  }

  handle(address: string, service = "iMessage"): number {
    const known = this.db
      .query<{ id: number }, string[]>("SELECT ROWID AS id FROM handle WHERE handle.id = ? AND service = ?")
      .get(address, service);
    return known?.id ?? this.insert("handle", { id: address, service });
  }

  findChat(guid: string): { id: number; identifier: string; service: string; style: number } | undefined {
    const sql =
      "SELECT ROWID AS id, chat_identifier AS identifier, service_name AS service, style FROM chat WHERE guid = ?";
    return (this.db.query(sql).get(guid) as ReturnType<MessagesApp["findChat"]> | null) ?? undefined;
  }

  /** Returns the GUID of the direct chat with an address, making it if need be. */
  direct(address: string, service = "iMessage"): string {
    return this.chat("-", address, service, [address]);
  }

  group(name: string | undefined, members: string[]): string {
    return this.chat("+", `chat${BigInt(`0x${randomUUID().slice(-12)}`)}`, "iMessage", members, name);
  }

  /** Writes one row, and returns its GUID. */
  write(
    chatGuid: string,
    body: string | Span[],
    { from, at = this.now(), files = [], joined = true, columns }: RowOptions = {},
  ): string {
    const chat = this.findChat(chatGuid)!;
    const guid = String(columns?.guid ?? randomUUID().toUpperCase());
    const service = String(columns?.service ?? chat.service);
    const marks = files.map((_, part) => ({
      text: "\ufffc",
      attributes: { __kIMMessagePartAttributeName: part, __kIMFileTransferGUIDAttributeName: `at_${part}_${guid}` },
    }));
    const words =
      typeof body !== "string"
        ? body
        : body
          ? [{ text: body, attributes: { __kIMMessagePartAttributeName: files.length } }]
          : [];
    const other = from ?? (chat.style === 45 ? chat.identifier : undefined);
    const id = this.insert("message", {
      guid,
      attributedBody: marks.length || words.length ? attributedBody([...marks, ...words]) : undefined,
      date: toStamp(at),
      service,
      handle_id: other && this.handle(other, service),
      is_from_me: Number(!from),
      is_sent: Number(!from),
      is_read: 1,
      is_finished: 1,
      cache_has_attachments: Number(files.length > 0),
      ...columns,
    });
    for (const [part, file] of files.entries()) this.attach(id, `at_${part}_${guid}`, file.name, file.data);
    if (joined) this.join(guid, chatGuid);
    return guid;
  }

  /** Writes whichever rows a message between the Mac's own addresses leaves, and returns the first one's GUID. */
  writeToSelf(chatGuid: string, body: string | Span[], options: RowOptions = {}, byThisMac = false): string {
    const from = this.findChat(chatGuid)!.identifier;
    const at = options.at ?? this.now();
    const incoming = (): string => this.write(chatGuid, body, { ...options, from, at: at + 1 });
    const outgoing = (): string => this.write(chatGuid, body, { ...options, at });
    const { selfChat } = readSimulation(this.paths);
    if (selfChat === "empty twin") this.write(chatGuid, "", { at });
    const writes = {
      twins: [outgoing, incoming],
      "twins reversed": [incoming, outgoing],
      "empty twin": [incoming],
      "outgoing only": [outgoing],
      "incoming only": byThisMac ? [outgoing] : [incoming],
    }[selfChat];
    this.lastAt = Math.max(this.lastAt, options.at ? 0 : at + 1);
    return writes.map((write) => write())[0]!;
  }

  join(guid: string, chatGuid: string): void {
    this.db
      .query(
        "INSERT INTO chat_message_join (chat_id, message_id, message_date) SELECT ?, ROWID, date FROM message WHERE guid = ?",
      )
      .run(this.findChat(chatGuid)!.id, guid);
  }

  /** The body and columns of a tapback, which quotes its target. */
  tapback(target: string, reaction: string, removed = false): [string, Columns] {
    const index = TAPBACKS.indexOf(reaction);
    const type = (removed ? 3000 : 2000) + (index < 0 ? 6 : index);
    const emoji = index < 0 ? reaction : undefined;
    return [
      "Reacted to “a message”",
      { associated_message_guid: `p:0/${target}`, associated_message_type: type, associated_message_emoji: emoji },
    ];
  }

  edit(guid: string, text: string): void {
    const body = attributedBody([{ text }]);
    const summary = plist({ otr: { 0: { lo: 0, le: text.length } }, ep: [0], ec: { 0: [{ d: 1.5, t: body }] } });
    this.update(guid, { attributedBody: body, message_summary_info: summary });
  }

  unsend(guid: string): void {
    const summary = plist({ otr: { 0: { lo: 0, le: 1 } }, rp: [0] });
    this.update(guid, {
      attributedBody: null,
      text: null,
      is_empty: 1,
      message_summary_info: summary,
      date_edited: toStamp(this.now()),
    });
  }

  /** To Recently Deleted: the row stays, and only its join moves. */
  delete(guid: string): void {
    const row = "message_id = (SELECT ROWID FROM message WHERE guid = ?)";
    this.db
      .query(
        `INSERT INTO chat_recoverable_message_join (chat_id, message_id, delete_date) SELECT chat_id, message_id, 1 FROM chat_message_join WHERE ${row}`,
      )
      .run(guid);
    this.db.query(`DELETE FROM chat_message_join WHERE ${row}`).run(guid);
  }

  rename(chatGuid: string, title: string, from?: string): void {
    this.db.query("UPDATE chat SET display_name = ? WHERE guid = ?").run(title, chatGuid);
    this.write(chatGuid, "", { from, columns: { item_type: 2, group_title: title } });
  }

  addMember(chatGuid: string, address: string, from?: string): void {
    this.insert("chat_handle_join", { chat_id: this.findChat(chatGuid)!.id, handle_id: this.handle(address) });
    this.write(chatGuid, "", { from, columns: { item_type: 1, other_handle: this.handle(address) } });
  }

  /** As iCloud does: the same messages under new ROWIDs, in reverse order. */
  rebuild(): void {
    this.db
      .transaction(() => {
        const top = this.db
          .query<{ top: number }, []>("SELECT ifnull(max(ROWID), 0) + 1 AS top FROM message")
          .get()!.top;
        for (const [table, column] of [
          ["message", "ROWID"],
          ["chat_message_join", "message_id"],
          ["message_attachment_join", "message_id"],
        ]) {
          this.db.run(`UPDATE ${table} SET ${column} = -${column}; UPDATE ${table} SET ${column} = ${top} + ${column}`);
        }
      })
      .immediate();
  }

  private chat(separator: string, identifier: string, service: string, members: string[], name?: string): string {
    const guid = `${readSimulation(this.paths).macos >= 26 ? "any" : service};${separator};${identifier}`;
    if (this.findChat(guid)) return guid;
    this.db
      .transaction(() => {
        const style = separator === "-" ? 45 : 43;
        const id = this.insert("chat", {
          guid,
          style,
          chat_identifier: identifier,
          service_name: service,
          display_name: name,
        });
        for (const member of members)
          this.insert("chat_handle_join", { chat_id: id, handle_id: this.handle(member, service) });
      })
      .immediate();
    return guid;
  }

  private attach(messageId: number, guid: string, name: string, data?: Uint8Array | string): void {
    const path = join(this.paths.attachments, "00", guid, name.replaceAll("/", "_"));
    if (data !== undefined) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, data);
    }
    const id = this.insert("attachment", {
      guid,
      original_guid: guid,
      filename: abbreviateHome(path, this.paths.home),
      transfer_name: name,
      mime_type: Bun.file(path).type.split(";")[0],
      total_bytes: Buffer.byteLength(data ?? ""),
      transfer_state: data === undefined ? 0 : 5,
    });
    this.insert("message_attachment_join", { message_id: messageId, attachment_id: id });
  }
}
