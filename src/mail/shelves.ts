import { type Block, type BlockBuilder, type Column, needlesFor, scanBlock } from "../search/block";
import type { Selection } from "./selection";
import { hashesOf, mayHold, type Sketch } from "./sketch";
import { newestFirst, type Position } from "./source";

/** Some messages, newest first. */
export interface Shelved {
  ids: Column;
  dates: Column;
  /** Bodies have one. It spares most of a scan while the text is held, and most reading after that. */
  sketch?: Sketch;
}

/** Their folded text, in one buffer with `ids` and `dates`. */
export interface Shelf extends Shelved {
  block: Block;
}

/** Calls `found` with the place on the shelf of each wanted message that matches. */
type Scanner<Kind> = (shelf: Kind, wanted: (document: number) => boolean, found: (document: number) => void) => void;

/** The selected messages from `first` to `last`, both included. */
export interface Stretch {
  selection: Selection;
  first: Position;
  last: Position;
}

/** `messages` are those whose texts the builder has been given. */
export function finishShelf(builder: BlockBuilder, messages: Position[]): Shelf {
  const block = builder.finish(
    messages.map(({ id }) => id),
    messages.map(({ at }) => at),
  );
  builder.reset();
  return { block, ids: block.columns[0]!, dates: block.columns[1]! };
}

export function textScanner(terms: string[]): Scanner<Shelf> {
  const needles = needlesFor(terms);
  const hashes = hashesOf(terms);
  return ({ block, sketch }, wanted, found) =>
    scanBlock(block, needles, sketch ? (one) => mayHold(sketch, one, hashes) && wanted(one) : wanted, found);
}

/** Its matches are only messages that may match. */
export function sketchScanner(terms: string[]): Scanner<Sketch> {
  const hashes = hashesOf(terms);
  return (sketch, wanted, found) => {
    for (let one = 0; one < sketch.ids.length; one++) if (mayHold(sketch, one, hashes) && wanted(one)) found(one);
  };
}

export function bytesOf({ ids, sketch }: Shelved): number {
  return ids.buffer.byteLength + (sketch ? bytesOf(sketch) : 0);
}

/** Shelves in the order of their newest messages. Their dates can overlap. */
export class Shelves<Kind extends Shelved> {
  private entries: { shelf: Kind; newest: number; oldest: number }[] = [];
  bytes = 0;

  constructor(shelves: Kind[] = []) {
    for (const shelf of shelves) this.add(shelf);
  }

  get all(): Kind[] {
    return this.entries.map(({ shelf }) => shelf);
  }

  add(shelf: Kind): void {
    const [newest, oldest] = [shelf.dates[0]!, shelf.dates.at(-1)!];
    const place = this.entries.findLastIndex((entry) => entry.newest >= newest) + 1;
    this.entries.splice(place, 0, { shelf, newest, oldest });
    this.bytes += bytesOf(shelf);
  }

  takeOldest(): Kind {
    const { shelf } = this.entries.pop()!;
    this.bytes -= bytesOf(shelf);
    return shelf;
  }

  /** The first `limit` matches. */
  find(scan: Scanner<Kind>, { selection, first, last }: Stretch, limit: number): Position[] {
    const hits: Position[] = [];
    let earliest = last.at;
    let shelf: Kind;
    const wanted = (document: number): boolean => {
      const at = shelf.dates[document]!;
      return at >= earliest && at <= first.at && selection.mayHave(shelf.ids[document]!);
    };
    const found = (document: number): void => {
      const hit = { id: shelf.ids[document]!, at: shelf.dates[document]! };
      if (hit.at < earliest || newestFirst(first, hit) > 0 || newestFirst(hit, last) > 0) return;
      if (!selection.has(hit.id) || hits.push(hit) < limit) return;
      hits.sort(newestFirst).length = limit;
      earliest = hits[limit - 1]!.at;
    };
    for (const entry of this.entries) {
      if (entry.newest < earliest) break;
      shelf = entry.shelf;
      if (entry.oldest <= first.at) scan(shelf, wanted, found);
    }
    return hits.sort(newestFirst);
  }
}
