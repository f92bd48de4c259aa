/** Asking about this many messages costs about as much as listing a folder of ten thousand. */
const MAX_QUESTIONS = 300;

export interface Criteria {
  holdsFor(id: number): boolean;
  /** By id: 1 for each message that they hold for. */
  list(): Uint8Array;
  /** What `list` gave, which stands until Mail's next commit. */
  listed?: Uint8Array;
}

/**
 * The messages that one search may return. Most searches need to know about a page of them, and Mail commits often,
 * so it asks about each message, and lists them all only when that has become the cheaper way.
 */
export class Selection {
  private questions = 0;

  constructor(readonly criteria: Criteria) {}

  has(id: number): boolean {
    const { criteria } = this;
    if (!criteria.listed && this.questions++ < MAX_QUESTIONS) return criteria.holdsFor(id);
    criteria.listed ??= criteria.list();
    return criteria.listed[id] === 1;
  }

  /** False only if that is known without asking. */
  mayHave(id: number): boolean {
    const { listed } = this.criteria;
    return !listed || listed[id] === 1;
  }
}

export const EVERY_MESSAGE: Pick<Selection, "has"> = { has: () => true };
