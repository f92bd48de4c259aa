import { parse } from "node:path";
import type { Problem } from "../errors";
import type { Chat } from "../messages/directory";
import type { Message } from "../messages/message";
import type { Part } from "../messages/route";
import type { Store } from "../messages/store";
import { loosely } from "../search/fold";
import { DAY, MINUTE, SECOND } from "../time";
import { carriesMarker } from "./compose";
import type { Scope } from "./scope";
import type { State } from "./state";

const CLOCK_SLACK_MS = 2 * SECOND;
const ECHO_WINDOW_MS = 5 * MINUTE;
const UNMARKED_ECHO_MS = 6 * SECOND;

export interface Attempt {
  id: number;
  entry: number;
  chat: string;
  content: string;
  /** Digests of the bubbles that Messages may split it into. */
  pieces: string;
  at: number;
  /** `unknown` until its row is seen. */
  status: "unknown" | "pending" | "sent" | "failed";
  guid: string | null;
  /** Its second, incoming row in a chat with yourself. */
  echo: string | null;
  error: number | null;
}

/**
 * One record for each thing handed to Messages, written first. It is how a send is confirmed, and how imsgc knows
 * its own rows: no column tells a script's message from one that the owner typed.
 */
export class Attempts {
  constructor(
    private readonly state: State,
    private readonly store: Store,
    private readonly now: () => number,
  ) {}

  begin(entry: number, chat: Chat, part: Part): number {
    const content = this.ofPart(part);
    const split = part.kind === "text" ? part.payload.split(/(https?:\/\/\S+)/).filter((piece) => piece.trim()) : [];
    const pieces = split.length > 1 ? split.map((piece) => this.ofText(piece)).join(" ") : "";
    return this.state.insert("attempts", { entry, chat: chat.key, content, pieces, at: this.now(), status: "unknown" });
  }

  /** For an attempt that certainly sent nothing, so that it cannot claim a later row. */
  withdraw(id: number): void {
    this.state.run("DELETE FROM attempts WHERE id = ?", id);
  }

  of(entry: number): Attempt[] {
    return this.state.all("SELECT * FROM attempts WHERE entry = ? ORDER BY id", entry);
  }

  /** The outbox entry that a row came from. */
  entryOf(guid: string): number | undefined {
    return this.state.one<Attempt>("SELECT entry FROM attempts WHERE guid = ?1 OR echo = ?1", guid)?.entry;
  }

  /** Ties a new row to the attempt that made it, if one did, and returns that attempt's entry. */
  claim(message: Message, chat: Chat, scope: Scope): number | undefined {
    const withOwner = scope.isOwner(chat);
    // An owner with another account can put the same reaction on the same message, which proves nothing about ours.
    if (!message.fromMe && (!withOwner || message.tapback)) return undefined;
    const content = this.ofRow(message);
    // Messages can file a message under another address of the same person.
    const sameParty = (key: string): boolean =>
      key === chat.key || (withOwner ? scope.isOwner({ key }) : scope.facts(chat.key).related.includes(key.slice(2)));
    const candidates = this.state
      .all<Attempt>(
        "SELECT * FROM attempts WHERE at BETWEEN ?1 AND ?2 AND (content = ?3 OR instr(pieces, ?3)) ORDER BY id DESC",
        message.at - DAY,
        message.at + CLOCK_SLACK_MS,
        content,
      )
      .filter((attempt) => sameParty(attempt.chat));
    // A file or a link has no marker, and the owner may send the same one back, so only time tells its echo.
    const window = carriesMarker(scope, message.body) ? ECHO_WINDOW_MS : UNMARKED_ECHO_MS;
    const leftAt = ({ at, guid }: Attempt): number => this.store.byGuid(guid ?? "")[0]?.at ?? at;
    const recent = candidates.filter((attempt) => message.at - leftAt(attempt) < window);
    const whole = (attempt: Attempt): boolean => attempt.content === content || attempt.pieces.startsWith(content);
    const attempt = message.fromMe
      ? candidates.find((one) => whole(one) && !one.guid)
      : (recent.findLast(
          (one) => whole(one) && !one.echo && one.status !== "failed" && message.at - one.at < 30 * SECOND,
        ) ?? recent.find((one) => whole(one) && !one.echo && one.status !== "failed"));
    if (!attempt) return recent.find((one) => one.content !== content && (message.fromMe || one.echo))?.entry;
    if (message.fromMe) this.update(attempt, message);
    // The incoming copy proves delivery, even where the outgoing row is left empty.
    else this.state.run("UPDATE attempts SET echo = ?, status = 'sent' WHERE id = ?", message.guid, attempt.id);
    return attempt.entry;
  }

  /** Reads the rows that had not yet left, and returns the entries whose outcome has changed. */
  recheckPending(): number[] {
    const pending = this.state.all<Attempt>(
      "SELECT * FROM attempts WHERE at > ? AND status = 'pending'",
      this.now() - DAY,
    );
    const changed = pending.filter((attempt) => {
      const [message] = this.store.byGuid(attempt.guid ?? "");
      return message && this.update(attempt, message) !== "pending";
    });
    return changed.map(({ entry }) => entry);
  }

  private update(attempt: Attempt, { guid, delivery, attachments }: Message): Attempt["status"] {
    const failed = delivery.error !== 0 || attachments.some((file) => file.failed);
    const status = failed ? "failed" : delivery.sent || attempt.echo ? "sent" : "pending";
    if (status !== attempt.status || guid !== attempt.guid) {
      this.state.run(
        "UPDATE attempts SET guid = ?, status = ?, error = ? WHERE id = ?",
        guid,
        status,
        delivery.error,
        attempt.id,
      );
    }
    return status;
  }

  private ofPart(part: Part): string {
    if (part.kind !== "reaction") return part.kind === "file" ? this.ofFile(part.payload) : this.ofText(part.payload);
    return this.ofReaction(part.reaction.name, part.reaction.target, part.reaction.remove);
  }

  private ofRow({ tapback, body, attachments: [file] }: Message): string {
    if (tapback) return this.ofReaction(tapback.reaction, tapback.target, tapback.removed);
    return file && !body ? this.ofFile(file.name) : this.ofText(body);
  }

  private ofReaction(name: string, target: string, removed: boolean): string {
    return this.state.digest(`reaction ${name} ${removed} ${target}`);
  }

  private ofText(text: string): string {
    return this.state.digest(`text ${loosely(text)}`);
  }

  /** Without the extension, which changes when Messages converts a photo. */
  private ofFile(path: string): string {
    return this.state.digest(`file ${loosely(parse(path).name)}`);
  }
}

/** The worst of an entry's parts. */
export function outcomeOf(attempts: Attempt[]): { status: Attempt["status"]; problem?: Problem } {
  const failed = attempts.find(({ status }) => status === "failed");
  if (!failed)
    return {
      status: (["unknown", "pending"] as const).find((one) => attempts.some(({ status }) => status === one)) ?? "sent",
    };
  const cause =
    failed.error === 22 ? "the recipient may not use iMessage" : "the Mac may be offline, or the upload failed";
  return {
    status: "failed",
    problem: {
      code: "not_delivered",
      message: `Messages could not deliver it (error ${failed.error}): ${cause}`,
      fix: "Look at the conversation in Messages, and send again once the cause is fixed.",
    },
  };
}
