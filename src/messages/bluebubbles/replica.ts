import { ImsgcError } from "../../errors";
import { DAY, MINUTE } from "../../time";
import { toStamp } from "../apple-time";
import { Mirror } from "./mirror";
import { type Described, HAS_PAYLOAD, OVER_IMESSAGE, PAGE_ROWS, type Queries, SETTLED } from "./queries";

/** The newest rows are compared with the server's at every poll. */
const TAIL_ROWS = 200;
/** Further back than any message can still be edited. */
const EDITABLE_ROWS = 3000;
/** More than the inbox looks back, so that it never finds a row that was not there before. */
const RECENT_MS = 8 * DAY;
/** As long as the inbox waits for a row's chat. */
const UNFINISHED_MS = 10 * MINUTE;
/** Twice this many arguments still fit in one SQLite statement. */
const MAX_LISTED_ROWS = 10_000;
const MAX_BYTES = 512 << 20;
/** New messages are taken in past the limit, up to this multiple of it. */
const OVERGROWN = 1.125;

/** All that the inbox, the policy and the list of chats depend on. The rest of history can come later. */
const ESSENTIAL = `m.date >= CAST(:since AS INTEGER) OR m.item_type = 2
  OR NOT m.is_from_me AND NOT m.is_read
  OR m.ROWID IN (SELECT (SELECT message_id FROM chat_message_join WHERE chat_id = c.ROWID
                         ORDER BY message_date DESC LIMIT 1) FROM chat c)
  OR m.ROWID IN (SELECT (SELECT id FROM (
       SELECT o.ROWID AS id, o.is_from_me AS own, j.message_date AS dated
       FROM chat_message_join j CROSS JOIN message o ON o.ROWID = j.message_id
       WHERE j.chat_id = c.ROWID AND o.item_type = 0 ORDER BY j.message_date DESC LIMIT 50)
     ORDER BY own DESC, dated DESC LIMIT 1) FROM chat c)`;
const IN_RANGE = "m.ROWID >= :low AND m.ROWID < :high";
const LISTED = "m.ROWID IN (:...listed)";
// An edit or unsend may set no date, and then shows only as the key `ep` or `rp` in this plist.
const REVISED = `(ifnull(m.date_edited, 0) <> 0 OR ifnull(instr(m.message_summary_info, x'526570'), 0) > 0
  OR ifnull(instr(m.message_summary_info, x'527270'), 0) > 0)`;
const TRANSCRIBED = `ifnull(m.is_audio_message
  AND (length(m.text) > 1 OR instr(m.attributedBody, CAST('IMAudioTranscription' AS BLOB))), 0)`;
/** Differs whenever a group's members do. */
const MEMBERS = `SELECT total(j.chat_id * 7919 % 65521 * j.handle_id)
  FROM chat_handle_join j JOIN chat c ON c.ROWID = j.chat_id JOIN handle h ON h.ROWID = j.handle_id
  WHERE instr(c.guid, ';+;')`;

/** Differs whenever one of these rows has joined or left a chat. */
function tally(rows: string): string {
  return `SELECT total(m.ROWID * j.chat_id % 65521 + 1)
    FROM message m CROSS JOIN chat_message_join j ON j.message_id = m.ROWID CROSS JOIN chat c ON c.ROWID = j.chat_id
    WHERE ${rows}`;
}

/** SQLite counts a whole table by its pages, many times faster than it counts a range. */
function joinsBetween(low: string, high: string): string {
  const count = "SELECT count(*) FROM chat_message_join";
  return `SELECT (${count}) - (${count} WHERE message_id < ${low}) - (${count} WHERE message_id >= ${high})`;
}

/** What can change about a row. The server and the mirror both evaluate it, so one request finds every difference. */
function fingerprint(editable: boolean): string {
  const files = `(SELECT count(*) FROM message_attachment_join j JOIN attachment a ON a.ROWID = j.attachment_id
    WHERE j.message_id = m.ROWID)`;
  const chats = "(SELECT count(*) FROM chat_message_join WHERE message_id = m.ROWID)";
  const sender = "ifnull((SELECT ROWID FROM handle WHERE ROWID = m.handle_id), 0)";
  const edits = editable ? [REVISED, "ifnull(m.date_edited, 0) / 1000000000"] : [];
  const states = [OVER_IMESSAGE, SETTLED, "ifnull(m.is_from_me, 0)", "ifnull(m.error, 0)", sender, chats, files];
  const parts = ["m.ROWID", "substr(m.guid, -6)", ...states, TRANSCRIBED, HAS_PAYLOAD, ...edits];
  return parts.map((part) => `(${part})`).join(" || ' ' || ");
}

