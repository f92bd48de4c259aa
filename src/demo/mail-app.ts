/** Mail's scripting objects over the simulated store, with the quirks that the real ones are known for. */
import { Database } from "bun:sqlite";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { RunResult } from "../macos/system";
import { accountNames } from "../mail/account-names";
import { answer } from "../mail/jxa.js";
import { ACCOUNTS, ENVELOPE_INDEX } from "../mail/mail";
import { MAIL_SCRIPT } from "../mail/script-runner";
import type { Paths } from "../paths";
import { mailRoot } from "./mail-store";

/** Written to `mailFaultsFile` to make Mail misbehave. */
export interface MailFaults {
  /** Every event fails with this number. */
  error?: number;
  /** Mailboxes, by their last names, that time out. */
  frozen?: string[];
  output?: string;
  delayMs?: number;
  hidesGmailContainer?: boolean;
}

export const mailFaultsFile = (paths: Paths): string => join(paths.home, "mail-faults.json");
/** One line for each request that reached Mail. */
export const mailScriptLog = (paths: Paths): string => join(paths.home, "mail-scripts.jsonl");

function fail(errorNumber: number): never {
  throw Object.assign(new Error("Mail got an error"), { errorNumber });
}

const MESSAGE = `SELECT m.ROWID AS id, coalesce(subject_prefix, '') || s.subject AS subject, date_received, date_sent,
  read, flagged, deleted, CASE WHEN comment = '' THEN address ELSE comment || ' <' || address || '>' END AS sender,
  trim(message_id_header, '<>') AS messageId, content
  FROM messages m JOIN subjects s ON s.ROWID = m.subject JOIN addresses a ON a.ROWID = m.sender
  JOIN message_global_data g ON g.ROWID = global_message_id LEFT JOIN simulated_server ON message = m.ROWID
  WHERE m.ROWID = ?`;

/** A message, or a range of them if `ids` is a list. */
function messages(db: Database, ids: number | number[]): object {
  const each = (read: (id: number) => unknown) => () => (Array.isArray(ids) ? ids.map(read) : read(ids));
  const row = (id: number) => db.query<Record<string, unknown>, [number]>(MESSAGE).get(id) ?? fail(-1728);
  const column = (name: string, convert = (value: unknown) => value) => each((id) => convert(row(id)[name]));
  const date = (seconds: unknown): Date => (seconds === null ? fail(-1700) : new Date(Number(seconds) * 1000));
  const list = (sql: string) => each((id) => db.query(sql).values(id).flat());
  const recipients = (type: number) => ({
    address: list(
      `SELECT a.address FROM recipients r JOIN addresses a ON a.ROWID = r.address WHERE message = ? AND type = ${type}`,
    ),
  });
  return {
    ...Object.fromEntries(["id", "subject", "sender", "messageId", "content"].map((name) => [name, column(name)])),
    ...Object.fromEntries(["read", "flagged", "deleted"].map((name) => [`${name}Status`, column(name, Boolean)])),
    dateReceived: column("date_received", date),
    dateSent: column("date_sent", date),
    toRecipients: recipients(0),
    ccRecipients: recipients(1),
    bccRecipients: recipients(2),
    mailAttachments: { name: list("SELECT name FROM attachments WHERE message = ?") },
  };
}

function application(db: Database, names: Map<string, string>, faults: MailFaults): object {
  const boxes = db
    .query<{ id: number; url: string }, []>("SELECT ROWID AS id, url FROM mailboxes")
    .all()
    .map(({ id, url }) => {
      const [scheme, , account, ...path] = url.split("/").map(decodeURIComponent);
      const shown = faults.hidesGmailContainer && path[0] === "[Gmail]" ? path.slice(1) : path;
      return { id, account: scheme === "local:" ? undefined : account!, path: shown };
    });
  const container = (account: string | undefined, path: string[]): object =>
    path.length > 0
      ? { id: () => fail(-1728), name: () => path.at(-1), container: () => container(account, path.slice(0, -1)) }
      : { id: () => account ?? fail(-1728), name: () => names.get(account ?? "") ?? fail(-1728) };
  const mailbox = ({ id, account, path }: (typeof boxes)[number]): object => ({
    ...container(account, path),
    account: () => account ?? null,
    get messages() {
      if (faults.frozen?.includes(path.at(-1)!)) fail(-1712);
      const sql = `SELECT ROWID FROM messages WHERE mailbox = ?1
        OR ROWID IN (SELECT message_id FROM labels WHERE mailbox_id = ?1) ORDER BY date_received DESC`;
      const ids = db.query(sql).values(id).flat() as number[];
      return {
        length: ids.length,
        slice: (first: number, last: number) =>
          last < ids.length ? messages(db, ids.slice(first, last + 1)) : fail(-1719),
        // As in Mail, this looks in every mailbox.
        byId: (wanted: number) => messages(db, wanted),
        whose: (test: { id: number }) => ({ length: Number(ids.includes(test.id)) }),
      };
    },
  });
  const mailboxesOf = (account?: string): object => {
    const own = boxes.filter((box) => box.account === account);
    return Object.assign(own.map(mailbox), { name: () => own.map(({ path }) => path.at(-1)) });
  };
  const accounts = [...new Set(boxes.flatMap(({ account }) => account ?? []))];
  return {
    mailboxes: mailboxesOf(),
    accounts: {
      id: () => accounts,
      name: () => accounts.map((id) => names.get(id)),
      byId: (id: string) => ({ mailboxes: mailboxesOf(id) }),
    },
  };
}

/** osascript running imsgc's own script, and no other, against Mail. */
export async function mailOsascript(paths: Paths, args: string[], script?: string): Promise<RunResult> {
  const faultsFile = mailFaultsFile(paths);
  const faults: MailFaults = existsSync(faultsFile) ? JSON.parse(readFileSync(faultsFile, "utf8")) : {};
  const request = args.at(-1)!;
  appendFileSync(mailScriptLog(paths), `${request}\n`);
  if (faults.delayMs) await Bun.sleep(faults.delayMs);
  try {
    if (script !== MAIL_SCRIPT) fail(-2700);
    if (faults.error) fail(faults.error);
    using db = new Database(join(mailRoot(paths.home), ENVELOPE_INDEX), { readonly: true });
    using accounts = new Database(join(paths.home, ACCOUNTS), { readonly: true });
    const output = faults.output ?? answer(application(db, accountNames(accounts), faults), request);
    return { exitCode: 0, stdout: `${output}\n`, stderr: "" };
  } catch (error) {
    const { message, errorNumber = -2700 } = error as Error & { errorNumber?: number };
    return { exitCode: 1, stdout: "", stderr: `execution error: Error: ${message} (${errorNumber})\n` };
  }
}
