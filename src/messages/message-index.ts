import { collectWhenQuiet } from "../memory";
import { type Block, BlockBuilder, type Column, needlesFor, scanBlock } from "../search/block";
import { SECOND } from "../time";
import { epochMsSql } from "./apple-time";
import { searchableText } from "./message";
import type { Span, Store } from "./store";
import { TextLocator } from "./typedstream";

const ROWS_PER_BLOCK = 256;
/** Messages can be edited for a quarter of an hour, so edits land in the newest blocks. */
const RECENT_BLOCKS = 6;
const SWEEP_EVERY_MS = 20 * SECOND;
const MAX_FILTER_WORDS = 1 << 14;
const SLAB_BYTES = 4 << 20;
const FEW_CHATS = 50;
const WORK_SLICE_MS = 8;
const utf8 = new TextDecoder();

/** The rows of one range of ROWIDs. Each array has an entry for each document of the block. */
interface Indexed extends Block {
  /** The sum of its rows' weights when it was read. */
  weight: number;
  newest: number;
  oldest: number;
  firstRowId: number;
  /** Which chats it may hold, so that a search of a few can pass over it. */
  chatBits: Int32Array;
  offsets: Column;
  /** Milliseconds after `oldest`. */
  ages: Column;
  chats: Column;
  /** The sender's handle ROWID, or 0 for the local user. */
  senders: Column;
}

export interface Hit {
  at: number;
  rowId: number;
}

export interface Filter extends Span {
  /** Non-zero at the ROWID of each chat to search. */
  chats: Uint8Array;
  senders?: ReadonlySet<number>;
  /** Only hits that come after this one, newest first. */
  past?: Hit;
}

type IndexRow = [
  rowId: number,
  at: number,
  chatId: number,
  sender: number,
  weight: number,
  body: Uint8Array | string | null,
  files: string | null,
];

/** A set of chat ROWIDs in 1,024 bits, where chats share a bit if there are more. */
function bitsOf(chatIds: Iterable<number>): Int32Array {
  const bits = new Int32Array(32);
  for (const id of chatIds) bits[(id >> 5) & 31]! |= 1 << id;
  return bits;
}

function overlap(a: Int32Array, b: Int32Array): boolean {
  for (let word = 0; word < a.length; word++) if (a[word]! & b[word]!) return true;
  return false;
}

const newestFirst = (a: Hit, b: Hit): number => b.at - a.at || b.rowId - a.rowId;

/**
 * The folded text of every message, in memory only. It gives candidates, which the caller checks against the live
 * rows, so text that was since deleted, unsent or masked is never returned.
 */
export class MessageIndex {
  private readonly blocks = new Map<number, Indexed>();
  private byDate?: Indexed[];
  private readonly builder = new BlockBuilder(MAX_FILTER_WORDS, SLAB_BYTES);
  /** A block that is rebuilt is likely to be again, so it gets memory of its own. */
  private readonly rebuilder = new BlockBuilder(MAX_FILTER_WORDS);
  private readonly locator = new TextLocator();
  private anchor = { rowId: 0, guid: "" };
  private revision = 0;
  private backfills = 0;
  private building?: Promise<void>;
  private sweep = { revision: 0, startedAt: 0, running: false };

  constructor(private readonly store: Store) {}

  /** Resolves once every row is indexed. Other calls are served while it works. */
  async catchUp(): Promise<void> {
    while (this.building) await this.building;
    if (this.revision === this.store.db.revision) return this.sweepOlderBlocks();
    this.building = this.update().finally(() => {
      this.building = undefined;
    });
    return this.building;
  }

