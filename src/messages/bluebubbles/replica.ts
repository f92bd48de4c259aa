import { DAY } from "../../time";
import { toStamp } from "../apple-time";
import { Mirror } from "./mirror";
import { type Described, IN_A_CHAT, OVER_IMESSAGE, PAGE_ROWS, type Queries, SETTLED } from "./queries";

/** The newest rows are compared with the server's at every poll. */
const TAIL_ROWS = 200;
/** Further back than any message can still be edited. */
const EDITABLE_ROWS = 3000;
/** More than the inbox looks back, so that it never finds a row that was not there before. */
const RECENT_MS = 8 * DAY;

/** All that the inbox, the policy and the list of chats depend on. The rest of history can come later. */
const ESSENTIAL = `m.ROWID < :below AND (m.date >= CAST(:since AS INTEGER) OR m.item_type = 2
  OR NOT m.is_from_me AND NOT m.is_read
  OR m.ROWID IN (SELECT (SELECT message_id FROM chat_message_join WHERE chat_id = c.ROWID
                         ORDER BY message_date DESC LIMIT 1) FROM chat c)
  OR m.ROWID IN (SELECT (SELECT id FROM (
       SELECT o.ROWID AS id, o.is_from_me AS own, j.message_date AS dated
       FROM chat_message_join j CROSS JOIN message o ON o.ROWID = j.message_id
       WHERE j.chat_id = c.ROWID AND o.item_type = 0 ORDER BY j.message_date DESC LIMIT 50)
     ORDER BY own DESC, dated DESC LIMIT 1) FROM chat c))`;
const IN_RANGE = "m.ROWID >= :low AND m.ROWID < :high";
// An edit or unsend may set no date, and then shows only as the key `ep` or `rp` in this plist.
const REVISED = `(ifnull(m.date_edited, 0) <> 0 OR ifnull(instr(m.message_summary_info, x'526570'), 0) > 0
  OR ifnull(instr(m.message_summary_info, x'527270'), 0) > 0)`;

