import type { Sender } from "../messages/route";
import type { Store } from "../messages/store";
import type { Paths } from "../paths";
import type { Rules } from "../policy/layers";
import type { Pause } from "../policy/pause";
import { MINUTE, SECOND } from "../time";
import { Agents } from "./agents";
import { Attempts } from "./attempts";
import { Bell } from "./bell";
import { Clearance } from "./clearance";
import { Courier } from "./courier";
import { Deliveries } from "./deliveries";
import { dispatch } from "./dispatch";
import { expireDrafts, promptForDraft, reportDraft } from "./drafts";
import { followUpInstructions, LONGEST_QUEUE_MS } from "./follow-up";
import type { Access, Guard } from "./guard";
import { releaseHeld } from "./held";
import { Inbox } from "./inbox";
import { Instructions } from "./instructions";
import { Outbox } from "./outbox";
import { Post } from "./post";
import { Questions } from "./questions";
import type { State } from "./state";
import { Turns } from "./turns";

/** A project's policy can change unannounced, so what it holds is judged again this often. */
const REJUDGE_MS = 5 * SECOND;

/** The parts that talk and listen, joined up, and the heartbeat that drives them. */
export class Conversation {
  readonly bell: Bell;
  readonly agents: Agents;
  readonly outbox: Outbox;
  readonly attempts: Attempts;
  readonly clearance: Clearance;
  readonly courier: Courier;
  readonly post: Post;
  readonly questions: Questions;
  readonly instructions: Instructions;
  readonly inbox: Inbox;
  readonly deliveries = new Deliveries(this);
  readonly turns = new Turns(this);
  private seen: { rules?: Rules; pause?: Pause; revision?: number; clockOffset: number } = { clockOffset: 0 };
  private last = { rejudged: 0, pruned: 0 };

  constructor(
    readonly guard: Guard,
    readonly state: State,
    readonly store: Store,
    readonly paths: Paths,
    sender: Sender,
  ) {
    const { now } = guard;
    this.bell = new Bell(now);
    this.agents = new Agents(state, now);
    this.outbox = new Outbox(state, now);
    this.attempts = new Attempts(state, store, now);
    this.instructions = new Instructions(state, now);
    this.inbox = new Inbox(state, store, this.attempts, now, Math.floor(now() - performance.now()) - 100);
    this.clearance = new Clearance(guard, state, this.outbox, this.attempts, this.agents);
    this.courier = new Courier(guard, state, this.outbox, this.attempts, this.clearance, sender, this.bell, paths);
    this.post = new Post(
      guard,
      this.outbox,
      this.attempts,
      this.clearance,
      this.courier,
      this.agents,
      this.bell,
      paths,
    );
    this.questions = new Questions(state, this.outbox, this.post, this.bell, now);

    this.inbox.dispatch = (incoming) => dispatch(this, incoming);
    this.inbox.onOwnRow = (entry) => this.courier.settle(entry);
    this.post.onDraft = (draft, chat) => promptForDraft(this, draft, chat);
    this.courier.onOutcome = (entry) => {
      this.questions.onOutcome(entry);
      if (entry.token) reportDraft(this, entry);
      this.turns.noteSent(entry);
    };
  }

  /** Takes in what is new in chat.db. Throws if that cannot be read. */
  catchUp(access: Access = this.guard.access(), force = false): void {
    if (access.rules.fault) return;
    const revision = this.store.db.refresh();
    if (revision === this.seen.revision && !force) return;
    const { chats, more } = this.inbox.poll(access);
    this.seen.revision = more ? undefined : revision;
    for (const entry of this.attempts.recheckPending()) this.courier.settle(entry);
    this.bell.ring(chats);
    if (more) setImmediate(() => this.tick());
  }

  /** Each step is tried again at the next beat, and callers meet its error for themselves. Returns the rules. */
  tick(): Rules | undefined {
    const attempt = (step: () => void): boolean => {
      try {
        step();
        return true;
      } catch {
        return false;
      }
    };
    attempt(() => {
      const access = this.guard.access();
      const now = this.guard.now();
      const clockOffset = now - performance.now();
      const { rules, pause } = access;
      const changed =
        rules !== this.seen.rules ||
        pause !== this.seen.pause ||
        Math.abs(clockOffset - this.seen.clockOffset) > SECOND;
      Object.assign(this.seen, { rules, pause, clockOffset });
      const holding = this.isHolding();
      const informed = attempt(() => this.catchUp(access, holding && this.inbox.hasUnsettled));
      if (changed) this.bell.ring();
      if (holding) {
        const rejudge = changed || Math.abs(now - this.last.rejudged) > REJUDGE_MS;
        if (rejudge) this.last.rejudged = now;
        this.courier.wakeIfNeeded();
        this.questions.expire();
        expireDrafts(this);
        releaseHeld(this, rejudge);
        // What could not be texted now must wait until it can.
        if (informed && !access.despitePhonePause().halt) followUpInstructions(this);
      }
      if (Math.abs(now - this.last.pruned) > MINUTE) this.prune(rules, now);
      this.state.scrub();
    });
    return this.seen.rules;
  }

  /** Wakes the waits when something that is timed comes due, sooner than the next beat would. */
  lookAgainIn(ms: number): void {
    setTimeout(() => this.bell.ring(), ms + 2).unref();
  }

  /** Whether anything is waiting that needs the daemon to stay. */
  isHolding(): boolean {
    const sql = `SELECT EXISTS (SELECT 1 FROM outbox WHERE status IN ('needs_approval', 'held', 'queued', 'sending'))
      OR EXISTS (SELECT 1 FROM questions WHERE status = 'open') OR EXISTS (SELECT 1 FROM unsettled WHERE since > ?1 - ${MINUTE})
      OR EXISTS (SELECT 1 FROM instructions WHERE status IN ('asking', 'waiting'))
      OR EXISTS (SELECT 1 FROM instructions WHERE status = 'taken' AND NOT answered AND takenAt > ?1 - ${LONGEST_QUEUE_MS})
      AS holding`;
    return this.state.one<{ holding: number }>(sql, this.guard.now())!.holding === 1;
  }

  /** Undoes the effects of a result that never reached its caller. */
  giveBack(call: string): void {
    this.state.transaction(() => {
      this.deliveries.giveBack(call);
      this.instructions.giveBack(call);
      this.questions.giveBack(call);
      this.outbox.markReturned(call, false);
    });
  }

  private prune({ settings, fault }: Rules, now: number): void {
    this.last.pruned = now;
    for (const agent of this.agents.prune()) for (const part of [this.turns, this.deliveries]) part.forget(agent);
    for (const part of [this.outbox, this.questions, this.instructions, this.inbox]) part.prune();
    const retention = settings.raw["audit.retention_days"];
    if (retention && !fault) this.guard.audit.prune(retention);
  }
}
