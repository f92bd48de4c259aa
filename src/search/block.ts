import { fold } from "./fold";

const FILTER_BITS = 10;
const LANES = 32;
const PAIR_WORDS = (64 * 64) / 32;
const SPACE = 0x20;
const END_OF_TEXT = 0x0a;
const utf8 = new TextDecoder();

/**
 * The folded text of a few hundred documents in one buffer. The documents are split into 32 lanes, and each filter
 * word says which lanes hold a trigram with that hash, so a few reads rule out most of the block.
 */
export interface Block {
  text: Buffer;
  /** Where each document starts in `text`, and where the last ends. */
  starts: Column;
  filter: Int32Array;
  /** A bit for each pair of adjacent bytes, by class, for terms too short to have a trigram. */
  pairs: Int32Array;
  laneSize: number;
}

export type Column = Uint16Array | Uint32Array | Float64Array;

function narrowestFor(values: number[]) {
  let largest = 0;
  for (const value of values) largest = Math.max(largest, value < 0 ? Number.POSITIVE_INFINITY : value);
  if (largest < 2 ** 16) return Uint16Array;
  return largest < 2 ** 32 ? Uint32Array : Float64Array;
}

export interface Needles {
  /** Longest first, since the longest is usually the rarest. */
  terms: Buffer[];
  slots: number[];
  /** For each short term, a word of `pairs` and the word after it, and the bits of which one must be set. */
  pairs: [word: number, low: number, high: number][];
}

/** Letters, digits and the space each have a class of their own; all other bytes share the remaining 27. */
const CLASSES = Uint8Array.from({ length: 256 }, (_, byte) => {
  const own = "abcdefghijklmnopqrstuvwxyz0123456789 ".indexOf(String.fromCharCode(byte));
  return own >= 0 ? own : byte < 0x80 ? 37 + (byte % 21) : 58 + (byte % 6);
});

function pairTest(term: Buffer): Needles["pairs"][number] {
  const word = 2 * CLASSES[term[0]!]!;
  if (term.length === 1) return [word, -1, -1];
  const second = CLASSES[term[1]!]!;
  return second < 32 ? [word, 1 << second, 0] : [word, 0, 1 << second];
}

function slotOf(trigram: number): number {
  return Math.imul(trigram & 0xffffff, 0x9e3779b1) >>> (32 - FILTER_BITS);
}

export function needlesFor(foldedTerms: string[]): Needles {
  const terms = foldedTerms.map((term) => Buffer.from(term)).sort((a, b) => b.length - a.length);
  const slots = new Set<number>();
  for (const term of terms) {
    for (let end = 2; end < term.length; end++) slots.add(slotOf(term.readUIntBE(end - 2, 3)));
  }
  return { terms, slots: [...slots], pairs: terms.filter(({ length }) => length < 3).map(pairTest) };
}

/** Collects documents into blocks, reusing one scratch buffer. */
export class BlockBuilder {
  private scratch = Buffer.allocUnsafe(1 << 16);
  private length = 0;
  private starts: number[] = [];

  reset(): void {
    this.length = 0;
    this.starts = [];
  }

  addText(text: string): void {
    const folded = fold(text);
    this.begin(folded.length * 3);
    this.end(this.length + this.scratch.write(folded, this.length));
  }

  /** Plain ASCII, which most text is, is folded as it is copied and never becomes a string. */
  addUtf8(bytes: Uint8Array, start: number, end: number): void {
    this.begin(end - start);
    const { scratch } = this;
    let to = this.length;
    let previous = 0;
    for (let from = start; from < end; from++) {
      const byte = bytes[from]!;
      if (byte > 0x7e || byte < SPACE || (byte === SPACE && previous === SPACE)) {
        this.starts.pop();
        this.addText(utf8.decode(bytes.slice(start, end)));
        return;
      }
      scratch[to++] = byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte;
      previous = byte;
    }
    this.end(to);
  }

