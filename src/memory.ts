/** The runtime lets garbage grow with the heap, which an index makes large, and an idle process keeps what it has. */
import { edenGC } from "bun:jsc";
import { SECOND } from "./time";

const CALLS_PER_SWEEP = 16;
const BYTES_BETWEEN_COLLECTIONS = 8e6;
let calls = 0;
let uncollected = 0;
let whenQuiet: Timer | undefined;

/** Frees all garbage once a second has passed with no call. It takes some milliseconds. */
export function collectWhenQuiet(): void {
  whenQuiet ??= setTimeout(() => {
    whenQuiet = undefined;
    Bun.gc(true);
  }, SECOND).unref();
}

export function tidyAfterCall(): void {
  whenQuiet?.refresh();
  if (++calls % CALLS_PER_SWEEP !== 0) return;
  setImmediate(edenGC);
  collectWhenQuiet();
}

/** For long work, which would not be quiet for many seconds. */
export function leaveGarbage(bytes: number): void {
  uncollected += bytes;
  if (uncollected < BYTES_BETWEEN_COLLECTIONS) return;
  uncollected = 0;
  // After any answer has gone.
  setTimeout(() => Bun.gc(true));
}

/** For a process that only forwards: compiling its code would cost 10 MB, to save a tenth of a millisecond a call. */
export function stayInterpreted(): void {
  Bun.unsafe.setJITPolicy(1e6);
}
