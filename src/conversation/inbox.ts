import type { Chat } from "../messages/directory";
import { isShown, type Message } from "../messages/message";
import type { Store } from "../messages/store";
import { contentOf } from "../messages/transcript";
import { DAY, MINUTE, SECOND } from "../time";
import type { Attempts } from "./attempts";
import { isMarkedAsOurs } from "./compose";
import type { Gate } from "./gates";
import type { Access } from "./guard";
import type { State } from "./state";

/** Rows dated earlier are history that iCloud is filling in. */
const HORIZON_MS = 7 * DAY;
const ROWS_PER_POLL = 1000;
const JOIN_WAIT_MS = 10 * MINUTE;
const PARTS_WAIT_MS = 5 * SECOND;
const TWIN_WINDOW_MS = MINUTE;
const LINK_TWIN_WINDOW_MS = 2 * SECOND;

/** `own` is imsgc's; `copy` repeats an earlier row; `handled` was a command, part of one or an answer. */
export type ArrivalKind = "plain" | "handled" | "own" | "copy" | "ignored";

export interface Disposition {
  kind: ArrivalKind;
  gate?: Gate;
  /** The only agent that it is for. */
  agent?: number;
}

export interface Arrival {
  seq: number;
  guid: string;
  at: number;
  kind: ArrivalKind;
  gate: Gate | null;
  agent: number | null;
}

export interface Incoming {
  message: Message;
  chat: Chat;
  access: Access;
  /** It is dated before rows that were seen earlier, so iCloud filled it in. */
  backfill: boolean;
}

interface Watermark {
  rowId: number;
  guid: string;
  /** The latest date seen so far. */
  at: number;
  /** While a rebuilt database is read again: rows dated before this were already seen. */
  floor?: number;
}

/** Journals each new row of chat.db exactly once, by GUID and without its text. */
export class Inbox {
  /** Decides what a person's message is. It runs in the transaction that journals the message. */
  dispatch: (incoming: Incoming) => Disposition = () => ({ kind: "plain" });
  onOwnRow: (entry: number) => void = () => {};

  constructor(
    private readonly state: State,
    private readonly store: Store,
    private readonly attempts: Attempts,
    private readonly now: () => number,
    /** When the daemon started: on its very first run, everything earlier is history. */
    private readonly startedAt: number,
  ) {}

  chatDigest(key: string): string {
    return this.state.digest(key).slice(0, 16);
  }

  arrival(guid: string): Arrival | undefined {
    return this.state.one("SELECT * FROM arrivals WHERE guid = ?", guid);
  }

  get hasUnsettled(): boolean {
    return this.state.one("SELECT 1 FROM unsettled WHERE since > ?", this.now() - 2 * PARTS_WAIT_MS) !== undefined;
  }

  /** Takes in what is new. Returns the keys of the chats that got rows, and whether more is waiting. */
  poll(access: Access): { chats: string[]; more: boolean } {
    const chats: string[] = [];
    const { scope } = access;
    const last = this.store.lastRowId();
    const mark = this.watermark();
    const floor = Math.max(mark.floor ?? 0, this.now() - HORIZON_MS);
    const start = last - mark.rowId > ROWS_PER_POLL ? this.store.firstWritten(mark.rowId, floor) - 1 : mark.rowId;
    const through = this.store.rowAtOrBefore(Math.min(last, start + ROWS_PER_POLL));
    const unsettled = this.state.all<{ guid: string; since: number }>("SELECT * FROM unsettled ORDER BY rowid");
    const rows = [
      ...unsettled.flatMap(({ guid }) => this.store.byGuid(guid)),
      ...this.store.written(mark.rowId, through.rowId, floor),
    ];
    const firstSeen = new Map(unsettled.map(({ guid, since }) => [guid, since]));
    // A chat can be committed just before its first row, after the directory was read.
    if (
      rows.some(({ chatId }) => chatId && !scope.directory.byId.has(chatId)) &&
      this.store.refresh(scope.directory.region) !== scope.directory
    ) {
      return { chats, more: true };
    }
    this.state.transaction(() => {
      let latest = mark.at;
      for (const message of rows) {
        const since = firstSeen.get(message.guid) ?? this.now();
        const chat = scope.directory.byId.get(message.chatId);
        const partial = message.incomplete || (message.voice && !message.text) || message.sender === "unknown";
        if (
          !chat ||
          !(isShown(message) || message.tapback || message.vote) ||
          (partial && this.now() - since < PARTS_WAIT_MS)
        ) {
          this.state.run("INSERT OR IGNORE INTO unsettled (guid, since) VALUES (?, ?)", message.guid, since);
          continue;
        }
        if (firstSeen.has(message.guid)) this.state.run("DELETE FROM unsettled WHERE guid = ?", message.guid);
        if (message.scheduled || this.arrival(message.guid)) continue;
        this.journal({ message, chat, access, backfill: message.at < mark.at - JOIN_WAIT_MS });
        chats.push(chat.key);
        latest = Math.max(latest, Math.min(message.at, this.now()));
      }
      if (unsettled.length) this.state.run("DELETE FROM unsettled WHERE since < ?", this.now() - JOIN_WAIT_MS);
      const next = JSON.stringify({ ...through, at: latest, floor: through.rowId < last ? mark.floor : undefined });
      if (next !== this.state.meta("watermark")) this.state.setMeta("watermark", next);
    });
    return { chats, more: through.rowId < last };
  }

