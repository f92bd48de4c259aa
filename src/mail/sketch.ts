/**
 * A bit for each run of four bytes within a word, by hash. A sketch is a fifth of the size of its text, and can only
 * say that a message does not match.
 */
import type { Block, Column } from "../search/block";

const BITS_PER_BYTE = 1.5;
const SPACE = 0x20;

/** Of some messages. Its parts share one buffer, and none is the text's, so that it can outlive the text. */
export interface Sketch {
  ids: Uint32Array;
  dates: Float64Array;
  /** Where each message's bits start, and where the last one's end. */
  starts: Uint32Array;
  bits: Uint8Array;
}

/** A hash is from 0 up to 1. */
function forEachHash(text: Uint8Array, start: number, end: number, use: (hash: number) => void): void {
  for (let at = start, run = 0, length = 0; at < end; at++) {
    run = (run << 8) | text[at]!;
    length = text[at]! > SPACE ? length + 1 : 0;
    if (length >= 4) use((Math.imul(run ^ (run >>> 15), 0x9e3779b1) >>> 8) * 2 ** -24);
  }
}

export function sketchOf({ text, starts: offsets }: Block, ids: Column, dates: Column): Sketch {
  const count = ids.length;
  const memory = new ArrayBuffer(16 * count + 4 + Math.ceil((offsets[count]! * BITS_PER_BYTE) / 8));
  const starts = new Uint32Array(memory, 12 * count, count + 1);
  const bits = new Uint8Array(memory, 16 * count + 4);
  const sketch = {
    dates: new Float64Array(memory, 0, count),
    ids: new Uint32Array(memory, 8 * count, count),
    starts,
    bits,
  };
  sketch.dates.set(dates);
  sketch.ids.set(ids);
  starts.set(Array.from(offsets, (offset) => offset * BITS_PER_BYTE));
  for (let document = 0; document < count; document++) {
    const first = starts[document]!;
    const size = starts[document + 1]! - first;
    forEachHash(text, offsets[document]!, offsets[document + 1]!, (hash) => {
      const bit = (first + hash * size) | 0;
      bits[bit >> 3]! |= 1 << (bit & 7);
    });
  }
  return sketch;
}

export function hashesOf(terms: string[]): number[] {
  const words = Buffer.from(terms.join(" "));
  const hashes: number[] = [];
  forEachHash(words, 0, words.length, (hash) => hashes.push(hash));
  return hashes;
}

export function mayHold({ starts, bits }: Sketch, document: number, hashes: number[]): boolean {
  const first = starts[document]!;
  const size = starts[document + 1]! - first;
  for (let n = 0; n < hashes.length; n++) {
    const bit = (first + hashes[n]! * size) | 0;
    if (!(bits[bit >> 3]! & (1 << (bit & 7)))) return false;
  }
  return true;
}
