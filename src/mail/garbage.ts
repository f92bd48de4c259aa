/** The collector lets garbage grow in step with the heap, which the index makes large, so searching says what it leaves. */

const BYTES_BETWEEN_COLLECTIONS = 8e6;
export const GARBAGE_OF_A_MESSAGE = 2000;
export const GARBAGE_OF_A_SEARCH = 60_000;

let uncollected = 0;

export function leaveGarbage(bytes: number): void {
  uncollected += bytes;
  if (uncollected < BYTES_BETWEEN_COLLECTIONS) return;
  uncollected = 0;
  // After the answer has gone.
  setTimeout(() => Bun.gc(true));
}
