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
/** Marks the calls of notices that imsgc wrote, as against those that the model sent itself. */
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
}

/** Files a notice without waiting for it to be sent. */
export async function notifyOwner(
  { guard, post, outbox }: Conversation,
  origin: Origin,
  notice: Notice,
  call: Call,
): Promise<Entry> {
  const access = guard.access({ ...origin, tool: "imessage_notify" });
  const problem = access.objection({ capability: "notify" });
  if (problem) access.record({}, problem);
  access.require({ capability: "notify" });
  const chat = ownersChat(access.scope);
  const clean = (text = ""): string => withoutSecrets(access, chat, text);
  const submission = noticeFor(access, chat, { ...notice, task: clean(notice.task), detail: clean(notice.detail) });
  const entry = await post.submit(submission, { ...call, id: call.id + UNASKED });
  // Nobody waits for its result, so the same words later are a new notice and no retry.
  outbox.markReturned(call.id + UNASKED, true);
  return entry;
}

export class Turns {
  /** What each agent was last asked to do. In memory only, since it is the user's own text. */
  private readonly tasks = new Map<number, { task: string; command?: string }>();

  constructor(private readonly conversation: Conversation) {}

  taskOf(agent: Agent): string | undefined {
    return agent.turnAt ? this.tasks.get(agent.id)?.task : undefined;
  }

  /** `command` is the GUID of the instruction that the turn is for, if it is for one. */
  begin(agent: Agent, task: string, command?: string): void {
    this.conversation.agents.update(agent.id, { turnAt: this.conversation.guard.now() });
    this.tasks.set(agent.id, { task, command });
  }

  abandon(agent: Agent): void {
    this.conversation.agents.update(agent.id, { turnAt: null });
    this.tasks.delete(agent.id);
  }

  /** Takes one instruction, so that each turn has one chat to answer. */
  takeNext(agent: Agent, call: Call): Order | undefined {
    const { conversation } = this;
    return conversation.state.transaction(() => takeInstructions(conversation, agent, call.id, 1)[0]);
  }

  /** Answers the chat that commanded the turn, or else tells the owner if that is worth a buzz. */
  async end(agent: Agent, end: TurnEnd, call: Call): Promise<void> {
    const { instructions, guard } = this.conversation;
    const origin = originOf(agent);
    const durationMs = agent.turnAt ? guard.now() - agent.turnAt : end.durationMs;
    const task = (end.always && end.task) || this.taskOf(agent) || (end.task ?? "");
    const notice = { outcome: end.outcome, task, detail: end.answer, durationMs };
    const owed = instructions.where("agent = ? AND status = 'taken' AND NOT answered ORDER BY takenAt", agent.id);
    if (!agent.stopped && owed.length) await this.answer(agent, owed, notice, call);
    else if (!agent.stopped && (end.always || this.isWorthABuzz(agent, notice)))
      await notifyOwner(this.conversation, origin, notice, call);
    for (const { guid } of owed) instructions.update(guid, { answered: 1 });
    this.abandon(agent);
  }

  private isWorthABuzz(agent: Agent, { outcome, durationMs }: Notice): boolean {
    const { guard, outbox } = this.conversation;
    if (outcome === "failed") return true;
    const access = guard.access(originOf(agent));
    const threshold = (access.rules.settings.raw["notify.min_seconds"] ?? DEFAULT_MIN_SECONDS) * SECOND;
    // An agent that has never reported a turn's start has no way to show a long one.
    if (durationMs === undefined ? agent.hooked : durationMs < threshold) return false;
    const since = guard.now() - Math.min(threshold, durationMs ?? threshold);
    const said = outbox.where("createdAt > ? AND kind IN ('message', 'notice') AND status <> 'failed'", since);
    return !said.some(
      ({ origin, chat, call }) =>
        origin?.agent === agent.id && !call?.endsWith(UNASKED) && access.scope.isOwner({ key: chat }),
    );
  }

  private async answer(agent: Agent, owed: Instruction[], notice: Notice, call: Call): Promise<void> {
    const { conversation } = this;
    const access = conversation.guard.access(originOf(agent, "imessage_send"));
    const problem = access.objection({ capability: "send" });
    if (problem) access.record({}, problem);
    access.require({ capability: "send" });
    const keys = [...new Set(owed.map(({ chat }) => chat))];
    const elsewhere = keys.filter((key) => !access.scope.isOwner({ key }));
    const last = readOrder(conversation, owed.at(-1)!, agent);
    const task = typeof last === "string" ? notice.task : last.instruction.text;
    // Last words that may be about other work, and errors with their paths, are for the owner alone.
    const isTheirs =
      keys.length === 1 &&
      notice.outcome !== "failed" &&
      owed.some(({ guid }) => guid === this.tasks.get(agent.id)?.command);
    let toOwner = elsewhere.length < keys.length || !isTheirs;
    for (const [index, key] of elsewhere.entries()) {
      const words = isTheirs
        ? notice.detail || "Done."
        : notice.outcome === "failed"
          ? "That could not be finished."
          : "That turn has ended.";
      const sent = await this.say(access, chatOf(conversation, key), words, { ...call, id: `${call.id}/${index}` });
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
