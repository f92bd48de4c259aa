import { type Shelf, type Shelved, Shelves } from "./shelves";
import type { Sketch } from "./sketch";
import type { Position } from "./source";

/** What is known of a message, as flags. It is held as text or as a sketch. */
export const [HELD, CUT, UNREADABLE] = [1, 2, 4];
const MAX_SMALL_SHELVES = 64;
/** The newest mail, which answers most searches, stays whole however much else there is. */
const LEAST_SHARE_OF_TEXT = 1 / 8;

export interface Loaded {
  shelves: Shelf[];
  /** Ids that were read only in part. Any other that is on no shelf could not be read. */
  cut: number[];
}

/** Text within a budget. Past it the oldest text goes, leaving its sketches, and then the oldest of those. */
export class TextStore {
  texts = new Shelves<Shelf>();
  readonly sketches = new Shelves<Sketch>();
  /** By id. */
  states = new Uint8Array();
  /** It has had to let a sketch go. */
  full = false;
  private smallShelves = 0;

  constructor(
    private readonly shelfSize: number,
    /** Infinite unless the shelves have sketches. */
    private readonly budgetBytes: number,
  ) {}

  reserve(lastId: number): void {
    if (lastId < this.states.length) return;
    const grown = new Uint8Array(Math.ceil(1.1 * lastId) + 1);
    grown.set(this.states);
    this.states = grown;
  }

  /** Records how the reading of a batch went. */
  note(batch: Position[], { shelves, cut }: Loaded): void {
    const { states } = this;
    for (const { id } of batch) states[id] = (states[id]! & HELD) | UNREADABLE;
    for (const shelf of shelves) for (const id of shelf.ids) states[id]! &= HELD;
    for (const id of cut) states[id] = (states[id]! & HELD) | CUT;
  }

  keep({ shelves, cut }: Loaded): void {
    if (this.smallShelves > MAX_SMALL_SHELVES) this.dropSmallShelves();
    // One that was given up on is held as nothing, so that it is not tried again.
    for (const id of cut) this.states[id]! |= HELD;
    for (const shelf of shelves) {
      this.texts.add(shelf);
      for (const id of shelf.ids) this.states[id]! |= HELD;
      if (this.isSmall(shelf)) this.smallShelves++;
    }
    while (this.texts.bytes + this.sketches.bytes > this.budgetBytes) {
      if (this.texts.bytes > LEAST_SHARE_OF_TEXT * this.budgetBytes) {
        this.sketches.add(this.texts.takeOldest().sketch!);
      } else {
        this.forget(this.sketches.takeOldest());
        this.full = true;
      }
    }
  }

  /** Lets every message that could not be read be tried again. */
  forgetFailures(): void {
    this.states = this.states.map((state) => (state === UNREADABLE ? 0 : state));
  }

  /** New mail comes a message at a time. Its shelves are dropped now and then, to be read again as full ones. */
  private dropSmallShelves(): void {
    const { all } = this.texts;
    this.texts = new Shelves(all.filter((shelf) => !this.isSmall(shelf)));
    for (const shelf of all) if (this.isSmall(shelf)) this.forget(shelf);
    this.smallShelves = 0;
  }

  private isSmall({ ids }: Shelf): boolean {
    return ids.length < this.shelfSize / 8;
  }

  private forget({ ids }: Shelved): void {
    for (const id of ids) this.states[id]! &= ~HELD;
  }
}
