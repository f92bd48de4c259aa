/** What each agent is doing, for `status` on the phone and in a terminal. */
import { basename } from "node:path";
import { type Agent, originOf } from "./agents";
import { oneLine } from "./compose";
import type { Conversation } from "./conversation";
import { readOrder } from "./routing";

export interface Presence {
  name: string;
  project: string;
  folder: string;
  state: "listening" | "working" | "asking" | "not listening" | "stopped" | "gone";
  task?: string;
  /** Commands that it has not taken yet. */
  queued: number;
  questions: { code: string; gist?: string }[];
}

/** Without `withText`, nothing is read from any chat. */
export function presence(conversation: Conversation, withText: boolean): Presence[] {
  const { agents, instructions, questions } = conversation;
  return [...agents.present(), ...agents.recentlyGone()].map((agent) => {
    const open = questions.where("status = 'open' AND agent = ?", agent.id);
    const taken = instructions.lastTakenBy(agent.id);
    const busy = Boolean(agent.turnAt) || (taken !== undefined && !taken.answered && !agents.isWaiting(agent));
    const state = agent.goneAt
      ? "gone"
      : agent.stopped
        ? "stopped"
        : open.length
          ? "asking"
          : busy
            ? "working"
            : agents.isListening(agent)
              ? "listening"
              : "not listening";
    return {
      name: agent.name,
      project: basename(agent.folder),
      folder: agent.folder,
      state,
      task: withText && busy && !agent.stopped ? taskOf(conversation, agent) : undefined,
      queued: instructions.where("status = 'waiting' AND agent = ?", agent.id).length,
      questions: open.map(({ code, gist }) => ({ code, gist: withText ? (gist ?? undefined) : undefined })),
    };
  });
}

function taskOf(conversation: Conversation, agent: Agent): string | undefined {
  const reported = conversation.turns.taskOf(agent);
  if (reported) return oneLine(reported, 200);
  const taken = conversation.instructions.lastTakenBy(agent.id);
  if (!taken || conversation.guard.access(originOf(agent)).halt) return undefined;
  const order = readOrder(conversation, taken, agent);
  return typeof order === "string" ? undefined : oneLine(order.instruction.text, 200);
}