  /** The newest `limit` rows that hold every term. */
  find(terms: string[], { chats, senders, from, to, past }: Filter, limit: number): Hit[] {
    const needles = needlesFor(terms);
    const chatIds: number[] = [];
    for (let id = 0; id < chats.length && chatIds.length <= FEW_CHATS; id++) if (chats[id]) chatIds.push(id);
    const fewChats = chatIds.length <= FEW_CHATS ? bitsOf(chatIds) : undefined;
    const latest = Math.min(to - 1, past?.at ?? to);
    let earliest = from;
    let block: Indexed;
    const hits: Hit[] = [];
    const wanted = (document: number): boolean => {
      if (!chats[block.chats[document]!]) return false;
      const at = block.oldest + block.ages[document]!;
      return at >= earliest && at <= latest && (!senders || senders.has(block.senders[document]!));
    };
    const found = (document: number): void => {
      const hit = { at: block.oldest + block.ages[document]!, rowId: block.firstRowId + block.offsets[document]! };
      if ((!past || newestFirst(past, hit) < 0) && hits.at(-1)?.rowId !== hit.rowId) hits.push(hit);
    };
    this.byDate ??= [...this.blocks.values()].sort((a, b) => b.newest - a.newest);
    for (block of this.byDate) {
      if (block.newest < earliest) break;
      if (block.oldest > latest || (fewChats && !overlap(fewChats, block.chatBits))) continue;
      const before = hits.length;
      scanBlock(block, needles, wanted, found);
      if (hits.length > before && hits.length >= limit) {
        hits.sort(newestFirst).length = limit;
        earliest = hits[limit - 1]!.at;
      }
    }
    return hits.sort(newestFirst);
  }

  private async update(): Promise<void> {
    const { revision, backfills } = this.store.db;
    const last = this.store.rowAtOrBefore(Number.MAX_SAFE_INTEGER);
    const [moved] = this.anchor.rowId ? this.store.byGuid(this.anchor.guid) : [];
    // iCloud can rebuild the database under new ROWIDs.
    const intact = moved ? moved.rowId === this.anchor.rowId : !this.store.byRowId(this.anchor.rowId).length;
    if (!intact || this.anchor.rowId === 0) {
      this.blocks.clear();
      this.sweep = { revision, startedAt: 0, running: false };
    }
    const recent = [...this.blocks.keys()].sort((a, b) => b - a).slice(0, RECENT_BLOCKS);
    const appended = this.blocks.size > 0 && backfills === this.backfills;
    await this.inSlices(this.blocksFrom(recent, appended ? this.anchor.rowId : 0));
    this.backfills = backfills;
    if (!recent.length) collectWhenQuiet();
    this.anchor = last;
    this.revision = revision;
    this.sweepOlderBlocks();
  }

  /** The given blocks, then each block with a row past `rowId`. ROWIDs can have wide gaps. */
  private *blocksFrom(numbers: number[], rowId: number): Iterable<number> {
    yield* numbers;
    for (let after = rowId; ; ) {
      const next = this.store.db.values<[number | null]>(
        "SELECT min(ROWID) FROM message WHERE ROWID > ?",
        after,
      )[0]?.[0];
      if (!next) return;
      const number = Math.floor(next / ROWS_PER_BLOCK);
      if (!numbers.includes(number)) yield number;
      after = (number + 1) * ROWS_PER_BLOCK - 1;
    }
  }

  /** Older rows change rarely, as when a deleted message is recovered, so they are checked in the background. */
  private sweepOlderBlocks(): void {
    const { revision, startedAt, running } = this.sweep;
    const due = startedAt === 0 || performance.now() - startedAt > SWEEP_EVERY_MS;
    if (running || revision === this.revision || !due) return;
    const sweep = { revision: this.revision, startedAt: performance.now(), running: true };
    this.sweep = sweep;
    Bun.sleep(1)
      .then(() => this.inSlices([...this.blocks.keys()].reverse(), 1))
      .catch(() => {
        sweep.revision = revision;
      })
      .finally(() => {
        sweep.running = false;
      });
  }

  private async inSlices(numbers: Iterable<number>, sliceMs = WORK_SLICE_MS): Promise<void> {
    let sliceStart = performance.now();
    for (const number of numbers) {
      this.refreshBlock(number);
      if (performance.now() - sliceStart < sliceMs) continue;
      await new Promise(setImmediate);
      sliceStart = performance.now();
    }
  }

