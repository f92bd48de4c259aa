/**
 * What stands in for text that there is no room for: a bit for each run of four bytes within a word, by hash. It is a
 * fifth of the size, and can only say that a message does not match.
 */
import type { Scanner, Shelf, Shelved } from "./shelves";

const BITS_PER_BYTE = 1.5;
const SPACE = 0x20;

export interface Sketch extends Shelved {
  /** Where each message's bits start, and where the last one's end. */
  starts: Uint32Array;
  bits: Uint8Array;
}

function forEachHash(text: Uint8Array, start: number, end: number, use: (hash: number) => void): void {
  for (let at = start, run = 0, length = 0; at < end; at++) {
    run = (run << 8) | text[at]!;
    length = text[at]! > SPACE ? length + 1 : 0;
    if (length >= 4) use((Math.imul(run ^ (run >>> 15), 0x9e3779b1) >>> 0) / 2 ** 32);
  }
}

function bitOf(starts: Uint32Array, document: number, hash: number): number {
  return starts[document]! + Math.floor(hash * (starts[document + 1]! - starts[document]!));
}

export function sketchOf(shelf: Shelf): Sketch {
  const { text, starts: offsets } = shelf.block;
  const count = shelf.ids.length;
  const memory = new ArrayBuffer(16 * count + 4 + Math.ceil((offsets[count]! * BITS_PER_BYTE) / 8) + 1);
  const dates = new Float64Array(memory, 0, count);
  const ids = new Uint32Array(memory, 8 * count, count);
  const starts = new Uint32Array(memory, 12 * count, count + 1);
  const bits = new Uint8Array(memory, 16 * count + 4);
  dates.set(shelf.dates);
  ids.set(shelf.ids);
  starts.set(Array.from(offsets, (offset) => offset * BITS_PER_BYTE));
  for (let document = 0; document < count; document++) {
    forEachHash(text, offsets[document]!, offsets[document + 1]!, (hash) => {
      const bit = bitOf(starts, document, hash);
      bits[bit >> 3]! |= 1 << (bit & 7);
    });
  }
  return { ids, dates, starts, bits };
}

/** Gives the wanted messages of a sketch that may hold every term. */
export function sketchScanner(terms: string[]): Scanner<Sketch> {
  const words = Buffer.from(terms.join(" "));
  const hashes: number[] = [];
  forEachHash(words, 0, words.length, (hash) => hashes.push(hash));
  return ({ ids, starts, bits }, wanted, found) => {
    for (let document = 0; document < ids.length; document++) {
      let passed = 0;
      for (; passed < hashes.length; passed++) {
        const bit = bitOf(starts, document, hashes[passed]!);
        if (!(bits[bit >> 3]! & (1 << (bit & 7)))) break;
      }
      if (passed === hashes.length && wanted(document)) found(document);
    }
  };
}