  /** `columns` are the caller's own whole numbers for each document, which are packed with the rest. */
  finish(...columns: number[][]): Block & { columns: Column[] } {
    const count = this.starts.length;
    this.starts.push(this.length);
    const numbers = [this.starts, ...columns];
    const types = numbers.map(narrowestFor);
    const sizes = numbers.map(({ length }, i) => 8 * Math.ceil((length * types[i]!.BYTES_PER_ELEMENT) / 8));
    let used = 4 * ((1 << FILTER_BITS) + PAIR_WORDS);
    // One allocation, so that no short-lived garbage is left stranded between its parts.
    const memory = new ArrayBuffer(sizes.reduce((sum, size) => sum + size, used + this.length));
    const filter = new Int32Array(memory, 0, 1 << FILTER_BITS);
    const pairs = new Int32Array(memory, filter.byteLength, PAIR_WORDS);
    const [starts, ...packed] = numbers.map((values, i) => {
      const column = new types[i]!(memory, used, values.length);
      column.set(values);
      used += sizes[i]!;
      return column;
    }) as [Column, ...Column[]];
    const text = Buffer.from(memory, used);
    this.scratch.copy(text, 0, 0, this.length);
    const laneSize = Math.max(1, Math.ceil(count / LANES));
    for (let first = 0, lane = 1; first < count; first += laneSize, lane <<= 1) {
      const end = starts[Math.min(first + laneSize, count)]!;
      for (let at = starts[first]!, trigram = 0, pair = 0; at < end; at++) {
        trigram = (trigram << 8) | text[at]!;
        filter[slotOf(trigram)]! |= lane;
        pair = ((pair << 6) | CLASSES[text[at]!]!) & 0xfff;
        pairs[pair >> 5]! |= 1 << pair;
      }
    }
    return { text, starts, filter, pairs, laneSize, columns: packed };
  }

  private begin(room: number): void {
    if (this.length + room >= this.scratch.length) {
      this.scratch = Buffer.concat([this.scratch.subarray(0, this.length)], 2 * (this.length + room));
    }
    this.starts.push(this.length);
  }

  private end(at: number): void {
    // Folded text holds no line feed, so no match can span two documents.
    this.scratch[at] = END_OF_TEXT;
    this.length = at + 1;
  }
}

/** Calls `found` with each wanted document that holds every term. */
export function scanBlock(
  block: Block,
  needles: Needles,
  wanted: (document: number) => boolean,
  found: (document: number) => void,
): void {
  const { starts, filter, pairs, laneSize } = block;
  for (const [word, low, high] of needles.pairs) if (!(pairs[word]! & low) && !(pairs[word + 1]! & high)) return;
  let lanes = -1;
  for (let i = 0; i < needles.slots.length && lanes !== 0; i++) lanes &= filter[needles.slots[i]!]!;
  const count = starts.length - 1;
  let runStart = -1;
  let runEnd = -1;
  for (; lanes !== 0; lanes &= lanes - 1) {
    const first = (31 - Math.clz32(lanes & -lanes)) * laneSize;
    const last = Math.min(first + laneSize, count);
    for (let document = first; document < last; document++) {
      if (!wanted(document)) continue;
      if (document !== runEnd) {
        scanRun(block, needles.terms, runStart, runEnd, found);
        runStart = document;
      }
      runEnd = document + 1;
    }
  }
  scanRun(block, needles.terms, runStart, runEnd, found);
}

function scanRun(block: Block, terms: Buffer[], first: number, end: number, found: (document: number) => void): void {
  const { starts } = block;
  for (let document = first; document < end; document++) {
    const at = indexWithin(block.text, terms[0]!, starts[document]!, starts[end]!);
    if (at < 0) return;
    while (starts[document + 1]! <= at) document++;
    let term = 1;
    while (
      term < terms.length &&
      indexWithin(block.text, terms[term]!, starts[document]!, starts[document + 1]!) >= 0
    ) {
      term++;
    }
    if (term === terms.length) found(document);
  }
}

function indexWithin(text: Buffer, term: Buffer, start: number, end: number): number {
  // The type declarations lack the `end` parameter that the runtime has.
  return (text.indexOf as (term: Buffer, start: number, end: number) => number)(term, start, end);
}