  prune(): void {
    this.state.run("DELETE FROM arrivals WHERE at < ?", this.now() - HORIZON_MS - DAY);
  }

  private watermark(): Watermark {
    const stored = this.state.meta("watermark");
    if (!stored) {
      this.state.setMeta("first_run", String(this.startedAt));
      const rowId = this.store.rowIdBefore({ from: this.startedAt, to: this.now() + MINUTE });
      return { ...this.store.rowAtOrBefore(rowId), at: this.startedAt, floor: this.startedAt };
    }
    const mark: Watermark = JSON.parse(stored);
    mark.at = Math.min(mark.at, this.now());
    const there = this.store.rowAtOrBefore(mark.rowId);
    if (there.guid === mark.guid && there.rowId === mark.rowId) return mark;
    // The row was deleted, or iCloud renumbered everything. The journal knows which recent rows are not new.
    return { rowId: 0, guid: "", at: mark.at, floor: Math.max(mark.at - DAY, Number(this.state.meta("first_run"))) };
  }

  private journal(incoming: Incoming): void {
    const { message, chat, access } = incoming;
    const { scope } = access;
    const withOwner = scope.isOwner(chat);
    const row = { guid: message.guid, at: message.at };
    const entry = this.attempts.claim(message, chat, scope);
    if (entry !== undefined) this.onOwnRow(entry);
    if (entry !== undefined || (!message.tapback && isMarkedAsOurs(scope, chat, message))) {
      this.state.insert("arrivals", { ...row, kind: "own" });
      return;
    }
    if (!scope.may("read", chat)) {
      // Nothing about a chat that no agent may read is kept, except that this row has been seen.
      this.dispatch(incoming);
      this.state.insert("arrivals", { ...row, kind: "ignored" });
      return;
    }
    const target = message.tapback && (this.attempts.entryOf(message.tapback.target) ?? message.tapback.target);
    const content = this.state.digest(
      JSON.stringify([withOwner || [chat.key, message.sender], contentOf(message), target]),
    );
    if (this.isCopy(message, content)) {
      this.state.insert("arrivals", { ...row, kind: "copy", content, fromMe: Number(message.fromMe), unpaired: 0 });
      return;
    }
    const facts = {
      chat: this.chatDigest(chat.key),
      content,
      fromMe: Number(message.fromMe),
      unpaired: Number(withOwner),
    };
    this.state.insert("arrivals", { ...row, ...facts, ...this.dispatch(incoming) });
  }

  /** The other direction of a message to yourself, a link's second row, or a row that iCloud gave a new GUID. */
  private isCopy(message: Message, content: string): boolean {
    const near = this.state.all<{ seq: number; at: number; fromMe: number; unpaired: number }>(
      "SELECT seq, at, fromMe, unpaired FROM arrivals WHERE at BETWEEN ?1 - ?2 AND ?1 + ?2 AND content = ?3 ORDER BY abs(at - ?1)",
      ...[message.at, TWIN_WINDOW_MS, content],
    );
    const sameWay = near.filter(({ fromMe }) => Boolean(fromMe) === message.fromMe);
    const tolerance = message.link || /^https?:\S+$/.test(message.body) ? LINK_TWIN_WINDOW_MS : 0;
    if (sameWay.some(({ at }) => Math.abs(at - message.at) <= tolerance)) return true;
    const twin = near.find((other) => other.unpaired && !sameWay.includes(other));
    if (twin) this.state.run("UPDATE arrivals SET unpaired = 0 WHERE seq = ?", twin.seq);
    return twin !== undefined;
  }
}