/** Keeps one mirror equal to the server's database: its newest rows first, and older ones on demand. */
export class Replica {
  readonly mirror: Mirror;
  /** Grows when rows change far below the newest, where the search index does not look by itself. */
  backfills = 0;
  /** Every row dated after this was read at the start. */
  readonly wholeSince: number;
  private top = 0;
  /** Every row from this ROWID up is in the mirror. */
  private floor = 0;
  private readonly fingerprint: string;
  private lastIdleAnswer?: string;
  /** New rows that are in no chat yet or have not left, and when each was seen. A burst can push them out of the tail. */
  private readonly unfinished = new Map<number, number>();

  /** `editable` is whether the server's macOS has edits and their columns. */
  constructor(
    private readonly queries: Queries,
    private readonly editable: boolean,
    private readonly now: () => number,
    private readonly maxBytes = MAX_BYTES,
  ) {
    this.mirror = new Mirror(now);
    this.wholeSince = now() - RECENT_MS;
    this.fingerprint = fingerprint(editable);
  }

  /** The share of history that has been read, from 0 to 1. */
  get filled(): number {
    return this.floor <= 1 ? 1 : 1 - this.floor / (this.top + 1);
  }

  /** No more of older history is read. */
  get isFull(): boolean {
    return this.mirror.bytes >= this.maxBytes;
  }

  /** It must be replaced by a new one. */
  get isSpent(): boolean {
    return this.mirror.renumbered || this.mirror.bytes > OVERGROWN * this.maxBytes;
  }

  /** What a result must say while part of history is missing from it. */
  get shortfall(): string | undefined {
    if (this.filled === 1) return undefined;
    const share = `${Math.floor(100 * this.filled)}% of history`;
    if (!this.isFull) return `${share} has come from BlueBubbles so far. Ask again shortly.`;
    return `Only the newest ${share} fits in imsgc's copy of the BlueBubbles server. To read the rest, run imsgc on that Mac.`;
  }

  async load(): Promise<void> {
    this.top = await this.queries.topRowId();
    this.floor = this.tail;
    await this.readChats();
    const since = String(toStamp(this.wholeSince));
    for await (const rows of this.queries.pagesBelow(this.floor, ESSENTIAL, { since })) {
      this.mirror.put(rows);
      if (!this.isFull) continue;
      throw new ImsgcError("bluebubbles_too_large", "The server's recent and unread messages do not fit in memory", {
        fix: "Mark conversations as read in Messages, or run imsgc on that Mac.",
      });
    }
    await this.follow();
  }

  async readChats(): Promise<void> {
    this.mirror.putChats(await this.queries.chats());
  }

  /** A group's members can change with no row to say so, as when the Mac was offline. */
  async checkMembers(): Promise<void> {
    if (!(await this.queries.agrees(MEMBERS, this.mirror.list<number>(MEMBERS)[0]!))) await this.readChats();
  }

  /** Takes in new rows, in the order they were written, and changes to the newest. One request if there are none. */
  async follow(): Promise<void> {
    await this.recheckUnfinished();
    for (let more = true; more && !this.isSpent; ) {
      const low = this.tail;
      const rows = await this.queries.oldest(
        `m.ROWID >= min(:low, (SELECT max(ROWID) FROM message)) AND ${this.fingerprint} NOT IN (:...known)`,
        { low, known: this.mirror.list(`SELECT ${this.fingerprint} FROM message m WHERE m.ROWID >= ?`, low) },
      );
      const answer = JSON.stringify(rows);
      // A row whose fingerprint the mirror cannot reproduce comes back every time, and must cost nothing more.
      if (rows.length === 0 || answer === this.lastIdleAnswer) return;
      this.mirror.renumbered ||= rows[0]!.originalROWID < low;
      this.lastIdleAnswer = (await this.take(await this.queries.withChats(rows))) ? undefined : answer;
      this.top = Math.max(this.top, rows.at(-1)!.originalROWID);
      more = rows.length === PAGE_ROWS;
    }
  }

  /** Reads older history until there is no more, no room or no need. It runs beside the polls, on rows below theirs. */
  async fill(isWanted: () => boolean): Promise<void> {
    for await (const rows of this.queries.pagesBelow(this.floor, "1")) {
      if (this.isFull || this.isSpent || !isWanted()) return;
      this.lowerFloor(rows[0]!.originalROWID, rows);
    }
    this.lowerFloor(0, []);
  }

