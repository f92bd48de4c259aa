/** No command is dropped in silence: its sender hears when it has to wait, runs out of time, or is left unanswered. */
import { HOUR, MINUTE, SECOND } from "../time";
import type { Conversation } from "./conversation";
import { FRESH_MS } from "./gates";
import type { Instruction } from "./instructions";
import { tell } from "./routing";

/** A command waits past its ten minutes while its agent is still at an earlier task, but not for ever. */
export const LONGEST_QUEUE_MS = 4 * HOUR;
const TAKING_MS = 200;
const RETURNING_MS = 30 * SECOND;

export function followUpInstructions(conversation: Conversation): void {
  const { instructions, agents, guard } = conversation;
  agents.noteDepartures();
  for (const instruction of instructions.undelivered()) followUndelivered(conversation, instruction);
  const unanswered = instructions.where(
    "status = 'taken' AND NOT answered AND takenAt > ?",
    guard.now() - LONGEST_QUEUE_MS,
  );
  for (const instruction of unanswered) followUnanswered(conversation, instruction);
}

function followUndelivered(conversation: Conversation, instruction: Instruction): void {
  const { instructions, agents, guard } = conversation;
  const now = guard.now();
  const present = agents
    .present()
    .filter(({ id, since }) => (instruction.agent ? id === instruction.agent : since < instruction.at));
  const agent = agents.get(instruction.agent);
  const queued = agent?.turnAt && now - instruction.at < LONGEST_QUEUE_MS;
  if (queued && instruction.expiresAt - now < FRESH_MS / 2)
    instructions.update(instruction.guid, { expiresAt: now + FRESH_MS });
  else if (now >= instruction.expiresAt) {
    tell(
      conversation,
      instruction,
      { status: "dropped" },
      `${agent ? `${agent.name} did not take` : "No agent took"} your command in time, so it was dropped.`,
    );
    return;
  }
  if (instruction.status !== "waiting" || instruction.told || now < instruction.readyAt + TAKING_MS) return;
  if (queued)
    return tell(conversation, instruction, { told: 1 }, `Queued: ${agent.name} is working, and gets this next.`);
  if (present.some((one) => agents.isListening(one))) return;
  const why = present[0]
    ? `${present[0].name} is busy or not listening`
    : agent
      ? `${agent.name} is gone`
      : "no agent is running";
  tell(conversation, instruction, { told: 1 }, `Not delivered yet: ${why}. The command is kept for ten minutes.`);
}

function followUnanswered(conversation: Conversation, instruction: Instruction): void {
  const { agents, guard } = conversation;
  const agent = agents.get(instruction.agent);
  const restarted = (agent?.returnedAt ?? 0) > instruction.takenAt!;
  if (agent && (restarted || (agent.goneAt && guard.now() - agent.goneAt > RETURNING_MS))) {
    tell(conversation, instruction, { answered: 1 }, `${agent.name} took your command, but ended without answering.`);
  } else if (agent && instruction.unconfirmed && !agent.turnAt && guard.now() - instruction.takenAt! > MINUTE) {
    tell(
      conversation,
      instruction,
      { unconfirmed: 0 },
      `${agent.name} has shown no sign of getting your command. Its session may not have the channel on.`,
    );
  }
}
