import { fold } from "./fold";

/** A filter grows with its text, or long documents would set every bit. */
const TEXT_BYTES_PER_FILTER_WORD = 8;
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

export type Column = Uint8Array | Uint16Array | Uint32Array | Float64Array;

function narrowestFor(values: number[]) {
  let largest = 0;
  for (const value of values) largest = Math.max(largest, value < 0 ? Number.POSITIVE_INFINITY : value);
  if (largest < 2 ** 8) return Uint8Array;
  if (largest < 2 ** 16) return Uint16Array;
  return largest < 2 ** 32 ? Uint32Array : Float64Array;
}

const aligned = (bytes: number): number => 8 * Math.ceil(bytes / 8);

export interface Needles {
  /** Longest first, since the longest is usually the rarest. */
  terms: Buffer[];
  hashes: number[];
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

function hashOf(trigram: number): number {
  return Math.imul(trigram & 0xffffff, 0x9e3779b1);
}

/** A hash shifted by this is a place in the filter, whose length is a power of two. */
function shiftFor(filter: Int32Array): number {
  return Math.clz32(filter.length) + 1;
}

export function needlesFor(foldedTerms: string[]): Needles {
  const terms = foldedTerms.map((term) => Buffer.from(term)).sort((a, b) => b.length - a.length);
  const hashes = new Set<number>();
  for (const term of terms) {
    for (let end = 2; end < term.length; end++) hashes.add(hashOf(term.readUIntBE(end - 2, 3)));
  }
  return { terms, hashes: [...hashes], pairs: terms.filter(({ length }) => length < 3).map(pairTest) };
}

/** Collects documents into blocks, reusing one scratch buffer. */
export class BlockBuilder {
  private scratch = Buffer.allocUnsafe(1 << 16);
  private length = 0;
  private starts: number[] = [];
  private slab = new Uint8Array();

  constructor(
    /** A larger filter makes rare words quicker to find, for up to half as much memory as the text. */
    private readonly maxFilterWords = 1024,
    /** Blocks that share a slab waste no memory to rounding, but are freed only all together. */
    private readonly slabBytes = 0,
  ) {}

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
    const sizes = numbers.map(({ length }, i) => aligned(length * types[i]!.BYTES_PER_ELEMENT));
    const filterWords = Math.min(
      this.maxFilterWords,
      2 ** (31 - Math.clz32(2 + this.length / TEXT_BYTES_PER_FILTER_WORD)),
    );
    const filterBytes = 4 * (filterWords + PAIR_WORDS);
    // One allocation, so that no short-lived garbage is left stranded between its parts.
    const { buffer: memory, byteOffset } = this.allocate(
      sizes.reduce((sum, size) => sum + size, filterBytes + this.length),
    );
    const filter = new Int32Array(memory, byteOffset, filterWords);
    const pairs = new Int32Array(memory, byteOffset + filter.byteLength, PAIR_WORDS);
    let used = byteOffset + filterBytes;
    const [starts, ...packed] = numbers.map((values, i) => {
      const column = new types[i]!(memory, used, values.length);
      column.set(values);
      used += sizes[i]!;
      return column;
    }) as [Column, ...Column[]];
    const text = Buffer.from(memory, used, this.length);
    this.scratch.copy(text, 0, 0, this.length);
    const laneSize = Math.max(1, Math.ceil(count / LANES));
    const shift = shiftFor(filter);
    for (let first = 0, lane = 1; first < count; first += laneSize, lane <<= 1) {
      const end = starts[Math.min(first + laneSize, count)]!;
      for (let at = starts[first]!, trigram = 0, pair = 0; at < end; at++) {
        trigram = (trigram << 8) | text[at]!;
        filter[hashOf(trigram) >>> shift]! |= lane;
        pair = ((pair << 6) | CLASSES[text[at]!]!) & 0xfff;
        pairs[pair >> 5]! |= 1 << pair;
      }
    }
    return { text, starts, filter, pairs, laneSize, columns: packed };
  }

  private allocate(bytes: number): Uint8Array<ArrayBuffer> {
    if (this.slab.length < bytes) this.slab = new Uint8Array(Math.max(bytes, this.slabBytes));
    const { slab } = this;
    this.slab = slab.subarray(aligned(bytes));
    return slab;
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
  const { hashes } = needles;
  const shift = shiftFor(filter);
  for (let i = 0; i < hashes.length && lanes !== 0; i++) lanes &= filter[hashes[i]! >>> shift]!;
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
