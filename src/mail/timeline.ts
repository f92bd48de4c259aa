import { setImmediate as otherWork } from "node:timers/promises";
import type { EnvelopeIndex } from "./envelope-index";
import { newestFirst, type Position, type Span } from "./source";

const ROWS_AT_A_TIME = 4096;
const WITNESSES = 16;
/** Places left free before the newest, so that new mail is added without a copy of the rest. */
const HEADROOM = 1024;

/** Every message that Mail has had, newest first. It is never changed, so a search can hold it across a wait. */
export class Timeline {
  /** A sample of what the ids meant. */
  private witnesses = new Map<number, string>();

  constructor(
    readonly ids = new Uint32Array(),
    readonly dates = new Float64Array(),
    readonly lastId = 0,
  ) {}

  /** False once Mail has rebuilt its index, which gives the ids to other messages. */
  describes(index: EnvelopeIndex): boolean {
    const present = [...this.witnesses].flatMap(([id, was]) => {
      const now = index.fingerprint(id);
      return now === undefined ? [] : [now === was];
    });
    return present.length > 0 && present.every(Boolean);
  }

  /** With the messages that have come since. Other calls are served meanwhile. */
  async extended(index: EnvelopeIndex): Promise<Timeline> {
    let timeline: Timeline = this;
    for (;;) {
      const added = index.positionsAfter(timeline.lastId, ROWS_AT_A_TIME);
      if (added.length > 0) timeline = timeline.mergedWith(added);
      if (added.length < ROWS_AT_A_TIME) break;
      await otherWork();
    }
    const { ids, lastId } = timeline;
    const sample = Array.from({ length: WITNESSES }, (_, n) => ids[Math.floor((n * ids.length) / WITNESSES)] ?? 0);
    timeline.witnesses = new Map();
    for (const id of [...sample, lastId]) {
      const fingerprint = index.fingerprint(id);
      if (fingerprint) timeline.witnesses.set(id, fingerprint);
    }
    return timeline;
  }

  at(place: number): Position {
    return { id: this.ids[place]!, at: this.dates[place]! };
  }

  /** The places that a span covers; `end` is not included. */
  range({ from, to, past }: Span): { start: number; end: number } {
    const start = Math.max(this.placeAfter({ at: to, id: 0 }), past ? this.placeAfter(past) : 0);
    return { start, end: Math.max(start, this.placeAfter({ at: from, id: 0 })) };
  }

  placeAfter(position: Position): number {
    let [low, high] = [0, this.ids.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (newestFirst(this.at(middle), position) > 0) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  private mergedWith(added: Position[]): Timeline {
    const lastId = added.at(-1)!.id;
    const length = this.ids.length + added.length;
    added.sort(newestFirst);
    const room = this.ids.byteOffset / this.ids.BYTES_PER_ELEMENT - added.length;
    const inPlace = room >= 0 && this.placeAfter(added.at(-1)!) === 0;
    const merged = inPlace
      ? new Timeline(new Uint32Array(this.ids.buffer, 4 * room), new Float64Array(this.dates.buffer, 8 * room), lastId)
      : new Timeline(
          new Uint32Array(HEADROOM + length).subarray(HEADROOM),
          new Float64Array(HEADROOM + length).subarray(HEADROOM),
          lastId,
        );
    let copied = 0;
    const copyUpTo = (place: number, shift: number): void => {
      if (place === copied) return;
      merged.ids.set(this.ids.subarray(copied, place), copied + shift);
      merged.dates.set(this.dates.subarray(copied, place), copied + shift);
      copied = place;
    };
    added.forEach((position, shift) => {
      copyUpTo(this.placeAfter(position), shift);
      merged.ids[copied + shift] = position.id;
      merged.dates[copied + shift] = position.at;
    });
    if (!inPlace) copyUpTo(this.ids.length, added.length);
    return merged;
  }
}
