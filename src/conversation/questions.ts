import { randomInt } from "node:crypto";
import { ImsgcError, type Problem } from "../errors";
import type { Chat } from "../messages/directory";
import { DAY, MINUTE } from "../time";
import type { Bell } from "./bell";
import { oneLine } from "./compose";
import type { Origin } from "./guard";
import { plainText } from "./markdown";
import type { Entry, Outbox } from "./outbox";
import type { Call, Post } from "./post";
import type { State } from "./state";

/** No vowels, so that a code is never a word, and no letter that looks like a digit. */
const CODE_LETTERS = "bcdfghjkmnpqrstvwxz";
export const CODE_LENGTH = 5;
const DEFAULT_DEADLINE_MS = 30 * MINUTE;
const MAX_OPEN = 50;
/** An answer can be fetched again for this long, in case its first result was lost. */
const ANSWER_KEPT_MS = 10 * MINUTE;

/** `route` asks which agent a command is for. */
export type QuestionKind = "ask" | "draft" | "permission" | "route";

export interface Question {
  code: string;
  kind: QuestionKind;
  agent: number | null;
  /** The folder and client that may collect the answer. */
  asker: string;
  chat: string;
  entry: number | null;
  /** A draft's token, or the GUID of the command to route. */
  subject: string | null;
  gist: string | null;
  options: string | null;
  status: "open" | "answered" | "expired" | "cancelled";
  createdAt: number;
  /** Null until a question with no deadline of its own has been texted. */
  deadline: number | null;
  closedAt: number | null;
  answer: string | null;
}

export interface Asking {
  origin: Origin;
  chat: Chat;
  question: string;
  options?: string[];
  deadlineMs?: number;
}

export interface Prompting {
  kind: Exclude<QuestionKind, "ask">;
  text: string;
  gist: string;
  subject: string;
  deadline: number;
  options?: string[];
  origin?: Origin;
  chat?: Chat;
}

export function optionsOf(question: Question): string[] | undefined {
  return question.options ? JSON.parse(question.options) : undefined;
}

export function howToAnswer(kind: QuestionKind, code: string, options?: string[]): string {
  if (options) return `Reply with a number, or “${code} 1”.`;
  return kind === "ask"
    ? `👍 / 👎, reply, or “${code} your answer”.`
    : `👍 or “yes ${code}” allows it. 👎 or “no ${code}” refuses.`;
}

function numbered(text: string, options: string[] = []): string {
  return [text, ...options.map((option, index) => `${index + 1}. ${oneLine(option, 500)}`)].join("\n");
}

function askerOf(origin?: Origin): string {
  return origin ? JSON.stringify([origin.folder, origin.client]) : "";
}

/** Questions that wait for a person. They are stored, so they outlive a client's timeout and the daemon. */
export class Questions {
  private readonly filing = new Map<string, Promise<Question>>();

  constructor(
    private readonly state: State,
    private readonly outbox: Outbox,
    private readonly post: Post,
    private readonly bell: Bell,
    private readonly now: () => number,
  ) {}

  /** Asking again what is still open, or was answered unseen, joins the first asking. */
  async ask(asking: Asking, call: Call): Promise<Question> {
    const { origin, chat, question, options } = asking;
    const digest = this.state.digest(JSON.stringify([origin.name, askerOf(origin), chat.key, question, options]));
    const [earlier] = this.where(
      "digest = ? AND (status = 'open' OR status = 'answered' AND collectedAt IS NULL AND closedAt > ?)",
      digest,
      this.now() - DEFAULT_DEADLINE_MS,
    );
    if (earlier) return earlier;
    if (!this.filing.has(digest))
      this.filing.set(
        digest,
        this.file(asking, digest, call).finally(() => this.filing.delete(digest)),
      );
    return this.filing.get(digest)!;
  }

  /** The daemon's own question. Undefined if it cannot be texted. */
  prompt({ kind, text, gist, subject, deadline, options, origin, chat }: Prompting): Question | undefined {
    const code = this.newCode();
    const entry = this.post.say(
      kind === "route" ? "reply" : "prompt",
      numbered(text, options),
      chat,
      howToAnswer(kind, code, options),
      origin,
    );
    return entry && this.store({ code, kind, gist, subject, deadline }, entry, origin, options);
  }

  /** Another project's question looks like one that does not exist. */
  own(code: string, origin: Origin): Question {
    const [question] = this.where(
      "code = ? AND kind = 'ask' AND asker = ?",
      code.trim().toLowerCase(),
      askerOf(origin),
    );
    if (question && (question.agent === (origin.agent ?? null) || !question.agent || !origin.agent)) return question;
    throw new ImsgcError("question_not_found", "You have no question with that id", {
      fix: "Use the `id` that imessage_ask returned, or ask again with `question`.",
    });
  }

