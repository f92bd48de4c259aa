import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE } from "../time";
import { type Shelf, Shelves } from "./shelves";
import type { Position } from "./source";
import type { Timeline } from "./timeline";

const [ABSENT, WHOLE, CUT, UNREADABLE] = [0, 1, 2, 3];
const BATCH = 256;
const LOADS_BETWEEN_COLLECTIONS = 16;
const MAX_SMALL_SHELVES = 64;
/** Mail lists a new message before it has downloaded it, so the newest failures are tried again after each change. */
const RECENT_FAILURES = 32;
const RETRY_ALL_MS = 15 * MINUTE;

export interface Loaded {
  shelves: Shelf[];
  /** Ids that are on a shelf only in part. Those on no shelf could not be read. */
  cut: number[];
}

export interface IndexOptions {
  load(batch: Position[]): Promise<Loaded>;
  shelfSize: number;
  budgetBytes: number;
}

/** The messages that a search is about: those from `start` up to `end` on the timeline that are selected. */
export interface Candidates {
  timeline: Timeline;
  selected: Uint8Array;
  start: number;
  end: number;
}

export interface Matches {
  hits: Position[];
  /** The first message that was not looked at, when time or memory ran out before there were enough hits. */
  stoppedAt?: Position;
  unreadable: number;
  cut: number;
}

/**
 * One field of the messages that have been searched, in memory. It fills newest first, as searches need it, and goes
 * on afterwards while it has room. A message's text never changes; where it lies does, and is not kept here.
 */
export class TextIndex {
  private readonly shelves = new Shelves();
  private states = new Uint8Array();
  private loading?: Promise<void>;
  private searches = 0;
  private loads = 0;
  private unfinished?: Candidates;
  private retried = { selected: undefined as Uint8Array | undefined, allAt: performance.now() };

  constructor(private readonly options: IndexOptions) {}

  /** `deadline` is on the clock of `performance.now`. */
  async find(terms: string[], candidates: Candidates, limit: number, deadline: number): Promise<Matches> {
    const { timeline, selected, start, end } = candidates;
    this.prepare(candidates);
    this.searches++;
    try {
      for (let batches = 1; ; batches = Math.min(2 * batches, 32)) {
        const gap = this.nextGap(candidates, start);
        const hits =
          gap > start ? this.shelves.find(terms, selected, timeline.at(start), timeline.at(gap - 1), limit) : [];
        const settled = gap === end || hits.length >= limit;
        this.unfinished = gap < end ? candidates : this.unfinished;
        if (settled || performance.now() >= deadline || !this.makeRoom(candidates, gap)) {
          const flaws = this.flaws(candidates, gap, hits[limit - 1]);
          return { hits, stoppedAt: settled ? undefined : timeline.at(gap), ...flaws };
        }
        await this.loadUntil(candidates, batches, deadline);
      }
    } finally {
      this.searches--;
      // A failure here is met again, and reported, by the next search.
      this.fillMeanwhile().catch(() => {});
    }
  }

  /** Stops filling. */
  abandon(): void {
    this.unfinished = undefined;
  }

  private prepare({ timeline, selected, start, end }: Candidates): void {
    if (this.states.length <= timeline.lastId) {
      const grown = new Uint8Array(timeline.lastId + BATCH);
      grown.set(this.states);
      this.states = grown;
    }
    const retryAll = performance.now() - this.retried.allAt > RETRY_ALL_MS;
    if (selected === this.retried.selected && !retryAll) return;
    this.retried = { selected, allAt: retryAll ? performance.now() : this.retried.allAt };
    const { states } = this;
    for (let place = start, left = retryAll ? end : RECENT_FAILURES; place < end && left > 0; place++) {
      const id = timeline.ids[place]!;
      if (states[id] !== UNREADABLE || selected[id] !== 1) continue;
      states[id] = ABSENT;
      left--;
    }
    // New mail comes a message at a time. Its shelves are dropped now and then, to be read again as full ones.
    const small = this.shelves.all.filter(({ ids }) => ids.length < this.options.shelfSize / 8);
    if (small.length > MAX_SMALL_SHELVES + this.shelves.all.length / 8) this.evict(small);
  }

