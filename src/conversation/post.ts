import { randomBytes } from "node:crypto";
import { ImsgcError, invalidInput, type Problem } from "../errors";
import type { Chat } from "../messages/directory";
import type { Paths } from "../paths";
import { HOUR, isoDate, MINUTE, SECOND } from "../time";
import type { Agents } from "./agents";
import type { Attempts } from "./attempts";
import type { Bell } from "./bell";
import { type Clearance, needsApproval } from "./clearance";
import { oneLine } from "./compose";
import { auditFacts, CONFIRM_MS, type Courier, holdUntil } from "./courier";
import type { Guard, Origin } from "./guard";
import { type Entry, type Envelope, type Filing, isWaiting, type Kind, type Letter, type Outbox } from "./outbox";
import { locateFile, type PinnedFile, pinFiles } from "./outgoing-files";
import { ownersChat } from "./resolve";

const DRAFT_LIFETIME_MS = HOUR;
const RETRY_WINDOW_MS = 10 * MINUTE;
const MAX_WAITING = { needs_approval: 20, held: 500, queued: 100 };
const MAX_WAITING_REPLIES = 30;
/** Under the minute after which some clients give up on a call. */
const RESULT_WAIT_MS = 40 * SECOND;

export interface Call {
  /** Chosen by the client, and the same when it repeats a call after the daemon died. */
  id: string;
  signal: AbortSignal;
}

export interface Submission extends Partial<Omit<Letter, "files">> {
  kind: Kind;
  origin: Origin;
  chat: Chat;
  text: string;
  files?: string[];
  token?: string;
  idempotencyKey?: string;
}

export interface Receipt {
  status: "sent" | "pending" | "failed" | "unknown" | "held" | "needs_approval";
  guid?: string;
  chatGuid: string;
  token?: string;
  retryAt?: string;
  expiresAt?: string;
  note?: string;
  error?: Problem;
}

const NOTES: Partial<Record<Receipt["status"], string>> = {
  pending: "Messages has it but has not finished sending. Do not send it again.",
  unknown:
    "It may have been sent, so do not send it again. Messages may be stuck, or a permission dialog may be waiting on the Mac's screen.",
  held: "It will be sent at `retryAt`. Do not send it again.",
  needs_approval:
    "Nothing was sent. It goes out when the owner approves; repeat this call with `token` to see what became of it.",
};

/** The counter where letters are handed in: each is matched against earlier ones, judged and filed. */
export class Post {
  onDraft: (draft: Entry, chat: Chat) => void = () => {};

  constructor(
    private readonly guard: Guard,
    private readonly outbox: Outbox,
    private readonly attempts: Attempts,
    private readonly clearance: Clearance,
    private readonly courier: Courier,
    private readonly agents: Agents,
    private readonly bell: Bell,
    private readonly paths: Paths,
  ) {}

  envelopeFor({ kind, origin, chat, text, footer, urgency, replyTo, reaction, files = [] }: Submission): Envelope {
    const label = kind !== "notice" && origin.agent && this.agents.present().length > 1 ? origin.name : undefined;
    const located = files.map((path) => ({
      ...locateFile(path, origin.folder, this.paths.home),
      bytes: 0,
      sha256: "",
    }));
    const letter = { text, footer, urgency, replyTo, reaction, label, files: located, members: chat.members };
    return { kind, origin, chat: chat.key, chatGuid: chat.guid, letter };
  }

