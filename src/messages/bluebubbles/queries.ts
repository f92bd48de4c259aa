/** Reads the server's rows. Conditions are constant SQL on `message m`; values travel as arguments. */
import { z } from "zod";
import { ImsgcError } from "../../errors";
import { type Client, NOT_BLUEBUBBLES } from "./client";

export const PAGE_ROWS = 500;
const MAX_LIMIT = 1000;
/** As the server joins them: a row that points at a chat which is gone is in none. */
const IN_A_CHAT = `EXISTS (SELECT 1 FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id
  WHERE j.message_id = m.ROWID)`;
/** A larger one is mostly an image, which the server would send as a list of numbers. */
export const HAS_PAYLOAD = "ifnull(length(m.payload_data), 0) BETWEEN 1 AND 16384";

const [text, number, flag] = [z.string().nullish(), z.number().nullish(), z.boolean().nullish()];
const list = <T>(item: z.ZodType<T>) => z.array(item).nullish();
const handle = z.object({ originalROWID: z.int(), address: z.string(), service: text });
const chat = z.object({ originalROWID: z.int(), guid: z.string(), displayName: text, participants: list(handle) });
const attachment = z.object({
  originalROWID: z.int(),
  guid: z.string(),
  mimeType: text,
  transferName: text,
  totalBytes: number,
  transferState: number,
  hideAttachment: flag,
});
const run = z.object({ range: z.tuple([z.int(), z.int()]), attributes: z.record(z.string(), z.unknown()).nullish() });
// `editedContent` is a list when only the first part was edited, and otherwise an object.
const summary = z.object({
  editedParts: list(z.unknown()),
  editedContent: z.unknown().optional(),
  retractedParts: list(z.unknown()),
});
const message = z.object({
  originalROWID: z.int(),
  guid: z.string(),
  text,
  subject: text,
  isFromMe: z.boolean(),
  handle: handle.nullish(),
  otherHandle: number,
  chats: list(chat),
  attachments: list(attachment),
  dateCreated: number,
  dateEdited: number,
  dateRetracted: number,
  error: number,
  itemType: number,
  groupActionType: number,
  groupTitle: text,
  associatedMessageType: z.union([z.string(), z.number()]).nullish(),
  associatedMessageGuid: text,
  threadOriginatorGuid: text,
  balloonBundleId: text,
  isAudioMessage: flag,
  isAutoReply: flag,
  isSystemMessage: flag,
  hasPayloadData: flag,
  // These are decoded archives, and one odd message must not hold up all the others.
  attributedBody: list(z.object({ string: z.string(), runs: list(run) })).catch(null),
  messageSummaryInfo: list(summary).catch([{ editedParts: [0] }]),
  payloadData: z.unknown().optional(),
});
const addresses = list(z.object({ address: text }));
const contact = z.object({
  firstName: text,
  lastName: text,
  displayName: text,
  nickname: text,
  phoneNumbers: addresses,
  emails: addresses,
});
const messages = z.array(message);

export type WireHandle = z.infer<typeof handle>;
export type WireChat = z.infer<typeof chat>;
export type WireContact = z.infer<typeof contact>;
export type WireRun = z.infer<typeof run>;
export type WireMessage = z.infer<typeof message>;
export type Args = Record<string, string | number | (string | number)[]>;

/** A message with the columns that the server can test but never reports. */
export interface Described extends WireMessage {
  overIMessage: boolean;
  /** Sent, if it is outgoing; read, if it is incoming. */
  settled: boolean;
  /** The archive behind a link preview, an app's message, a poll or a vote. */
  payload?: object;
}

export const OVER_IMESSAGE = "ifnull(m.service, '') = 'iMessage'";
export const SETTLED = "ifnull(CASE WHEN m.is_from_me THEN m.is_sent ELSE m.is_read END, 0) <> 0";
const CONTENT = ["attachment", "attributedBody", "messageSummaryInfo"];

export class Queries {
  constructor(private readonly client: Client) {}

  async chats(): Promise<WireChat[]> {
    const all: WireChat[] = [];
    for (let offset = 0; ; offset += MAX_LIMIT) {
      const { data, total } = await this.client.call("chat/query", z.array(chat), {
        body: { offset, limit: MAX_LIMIT },
      });
      all.push(...data);
      if (data.length === 0 || offset + MAX_LIMIT >= total) return all;
    }
  }

  async contacts(): Promise<WireContact[]> {
    return (await this.client.call("contact", z.array(contact))).data;
  }

  async topRowId(): Promise<number> {
    return (await this.page("1", {}, "DESC", [], 1))[0]?.originalROWID ?? 0;
  }

  /** Whether an expression has this value on the server, which can test one but never report it. */
  async agrees(expression: string, value: number, args: Args = {}): Promise<boolean> {
    const test = `m.ROWID = (SELECT max(ROWID) FROM message) AND (${expression}) = :value`;
    return (await this.count(test, { ...args, value })) > 0;
  }

