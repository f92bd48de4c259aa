import { type Problem, problemOf } from "../errors";
import type { Part, Sender } from "../messages/route";
import type { Paths } from "../paths";
import { MINUTE, SECOND } from "../time";
import { type Attempts, outcomeOf } from "./attempts";
import type { Bell } from "./bell";
import type { Clearance, Cleared } from "./clearance";
import type { Access, Guard } from "./guard";
import { type Entry, type Envelope, isWaiting, type Outbox } from "./outbox";
import { discardStaged, stageFiles } from "./outgoing-files";
import { lateProblem, openQuestionProblem } from "./reactions";
import type { State } from "./state";

/** How long a row may take to appear, and then to leave. */
export const CONFIRM_MS = 8 * SECOND;
const STALE_MS = 10 * MINUTE;

/** Sends what is queued, one entry at a time, so that equal texts cannot claim the same row. */
export class Courier {
  private busy = false;
  private finishing = false;
  /** Called when an entry gets its outcome, and again if that changes. */
  onOutcome: (entry: Entry) => void = () => {};

  constructor(
    private readonly guard: Guard,
    private readonly state: State,
    private readonly outbox: Outbox,
    private readonly attempts: Attempts,
    private readonly clearance: Clearance,
    private readonly sender: Sender,
    private readonly bell: Bell,
    private readonly paths: Paths,
  ) {}

  /** Starts after the caller's transaction has ended. An error leaves the queue for the next call. */
  wake(): void {
    if (this.busy) return;
    this.busy = true;
    Promise.resolve()
      .then(() => this.drain())
      .catch(() => {})
      .finally(() => {
        this.busy = false;
        this.bell.ring();
      });
  }

  get isBusy(): boolean {
    return this.busy;
  }

  /** Starts nothing more. What is queued stays for the next daemon. */
  finishUp(): void {
    this.finishing = true;
  }

  wakeIfNeeded(): void {
    if (this.outbox.count("queued") || this.outbox.count("sending")) this.wake();
  }

  /** Takes in what chat.db now says about an entry that has already been handed over. */
  settle(id: number): void {
    const entry = this.outbox.get(id);
    const { status, problem } = outcomeOf(this.attempts.of(id));
    if (!isWaiting(entry) && entry.status !== "failed" && entry.status !== status)
      this.conclude(entry, status, problem);
  }

  /** Gives an entry its outcome, and the audit a line about it. */
  conclude(entry: Entry, status: Entry["status"], problem?: Problem): void {
    this.outbox.finish(entry.id, status, problem);
    this.onOutcome({ ...entry, status, problem });
    this.bell.ring();
    try {
      this.guard.access(entry.origin).record({ ...auditFacts(entry, entry.digest), result: status }, problem);
    } catch {
      // What has happened stands, whether or not it can be written down.
    }
  }

  /** Holds what may wait for quiet hours, a rate or a pause to end. Returns whether it did. */
  holdIfTemporary(entry: Entry, problem: Problem): boolean {
    const dueAt = holdUntil(entry, problem, this.guard.now());
    if (dueAt !== undefined) this.outbox.wait(entry.id, "held", dueAt);
    return dueAt !== undefined;
  }

  private async drain(): Promise<void> {
    // Only a crash leaves an entry in mid-send. Its parts may have gone, so it is never started again.
    for (const entry of this.outbox.withStatus("sending")) this.concludeFromAttempts(entry, INTERRUPTED);
    for (;;) {
      // The daemon's replies go first, so that a busy agent cannot delay `status`.
      const [entry] = this.outbox.where("status = 'queued' ORDER BY kind <> 'reply', id LIMIT 1");
      if (!entry || this.finishing) return this.state.scrub();
      const problem = await this.deliver(entry).catch(problemOf);
      if (problem && this.outbox.get(entry.id).status === "queued") this.conclude(entry, "failed", problem);
      else if (this.outbox.get(entry.id).status === "sending") this.concludeFromAttempts(entry, problem);
    }
  }

  private concludeFromAttempts(entry: Entry, stoppedBy?: Problem): void {
    const attempts = this.attempts.of(entry.id);
    const complete = attempts.length === this.outbox.get(entry.id).parts;
    const { status, problem = complete ? undefined : stoppedBy } = outcomeOf(attempts);
    const gone = attempts.filter((attempt) => attempt.status !== "failed").length;
    const partly = gone ? `. The first ${gone} of its parts may have arrived, so do not repeat those` : "";
    this.conclude(entry, problem ? "failed" : status, problem && { ...problem, message: problem.message + partly });
  }

