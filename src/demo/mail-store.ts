import { Database } from "bun:sqlite";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ACCOUNTS, ENVELOPE_INDEX, MAIL_FOLDER } from "../mail/mail";
import { SIMULATED_DATABASE_ID } from "./schema";

/** The part of the Envelope Index that imsgc reads, with the indexes that its queries rely on. */
const SCHEMA = `
CREATE TABLE messages (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, message_id INTEGER NOT NULL DEFAULT 0,
  global_message_id INTEGER NOT NULL, sender INTEGER, subject_prefix TEXT, subject INTEGER NOT NULL,
  date_sent INTEGER, date_received INTEGER, mailbox INTEGER NOT NULL, read INTEGER NOT NULL DEFAULT 0,
  flagged INTEGER NOT NULL DEFAULT 0, deleted INTEGER NOT NULL DEFAULT 0, conversation_id INTEGER NOT NULL DEFAULT 0);
CREATE TABLE mailboxes (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, url TEXT NOT NULL UNIQUE);
CREATE TABLE labels (message_id INTEGER, mailbox_id INTEGER, PRIMARY KEY (message_id, mailbox_id)) WITHOUT ROWID;
CREATE TABLE subjects (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL UNIQUE);
CREATE TABLE addresses (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, address TEXT NOT NULL, comment TEXT NOT NULL,
  UNIQUE (address, comment));
CREATE TABLE recipients (ROWID INTEGER PRIMARY KEY, message INTEGER NOT NULL, address INTEGER NOT NULL, type INTEGER,
  position INTEGER, UNIQUE (message, type, position));
CREATE TABLE attachments (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, message INTEGER NOT NULL, name TEXT);
CREATE TABLE message_global_data (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, message_id_header TEXT);
CREATE INDEX attachments_message ON attachments (message, name);
CREATE INDEX labels_mailbox ON labels (mailbox_id);
CREATE INDEX messages_mailbox_date ON messages (mailbox, date_received);
CREATE INDEX messages_deleted_date ON messages (deleted, date_received);
CREATE INDEX messages_unread ON messages (read, deleted, global_message_id, mailbox) WHERE read = 0 AND deleted = 0;
CREATE INDEX messages_flagged ON messages (flagged);
CREATE INDEX messages_conversation ON messages (conversation_id);`;

const ACCOUNTS_SCHEMA = `CREATE TABLE IF NOT EXISTS ZACCOUNT (Z_PK INTEGER PRIMARY KEY, ZIDENTIFIER TEXT,
  ZACCOUNTDESCRIPTION TEXT, ZUSERNAME TEXT, ZPARENTACCOUNT INTEGER)`;
const STORE = "5E1F0C9A-0000-4000-8000-000000000000";
const ON_MY_MAC = "On My Mac";

export interface Delivery {
  from?: string;
  to?: string[];
  cc?: string[];
  bcc?: string[];
  subject?: string;
  text?: string;
  html?: string;
  /** The whole RFC 822 message. `text` is then only what Mail's scripts give for it. */
  raw?: string | Uint8Array;
  attachments?: string[];
  /** Null for a message with no date. */
  at?: number | null;
  read?: boolean;
  flagged?: boolean;
  thread?: number;
  /** Gmail's other folders for it. */
  labels?: string[];
  /** Mail keeps no file for it, and fetches its text when asked. */
  pruned?: boolean;
}

export function mailRoot(home: string): string {
  return join(home, MAIL_FOLDER, "V10");
}

/** What the mail server holds of a message, which is what Mail's scripts give as its content. */
const SERVER_SCHEMA = "CREATE TABLE simulated_server (message INTEGER PRIMARY KEY, content TEXT)";

function create(path: string, schema: string): Database {
  mkdirSync(dirname(path), { recursive: true });
  const db = new Database(path, { create: true });
  db.run(`PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA application_id = ${SIMULATED_DATABASE_ID}`);
  db.run(schema);
  return db;
}

/** Apple Mail's files on the simulated Mac. A folder is written "Account/Path/To/It". */
export class MailStore implements Disposable {
  readonly db: Database;
  private readonly accounts = new Map<string, string>();
  private readonly mailboxes = new Map<string, number>();

  constructor(
    private readonly home: string,
    schema = SCHEMA,
  ) {
    this.db = create(join(mailRoot(home), ENVELOPE_INDEX), `${schema}; ${SERVER_SCHEMA}`);
  }

  /** The account's id. As on a real Mac, its name is on its parent's row. */
  account(name: string): string {
    if (!this.accounts.has(name)) {
      const id = `A11CE000-0000-4000-8000-${String(this.accounts.size + 1).padStart(12, "0")}`;
      this.accounts.set(name, id);
      using db = create(join(this.home, ACCOUNTS), ACCOUNTS_SCHEMA);
      const parent = db.run("INSERT INTO ZACCOUNT (ZACCOUNTDESCRIPTION) VALUES (?)", [name]).lastInsertRowid;
      db.run("INSERT INTO ZACCOUNT (ZIDENTIFIER, ZPARENTACCOUNT) VALUES (?, ?)", [id, parent]);
    }
    return this.accounts.get(name)!;
  }

