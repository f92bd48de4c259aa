/** Mail's own database of folders and headers. */
import type { Database, SQLQueryBindings } from "bun:sqlite";
import { SECOND } from "../time";
import { canonicalLocator, type Folder, FolderList, LOCAL_ACCOUNT } from "./folders";
import type { FolderAddress } from "./locator";
import { type MailboxPlace, stemWithin, storesOf } from "./message-files";
import { bareMessageId, headerText, headerTexts } from "./plain-text";
import { type Criteria, Selection } from "./selection";
import type { Conditions, Details, Field, MaskCodes, Position, Summary } from "./source";

const MAX_LISTED = 500;
const MAX_CACHED_SELECTIONS = 8;
const LATEST_SECONDS = 253_402_000_000;

const SUBJECT = "coalesce(m.subject_prefix, '') || (SELECT subject FROM subjects WHERE ROWID = m.subject)";
const SENDER = `(SELECT CASE WHEN comment = '' THEN address ELSE comment || ' <' || address || '>' END
  FROM addresses WHERE ROWID = m.sender)`;
const RECIPIENTS = `(SELECT group_concat(a.address, ' ') FROM recipients r JOIN addresses a ON a.ROWID = r.address
  WHERE r.message = m.ROWID)`;
const SEARCHED = {
  subject: `${SUBJECT}, NULL, NULL`,
  sender: `NULL, ${SENDER}, NULL`,
  recipient: `NULL, NULL, ${RECIPIENTS}`,
  headers: `${SUBJECT}, ${SENDER}, ${RECIPIENTS}`,
};

interface Mailbox extends MailboxPlace, FolderAddress {
  locator: string;
  stores?: string[];
}

function parseUrl(url: string): Mailbox | undefined {
  const [, scheme, accountFolder, encoded] = /^(\w+):\/\/([^/]+)\/(.+)$/s.exec(url) ?? [];
  if (!accountFolder) return undefined;
  const segments = encoded!.split("/").filter(Boolean).map(percentDecoded);
  const address = { account: scheme === "local" ? LOCAL_ACCOUNT : accountFolder, path: segments };
  return segments.length ? { ...address, accountFolder, segments, locator: canonicalLocator(address) } : undefined;
}

function percentDecoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function instant(seconds: unknown): number {
  return typeof seconds === "number" && seconds > 0 && seconds < LATEST_SECONDS ? Math.round(seconds * SECOND) : 0;
}

/** One state of the database. A commit by Mail makes a new one, so what this caches is never stale. */
export class EnvelopeIndex {
  readonly folders: FolderList;
  private readonly mailboxes = new Map<number, Mailbox>();
  private readonly selections = new Map<string, Criteria>();
  private readonly hasMessageIds: boolean;

  constructor(
    private readonly connection: () => Database,
    private readonly root: string,
    accountNames: Map<string, string>,
    private readonly maskCodes: MaskCodes,
  ) {
    for (const [id, url] of this.values<[number, string]>("SELECT ROWID, url FROM mailboxes")) {
      const mailbox = parseUrl(url);
      if (mailbox) this.mailboxes.set(id, mailbox);
    }
    this.folders = new FolderList([...this.mailboxes.values()], accountNames);
    const columns = this.values<[number, string]>("PRAGMA table_info(message_global_data)");
    this.hasMessageIds = columns.some(([, name]) => name === "message_id_header");
    // Fails now, and not in mid-search, if this is a layout that imsgc does not know.
    this.searchedText(0, "headers");
  }

  positionsAfter(id: number, count: number): Position[] {
    const sql = "SELECT ROWID, date_received FROM messages WHERE ROWID > ? ORDER BY ROWID LIMIT ?";
    return this.values<[number, unknown]>(sql, id, count).map(([id, date]) => ({ id, at: instant(date) }));
  }

  /** Differs if the id has come to mean another message. */
  fingerprint(id: number): string | undefined {
    const sql = "SELECT message_id || ' ' || subject || ' ' || ifnull(date_received, '') FROM messages WHERE ROWID = ?";
    return this.values<[string]>(sql, id)[0]?.[0];
  }

  /** The messages that lie in one of the folders and meet the conditions. */
  select(folders: Folder[], { unread, flagged, threadId }: Conditions): Selection {
    const locators = new Set(folders.map(({ locator }) => locator));
    const mailboxes = [...this.mailboxes].flatMap(([id, { locator }]) => (locators.has(locator) ? id : [])).join();
    // Each of these holds for few messages, and is spelled so that one of Mail's indexes finds them.
    const required = threadId === undefined ? [] : [`conversation_id = ${BigInt(threadId)}`];
    const excluded = ["deleted > 0"];
    if (unread !== undefined) (unread ? required : excluded).push("read = 0 AND deleted = 0");
    if (flagged !== undefined) (flagged ? required : excluded).push("flagged > 0");
    // A Gmail message is stored in All Mail, and is in its other folders only by label.
    const labelled = `EXISTS (SELECT 1 FROM labels WHERE message_id = m.ROWID AND +mailbox_id IN (${mailboxes}))`;
    const inFolders = `(+mailbox IN (${mailboxes}) OR ${labelled})`;
    const test = [...required, ...excluded.map((one) => `NOT (${one})`), inFolders].join(" AND ");
    if (!this.selections.has(test)) {
      if (this.selections.size >= MAX_CACHED_SELECTIONS) this.selections.clear();
      const one = `SELECT 1 FROM messages m WHERE ROWID = ? AND ${test}`;
      const messages = (where: string): string => `group_concat(ROWID) FROM messages m WHERE ${where}`;
      const labels = `group_concat(message_id) FROM labels WHERE mailbox_id IN (${mailboxes})`;
      this.selections.set(test, {
        holdsFor: (id) => this.values(one, id).length > 0,
        list: () =>
          required.length > 0
            ? this.listed([messages(test)], [])
            : this.listed([messages(`mailbox IN (${mailboxes})`), labels], excluded.map(messages)),
      });
    }
    return new Selection(this.selections.get(test)!);
  }

