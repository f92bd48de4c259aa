import { z } from "zod";
import { ImsgcError, type Problem, problemOf } from "../../errors";
import { endsWithin, MINUTE, SECOND } from "../../time";
import type { CardRow } from "../contacts";
import type { Attachment } from "../message";
import type { Client } from "./client";
import { Events } from "./events";
import { Queries, type WireContact } from "./queries";
import { Replica } from "./replica";

/** The daemon's beat asks every half second, so this means at each beat. */
const WAITED_ON_MS = 300;
const IDLE_MS = 5 * SECOND;
/** A call is served from a mirror that is at most this old. */
const FRESH_MS = SECOND;
const FRESHEN_MS = 20 * SECOND;
const FIRST_LOAD_MS = 10 * SECOND;
const CLOCK_CHECK_MS = 100;
const AUDIT_MS = 20 * SECOND;
const NAMES_MS = 5 * MINUTE;

const LOADING: Problem = {
  code: "bluebubbles_loading",
  message: "imsgc is still waiting for the BlueBubbles server's latest messages",
  fix: "Try again in a few seconds. If it lasts, check that the Mac is awake and online.",
};

export interface Listener {
  /** Whether anything is waiting for a row. */
  isWaiting(): boolean;
  onChange(): void;
}

/** Decides when the server is asked, and holds what it said. The mirror changes in one task at a time. */
export class Feed {
  /** Why the last poll failed. */
  problem?: Problem;
  cards: CardRow[] = [];
  private loaded?: Replica;
  private readonly queries: Queries;
  private readonly events: Events;
  private tasks: Promise<unknown> = Promise.resolve();
  private nextPoll?: Promise<void>;
  private firstTry?: Promise<unknown>;
  private polls = 0;
  private filling?: Promise<void>;
  /** `look` is when the last poll began, and `poll` when it ended. */
  private readonly last = { poll: 0, look: 0, audit: 0, names: 0 };
  /** Only a call sets it, so that an idle daemon asks for nothing but its poll. */
  private namesDue = false;
  private closed = false;

  constructor(
    private readonly client: Client,
    private readonly listener: Listener,
    private readonly now: () => number,
  ) {
    this.queries = new Queries(client);
    this.events = new Events(client.settings, () => void this.poll(), now);
  }

  /** Throws until the first load is whole. Through an outage it stays, so that a wait outlasts the outage. */
  get replica(): Replica {
    if (!this.loaded) throw ImsgcError.from(this.problem ?? LOADING);
    return this.loaded;
  }

  pollIfDue(): void {
    const pace = this.listener.isWaiting() ? WAITED_ON_MS : IDLE_MS;
    if (this.polls === 0 && this.age("poll") >= pace) void this.poll();
  }

  /** Resolves after a look that began after this call. Its failure is left in `problem`. */
  poll(): Promise<void> {
    if (this.nextPoll) return this.nextPoll;
    this.polls++;
    this.nextPoll = this.inTurn(async () => {
      this.nextPoll = undefined;
      const started = this.now();
      this.problem = this.closed ? undefined : await this.look().catch(problemOf);
      Object.assign(this.last, { look: started, poll: this.now() });
      this.polls--;
    });
    return this.nextPoll;
  }

  /** Throws unless the mirror is current in time. */
  async freshen(waitMs = FRESHEN_MS): Promise<void> {
    this.namesDue ||= this.age("names") > NAMES_MS;
    const isFresh = this.loaded && !this.problem && !this.loaded.isSpent && this.age("look") < FRESH_MS;
    if (!isFresh || this.namesDue) await answered(waitMs, this.poll());
    if (this.problem) throw ImsgcError.from(this.problem);
  }

  /** The same, and the members of each group are those of this moment. */
  async freshenForSending(waitMs = FRESHEN_MS): Promise<void> {
    const checked = this.inTurn(async () => this.loaded?.checkMembers());
    await answered(waitMs, checked);
    await this.freshen(waitMs);
  }