  /** The first matching rows, without their chats: asking for those would hide a row that is not in one yet. */
  oldest(condition: string, args: Args): Promise<WireMessage[]> {
    return this.page(condition, args, "ASC", CONTENT);
  }

  /** The last matching rows that are in a chat. */
  async newest(condition: string, args: Args): Promise<Described[]> {
    return this.describe(await this.lastInChats(condition, args));
  }

  /** All matching rows in a chat and below a ROWID, newest page first. The server works on one page ahead. */
  async *pagesBelow(rowId: number, condition: string, args: Args = {}): AsyncIterable<Described[]> {
    const read = (below: number) => this.lastInChats(`m.ROWID < :below AND (${condition})`, { ...args, below });
    for (let rows = await read(rowId); rows.length; ) {
      const [described, next] = [this.describe(rows), read(rows[0]!.originalROWID)];
      // A caller that stops early never meets its failure.
      next.catch(() => {});
      yield await described;
      rows = await next;
    }
  }

  /** Finishes what `oldest` found. */
  async withChats(rows: WireMessage[]): Promise<Described[]> {
    const [described, joined] = await Promise.all([
      this.describe(rows),
      this.page("m.guid IN (:...wanted)", { wanted: rows.map(({ guid }) => guid) }, "ASC", ["chat"]),
    ]);
    const chats = new Map(joined.map((row) => [row.guid, row.chats]));
    return described.map((row) => ({ ...row, chats: chats.get(row.guid) }));
  }

  private lastInChats(condition: string, args: Args): Promise<WireMessage[]> {
    return this.page(`(${condition}) AND ${IN_A_CHAT}`, args, "DESC", ["chat", ...CONTENT]);
  }

  private async describe(rows: WireMessage[]): Promise<Described[]> {
    const guids = rows.map(({ guid }) => guid);
    const [overIMessage, settled, payloads] = await Promise.all([
      this.which(guids, OVER_IMESSAGE),
      this.which(guids, SETTLED),
      this.payloads(rows.filter((row) => row.hasPayloadData).map(({ guid }) => guid)),
    ]);
    return rows.map((row) => {
      const { guid } = row;
      return Object.assign(row, {
        overIMessage: overIMessage.has(guid),
        settled: settled.has(guid),
        payload: payloads.get(guid),
      });
    });
  }

  private async payloads(wanted: string[]): Promise<Map<string, object>> {
    const condition = `m.guid IN (:...wanted) AND ${HAS_PAYLOAD}`;
    const rows = wanted.length ? await this.page(condition, { wanted }, "ASC", ["payloadData"]) : [];
    return new Map(rows.map(({ guid, payloadData }) => [guid, Object(Object(payloadData)[0])]));
  }

  private async count(condition: string, args: Args): Promise<number> {
    return (await this.query(`SELECT m.ROWID FROM message m WHERE ${condition}`, args, [], 1)).total;
  }

  /** Those for which the test holds. A row is never assumed to pass: the server's count must account for it. */
  private async which(wanted: string[], test: string): Promise<Set<string>> {
    const among = (condition: string): string => `m.guid IN (:...wanted) AND ${condition}`;
    const guidsWhere = async (condition: string): Promise<Set<string>> =>
      new Set((await this.page(among(condition), { wanted }, "ASC", [])).map(({ guid }) => guid));
    const passing = wanted.length && (await this.count(among(test), { wanted }));
    if (passing === 0 || passing === wanted.length) return new Set(passing ? wanted : []);
    const failing = 2 * passing > wanted.length ? await guidsWhere(`NOT (${test})`) : undefined;
    return failing?.size === wanted.length - passing ? new Set(wanted).difference(failing) : guidsWhere(test);
  }

  /** The server cuts its pages in date order, which skips rows, so the cut by ROWID is made inside the statement. */
  private async page(
    condition: string,
    args: Args,
    order: "ASC" | "DESC",
    joins: string[],
    rows = PAGE_ROWS,
  ): Promise<WireMessage[]> {
    const rowIds = `SELECT m.ROWID FROM message m WHERE ${condition} ORDER BY m.ROWID ${order} LIMIT ${rows}`;
    const { data } = await this.query(rowIds, args, joins, MAX_LIMIT);
    return data.sort((a, b) => a.originalROWID - b.originalROWID);
  }

  private async query(rowIds: string, args: Args, joins: string[], limit: number) {
    const where = [{ statement: `message.ROWID IN (${rowIds})`, args }];
    const found = await this.client.call("message/query", messages, { body: { with: joins, limit, where } });
    if (!Number.isInteger(found.total)) throw ImsgcError.from(NOT_BLUEBUBBLES);
    return found;
  }
}
