import type { Problem } from "../errors";
import type { Reaction } from "../messages/route";
import { DAY, HOUR } from "../time";
import type { Origin } from "./guard";
import type { PinnedFile } from "./outgoing-files";
import type { State } from "./state";

/** A `reply` is the daemon's own word to a commander; a `prompt` is a question that the daemon asks. */
export type Kind = "message" | "notice" | "question" | "prompt" | "reply" | "reaction";

const WAITING = ["needs_approval", "held", "queued", "sending"] as const;
/** `failed` covers whatever certainly did not go, and `merged` a notice that went in a digest. */
export type Status = (typeof WAITING)[number] | "sent" | "pending" | "unknown" | "failed" | "merged";

export interface Letter {
  text: string;
  /** Lines that imsgc adds below the caller's text, such as how to answer. */
  footer?: string;
  /** The agent's name, when the phone needs it. */
  label?: string;
  files: PinnedFile[];
  /** Who was in the chat when it was written. */
  members: string[];
  /** The agent that the daemon speaks for, so that a prompt shares its exemption from quiet hours. */
  agent?: number;
  /** Among held notices, failures go first. */
  urgency?: number;
  /** The message that it answers, inline where a route can. */
  replyTo?: string;
  /** With this, `text` only describes it to the owner. */
  reaction?: Reaction;
}

export interface Envelope {
  kind: Kind;
  /** Absent when the daemon writes for itself. */
  origin?: Origin;
  chat: string;
  chatGuid: string;
  letter: Letter;
  approved?: boolean;
}

export interface Entry extends Omit<Envelope, "letter"> {
  id: number;
  status: Status;
  /** Erased as soon as the entry stops waiting. */
  letter?: Letter;
  digest: string;
  /** For a draft: what its token was given for. */
  wording?: string;
  call?: string;
  token?: string;
  createdAt: number;
  /** When a held entry is next looked at, or a draft expires. */
  dueAt?: number;
  startedAt?: number;
  /** How many bubbles it was to be. */
  parts?: number;
  problem?: Problem;
}

export interface Filing {
  status: Status;
  call?: string;
  idempotencyKey?: string;
  token?: string;
  dueAt?: number;
}

const KEPT_MS = 30 * DAY;
const JSON_COLUMNS = ["origin", "letter", "problem"];

export function isWaiting({ status }: Entry): boolean {
  return (WAITING as readonly Status[]).includes(status);
}

/** Everything that was or will be sent. An entry is stored before Messages hears of it. */
export class Outbox {
  constructor(
    private readonly state: State,
    private readonly now: () => number,
  ) {}

  /** The same for the same text and files to the same chat. */
  digestOf({ kind, chat, letter }: Envelope): string {
    return this.state.digest(
      JSON.stringify([
        kind,
        chat,
        letter.text,
        letter.files.map(({ name, sha256 }) => [name, sha256]),
        letter.reaction,
      ]),
    );
  }

  /** The same for the same text and paths, whatever the files now hold. */
  wordingOf({ text, files }: Letter): string {
    return this.state.digest(JSON.stringify([text, files.map(({ path }) => path)]));
  }

  add(envelope: Envelope, filing: Filing, onFiled?: (entry: Entry) => void): Entry {
    const { kind, origin, chat, chatGuid, letter } = envelope;
    const json = { origin: origin && JSON.stringify(origin), letter: JSON.stringify(letter) };
    const digests = { digest: this.digestOf(envelope), wording: filing.token && this.wordingOf(letter) };
    const row = { kind, chat, chatGuid, ...json, ...filing, ...digests, createdAt: this.now() };
    return this.state.transaction(() => {
      const entry = this.get(this.state.insert("outbox", row));
      onFiled?.(entry);
      return entry;
    });
  }

  get(id: number): Entry {
    return this.where("id = ?", id)[0]!;
  }

  where(condition: string, ...params: (string | number | undefined)[]): Entry[] {
    const rows = this.state.all<Record<string, unknown>>(`SELECT * FROM outbox WHERE ${condition}`, ...params);
    for (const row of rows) {
      for (const [column, value] of Object.entries(row)) {
        row[column] = value === null ? undefined : JSON_COLUMNS.includes(column) ? JSON.parse(value as string) : value;
      }
    }
    return rows as unknown as Entry[];
  }

  withStatus(status: Status): Entry[] {
    return this.where("status = ? ORDER BY id", status);
  }

  lastId(): number {
    return this.state.one<{ id: number }>("SELECT ifnull(max(id), 0) AS id FROM outbox")!.id;
  }

  count(status: Status): number {
    return this.state.one<{ n: number }>("SELECT count(*) AS n FROM outbox WHERE status = ?", status)!.n;
  }

  wait(id: number, status: "held" | "queued", dueAt?: number): void {
    this.state.run("UPDATE outbox SET status = ?, dueAt = ? WHERE id = ?", status, dueAt, id);
  }

  approve(id: number): void {
    this.state.run("UPDATE outbox SET status = 'queued', approved = 1, dueAt = ? WHERE id = ?", this.now(), id);
  }

  start(id: number, parts: number): void {
    const sql = "UPDATE outbox SET status = 'sending', letter = NULL, startedAt = ?, parts = ? WHERE id = ?";
    this.state.run(sql, this.now(), parts, id);
    this.state.textErased();
  }

  finish(id: number, status: Status, problem?: Problem): void {
    const sql = "UPDATE outbox SET status = ?, letter = NULL, problem = ? WHERE id = ?";
    this.state.run(sql, status, problem && JSON.stringify(problem), id);
    this.state.textErased();
  }

  /** Whether the caller was given the result. Until then, a repeat is taken for a retry. */
  markReturned(call: string, returned: boolean): void {
    this.state.run("UPDATE outbox SET returned = ? WHERE call = ?", Number(returned), call);
  }

  rebind(id: number, call: string): void {
    this.state.run("UPDATE outbox SET call = ? WHERE id = ?", call, id);
  }

  /** When sends began in the last hour, oldest first. The daemon's replies are counted apart from the rest. */
  recentSends(replies: boolean): { chat: string; at: number }[] {
    // After the clock is set back, a send counts from now instead of blocking until its own time comes again.
    this.state.run("UPDATE outbox SET startedAt = ?1 WHERE startedAt > ?1", this.now());
    return this.state.all(
      "SELECT chat, startedAt AS at FROM outbox WHERE startedAt > ? AND (kind = 'reply') = ? ORDER BY startedAt",
      this.now() - HOUR,
      Number(replies),
    );
  }

  prune(): void {
    this.state.run("DELETE FROM outbox WHERE createdAt < ? AND letter IS NULL", this.now() - KEPT_MS);
  }
}