  /** Returns what stopped it, if anything did. */
  private async deliver(entry: Entry): Promise<Problem | undefined> {
    const envelope = entry as Envelope;
    if (isPlainSend(entry) && this.guard.now() - (entry.dueAt ?? entry.createdAt) > STALE_MS) return INTERRUPTED;
    const outage = await this.sender.prepare().catch(problemOf);
    if (outage)
      return this.outbox.get(entry.id).status === "queued" && this.holdIfTemporary(entry, outage) ? undefined : outage;
    const { problem: early } = envelope.letter.files.length ? this.clearance.judge(envelope) : { problem: undefined };
    const staged = early
      ? []
      : await stageFiles(envelope.letter.files, { ...this.paths, staging: this.sender.staging() });
    try {
      // Nothing is awaited between this verdict and the handover.
      const verdict = this.clearance.judge(envelope);
      if (this.outbox.get(entry.id).status !== "queued") return undefined;
      const problem = early ?? verdict.problem ?? (verdict.newcomers.length ? MEMBERS_CHANGED : undefined);
      if (problem || verdict.problem) return this.holdIfTemporary(entry, problem!) ? undefined : problem;
      const { reaction } = envelope.letter;
      const late = reaction && lateProblem(verdict.access.scope, this.attempts, verdict.chat, reaction);
      if (late) return late;
      verdict.access.record(auditFacts(entry, entry.digest), undefined, { sync: true });
      return await this.handOver(entry, verdict, staged);
    } finally {
      discardStaged(staged);
    }
  }

  /** Takes each file out of `staged` once Messages may be using it. */
  private async handOver(
    entry: Entry,
    { chat, sms, texts, access }: Cleared & { access: Access },
    staged: string[],
  ): Promise<Problem | undefined> {
    const { reaction, replyTo } = entry.letter!;
    const parts: Part[] = reaction
      ? [{ kind: "reaction", reaction }]
      : [
          ...texts.map((payload): Part => ({ kind: "text", payload, replyTo })),
          ...staged.map((payload): Part => ({ kind: "file", payload, replyTo })),
        ];
    const { scope } = access;
    const objections = {
      window:
        access.objection({ chat, uiAutomation: true }) ?? (reaction && openQuestionProblem(scope, this.state, chat)),
      sms: access.objection({ chat, outgoing: { sms: true, commandAt: this.guard.now() } }),
    };
    for (const [index, part] of parts.entries()) {
      const halt = index > 0 && entry.kind !== "reply" ? this.guard.access(access.origin).halt : undefined;
      if (halt) return halt;
      const id = this.state.durably(() => {
        if (index === 0) this.outbox.start(entry.id, parts.length);
        if (index === 0 && entry.origin) this.clearance.recordRoster(chat, Boolean(entry.approved));
        return this.attempts.begin(entry.id, chat, part);
      });
      const found = () =>
        this.attempts.of(entry.id).find((attempt) => attempt.id === id && attempt.status !== "unknown");
      const seen = (waitMs: number, signal?: AbortSignal) => this.bell.until(found, waitMs, signal);
      // The first part of a new conversation has made its chat.
      const to = chat.id ? chat : (scope.store.directory.byKey.get(chat.key)?.[0] ?? chat);
      const handover = await this.sender.send({ chat: to, sms, part, store: scope.store, objections, seen });
      if ("problem" in handover) {
        this.attempts.withdraw(id);
        return handover.problem;
      }
      if (part.kind === "file") {
        const taken = staged.splice(0, 1);
        if (handover.copied) discardStaged(taken);
      }
      const attempt = await seen(CONFIRM_MS);
      if (index < parts.length - 1 && (!attempt || attempt.status === "failed")) return UNCONFIRMED;
    }
    return undefined;
  }
}

export function auditFacts(
  { kind, chatGuid, letter, origin }: Pick<Entry, "kind" | "chatGuid" | "letter" | "origin">,
  digest: string,
) {
  return {
    tool: origin?.tool ?? kind,
    chat: chatGuid,
    length: letter && [...letter.text].length,
    files: letter?.files.length || undefined,
    digest,
  };
}

const PASSING_FAULTS = /^(paused|config_invalid|lockdown|database_|disk_access|bluebubbles_)/;

function isPlainSend({ kind }: Pick<Entry, "kind">): boolean {
  return kind === "message" || kind === "reaction";
}

/** When to look again at something that was refused for now. A plain send is never held: its caller decides. */
export function holdUntil({ kind }: Pick<Entry, "kind">, problem: Problem, now: number): number | undefined {
  if (isPlainSend({ kind })) return undefined;
  if (problem.retryAt) return Date.parse(problem.retryAt);
  return kind !== "reply" && PASSING_FAULTS.test(problem.code) ? now + MINUTE : undefined;
}

const INTERRUPTED: Problem = {
  code: "interrupted",
  message: "imsgc stopped before it had handed the message to Messages",
  fix: "Send it again.",
};
const UNCONFIRMED: Problem = {
  code: "interrupted",
  message: "A part did not show up in Messages, so the rest was not sent",
  fix: "Look at the conversation, then send only what is missing.",
};
const MEMBERS_CHANGED: Problem = {
  code: "members_changed",
  message: "Someone joined the group after this was written, so it was not sent",
  fix: "Send it again; the owner will be shown who is there.",
};
