import { setImmediate as otherWork, setTimeout as sleep } from "node:timers/promises";
import { leaveGarbage } from "../memory";
import { endsWithin, MINUTE } from "../time";
import type { Criteria, Selection } from "./selection";
import { bytesOf, Shelves, type Stretch, sketchScanner, textScanner } from "./shelves";
import { newestFirst, type Position } from "./source";
import { CUT, HELD, type Loaded, TextStore, UNREADABLE } from "./text-store";
import type { Timeline } from "./timeline";

const BATCH = 256;
const SUSPECTS_AT_A_TIME = 32;
const WIDEST_STEP = 32_768;
const GARBAGE_OF_A_MESSAGE = 2000;
const FILL_WAITS_MS = 20;
/** Mail lists a new message before it has downloaded it, so the newest failures are tried again after each commit. */
const RECENT_FAILURES = 32;
const RETRY_ALL_MS = 15 * MINUTE;

/** The messages that a search is about: those from `start` up to `end` on the timeline that are selected. */
export interface Candidates {
  timeline: Timeline;
  selection: Selection;
  start: number;
  end: number;
}

export interface Matches {
  hits: Position[];
  /** The first message that was not looked at, when time ran out before there were enough hits. */
  stoppedAt?: Position;
  unreadable: number;
  cut: number;
}

/** What memory says of the next candidates, and which of them must be read to know the rest. */
interface Step {
  stretch: Stretch;
  hits: Position[];
  /** Not held at all. */
  absent: Position[];
  /** Held as sketches that do not rule them out. */
  suspects: Position[];
}

/**
 * Searches one field, newest first and a step at a time. What memory cannot answer is read, so the budget decides how
 * fast a search is and never what it finds. A message's text never changes; where it lies does, and is not kept here.
 */
export class TextIndex {
  private readonly store: TextStore;
  /** Settles when the batch that is being added has been. There is one at a time, so that none is added twice. */
  private adding?: Promise<unknown>;
  private filling = Promise.resolve();
  private searches = 0;
  private abandoned = false;
  private retriedAllAt = performance.now();
  private retriedFor?: Criteria;

  constructor(
    private readonly shelve: (batch: Position[]) => Promise<Loaded>,
    shelfSize: number,
    budgetBytes: number,
  ) {
    this.store = new TextStore(shelfSize, budgetBytes);
  }

  /** `deadline` is on the clock of `performance.now`. */
  async find(terms: string[], candidates: Candidates, limit: number, deadline: number): Promise<Matches> {
    const { timeline, start, end } = candidates;
    this.store.reserve(timeline.lastId);
    this.forgetFailures(candidates);
    const hits: Position[] = [];
    let place = start;
    this.searches++;
    try {
      for (let width = BATCH; place < end && hits.length < limit; width = Math.min(4 * width, WIDEST_STEP)) {
        const ahead = { ...candidates, start: place, end: Math.min(end, place + width) };
        const step = this.plan(terms, ahead, limit - hits.length);
        if (step.absent.length > 0 && this.adding) {
          if (await by(deadline, this.adding)) continue;
          break;
        }
        if (step.absent.length + step.suspects.length > 0) {
          const reading = this.read(terms, step, limit);
          // What is read past the budget is not kept, so leaving the first step unfinished would repeat it for ever.
          const mustFinish = this.store.sketches.bytes > 0 && firstSelected(candidates) >= place;
          if (!mustFinish && !(await by(deadline, reading))) break;
          step.hits.push(...(await reading));
        } else if (width === WIDEST_STEP) await otherWork();
        hits.push(...step.hits.sort(newestFirst).slice(0, limit - hits.length));
        place = timeline.placeAfter(hits[limit - 1] ?? step.stretch.last);
        if (performance.now() >= deadline && firstSelected(candidates) < place) break;
      }
    } finally {
      this.searches--;
    }
    const next = hits.length < limit ? firstSelected({ ...candidates, start: place }) : end;
    return {
      hits,
      stoppedAt: next < end ? timeline.at(next) : undefined,
      ...this.flaws({ ...candidates, end: place }),
    };
  }

  /** Reads the selected messages ahead of need, between searches, for as long as there is room. */
  fill(timeline: Timeline, selection: Pick<Selection, "has">): void {
    const work = async (): Promise<void> => {
      const end = timeline.ids.length;
      this.store.reserve(timeline.lastId);
      for (let start = 0; start < end; ) {
        while (this.searches > 0 || this.adding) await sleep(FILL_WAITS_MS);
        if (this.abandoned || this.store.full) return;
        const batch = this.absent(timeline, selection, start, end);
        if (batch.length === 0) return;
        await this.add(batch);
        start = timeline.placeAfter(batch.at(-1)!);
      }
    };
    // A failure here is met again, and reported, by the search that needs those messages.
    this.filling = this.filling.then(work).catch(() => {});
  }