  mailbox(folder: string): number {
    if (!this.mailboxes.has(folder)) {
      const [name, ...path] = folder.split("/") as [string, ...string[]];
      const encoded = path.map((segment) => encodeURIComponent(segment.normalize("NFD"))).join("/");
      const url = `${name === ON_MY_MAC ? "local" : "imap"}://${this.account(name)}/${encoded}`;
      this.mailboxes.set(folder, this.insert("mailboxes", { url }));
    }
    return this.mailboxes.get(folder)!;
  }

  /** Returns the message's id. */
  deliver(folder: string, delivery: Delivery = {}): number {
    const { from = "sender@example.com", subject = "", at = Date.now(), attachments = [], labels = [] } = delivery;
    const [, prefix, rest] = /^((?:Re|Fwd): )?(.*)$/s.exec(subject)!;
    const seconds = at === null ? null : Math.floor(at / 1000);
    return this.db.transaction(() => {
      const global = this.insert("message_global_data", { message_id_header: null });
      this.db
        .query("UPDATE message_global_data SET message_id_header = ? WHERE ROWID = ?")
        .run(`<${global}@example.com>`, global);
      const id = this.insert("messages", {
        message_id: Bun.hash(`${subject}${at}`) >> 1n,
        global_message_id: global,
        sender: this.address(from),
        subject_prefix: prefix ?? null,
        subject: this.shared("subjects", { subject: rest! }),
        date_sent: seconds,
        date_received: seconds,
        mailbox: this.mailbox(folder),
        read: Number(delivery.read ?? true),
        flagged: Number(delivery.flagged ?? false),
        conversation_id: delivery.thread ?? 0,
      });
      [delivery.to ?? ["owner@example.com"], delivery.cc ?? [], delivery.bcc ?? []].forEach((people, type) => {
        for (const [position, person] of people.entries()) {
          this.insert("recipients", { message: id, address: this.address(person), type, position });
        }
      });
      for (const name of attachments) this.insert("attachments", { message: id, name });
      for (const label of labels) this.insert("labels", { message_id: id, mailbox_id: this.mailbox(label) });
      if (delivery.text) this.insert("simulated_server", { message: id, content: delivery.text });
      if (!delivery.pruned)
        this.write(this.fileOf(folder, id, attachments.length > 0), delivery.raw ?? compose(delivery, global));
      return id;
    })();
  }

  fileOf(folder: string, id: number, partial = false): string {
    const [name, ...path] = folder.normalize("NFD").split("/") as [string, ...string[]];
    const shard = [...String(id).slice(0, -3)].reverse();
    const mailbox = join(mailRoot(this.home), this.account(name.normalize()), ...path.map((one) => `${one}.mbox`));
    return join(mailbox, STORE, "Data", ...shard, "Messages", `${id}${partial ? ".partial" : ""}.emlx`);
  }

  write(path: string, message: string | Uint8Array): void {
    const bytes = Buffer.from(message);
    const plist = '<?xml version="1.0" encoding="UTF-8"?>\n<plist version="1.0"><dict/></plist>\n';
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      path,
      Buffer.concat([Buffer.from(`${String(bytes.length).padEnd(10)}\n`), bytes, Buffer.from(plist)]),
    );
  }

  [Symbol.dispose](): void {
    this.db.close();
  }

  private address(person: string): number {
    const [, comment = "", address = person] = /^(.*) <(.*)>$/s.exec(person) ?? [];
    return this.shared("addresses", { address, comment });
  }

  private shared(table: string, row: Record<string, string>): number {
    const where = Object.keys(row).map((column) => `${column} = ?`);
    const known = this.db
      .query(`SELECT ROWID FROM ${table} WHERE ${where.join(" AND ")}`)
      .values(...Object.values(row));
    return (known[0]?.[0] as number | undefined) ?? this.insert(table, row);
  }

  private insert(table: string, row: Record<string, string | number | bigint | null>): number {
    const columns = Object.keys(row);
    const sql = `INSERT INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`;
    return Number(this.db.query(sql).run(...Object.values(row)).lastInsertRowid);
  }
}

/** Attachments are stubs, as they are in a partial file. */
function compose(
  { from = "sender@example.com", subject = "", text, html, attachments = [] }: Delivery,
  n: number,
): string {
  const part = (type: string, content = ""): string => `Content-Type: ${type}; charset=utf-8\n\n${content}\n`;
  const multipart = (kind: string, parts: string[]): string =>
    parts.length === 1
      ? parts[0]!
      : `Content-Type: multipart/${kind}; boundary="${kind}"\n\n${parts.map((one) => `--${kind}\n${one}`).join("")}--${kind}--\n`;
  const versions = [
    ...(text !== undefined || !html ? [part("text/plain", text)] : []),
    ...(html ? [part("text/html", html)] : []),
  ];
  const stubs = attachments.map(
    (name) => `Content-Disposition: attachment; filename="${name}"\nX-Apple-Content-Length: 1024\n\n\n`,
  );
  const headers = `From: ${from}\nSubject: ${subject.replace(/\s/g, " ")}\nMessage-Id: <${n}@example.com>\nMime-Version: 1.0\n`;
  return headers + multipart("mixed", [multipart("alternative", versions), ...stubs]);
}