  where(condition: string, ...params: (string | number | undefined)[]): Question[] {
    return this.state.all(`SELECT * FROM questions WHERE ${condition} ORDER BY createdAt`, ...params);
  }

  get(code: string): Question | undefined {
    return this.where("code = ?", code)[0];
  }

  open(): Question[] {
    return this.where("status = 'open'");
  }

  about(subject: string): Question | undefined {
    return this.where("subject = ?", subject).at(-1);
  }

  close(question: Question, status: Exclude<Question["status"], "open">, answer?: string): void {
    this.state.run(
      "UPDATE questions SET status = ?, answer = ?, closedAt = ?, gist = NULL, options = NULL WHERE code = ? AND status = 'open'",
      ...[status, answer, this.now(), question.code],
    );
    this.state.textErased();
    const entry = question.entry ? this.outbox.get(question.entry) : undefined;
    if (entry?.letter) this.outbox.finish(entry.id, "failed", NO_LONGER_ASKED);
    this.bell.ring();
  }

  closeAbout(subject: string, status: "answered" | "cancelled"): void {
    const question = this.about(subject);
    if (question) this.close(question, status);
  }

  markCollected(code: string, call: string): void {
    this.state.run(
      "UPDATE questions SET collectedAt = ?, call = ? WHERE code = ? AND collectedAt IS NULL",
      this.now(),
      call,
      code,
    );
  }

  /** For a call whose result never reached the agent. */
  giveBack(call: string): void {
    this.state.run("UPDATE questions SET collectedAt = NULL WHERE call = ?", call);
  }

  /** A question that could not be texted is over; one that was starts its clock. */
  onOutcome({ id, status }: Entry): void {
    const [question] = this.where("entry = ? AND status = 'open'", id);
    if (!question) return;
    if (status === "failed") this.close(question, "cancelled");
    else
      this.state.run(
        "UPDATE questions SET deadline = ifnull(deadline, ?) WHERE entry = ?",
        this.now() + DEFAULT_DEADLINE_MS,
        id,
      );
  }

  expire(): void {
    for (const question of this.where("status = 'open' AND deadline <= ?", this.now())) this.close(question, "expired");
  }

  prune(): void {
    const sql = "UPDATE questions SET answer = NULL WHERE answer IS NOT NULL AND (collectedAt < ? OR closedAt < ?)";
    if (this.state.run(sql, this.now() - ANSWER_KEPT_MS, this.now() - DAY).changes) this.state.textErased();
    this.state.run("DELETE FROM questions WHERE closedAt < ?", this.now() - 7 * DAY);
  }

  private async file(
    { origin, chat, question, options, deadlineMs }: Asking,
    digest: string,
    call: Call,
  ): Promise<Question> {
    if (this.open().length >= MAX_OPEN) {
      throw new ImsgcError("too_many_waiting", `${MAX_OPEN} questions are already open`, {
        fix: "Wait for some to be answered.",
      });
    }
    const code = this.newCode();
    const text = numbered(plainText(question), options);
    const deadline = deadlineMs === undefined ? undefined : this.now() + deadlineMs;
    // The entry and its question are stored in one step, so that no crash can leave a code that means nothing.
    await this.post.submit(
      { kind: "question", origin, chat, text, footer: howToAnswer("ask", code, options) },
      call,
      (entry) => {
        this.store({ code, kind: "ask", digest, gist: oneLine(text, 60), deadline }, entry, origin, options);
      },
    );
    return this.where("digest = ?", digest).at(-1)!;
  }

  private store(
    row: { code: string } & Record<string, string | number | undefined>,
    entry: Entry,
    origin?: Origin,
    options?: string[],
  ): Question {
    const asked = {
      agent: origin?.agent,
      asker: askerOf(origin),
      chat: entry.chat,
      entry: entry.id,
      createdAt: this.now(),
    };
    this.state.insert("questions", { ...row, ...asked, options: options && JSON.stringify(options), status: "open" });
    return this.get(row.code)!;
  }

  private newCode(): string {
    const code = Array.from({ length: CODE_LENGTH }, () => CODE_LETTERS[randomInt(CODE_LETTERS.length)]).join("");
    return this.get(code) ? this.newCode() : code;
  }
}

const NO_LONGER_ASKED: Problem = {
  code: "expired",
  message: "The question closed before it could be texted",
  fix: "Ask again.",
};
