import { fold } from "./fold";

const FILTER_BITS = 10;
const LANES = 32;
const SPACE = 0x20;
const END_OF_TEXT = 0x0a;

/**
 * The folded text of a few hundred documents in one buffer. The documents are split into 32 lanes, and each filter
 * word says which lanes hold a trigram with that hash, so a few reads rule out most of the block.
 */
export interface Block {
  text: Buffer;
  /** Where each document starts in `text`, and where the last ends. */
  starts: Uint32Array;
  filter: Int32Array;
  laneSize: number;
}

export interface Needles {
  /** Longest first, since the longest is usually the rarest. */
  terms: Buffer[];
  slots: number[];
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
  return { terms, slots: [...slots] };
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
        this.addText(Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start).toString());
        return;
      }
      scratch[to++] = byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte;
      previous = byte;
    }
    this.end(to);
  }

  finish(): Block {
    const count = this.starts.length;
    const starts = Uint32Array.from([...this.starts, this.length]);
    const text = Buffer.allocUnsafeSlow(this.length);
    this.scratch.copy(text, 0, 0, this.length);
    const laneSize = Math.max(1, Math.ceil(count / LANES));
    const filter = new Int32Array(1 << FILTER_BITS);
    for (let first = 0, lane = 1; first < count; first += laneSize, lane <<= 1) {
      const end = starts[Math.min(first + laneSize, count)]!;
      for (let at = starts[first]!, trigram = 0; at < end; at++) {
        trigram = (trigram << 8) | text[at]!;
        filter[slotOf(trigram)]! |= lane;
      }
    }
    return { text, starts, filter, laneSize };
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
  const { starts, filter, laneSize } = block;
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
