/** A coding agent's turns, as its hooks or `imsgc work` report them, and the text that each one earns. */
import type { Chat } from "../messages/directory";
import { SECOND } from "../time";
import { type Agent, originOf } from "./agents";
import { fitted, lengthLimit } from "./compose";
import type { Conversation } from "./conversation";
import type { Access, Origin } from "./guard";
import type { Instruction } from "./instructions";
import { plainText } from "./markdown";
import { type Notice, noticeFor } from "./notices";
import type { Entry } from "./outbox";
import type { Call } from "./post";
import { ownersChat } from "./resolve";
import { chatOf, type Order, readOrder, takeInstructions } from "./routing";
import { withoutSecrets } from "./secrets";

const DEFAULT_MIN_SECONDS = 60;
/** What a model sent this shortly before its turn ended, with no tool call after it, was its answer. */
const LAST_WORD_MS = 30 * SECOND;
/** Marks the calls of texts that imsgc wrote, as against those that the model sent itself. */
export const UNASKED = "/notice";

export interface TurnEnd {
  outcome: Notice["outcome"];
  /** The agent's last words, or the error. */
  answer: string;
  /** What the agent's own files say of the turn, for when no hook reported its start. */
  task?: string;
  durationMs?: number;
  /** The user asked for this notice by name, so it is sent however short the turn was. */
  always?: boolean;
  /** Background work is still running. */
  busy?: boolean;
}

/** Files a notice without waiting for it to be sent. */
export async function notifyOwner(
  { guard, post, outbox }: Conversation,
  origin: Origin,
  notice: Notice,
  call: Call,
): Promise<Entry> {
  const access = guard.access({ ...origin, tool: "imessage_notify" });
  access.requireOrRecord({ capability: "notify" });
  const chat = ownersChat(access.scope);
  const clean = (text = ""): string => withoutSecrets(access, chat, text);
  const submission = noticeFor(access, chat, { ...notice, task: clean(notice.task), detail: clean(notice.detail) });
  const entry = await post.submit(submission, { ...call, id: call.id + UNASKED });
  // Nobody waits for its result, so the same words later are a new notice and no retry.
  outbox.markReturned(call.id + UNASKED, true);
  return entry;
}

interface Turn {
  task: string;
  /** The GUID of the instruction that it is for, if it is for one. */
  command?: string;
  lastToolAt?: number;
  /** Its background work came from the phone, so its end is always worth a text. */
  commanded?: boolean;
}

/** What is known of an agent's turns beyond its row in state.db. It is never stored, since a task is the user's text. */
interface TurnMemory {
  current?: Turn;
  /** A turn that ended with background work still running. */
  suspended?: Turn & { turnAt: number };
  /** These keep anything from being said twice when two hooks, or a hook and a channel, report one thing. */
  lastEnd?: { id: string; at: number; spoke: boolean };
  ending?: Promise<unknown>;
  blocked?: boolean;
  permissionAt?: number;
}

function isByTheModel({ kind, call, status }: Entry): boolean {
  return (
    (kind === "message" || kind === "notice") && status !== "failed" && call !== undefined && !call.endsWith(UNASKED)
  );
}

export class Turns {
  private readonly memories = new Map<number, TurnMemory>();

  constructor(private readonly conversation: Conversation) {}

  of({ id }: Pick<Agent, "id">): TurnMemory {
    if (!this.memories.has(id)) this.memories.set(id, {});
    return this.memories.get(id)!;
  }

  forget(agent: number): void {
    this.memories.delete(agent);
  }

  taskOf(agent: Agent): string | undefined {
    return agent.turnAt ? this.of(agent).current?.task : undefined;
  }

  begin(agent: Agent, task: string, command?: string): void {
    this.conversation.agents.update(agent.id, { turnAt: this.conversation.guard.now() });
    this.of(agent).current = { task, command };
  }

  /** Background work has woken the agent. What it says next may be about anything, so it is no command's answer. */
  wake(agent: Agent): void {
    const { turnAt, task, commanded } = agent.turnAt
      ? { task: "", ...this.of(agent).current, turnAt: agent.turnAt }
      : (this.of(agent).suspended ?? { task: "", turnAt: this.conversation.guard.now() });
    this.conversation.agents.update(agent.id, { turnAt });
    this.of(agent).current = { task, commanded };
  }

  noteTool(agent: Agent): void {
    const turn = this.of(agent).current;
    if (turn) turn.lastToolAt = this.conversation.guard.now();
  }

  /** With no turn to end, whatever an agent sends to the chat that commanded it counts as the answer. */
  noteSent(entry: Entry): void {
    const { agents, instructions, guard } = this.conversation;
    const agent = agents.get(entry.origin?.agent);
    if (!agent || agent.turnAt || !isByTheModel(entry)) return;
    const answers = ({ chat, takenAt }: Instruction): boolean =>
      takenAt! <= entry.createdAt && guard.access().scope.isSameConversation(chat, entry.chat);
    instructions.markAnswered(instructions.unanswered(agent).filter(answers));
  }