  private nextGap({ timeline: { ids }, selected, end }: Candidates, from: number): number {
    const { states } = this;
    let place = from;
    while (place < end && (states[ids[place]!] !== ABSENT || selected[ids[place]!] !== 1)) place++;
    return place;
  }

  /** Counts only messages that this page covers, which the caller may see. */
  private flaws({ timeline: { ids }, selected, start }: Candidates, gap: number, lastHit?: Position) {
    const { states } = this;
    const counts = { unreadable: 0, cut: 0 };
    for (let place = start; place < gap && ids[place] !== lastHit?.id; place++) {
      const state = states[ids[place]!];
      if (state !== WHOLE && selected[ids[place]!] === 1) counts[state === CUT ? "cut" : "unreadable"]++;
    }
    return counts;
  }

  private async loadUntil(candidates: Candidates, batches: number, deadline: number): Promise<void> {
    const timer = new AbortController();
    const late = sleep(deadline - performance.now(), undefined, { signal: timer.signal }).catch(() => {});
    try {
      for (let left = batches; left > 0 && performance.now() < deadline; left--) {
        const gap = this.nextGap(candidates, candidates.start);
        if (gap === candidates.end || !this.makeRoom(candidates, gap)) break;
        await Promise.race([this.loading ?? this.loadFrom(candidates, gap), late]);
      }
    } finally {
      timer.abort();
    }
  }

  private async fillMeanwhile(): Promise<void> {
    while (this.loading) await this.loading;
    while (this.unfinished && !this.searches && !this.loading && this.shelves.bytes < this.options.budgetBytes) {
      const gap = this.nextGap(this.unfinished, this.unfinished.start);
      if (gap === this.unfinished.end) this.unfinished = undefined;
      else await this.loadFrom(this.unfinished, gap);
    }
  }

  private loadFrom(candidates: Candidates, gap: number): Promise<void> {
    const batch: Position[] = [];
    for (let at = gap; at < candidates.end && batch.length < BATCH; at = this.nextGap(candidates, at + 1)) {
      batch.push(candidates.timeline.at(at));
    }
    const store = ({ shelves, cut }: Loaded): void => {
      for (const { id } of batch) this.states[id] = UNREADABLE;
      for (const shelf of shelves) {
        this.shelves.add(shelf);
        for (const id of shelf.ids) this.states[id] = WHOLE;
      }
      for (const id of cut) this.states[id] = CUT;
      // The collector lets garbage grow in step with the heap, which the index makes large.
      if (++this.loads % LOADS_BETWEEN_COLLECTIONS === 0) Bun.gc(true);
    };
    this.loading = this.options
      .load(batch)
      .then(store)
      .finally(() => {
        this.loading = undefined;
      });
    return this.loading;
  }

  /** Drops, oldest first, what this search has no use for before it reaches the gap. */
  private makeRoom({ timeline, selected, start }: Candidates, gap: number): boolean {
    let excess = this.shelves.bytes - this.options.budgetBytes;
    if (excess < 0) return true;
    const [newest, oldest] = [timeline.dates[start]!, timeline.dates[gap]!];
    const isNeeded = ({ ids, dates }: Shelf): boolean =>
      ids.some((id, document) => selected[id] === 1 && dates[document]! <= newest && dates[document]! >= oldest);
    const spare = this.shelves.all.toReversed().filter((shelf) => {
      if (excess < 0 || isNeeded(shelf)) return false;
      excess -= shelf.bytes;
      return true;
    });
    this.evict(spare);
    return excess < 0;
  }

  private evict(shelves: Shelves["all"][number][]): void {
    this.shelves.remove(shelves);
    for (const { ids } of shelves) for (const id of ids) this.states[id] = ABSENT;
  }
}
