/** The slow route: asking Mail itself, which needs only the Automation permission. */
import { z } from "zod";
import { problemOf } from "../errors";
import { matchesAll } from "../search/query";
import { MINUTE, SECOND } from "../time";
import { type Folder, FolderList, withoutGmailContainer } from "./folders";
import { bareMessageId, headerText, headerTexts, MAX_BODY_CHARACTERS, tidy } from "./plain-text";
import { GRANT_DISK_ACCESS, MAX_OUTPUT_BYTES, type ScriptRunner } from "./script-runner";
import {
  type Body,
  type Claim,
  type Details,
  type Found,
  type MaskCodes,
  mailError,
  newestFirst,
  type Search,
  type Source,
} from "./source";

const SCAN_LIMITS = { maxCount: 2000, maxMs: 8 * SECOND, maxCharacters: MAX_OUTPUT_BYTES / 3 - 100 };
/** No folder is started after this, so that a search ends before most clients give up. */
const SEARCH_MS = 30 * SECOND;
const FOLDERS_FRESH_MS = MINUTE;
/** Enough past the limit that a code which straddles it is still recognised. */
const BODY_CHARACTERS = MAX_BODY_CHARACTERS + 1000;

const SUMMARY = ["subject", "sender", "at", "read", "flagged", "deleted"];
const RECIPIENTS = ["to", "cc", "bcc"];

const text = z.string().nullish();
const texts = z.array(text).nullish();
const flag = z.boolean().nullish();
const date = z.number().nullish();
const row = z.object({
  ...{ id: z.int(), subject: text, sender: text, at: date, sentAt: date, messageId: text, content: text },
  ...{ read: flag, flagged: flag, deleted: flag, to: texts, cc: texts, bcc: texts, attachments: texts },
});
type Row = z.infer<typeof row>;
const scanned = z.object({ total: z.int(), messages: z.array(row) }).nullable();
const listed = z.object({
  accounts: z.array(z.object({ id: z.string(), name: text })),
  folders: z.array(z.object({ account: z.string(), path: z.array(z.string()).min(1) })),
});

export class ScriptSource implements Source {
  readonly route = "scripts";
  folders = new FolderList([], new Map());
  private listedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly runner: ScriptRunner,
    private readonly maskCodes: MaskCodes,
    private readonly now: () => number,
  ) {}

  async listFolders(): Promise<void> {
    if (Math.abs(this.now() - this.listedAt) < FOLDERS_FRESH_MS) return;
    const { accounts, folders } = await this.runner.ask({ action: "folders" }, listed);
    this.folders = new FolderList(folders, new Map(accounts.map(({ id, name }) => [id, name?.trim() ?? ""])));
    this.listedAt = this.now();
  }

  async search(search: Search): Promise<Found> {
    const { folders, field, terms, limit } = search;
    if ((field === "body" && terms.length > 0) || search.threadId !== undefined) {
      const message = "Bodies and threads cannot be searched without Full Disk Access";
      throw mailError("UNSUPPORTED_OPERATION", message, GRANT_DISK_ACCESS);
    }
    const wantsRecipients = terms.length > 0 && (field === "recipient" || field === "headers");
    const properties = wantsRecipients ? [...SUMMARY, ...RECIPIENTS] : SUMMARY;
    const deadline = this.now() + SEARCH_MS;
    const found = new Map<number, Details>();
    const gaps: string[] = [];
    const failures: unknown[] = [];
    let searched = 0;
    for (const folder of folders) {
      try {
        if (this.now() > deadline) throw mailError("EXECUTION_TIMEOUT", "Time ran out", "Search one folder.");
        const request = { action: "scan", folder: addressFor(folder), properties, ...SCAN_LIMITS };
        const scan = await this.runner.ask(request, scanned);
        if (!scan) throw mailError("EXECUTION_FAILED", "Mail has no one folder of that name", GRANT_DISK_ACCESS);
        const { total, messages } = scan;
        searched++;
        if (messages.length < total) gaps.push(`${folder.fullName}: all but the first ${messages.length} of ${total}`);
        for (const message of messages.filter(({ deleted }) => !deleted).map((one) => this.detailsOf(one, folder))) {
          if (fits(message, search) && !found.has(message.id)) found.set(message.id, message);
        }
      } catch (error) {
        failures.push(error);
        gaps.push(`${folder.fullName}: ${problemOf(error).message}`);
      }
    }
    if (searched === 0 && failures.length > 0) throw failures[0];
    const messages = [...found.values()].sort(newestFirst).slice(0, limit);
    return { messages, next: found.size > limit ? messages.at(-1) : undefined, gaps };
  }

  async details(claims: Claim[]): Promise<(Details | undefined)[]> {
    const rows = await this.read(claims, {
      properties: [...SUMMARY, ...RECIPIENTS, "sentAt", "messageId", "attachments"],
    });
    return rows.map((one, n) => one && this.detailsOf(one, claims[n]!.folder));
  }

  /** `proved` says that the Envelope Index has already shown each message in its folder. */
  async bodies(claims: Claim[], proved = false): Promise<(Body | undefined)[]> {
    const rows = await this.read(
      claims,
      { properties: ["subject", "deleted"], bodyCharacters: BODY_CHARACTERS },
      proved,
    );
    return rows.map((one) => {
      if (!one) return undefined;
      if (!one.content) return { problem: "Mail gave no text for this message. Open it in Mail to download it." };
      return { text: this.maskCodes(tidy(one.content), one.subject ?? ""), cut: one.content.length >= BODY_CHARACTERS };
    });
  }

  private async read(claims: Claim[], what: object, proved = false): Promise<(Row | undefined)[]> {
    if (claims.length === 0) return [];
    const asked = claims.map(({ id, folder }) => ({ id, folder: addressFor(folder, proved), proved }));
    const rows = await this.runner.ask(
      { action: "read", claims: asked, ...what },
      z.array(row.nullable()).length(claims.length),
    );
    return rows.map((one, n) => (one && one.id === claims[n]!.id && !one.deleted ? one : undefined));
  }

  private detailsOf(one: Row, folder: Folder): Details {
    const subject = headerText(one.subject);
    return {
      id: one.id,
      at: Math.max(0, one.at ?? 0),
      folder,
      subject: subject && this.maskCodes(subject),
      sender: headerText(one.sender),
      read: one.read ?? null,
      flagged: one.flagged ?? null,
      to: headerTexts(one.to ?? []),
      cc: headerTexts(one.cc ?? []),
      bcc: headerTexts(one.bcc ?? []),
      messageId: bareMessageId(one.messageId),
      sentAt: Math.max(0, one.sentAt ?? 0),
      threadId: null,
      attachments: headerTexts(one.attachments ?? []).map((name) => name.normalize()),
    };
  }
}

/** A path that came from the files may be shorter in scripts. */
function addressFor(folder: Folder, fromFiles = false): { account: string; paths: string[][] } {
  const { account, path } = folder;
  const shorter = fromFiles && withoutGmailContainer(path);
  return { account, paths: shorter ? [path, shorter] : [path] };
}

function fits(message: Details, { field, terms, from, to, past, unread, flagged }: Search): boolean {
  const { subject, sender } = message;
  const recipient = [...message.to, ...message.cc, ...message.bcc].join(" ");
  const searched = { subject, sender, recipient, headers: [subject, sender, recipient].join(" "), body: "" }[field];
  return (
    message.at >= from &&
    message.at < to &&
    (!past || newestFirst(past, message) < 0) &&
    (unread === undefined || message.read === !unread) &&
    (flagged === undefined || message.flagged === flagged) &&
    matchesAll(searched ?? "", terms)
  );
}