  abandon(agent: Agent): void {
    this.conversation.agents.update(agent.id, { turnAt: null });
    this.of(agent).current = undefined;
    this.conversation.bell.ring();
  }

  /** Takes one instruction, so that each turn has one chat to answer. */
  takeNext(agent: Agent, call: Call): Order | undefined {
    const { conversation } = this;
    return conversation.state.transaction(() => takeInstructions(conversation, agent, call.id, 1)[0]);
  }

  /** Answers the chat that commanded the turn, or else tells the owner if that is worth a buzz. Returns whether it did. */
  async end(ended: Agent, end: TurnEnd, call: Call): Promise<boolean> {
    const { agents, instructions, guard } = this.conversation;
    if (!ended.turnAt && this.of(ended).suspended) this.wake(ended);
    const agent = agents.get(ended.id)!;
    const turn = (agent.turnAt && this.of(agent).current) || { task: "" };
    const durationMs = agent.turnAt ? guard.now() - agent.turnAt : end.durationMs;
    const task = (end.always && end.task) || turn.task || (end.task ?? "");
    const notice = { outcome: end.outcome, task, detail: end.answer, durationMs };
    const taken = instructions.unanswered(agent);
    const owed = taken.filter(
      ({ chat, takenAt }) =>
        agent.worker ||
        !this.justSaid(agent, chat, Math.max(takenAt!, turn.lastToolAt ?? 0, guard.now() - LAST_WORD_MS)),
    );
    const worthIt =
      end.always || (!end.busy && taken.length === 0 && (turn.commanded || this.isWorthABuzz(agent, notice)));
    const speaks = !agent.stopped && (owed.length > 0 || Boolean(worthIt));
    if (speaks && owed.length) await this.answer(agent, owed, notice, call);
    else if (speaks) await notifyOwner(this.conversation, originOf(agent), notice, call);
    instructions.markAnswered(taken);
    if (!end.busy) this.of(agent).suspended = undefined;
    else this.of(agent).suspended ??= { task, commanded: taken.length > 0, turnAt: guard.now() - (durationMs ?? 0) };
    this.abandon(agent);
    return speaks;
  }

  /** Whether the model itself has written to that conversation since then. */
  private justSaid(agent: Agent, chat: string | undefined, since: number): boolean {
    const { guard, outbox } = this.conversation;
    const isThere = (key: string): boolean =>
      chat ? guard.access().scope.isSameConversation(chat, key) : guard.access().scope.isOwner({ key });
    return outbox
      .where("createdAt >= ?", since)
      .some((entry) => entry.origin?.agent === agent.id && isByTheModel(entry) && isThere(entry.chat));
  }

  private isWorthABuzz(agent: Agent, { outcome, durationMs }: Notice): boolean {
    const { guard } = this.conversation;
    if (outcome === "failed") return true;
    const threshold =
      (guard.access(originOf(agent)).rules.settings.raw["notify.min_seconds"] ?? DEFAULT_MIN_SECONDS) * SECOND;
    // An agent that has never reported a turn's start has no way to show a long one.
    if (durationMs === undefined ? agent.hooked : durationMs < threshold) return false;
    return !this.justSaid(agent, undefined, guard.now() - Math.min(threshold, durationMs ?? threshold));
  }

  private async answer(agent: Agent, owed: Instruction[], notice: Notice, call: Call): Promise<void> {
    const { conversation } = this;
    const access = conversation.guard.access(originOf(agent, "imessage_send"));
    access.requireOrRecord({ capability: "send" });
    const keys = [...new Set(owed.map(({ chat }) => chat))];
    const elsewhere = keys.filter((key) => !access.scope.isOwner({ key }));
    const last = readOrder(conversation, owed.at(-1)!, agent);
    const task = typeof last === "string" ? notice.task : last.instruction.text;
    // Last words that may be about other work, and errors with their paths, are for the owner alone.
    const isTheirs =
      keys.length === 1 &&
      notice.outcome !== "failed" &&
      owed.some(({ guid }) => guid === this.of(agent).current?.command);
    let toOwner = elsewhere.length < keys.length || !isTheirs;
    for (const [index, key] of elsewhere.entries()) {
      const words = isTheirs
        ? notice.detail || "Done."
        : notice.outcome === "failed"
          ? "That could not be finished."
          : "That turn has ended.";
      const sent = await this.say(access, chatOf(conversation, key), words, {
        ...call,
        id: `${call.id}/${index}${UNASKED}`,
      });
      toOwner ||= !sent;
    }
    if (toOwner) await notifyOwner(conversation, originOf(agent), { ...notice, task, whole: true }, call);
  }

  private async say(access: Access, chat: Chat | undefined, words: string, call: Call): Promise<boolean> {
    if (!chat) return false;
    const text = fitted(access, chat, withoutSecrets(access, chat, plainText(words)), lengthLimit(access, chat));
    const { post, outbox } = this.conversation;
    const entry = await post
      .submit({ kind: "message", origin: access.origin!, chat, text }, call)
      .catch(() => undefined);
    outbox.markReturned(call.id, true);
    return entry !== undefined;
  }
}