/** What can change about a row. The server and the mirror both evaluate it, so one request finds every difference. */
function fingerprint(editable: boolean): string {
  const files = `(SELECT count(*) FROM message_attachment_join j JOIN attachment a ON a.ROWID = j.attachment_id
    WHERE j.message_id = m.ROWID)`;
  const chats = "(SELECT count(*) FROM chat_message_join WHERE message_id = m.ROWID)";
  const sender = "ifnull((SELECT ROWID FROM handle WHERE ROWID = m.handle_id), 0)";
  const edits = editable ? [REVISED, "ifnull(m.date_edited, 0) / 1000000000"] : [];
  const states = [OVER_IMESSAGE, SETTLED, "ifnull(m.is_from_me, 0)", "ifnull(m.error, 0)", sender, chats, files];
  return ["m.ROWID", "substr(m.guid, -6)", ...states, ...edits].map((part) => `(${part})`).join(" || ' ' || ");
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

  /** `editable` is whether the server's macOS has edits and their columns. */
  constructor(
    private readonly queries: Queries,
    private readonly editable: boolean,
    now: () => number,
  ) {
    this.mirror = new Mirror(now);
    this.wholeSince = now() - RECENT_MS;
    this.fingerprint = fingerprint(editable);
  }

  /** The share of history that has been read, from 0 to 1. */
  get filled(): number {
    return this.floor <= 1 ? 1 : 1 - this.floor / (this.top + 1);
  }

  async load(): Promise<void> {
    this.top = await this.queries.topRowId();
    this.floor = this.top - TAIL_ROWS;
    await this.readChats();
    const since = String(toStamp(this.wholeSince));
    for (let below = this.floor; below > 1; ) {
      const rows = await this.queries.newest(ESSENTIAL, { below, since });
      this.mirror.put(rows);
      below = nextBelow(rows);
    }
    await this.follow();
  }

  async readChats(): Promise<void> {
    this.mirror.putChats(await this.queries.chats());
  }

  /** Takes in new rows, in the order they were written, and changes to the newest. One request if there are none. */
  async follow(): Promise<void> {
    for (let more = true; more && !this.mirror.renumbered; ) {
      const low = this.top - TAIL_ROWS;
      const rows = await this.queries.oldest(
        `m.ROWID >= min(:low, (SELECT max(ROWID) FROM message)) AND ${this.fingerprint} NOT IN (:...known)`,
        { low, known: this.mirror.list(`SELECT ${this.fingerprint} FROM message m WHERE m.ROWID >= ?`, low) },
      );
      const answer = JSON.stringify(rows);
      // A row whose fingerprint the mirror cannot reproduce comes back every time, and must cost nothing more.
      if (rows.length === 0 || answer === this.lastIdleAnswer) return;
      this.mirror.renumbered ||= rows[0]!.originalROWID < low;
      const described = await this.queries.withChats(rows);
      if (described.some((row) => this.changesGroup(row))) await this.readChats();
      this.lastIdleAnswer = this.mirror.put(described) ? undefined : answer;
      this.top = Math.max(this.top, rows.at(-1)!.originalROWID);
      more = rows.length === PAGE_ROWS;
    }
  }

  /** Reads the next page of older history. */
  async fillPage(): Promise<void> {
    const rows = await this.queries.newest(IN_RANGE, { low: 0, high: this.floor });
    const floor = nextBelow(rows);
    this.mirror.replace(floor, this.floor, rows);
    this.floor = floor;
    this.backfills++;
  }

  /** Reads one old message, named by its GUID or an attachment's, ahead of the fill. */
  async fetch(wanted: string): Promise<void> {
    const condition = `m.ROWID < :high AND m.ROWID IN (SELECT ROWID FROM message WHERE guid = :wanted UNION
      SELECT message_id FROM message_attachment_join
      WHERE attachment_id = (SELECT ROWID FROM attachment WHERE guid = :wanted))`;
    if (this.mirror.put(await this.queries.newest(condition, { wanted, high: this.floor }))) this.backfills++;
  }

  /** Finds what the poll does not look for: older rows that were deleted, recovered, read, sent or edited again. */
  async audit(): Promise<void> {
    const { mirror, queries, top } = this;
    const before = mirror.revision;
    await this.reconcile(Math.max(0, this.floor), top + 1);
    const open = `FROM message m WHERE NOT (${SETTLED}) ORDER BY m.ROWID DESC LIMIT ${PAGE_ROWS}`;
    const watched = mirror.list<number>(`SELECT m.ROWID ${open}`);
    const known = mirror.list<string>(`SELECT ${this.fingerprint} ${open}`);
    const changed = `m.ROWID IN (:...watched) AND ${this.fingerprint} NOT IN (:...known)`;
    if (watched.length) mirror.put(await queries.newest(changed, { watched, known }));
    const recent = { low: top - EDITABLE_ROWS, high: top + 1 };
    if (this.editable) mirror.put(await queries.newest(`${IN_RANGE} AND ${REVISED}`, recent));
    if (mirror.revision !== before) this.backfills++;
  }

  /** Halves the range until the two counts agree or it fits a page. */
  private async reconcile(low: number, high: number): Promise<void> {
    const sql = "SELECT count(DISTINCT message_id) FROM chat_message_join WHERE message_id >= ? AND message_id < ?";
    const there = await this.queries.count(`${IN_RANGE} AND ${IN_A_CHAT}`, { low, high });
    if (there === this.mirror.list(sql, low, high)[0] || this.mirror.renumbered) return;
    if (high - low <= PAGE_ROWS) {
      this.mirror.replace(low, high, await this.queries.newest(IN_RANGE, { low, high }));
      return;
    }
    const middle = Math.floor((low + high) / 2);
    await this.reconcile(low, middle);
    await this.reconcile(middle, high);
  }

  /** A message does not carry its group's members, and the policy must know them before it sees the message. */
  private changesGroup({ itemType, chats }: Described): boolean {
    return (chats ?? []).some((chat) => chat.guid.includes(";+;") && (itemType || !this.mirror.hasChat(chat)));
  }
}

/** Where the page after this one starts, or 0 after the last. */
function nextBelow(rows: Described[]): number {
  return rows.length < PAGE_ROWS ? 0 : rows[0]!.originalROWID;
}