  /** Files a letter, or finds that it already was. Throws if it is refused. `onFiled` shares its transaction. */
  async submit(submission: Submission, call: Call, onFiled?: (entry: Entry) => void): Promise<Entry> {
    const envelope = this.envelopeFor(submission);
    const { token, idempotencyKey, origin } = submission;
    if (token) return this.draftFor(token, envelope);
    if (envelope.letter.files.length) envelope.letter.files = await this.pinIfPermitted(envelope);
    const key =
      idempotencyKey && Bun.SHA256.hash(JSON.stringify([origin.folder, origin.client, idempotencyKey]), "hex");
    // A question has a new code each time, and its own way of being asked once.
    const earlier = envelope.kind === "question" ? undefined : this.repeated(envelope, call.id, key);
    if (earlier) {
      this.outbox.rebind(earlier.id, call.id);
      this.guard.access(origin).record({ ...auditFacts(envelope, earlier.digest), result: "repeated" });
      return earlier;
    }
    const verdict = this.clearance.judge(envelope);
    if (!verdict.problem && verdict.newcomers.length) {
      await this.announceNewcomers(verdict.chat, verdict.newcomers);
      return this.submit(submission, call, onFiled);
    }
    return this.file(envelope, verdict.problem, { call: call.id, idempotencyKey: key }, (entry) => {
      onFiled?.(entry);
      if (entry.status === "needs_approval") this.onDraft(entry, submission.chat);
    });
  }

  /** Files the daemon's own words. With no chat they go to the owner. Nothing is thrown: there is no one to tell. */
  say(kind: "reply" | "prompt", text: string, to?: Chat, footer?: string, about?: Origin): Entry | undefined {
    try {
      if (this.outbox.where("kind = 'reply' AND status IN ('held', 'queued')").length >= MAX_WAITING_REPLIES)
        return undefined;
      const chat = to ?? ownersChat(this.guard.access().scope);
      const letter = { text, footer, files: [], members: chat.members, agent: about?.agent };
      const envelope = { kind, chat: chat.key, chatGuid: chat.guid, letter };
      // A reply is judged once, by the courier, which is about to run.
      return this.file(envelope, kind === "reply" ? undefined : this.clearance.judge(envelope).problem, {});
    } catch {
      return undefined;
    }
  }

  /** Waits for Messages to finish with an entry, within what a client will wait. */
  async receipt(id: number, call: Call): Promise<Receipt> {
    const when = (done: (entry: Entry) => boolean, waitMs: number): Promise<unknown> =>
      this.bell.until(() => done(this.outbox.get(id)) || undefined, waitMs, call.signal);
    await when(({ status }) => status !== "queued" && status !== "sending", RESULT_WAIT_MS);
    await when(
      ({ status, startedAt = 0 }) => status !== "pending" || this.guard.now() - startedAt > 2 * CONFIRM_MS,
      CONFIRM_MS,
    );
    this.outbox.markReturned(call.id, true);
    return this.receiptNow(this.outbox.get(id));
  }

  receiptNow(entry: Entry): Receipt {
    const { chatGuid, token, problem } = entry;
    const status =
      entry.status === "queued" || entry.status === "sending"
        ? "pending"
        : entry.status === "merged"
          ? "sent"
          : entry.status;
    const [attempt] = this.attempts.of(entry.id);
    const due = (when: string): string | undefined => (status === when ? isoDate(entry.dueAt!) : undefined);
    const guid = attempt?.guid ?? attempt?.echo ?? undefined;
    return {
      status,
      guid,
      chatGuid,
      token,
      retryAt: due("held"),
      expiresAt: due("needs_approval"),
      note: NOTES[status],
      error: problem,
    };
  }

  private file(
    envelope: Envelope,
    problem: Problem | undefined,
    filing: Omit<Filing, "status">,
    onFiled?: (entry: Entry) => void,
  ): Entry {
    const now = this.guard.now();
    const heldUntil = problem?.retryAt ? holdUntil(envelope, problem, now) : undefined;
    const status = !problem ? "queued" : needsApproval(problem) ? "needs_approval" : heldUntil ? "held" : undefined;
    // Replies have a limit of their own, so that a busy agent cannot silence `status`.
    const counted = status && envelope.kind !== "reply";
    const full = counted && this.outbox.count(status) >= MAX_WAITING[status] ? tooManyWaiting(status) : undefined;
    const facts = auditFacts(envelope, this.outbox.digestOf(envelope));
    // An allowed letter gets its line from the courier, which decides last.
    if (problem || full)
      this.guard.access(envelope.origin).record({ ...facts, result: (!full && status) || "refused" }, full ?? problem);
    if (!status || full) throw ImsgcError.from((full ?? problem)!);
    const draft =
      status === "needs_approval" ? { token: randomBytes(6).toString("hex"), dueAt: now + DRAFT_LIFETIME_MS } : {};
    this.courier.wake();
    return this.outbox.add(envelope, { ...filing, status, dueAt: heldUntil, ...draft }, onFiled);
  }