  /** Gives a daemon that has just started time to hear from the server. It waits only once. */
  async firstLoad(): Promise<void> {
    if (this.loaded) return;
    this.firstTry ??= endsWithin(FIRST_LOAD_MS, this.poll());
    await this.firstTry;
  }

  /** Starts reading older history, which goes on after `waitMs`. */
  async fill(waitMs: number): Promise<void> {
    const { replica } = this;
    if (replica.filled === 1 || replica.isFull) return;
    const isOpen = (): boolean => !this.closed;
    // If it fails, the next call takes it up where it stopped.
    this.filling ??= replica.fill(isOpen).finally(() => {
      this.filling = undefined;
    });
    const { filling } = this;
    for (const deadline = this.now() + waitMs; this.now() < deadline; )
      if (await endsWithin(CLOCK_CHECK_MS, filling)) return;
  }

  async audit(waitMs: number): Promise<void> {
    if (this.age("audit") < AUDIT_MS) return;
    this.last.audit = this.now();
    await endsWithin(
      waitMs,
      this.inTurn(() => this.replica.audit()),
    );
  }

  async fetch(guid: string): Promise<void> {
    if (this.replica.filled < 1) await this.inTurn(() => this.replica.fetch(guid));
  }

  async download({ guid }: Attachment): Promise<Blob> {
    const path = `attachment/${encodeURIComponent(guid)}`;
    try {
      // The server matches only the end of a GUID, so it can answer with another file.
      const { data } = await this.client.call(path, z.object({ guid: z.string() }));
      if (data.guid === guid) return new Blob([await this.client.bytes(`${path}/download`)]);
    } catch (error) {
      if (!/^(chat_unavailable|bluebubbles_failed)$/.test(problemOf(error).code)) throw error;
    }
    throw new ImsgcError("attachment_unavailable", "The BlueBubbles server cannot supply that attachment's file", {
      fix: "iCloud may have offloaded it. Click it in Messages on the server's Mac, then try again.",
    });
  }

  close(): void {
    this.closed = true;
    this.events.close();
  }

  private async look(): Promise<undefined> {
    const [replica, revision] = [this.loaded, this.loaded?.mirror.revision];
    await replica?.follow();
    if (replica && this.namesDue) await Promise.all([replica.readChats(), this.readContacts()]);
    if (!replica || replica.isSpent) await this.load();
    if (this.closed) return;
    void this.events.keepConnected().catch(() => {});
    if (this.loaded !== replica || replica?.mirror.revision !== revision) this.listener.onChange();
  }

  /** Nothing reads a mirror until it holds every recent row, so the inbox can neither miss one nor see one late. */
  private async load(): Promise<void> {
    const { macos } = await this.client.info();
    const replica = new Replica(this.queries, macos >= 13, this.now);
    await Promise.all([replica.load(), this.readContacts()]);
    if (replica.isSpent) throw ImsgcError.from(LOADING);
    this.loaded = replica;
    this.last.audit = this.now();
  }

  private async readContacts(): Promise<void> {
    const cards = (await this.queries.contacts()).flatMap(cardRows);
    if (!Bun.deepEquals(cards, this.cards)) this.cards = cards;
    this.last.names = this.now();
    this.namesDue = false;
  }

  private inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.tasks.then(task);
    this.tasks = done.catch(() => {});
    return done;
  }

  private age(of: keyof Feed["last"]): number {
    return Math.abs(this.now() - this.last[of]);
  }
}

async function answered(waitMs: number, work: Promise<void>): Promise<void> {
  if (!(await endsWithin(waitMs, work))) throw ImsgcError.from(LOADING);
}

function cardRows({ firstName, lastName, nickname, displayName, phoneNumbers, emails }: WireContact, id: number) {
  const names = [firstName ?? null, lastName ?? null, nickname ?? null, displayName ?? null] as const;
  const addresses = [...(phoneNumbers ?? []), ...(emails ?? [])].flatMap(({ address }) => address ?? []);
  return addresses.map((address): CardRow => [id, ...names, address]);
}
