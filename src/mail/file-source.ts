/** The fast route: the Envelope Index and the emlx files, which need Full Disk Access. */
import { setImmediate as otherWork } from "node:timers/promises";
import { problemOf } from "../errors";
import { BlockBuilder } from "../search/block";
import { plural } from "../units";
import type { EnvelopeIndex } from "./envelope-index";
import type { Folder, FolderList } from "./folders";
import { bareMessageId, MAX_BODY_CHARACTERS } from "./plain-text";
import { EVERY_MESSAGE } from "./selection";
import { finishShelf } from "./shelves";
import type { Body, BodyText, Claim, Details, Field, Found, Position, Search, Source } from "./source";
import { type Candidates, firstSelected, type Matches, TextIndex } from "./text-index";
import type { Loaded } from "./text-store";
import { Timeline } from "./timeline";

const SEARCH_MS = 4000;
const HEADERS_ON_A_SHELF = 256;
const BODIES_ON_A_SHELF = 32;
const BODY_BUDGET_BYTES = 130e6;

export interface MessageFile extends Position {
  stems: string[];
}

/** Reads emlx files without holding up the daemon. */
export interface FileReader {
  /** Undefined if the file is missing, damaged or refused. */
  body(stems: string[]): Promise<BodyText | undefined>;
  messageId(stems: string[]): Promise<string | undefined>;
  /** Puts them on one shelf, unless some take too long. */
  shelve(files: MessageFile[]): Promise<Loaded>;
}

export class FileSource implements Source {
  readonly route = "files";
  /** Replaced after each of Mail's commits. */
  index!: EnvelopeIndex;
  private timeline = new Timeline();
  private caughtUp?: { index: EnvelopeIndex; done: Promise<void> };
  private readonly texts = new Map<Field, TextIndex>();
  /** The locators of the folders whose bodies have been read ahead, or will be. */
  private readonly readAhead = new Set<string>();
  private readonly builder = new BlockBuilder();

  constructor(
    private readonly files: FileReader,
    /** For messages that are known to be in their folders, but have no file. */
    private readonly askMail: (claims: Claim[]) => Promise<(Body | undefined)[]>,
    private readonly bodyBudgetBytes = BODY_BUDGET_BYTES,
  ) {}

  get folders(): FolderList {
    return this.index.folders;
  }

  async search(search: Search): Promise<Found> {
    const deadline = performance.now() + SEARCH_MS;
    const { folders, field, terms, limit } = search;
    await this.catchUp();
    const { timeline } = this;
    const candidates = { timeline, selection: this.index.select(folders, search), ...timeline.range(search) };
    const { hits, stoppedAt, unreadable, cut } = terms.length
      ? await this.textIndex(field, folders).find(terms, candidates, limit + 1, deadline)
      : firstOf(candidates, limit + 1);
    const page = hits.slice(0, limit);
    const gaps = [
      stoppedAt && "Older mail, which the cursor goes on to",
      unreadable && `${plural(unreadable, "message")} with no readable copy on this Mac`,
      cut && `The end of ${plural(cut, "message")}: damaged, encrypted, or past ${MAX_BODY_CHARACTERS} characters`,
    ];
    return {
      messages: page.flatMap(({ id }) => this.index.summary(id, folders) ?? []),
      next: stoppedAt ? { at: stoppedAt.at, id: stoppedAt.id + 1 } : hits.length > limit ? page.at(-1) : undefined,
      searchedBackTo: stoppedAt?.at,
      gaps: gaps.filter((gap) => typeof gap === "string"),
    };
  }

  details(claims: Claim[]): Promise<(Details | undefined)[]> {
    const { index } = this;
    const detailsOf = async ({ id, folder }: Claim): Promise<Details | undefined> => {
      const summary = index.summary(id, [folder]);
      const details = summary && index.details(summary);
      if (details) details.messageId ??= bareMessageId(await this.files.messageId(index.stems(id)));
      return details;
    };
    return Promise.all(claims.map(detailsOf));
  }