  searchedText(id: number, field: Exclude<Field, "body">): string {
    const sql = `SELECT ${SEARCHED[field]} FROM messages m WHERE ROWID = ?`;
    const [subject, sender, recipients] = this.values<(string | null)[]>(sql, id)[0] ?? [];
    return `${this.subject(subject) ?? ""} ${headerText(sender) ?? ""} ${recipients ?? ""}`;
  }

  /** The proof of scope: undefined unless the message lies in one of these folders now. */
  summary(id: number, folders: Folder[]): Summary | undefined {
    const [row] = this.values<[number, string | null, string | null, string | null, unknown, number, number]>(
      `SELECT mailbox, (SELECT group_concat(mailbox_id) FROM labels WHERE message_id = m.ROWID), ${SUBJECT}, ${SENDER},
         date_received, read, flagged FROM messages m WHERE ROWID = ? AND deleted = 0`,
      id,
    );
    if (!row) return undefined;
    const [mailbox, labels, subject, sender, date, read, flagged] = row;
    const holders = [...(labels?.split(",") ?? []), mailbox].map((one) => this.mailboxes.get(Number(one))?.locator);
    const folder = holders.map((holder) => folders.find(({ locator }) => locator === holder)).find(Boolean);
    const text = { subject: this.subject(subject), sender: headerText(sender) };
    return folder && { id, at: instant(date), folder, ...text, read: read > 0, flagged: flagged > 0 };
  }

  details(summary: Summary): Details {
    const { id } = summary;
    const header = "(SELECT message_id_header FROM message_global_data WHERE ROWID = m.global_message_id)";
    const [sent, thread, messageId] =
      this.values<[unknown, string, string | null]>(
        `SELECT date_sent, CAST(conversation_id AS TEXT), ${this.hasMessageIds ? header : "NULL"}
         FROM messages m WHERE ROWID = ?`,
        id,
      )[0] ?? [];
    const recipients = (type: number): string[] =>
      this.texts(
        `SELECT a.address FROM recipients r JOIN addresses a ON a.ROWID = r.address
         WHERE r.message = ? AND r.type = ${type} ORDER BY r.position`,
        id,
      );
    return {
      ...summary,
      to: recipients(0),
      cc: recipients(1),
      bcc: recipients(2),
      messageId: bareMessageId(messageId),
      sentAt: instant(sent),
      threadId: Number(thread) > 0 ? thread! : null,
      attachments: this.texts("SELECT name FROM attachments WHERE message = ? ORDER BY ROWID", id),
    };
  }

  /** Where the message's file may be. It is under the mailbox that stores it, whatever its labels. */
  stems(id: number): string[] {
    const [holder] = this.values<[number]>("SELECT mailbox FROM messages WHERE ROWID = ?", id)[0] ?? [];
    const mailbox = this.mailboxes.get(holder ?? 0);
    if (!mailbox) return [];
    if (!mailbox.stores?.length) mailbox.stores = storesOf(this.root, mailbox);
    return mailbox.stores.map((store) => stemWithin(store, id));
  }

  /** By id: 1 for each that some query gives and none of `except` does. A query gives its ids as one text. */
  private listed(queries: string[], except: string[]): Uint8Array {
    const listed = new Uint8Array(this.values<[number]>("SELECT ifnull(max(ROWID), 0) FROM messages")[0]![0] + 1);
    const mark = (query: string, value: number): void => {
      using statement = this.connection().prepare(`SELECT ${query}`);
      for (const id of JSON.parse(`[${statement.values()[0]![0] ?? ""}]`)) listed[id] = value;
    };
    for (const query of queries) mark(query, 1);
    for (const query of except) mark(query, 0);
    return listed;
  }

  private subject(value: unknown): string | null {
    const text = headerText(value);
    return text && this.maskCodes(text);
  }

  private texts(sql: string, id: number): string[] {
    return headerTexts(this.values(`${sql} LIMIT ${MAX_LISTED}`, id).flat()).map((text) => text.normalize());
  }

  private values<Row extends unknown[]>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return this.connection()
      .query(sql)
      .values(...params) as Row[];
  }
}