  /** Stops filling. */
  abandon(): void {
    this.abandoned = true;
  }

  /** Each kind of work can end the step early, at the last message that it has room for. */
  private plan(terms: string[], { timeline, selection, start, end }: Candidates, limit: number): Step {
    const stretch = { selection, first: timeline.at(start), last: timeline.at(end - 1) };
    const suspects = this.store.sketches.find(sketchScanner(terms), stretch, SUSPECTS_AT_A_TIME);
    stretch.last = suspects[SUSPECTS_AT_A_TIME - 1] ?? stretch.last;
    const absent = this.absent(timeline, selection, start, timeline.placeAfter(stretch.last));
    stretch.last = absent[BATCH - 1] ?? stretch.last;
    const hits = this.store.texts.find(textScanner(terms), stretch, limit);
    stretch.last = hits[limit - 1] ?? stretch.last;
    const inStretch = (message: Position): boolean => newestFirst(message, stretch.last) <= 0;
    return { stretch, hits, absent: absent.filter(inStretch), suspects: suspects.filter(inStretch) };
  }

  private async read(terms: string[], { stretch, absent, suspects }: Step, limit: number): Promise<Position[]> {
    const loads = await Promise.all([...(absent.length ? [this.add(absent)] : []), this.load(suspects)]);
    return new Shelves(loads.flatMap(({ shelves }) => shelves)).find(textScanner(terms), stretch, limit);
  }

  private async load(batch: Position[]): Promise<Loaded> {
    const loaded = batch.length > 0 ? await this.shelve(batch) : { shelves: [], cut: [] };
    this.store.note(batch, loaded);
    leaveGarbage(loaded.shelves.reduce((sum, shelf) => sum + bytesOf(shelf), GARBAGE_OF_A_MESSAGE * batch.length));
    return loaded;
  }

  private add(batch: Position[]): Promise<Loaded> {
    const added = this.load(batch).then((loaded) => {
      this.store.keep(loaded);
      return loaded;
    });
    const done = (): void => {
      this.adding = undefined;
    };
    this.adding = added.then(done, done);
    return added;
  }

  /** The first batch of candidates that have yet to be read. */
  private absent(timeline: Timeline, selection: Pick<Selection, "has">, start: number, end: number): Position[] {
    const [{ states }, { ids }] = [this.store, timeline];
    const batch: Position[] = [];
    for (let place = start; place < end && batch.length < BATCH; place++) {
      if (!(states[ids[place]!]! & (HELD | UNREADABLE)) && selection.has(ids[place]!)) batch.push(timeline.at(place));
    }
    return batch;
  }

  private forgetFailures({ timeline: { ids }, selection, start, end }: Candidates): void {
    // A search that is under way has yet to count the failures that it has passed.
    if (this.searches > 0) return;
    if (performance.now() - this.retriedAllAt > RETRY_ALL_MS) {
      this.retriedAllAt = performance.now();
      this.store.forgetFailures();
    }
    if (selection.criteria === this.retriedFor) return;
    this.retriedFor = selection.criteria;
    const { states } = this.store;
    for (let place = start, left = RECENT_FAILURES; place < Math.min(end, start + WIDEST_STEP) && left > 0; place++) {
      if (states[ids[place]!] !== UNREADABLE || !selection.has(ids[place]!)) continue;
      states[ids[place]!] = 0;
      left--;
    }
  }

  /** Counts only messages that this page covers, which the caller may see. */
  private flaws({ timeline: { ids }, selection, start, end }: Candidates): Pick<Matches, "unreadable" | "cut"> {
    const { states } = this.store;
    const counts = { unreadable: 0, cut: 0 };
    for (let place = start; place < end; place++) {
      const state = states[ids[place]!]!;
      if (state > HELD && selection.has(ids[place]!)) counts[state & CUT ? "cut" : "unreadable"]++;
    }
    return counts;
  }
}

/** Its place, or `end` if there is none. */
export function firstSelected({ timeline: { ids }, selection, start, end }: Candidates): number {
  let place = start;
  while (place < end && !selection.has(ids[place]!)) place++;
  return place;
}

/** Whether the work ended in time. */
function by(deadline: number, work: Promise<unknown>): Promise<boolean> {
  return endsWithin(Math.max(0, deadline - performance.now()), work);
}