  private refreshBlock(number: number): void {
    const { db } = this.store;
    const column = (name: string): string => (db.has(`message.${name}`) ? `m.${name}` : "NULL");
    // Changes when a row is edited, joined, moved or given its attachment or preview.
    const weight = `(1 + j.chat_id + ifnull(length(m.attributedBody), 0) * 3 + ifnull(length(m.text), 0) * 5
      + ifnull(length(${column("message_summary_info")}), 0) * 7 + ifnull(length(${column("payload_data")}), 0)
      + ifnull(m.cache_has_attachments, 0) * 11 + ifnull(${column("date_edited")} % 65521, 0) + ifnull(m.date % 65521, 0))`;
    const rows = `FROM message m CROSS JOIN chat_message_join j ON j.message_id = m.ROWID
      WHERE m.ROWID >= ?1 AND m.ROWID < ?1 + ${ROWS_PER_BLOCK}
        AND ifnull(m.associated_message_type, 0) < 1000`;
    const firstRowId = number * ROWS_PER_BLOCK;
    const known = this.blocks.get(number);
    if (known && known.weight === db.values<[number]>(`SELECT total(${weight}) ${rows}`, firstRowId)[0]?.[0]) return;

    // NULL stands for a row whose text is more than its body and the names of its files.
    const body = `CASE WHEN m.is_audio_message OR m.balloon_bundle_id IS NOT NULL OR m.subject IS NOT NULL THEN NULL
      WHEN length(m.attributedBody) THEN CAST(m.attributedBody AS BLOB) ELSE ifnull(CAST(m.text AS TEXT), '') END`;
    const files = `CASE WHEN m.cache_has_attachments THEN (SELECT group_concat(ifnull(a.transfer_name, a.filename), ' ')
      FROM message_attachment_join f JOIN attachment a ON a.ROWID = f.attachment_id WHERE f.message_id = m.ROWID) END`;
    const sender = "CASE WHEN m.is_from_me THEN 0 ELSE ifnull(nullif(m.handle_id, 0), -1) END";
    const found = db.values<IndexRow>(
      `SELECT m.ROWID, ${epochMsSql("m.date")}, j.chat_id, ${sender}, ${weight}, ${body}, ${files} ${rows}`,
      firstRowId,
    );
    this.blocks.set(number, this.build(known ? this.rebuilder : this.builder, firstRowId, found));
    this.byDate = undefined;
  }

  private build(builder: BlockBuilder, firstRowId: number, rows: IndexRow[]): Indexed {
    const { locator } = this;
    builder.reset();
    for (const { 0: rowId, 5: body, 6: files } of rows) {
      if (typeof body === "string") builder.addText(files ? `${body} ${files}` : body);
      else if (!body || !locator.locate(body))
        builder.addText(this.store.byRowId(rowId).slice(0, 1).map(searchableText).join());
      else if (files) builder.addText(`${utf8.decode(body.slice(locator.start, locator.end))} ${files}`);
      else builder.addUtf8(body, locator.start, locator.end);
    }
    let [weight, newest, oldest] = [0, 0, Number.POSITIVE_INFINITY];
    for (const row of rows) {
      weight += row[4];
      newest = Math.max(newest, row[1]);
      oldest = Math.min(oldest, row[1]);
    }
    const { text, starts, filter, pairs, laneSize, columns } = builder.finish(
      rows.map((row) => row[0] - firstRowId),
      rows.map((row) => row[1] - oldest),
      rows.map((row) => row[2]),
      rows.map((row) => row[3]),
    );
    const [offsets, ages, chats, senders] = columns as [Column, Column, Column, Column];
    return {
      text,
      starts,
      filter,
      pairs,
      laneSize,
      weight,
      newest,
      oldest,
      firstRowId,
      chatBits: bitsOf(chats),
      offsets,
      ages,
      chats,
      senders,
    };
  }
}
