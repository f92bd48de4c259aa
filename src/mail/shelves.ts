import { type Block, type BlockBuilder, type Column, needlesFor, scanBlock } from "../search/block";
import { newestFirst, type Position } from "./source";

/** The folded text of some messages, in the order of `ids`. */
export interface Shelf {
  block: Block;
  ids: Column;
  dates: Column;
}

/** `messages` are those whose texts the builder has been given. The shelf's parts share one buffer. */
export function finishShelf(builder: BlockBuilder, messages: Position[]): Shelf {
  const block = builder.finish(
    messages.map(({ id }) => id),
    messages.map(({ at }) => at),
  );
  builder.reset();
  return { block, ids: block.columns[0]!, dates: block.columns[1]! };
}

interface Stored extends Shelf {
  newest: number;
  oldest: number;
  bytes: number;
}

/** The text that is in memory. */
export class Shelves {
  private shelves: Stored[] = [];
  private sorted = true;
  bytes = 0;

  /** Its messages are newest first. */
  add(shelf: Shelf): void {
    const { block, dates } = shelf;
    const bytes = block.text.buffer.byteLength;
    this.shelves.push({ ...shelf, newest: dates[0]!, oldest: dates.at(-1)!, bytes });
    this.bytes += bytes;
    this.sorted = false;
  }

  /** Newest first. */
  get all(): readonly Stored[] {
    if (!this.sorted) this.shelves.sort((a, b) => b.newest - a.newest);
    this.sorted = true;
    return this.shelves;
  }

  remove(unwanted: Stored[]): void {
    const gone = new Set(unwanted);
    this.shelves = this.shelves.filter((shelf) => !gone.has(shelf));
    for (const { bytes } of gone) this.bytes -= bytes;
  }

  /** The first `limit` selected messages from `first` to `last`, both included, that hold every term. */
  find(terms: string[], selected: Uint8Array, first: Position, last: Position, limit: number): Position[] {
    const needles = needlesFor(terms);
    const hits: Position[] = [];
    let earliest = last.at;
    let shelf: Stored;
    const wanted = (document: number): boolean => {
      const at = shelf.dates[document]!;
      return selected[shelf.ids[document]!] === 1 && at >= earliest && at <= first.at;
    };
    const found = (document: number): void => {
      const hit = { id: shelf.ids[document]!, at: shelf.dates[document]! };
      if (newestFirst(first, hit) <= 0 && newestFirst(hit, last) <= 0) hits.push(hit);
    };
    for (shelf of this.all) {
      if (shelf.newest < earliest) break;
      if (shelf.oldest > first.at) continue;
      const before = hits.length;
      scanBlock(shelf.block, needles, wanted, found);
      if (hits.length > before && hits.length >= limit) {
        hits.sort(newestFirst).length = limit;
        earliest = hits[limit - 1]!.at;
      }
    }
    return hits.sort(newestFirst);
  }
}
