import type { Chat } from "../messages/directory";
import type { Message } from "../messages/message";
import { DAY, MINUTE } from "../time";
import type { Agent } from "./agents";
import { FRESH_MS } from "./gates";
import type { State } from "./state";

/** How long an instruction waits for the other rows of the same message. */
export const GATHER_MS = 1200;
/** After a bare `do`, how long the owner has to record a voice message or pick a photo. */
export const EMPTY_WAIT_MS = 2 * MINUTE;

/** A command for an agent. Its text stays in chat.db, and is read and screened again when it is handed over. */
export interface Instruction {
  guid: string;
  verb: "do" | "stop";
  chat: string;
  at: number;
  /** JSON: the GUIDs of the other rows that Messages made of it. */
  parts: string;
  /** `asking` while the owner is asked which agent it is for. */
  status: "asking" | "waiting" | "taken" | "dropped";
  /** Null while it is kept for whichever agent comes back first. */
  agent: number | null;
  readyAt: number;
  told: number;
  takenAt: number | null;
  answered: number;
  expiresAt: number;
  /** It was pushed down a channel, which gives no sign of having been heard. */
  unconfirmed: number;
}

export class Instructions {
  constructor(
    private readonly state: State,
    private readonly now: () => number,
  ) {}

  add(
    message: Message,
    chat: Chat,
    fields: Pick<Instruction, "verb" | "status" | "readyAt"> & { agent?: number },
    parts: string[],
  ): void {
    this.state.insert("instructions", {
      guid: message.guid,
      chat: chat.key,
      at: message.at,
      expiresAt: message.at + FRESH_MS,
      parts: JSON.stringify(parts),
      ...fields,
    });
  }

  where(condition: string, ...params: (string | number | undefined)[]): Instruction[] {
    return this.state.all(`SELECT * FROM instructions WHERE ${condition}`, ...params);
  }

  get(guid: string): Instruction | undefined {
    return this.where("guid = ?", guid)[0];
  }

  undelivered(): Instruction[] {
    return this.where("status IN ('asking', 'waiting') ORDER BY at");
  }

  lastTakenBy(agent: number): Instruction | undefined {
    return this.where("agent = ? AND status = 'taken' ORDER BY takenAt DESC, at DESC LIMIT 1", agent)[0];
  }

  update(guid: string, changes: Partial<Instruction & { call: string }>): void {
    this.state.update("instructions", ["guid", guid], changes);
  }

  /** For a call whose result never reached the agent. */
  giveBack(call: string): void {
    this.state.run("UPDATE instructions SET status = 'waiting', call = NULL WHERE status = 'taken' AND call = ?", call);
  }

  /** Not those that an earlier process took, since this one cannot be answering them. */
  unanswered({ id, returnedAt }: Agent): Instruction[] {
    return this.where(
      "agent = ? AND status = 'taken' AND NOT answered AND takenAt >= ? ORDER BY takenAt",
      id,
      returnedAt ?? 0,
    );
  }

  markAnswered(answered: Instruction[]): void {
    for (const { guid } of answered) this.update(guid, { answered: 1 });
  }

  prune(): void {
    this.state.run("DELETE FROM instructions WHERE at < ?", this.now() - 2 * DAY);
  }
}
