/** What the daemon does with each event that a coding agent's hooks report. */
import { z } from "zod";
import { type Agent, originOf } from "../conversation/agents";
import { GATHER_MS, type Instruction } from "../conversation/instructions";
import { OUTCOMES } from "../conversation/notices";
import { askChoices, askPermission } from "../conversation/permissions";
import type { Order } from "../conversation/routing";
import { notifyOwner, type TurnEnd, UNASKED } from "../conversation/turns";
import { isAtKeyboard } from "../macos/keyboard";
import { SECOND } from "../time";
import { orderView } from "../tools/receive";
import type { MessageView } from "../tools/views";
import type { ControlContext } from "./control";

const text = z.string().max(20_000);
export const turnEnd = z.object({
  outcome: z.enum(OUTCOMES),
  answer: text,
  task: text.optional(),
  durationMs: z.number().min(0).optional(),
  always: z.boolean().optional(),
}) satisfies z.ZodType<TurnEnd>;
export const permission = z.object({ tool: text, action: text });

export const hookEvent = z.discriminatedUnion("type", [
  z.object({ type: z.literal("prompt"), text, byPerson: z.boolean() }),
  z.object({
    type: z.literal("tool"),
    choices: z
      .array(z.object({ question: text, options: z.array(text).max(20), several: z.boolean() }))
      .max(10)
      .optional(),
  }),
  permission.extend({ type: z.literal("permission"), announce: z.boolean() }),
  z.object({ type: z.literal("blocked"), text }),
  turnEnd.extend({ type: z.literal("end"), busy: z.boolean(), canContinue: z.boolean(), id: text }),
  z.object({ type: z.literal("idle") }),
]);

/** A hook's event, in terms that are the same for every coding agent. */
export type HookEvent = z.infer<typeof hookEvent>;

export interface HookVerdict {
  halt?: true;
  decision?: "allow" | "deny";
  answers?: string[];
  instruction?: MessageView;
}

type Ending = Extract<HookEvent, { type: "end" }>;

const SAME_ENDING_MS = 5 * SECOND;

export function viewOf({ conversation }: ControlContext, agent: Agent, order: Order): MessageView {
  return orderView(conversation.guard.access(originOf(agent)).scope, order);
}

/** In the background, since asking macOS about the keyboard takes longer than a hook may. */
function announceBlocked({ conversation, system, call }: ControlContext, agent: Agent, words: string): void {
  const seen = conversation.turns.of(agent);
  if (seen.blocked || agent.worker) return;
  seen.blocked = true;
  const notice = { outcome: "input", task: conversation.turns.taskOf(agent) ?? "", detail: words } as const;
  isAtKeyboard(system)
    .then((here) => (here ? undefined : notifyOwner(conversation, originOf(agent), notice, call)))
    .catch(() => {});
}

/** Several hooks can report one ending, even side by side, and the later must not end the turn that the first began. */
function onTurnEnd(context: ControlContext, { id }: Agent, event: Ending): Promise<HookVerdict> {
  const seen = context.conversation.turns.of({ id });
  const verdict = (seen.ending ?? Promise.resolve()).then(() => endTurn(context, id, event));
  seen.ending = verdict.catch(() => {});
  return verdict;
}

async function endTurn(context: ControlContext, id: number, event: Ending): Promise<HookVerdict> {
  const { conversation, call } = context;
  const { agents, turns, instructions, guard, bell } = conversation;
  const seen = turns.of({ id });
  conversation.giveBack(call.id);
  const canTake = event.canContinue && !guard.access(originOf(agents.get(id)!)).objection({ capability: "command" });
  const isGathering = ({ agent, readyAt }: Instruction): boolean =>
    agent === id && readyAt > guard.now() && readyAt <= guard.now() + GATHER_MS;
  if (canTake)
    await bell.until(() => !instructions.undelivered().some(isGathering) || undefined, GATHER_MS + 50, call.signal);
  const agent = agents.get(id)!;
  const repeat =
    seen.lastEnd?.id === event.id && (!agent.turnAt || guard.now() - seen.lastEnd.at < SAME_ENDING_MS)
      ? seen.lastEnd
      : undefined;
  let refusal: unknown;
  try {
    seen.lastEnd = repeat ?? { id: event.id, at: guard.now(), spoke: false };
    if (!repeat) seen.lastEnd.spoke = await turns.end(agent, event, call);
    else if (event.always && !repeat.spoke)
      await notifyOwner(conversation, originOf(agent), { task: "", ...event, detail: event.answer }, call);
  } catch (error) {
    // A notice that the rules refuse must not keep a command from the agent.
    refusal = error;
    if (!repeat) turns.abandon(agent);
  }
  const order = canTake && !agents.get(id)!.turnAt ? turns.takeNext(agent, call) : undefined;
  if (!order) return refusal ? Promise.reject(refusal) : {};
  turns.begin(agent, order.instruction.text, order.message.guid);
  return { instruction: viewOf(context, agent, order) };
}

export async function onHook(context: ControlContext, agent: Agent, event: HookEvent): Promise<HookVerdict> {
  const { conversation, system, call } = context;
  const { agents, turns, instructions, guard } = conversation;
  const asker = { conversation, system, agent, call };
  if (event.type === "prompt" || event.type === "tool")
    Object.assign(turns.of(agent), { blocked: false, lastEnd: undefined });
  // `imsgc work` reports its own turns.
  if (agent.worker && event.type !== "tool" && event.type !== "permission") return {};
  switch (event.type) {
    case "prompt": {
      const pushed = event.byPerson
        ? undefined
        : instructions.where("agent = ? AND unconfirmed", agent.id).find(({ guid }) => event.text.includes(guid));
      if (pushed) instructions.update(pushed.guid, { unconfirmed: 0 });
      agents.update(agent.id, { hooked: 1, stopped: event.byPerson ? 0 : agent.stopped });
      if (event.byPerson || pushed) turns.begin(agent, pushed ? "" : event.text, pushed?.guid);
      else turns.wake(agent);
      return {};
    }
    case "tool":
      if (agent.stopped) return { halt: true };
      turns.noteTool(agent);
      return { answers: event.choices && (await askChoices(asker, event.choices)) };
    case "permission": {
      turns.of(agent).permissionAt = guard.now();
      const before = conversation.outbox.lastId();
      const decision = await askPermission(asker, event.tool, event.action);
      // The phone has heard of this prompt already.
      if (
        conversation.outbox.where("id > ? AND (call = ? OR kind = 'prompt' AND startedAt)", before, call.id + UNASKED)
          .length
      )
        turns.of(agent).blocked = true;
      if (!decision && event.announce) announceBlocked(context, agent, `${event.tool} needs permission on the Mac.`);
      return { decision };
    }
    case "blocked":
      announceBlocked(context, agent, event.text);
      return {};
    case "idle":
      turns.abandon(agent);
      return {};
    case "end":
      return onTurnEnd(context, agent, event);
  }
}