  /** Reads one old message, named by its GUID or an attachment's, ahead of the fill. */
  async fetch(wanted: string): Promise<void> {
    const condition = `m.ROWID < :high AND m.ROWID IN (SELECT ROWID FROM message WHERE guid = :wanted UNION
      SELECT message_id FROM message_attachment_join
      WHERE attachment_id = (SELECT ROWID FROM attachment WHERE guid = :wanted))`;
    if (this.mirror.put(await this.queries.newest(condition, { wanted, high: this.floor }))) this.backfills++;
  }

  /** Finds what the poll does not look for: older rows that were deleted, recovered, read or edited again. */
  async audit(): Promise<void> {
    const { mirror, queries } = this;
    const [low, high] = [this.floor, this.top + 1];
    const recent = { low: high - EDITABLE_ROWS, high };
    // Over a long range, a count says sooner that nothing has changed.
    const [joins] = mirror.list<number>(joinsBetween("?", "?"), low, high);
    const isLong = high - low > MAX_LISTED_ROWS;
    const unchanged = isLong && (await queries.agrees(joinsBetween(":low", ":high"), joins!, { low, high }));
    await this.reconcile(unchanged ? recent.low : low, high);
    await this.reconcile(0, this.floor);
    const unread = `SELECT ROWID FROM message WHERE is_read = 0 ORDER BY ROWID DESC LIMIT ${PAGE_ROWS}`;
    await this.recheck(mirror.list(unread));
    if (this.editable && mirror.put(await queries.newest(`${IN_RANGE} AND ${REVISED}`, recent))) this.backfills++;
  }

  private get tail(): number {
    return this.top + 1 - TAIL_ROWS;
  }

  private lowerFloor(floor: number, rows: Described[]): void {
    this.mirror.put(rows, this.mirror.rowIdsIn(floor, this.floor));
    if (this.mirror.renumbered) return;
    this.floor = floor;
    this.backfills++;
  }

  /** Halves the range until both sides agree or it fits a page. Below the floor, only the rows that are held count. */
  private async reconcile(low: number, high: number): Promise<void> {
    const { mirror, queries } = this;
    const held = high <= this.floor ? mirror.rowIdsIn(low, high) : undefined;
    const size = held?.length ?? high - low;
    if (size <= 0 || mirror.renumbered) return;
    if (!held || size <= MAX_LISTED_ROWS) {
      const [rows, args] = held ? [LISTED, { listed: held }] : [IN_RANGE, { low, high }];
      const [here] = mirror.list<number>(tally("m.ROWID >= ? AND m.ROWID < ?"), low, high);
      if (await queries.agrees(tally(rows), here!, args)) return;
      if (size <= PAGE_ROWS) {
        const replaced = held ?? mirror.rowIdsIn(low, high);
        if (mirror.put(await queries.newest(rows, args), replaced)) this.backfills++;
        return;
      }
    }
    const middle = Math.floor((low + high) / 2);
    await this.reconcile(low, middle);
    await this.reconcile(middle, high);
  }

  private async recheckUnfinished(): Promise<void> {
    const { unfinished } = this;
    const now = this.now();
    for (const [rowId, since] of unfinished) if (now - since > UNFINISHED_MS) unfinished.delete(rowId);
    const belowTail = [...unfinished.keys()].filter((rowId) => rowId < this.tail);
    if (await this.recheck(belowTail.slice(-MAX_LISTED_ROWS))) this.backfills++;
  }

  /** Reads again those of these rows that have changed. Returns whether any had. */
  private async recheck(listed: number[]): Promise<boolean> {
    if (listed.length === 0) return false;
    const sql = `SELECT ${this.fingerprint} FROM message m WHERE m.ROWID IN (SELECT value FROM json_each(?))`;
    const known = this.mirror.list<string>(sql, JSON.stringify(listed));
    const changed = `${LISTED} AND ${this.fingerprint} NOT IN (:...known)`;
    return this.take(await this.queries.newest(changed, { listed, known }));
  }

  /** Returns whether anything changed. */
  private async take(rows: Described[]): Promise<boolean> {
    if (rows.some((row) => this.changesGroup(row))) await this.readChats();
    const now = this.now();
    for (const { originalROWID, chats, isFromMe, settled, error } of rows) {
      if (chats?.length && (!isFromMe || settled || error)) this.unfinished.delete(originalROWID);
      else this.unfinished.set(originalROWID, now);
    }
    return this.mirror.put(rows);
  }

  /** A message does not carry its group's members, and the policy must know them before it sees the message. */
  private changesGroup({ itemType, chats }: Described): boolean {
    return (chats ?? []).some((chat) => chat.guid.includes(";+;") && (itemType || !this.mirror.hasChat(chat)));
  }
}