  async bodies(claims: Claim[]): Promise<(Body | undefined)[]> {
    const { index } = this;
    const proved = claims.filter(({ id, folder }) => index.summary(id, [folder]));
    const bodies = new Map<Claim, Body | undefined>();
    for (const claim of proved) bodies.set(claim, await this.files.body(index.stems(claim.id)));
    const pruned = proved.filter((claim) => !bodies.get(claim));
    const failure = (why: string): Body => ({ problem: `This Mac has no readable copy of the body. ${why}` });
    const answers = await (pruned.length ? this.askMail(pruned) : Promise.resolve([])).catch((error) => {
      const { message, fix } = problemOf(error);
      return pruned.map(() => failure(`${message}. ${fix}`));
    });
    for (const [n, claim] of pruned.entries()) bodies.set(claim, answers[n] ?? failure("Open the message in Mail."));
    return claims.map((claim) => bodies.get(claim));
  }

  private catchUp(): Promise<void> {
    const { index, caughtUp } = this;
    if (caughtUp?.index === index) return caughtUp.done;
    const update = async (): Promise<void> => {
      await caughtUp?.done.catch(() => {});
      if (!this.timeline.describes(index)) {
        for (const text of this.texts.values()) text.abandon();
        this.texts.clear();
        this.readAhead.clear();
        this.timeline = new Timeline();
      }
      this.timeline = await this.timeline.extended(index);
    };
    this.caughtUp = { index, done: update() };
    this.caughtUp.done.catch(() => {
      this.caughtUp = undefined;
    });
    return this.caughtUp.done;
  }

  private textIndex(field: Field, folders: Folder[]): TextIndex {
    const known = this.texts.get(field);
    const text =
      known ??
      (field === "body"
        ? new TextIndex((batch) => this.shelveBodies(batch), BODIES_ON_A_SHELF, this.bodyBudgetBytes)
        : new TextIndex((batch) => this.shelveHeaders(batch, field), HEADERS_ON_A_SHELF, Number.POSITIVE_INFINITY));
    this.texts.set(field, text);
    if (field === "body") {
      const added = folders.filter(({ locator }) => !this.readAhead.has(locator));
      for (const { locator } of added) this.readAhead.add(locator);
      if (added.length > 0) text.fill(this.timeline, this.index.select(added, {}));
    } else if (!known) {
      // With every header held, a search need not ask after each commit which messages have entered its folders.
      text.fill(this.timeline, EVERY_MESSAGE);
    }
    return text;
  }

  /** A shelf at a time, so that a call for one body waits for no more than that. */
  private async shelveBodies(batch: Position[]): Promise<Loaded> {
    const loaded: Loaded = { shelves: [], cut: [] };
    for (let first = 0; first < batch.length; first += BODIES_ON_A_SHELF) {
      const some = batch.slice(first, first + BODIES_ON_A_SHELF);
      const { shelves, cut } = await this.files.shelve(
        some.map((one) => ({ ...one, stems: this.index.stems(one.id) })),
      );
      loaded.shelves.push(...shelves);
      loaded.cut.push(...cut);
    }
    return loaded;
  }

  private async shelveHeaders(batch: Position[], field: Exclude<Field, "body">): Promise<Loaded> {
    await otherWork();
    this.builder.reset();
    for (const { id } of batch) this.builder.addText(this.index.searchedText(id, field));
    return { shelves: [finishShelf(this.builder, batch)], cut: [] };
  }
}

function firstOf(candidates: Candidates, limit: number): Matches {
  const hits: Position[] = [];
  for (let { start } = candidates; hits.length < limit; start++) {
    start = firstSelected({ ...candidates, start });
    if (start === candidates.end) break;
    hits.push(candidates.timeline.at(start));
  }
  return { hits, unreadable: 0, cut: 0 };
}