  /** A file is not opened until the policy allows its place and name. */
  private async pinIfPermitted(envelope: Envelope): Promise<PinnedFile[]> {
    const { problem, access } = this.clearance.judge(envelope);
    try {
      if (problem && !problem.retryAt && !needsApproval(problem)) throw ImsgcError.from(problem);
      return await pinFiles(envelope.letter.files, this.paths);
    } catch (error) {
      if (error instanceof ImsgcError)
        access.record(auditFacts(envelope, this.outbox.digestOf(envelope)), error.problem);
      throw error;
    }
  }

  private repeated(envelope: Envelope, call: string, key?: string): Entry | undefined {
    const digest = this.outbox.digestOf(envelope);
    const { name, folder } = envelope.origin!;
    // What certainly never reached Messages may be tried again.
    const counts = (entry: Entry): boolean => entry.status !== "failed" || this.attempts.of(entry.id).length > 0;
    const [same] = this.outbox.where("call = ? OR idempotencyKey = ? ORDER BY id DESC", call, key).filter(counts);
    if (same && same.digest !== digest && same.call !== call) {
      throw invalidInput(
        "That idempotencyKey was used for a different message or chat",
        "Use a new key for each message.",
      );
    }
    if (same || key) return same;
    const since = this.guard.now() - RETRY_WINDOW_MS;
    const unanswered = this.outbox.where(
      "digest = ? AND (status IN ('needs_approval', 'held') OR NOT returned AND createdAt > ?)",
      digest,
      since,
    );
    return unanswered.find((entry) => entry.origin?.name === name && entry.origin.folder === folder && counts(entry));
  }

  /** A token only ever reports. */
  private draftFor(token: string, { chat, letter, origin }: Envelope): Entry {
    const [draft] = this.outbox.where("token = ?", token.trim());
    const matches =
      draft?.chat === chat &&
      draft.origin?.folder === origin?.folder &&
      draft?.wording === this.outbox.wordingOf(letter);
    const problem = {
      code: "token_mismatch",
      message: "No draft has that token together with this text, these files and this chat",
      fix: "Repeat the original send exactly. To send something else, leave `token` out.",
    };
    this.guard.access(origin).record({ chat: matches ? draft.chatGuid : undefined }, matches ? undefined : problem);
    if (!matches) throw ImsgcError.from(problem);
    return draft;
  }

  /** Where no approval is asked, the owner must at least be told before a new member sees anything. */
  private async announceNewcomers(chat: Chat, newcomers: string[]): Promise<void> {
    const { directory } = this.guard.access().scope;
    const names = newcomers.map((member) => `${directory.contactName(member) ?? "someone"} (${member})`).join(", ");
    const word = this.say(
      "reply",
      `👥 New in “${oneLine(directory.nameOf(chat), 60)}”, where an agent is about to post: ${names}`,
    );
    const outcome =
      word &&
      (await this.bell.until(() => [this.outbox.get(word.id)].find((entry) => !isWaiting(entry)), RESULT_WAIT_MS));
    if (outcome?.status === "sent" || outcome?.status === "pending") return this.clearance.recordRoster(chat, false);
    throw new ImsgcError("members_changed", "Someone has joined the group, and the owner could not be told", {
      fix: 'Try again in a minute. If it lasts, the owner must allow "me" in [chats] and check that texts to it arrive.',
    });
  }
}

function tooManyWaiting(status: keyof typeof MAX_WAITING): Problem {
  return {
    code: "too_many_waiting",
    message: `${MAX_WAITING[status]} messages are already waiting (${status})`,
    fix: "Wait until some have gone. `imsgc status` shows what is waiting.",
  };
}
