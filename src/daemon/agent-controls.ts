/** What hooks, a channel, `imsgc run` and `imsgc work` ask of the daemon. */
import { z } from "zod";
import { type Agent, originOf } from "../conversation/agents";
import { GATHER_MS } from "../conversation/instructions";
import { OUTCOMES } from "../conversation/notices";
import { askChoices, askPermission } from "../conversation/permissions";
import type { Order } from "../conversation/routing";
import { notifyOwner, type TurnEnd, UNASKED } from "../conversation/turns";
import { ImsgcError, invalidInput } from "../errors";
import { isAtKeyboard } from "../macos/keyboard";
import { HOUR, MINUTE } from "../time";
import { orderView } from "../tools/receive";
import type { MessageView } from "../tools/views";
import { type ControlContext, control } from "./control";
import { findHookedAgent } from "./kinship";

const text = z.string().max(20_000);
const turnEnd = z.object({
  outcome: z.enum(OUTCOMES),
  answer: text,
  task: text.optional(),
  durationMs: z.number().min(0).optional(),
  always: z.boolean().optional(),
}) satisfies z.ZodType<TurnEnd>;
const permission = z.object({ tool: text, action: text });

const hookEvent = z.discriminatedUnion("type", [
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

/** So that nothing is said twice when two hooks, or a hook and a channel, report one thing. */
const lastSeen = new Map<number, { end?: string; blocked?: boolean; permissionAt?: number }>();

function seenOf({ id }: Agent): NonNullable<ReturnType<typeof lastSeen.get>> {
  if (!lastSeen.has(id)) lastSeen.set(id, {});
  return lastSeen.get(id)!;
}

function ownAgent({ conversation, origin }: ControlContext): Agent {
  const agent = conversation.agents.get(origin.agent);
  if (agent && !origin.guest) return agent;
  throw invalidInput("Only a connected agent can ask that", "Use `imsgc work` or `imsgc mcp --channel`.");
}

function viewOf({ conversation }: ControlContext, agent: Agent, order: Order): MessageView {
  return orderView(conversation.guard.access(originOf(agent)).scope, order);
}

/** In the background, since asking macOS about the keyboard takes longer than a hook may. */
function announceBlocked({ conversation, system, call }: ControlContext, agent: Agent, words: string): void {
  if (seenOf(agent).blocked || agent.worker) return;
  seenOf(agent).blocked = true;
  const notice = { outcome: "input", task: conversation.turns.taskOf(agent) ?? "", detail: words } as const;
  isAtKeyboard(system)
    .then((here) => (here ? undefined : notifyOwner(conversation, originOf(agent), notice, call)))
    .catch(() => {});
}

async function onTurnEnd(
  context: ControlContext,
  agent: Agent,
  event: Extract<HookEvent, { type: "end" }>,
): Promise<HookVerdict> {
  const { conversation, call } = context;
  const { turns, instructions, guard, bell } = conversation;
  const repeated = seenOf(agent).end === event.id && !agent.turnAt;
  conversation.giveBack(call.id);
  const gathering = (): boolean =>
    instructions
      .undelivered()
      .some((one) => one.agent === agent.id && one.readyAt > guard.now() && one.readyAt <= guard.now() + GATHER_MS);
  const canTake = event.canContinue && !guard.access(originOf(agent)).objection({ capability: "command" });
  if (canTake) await bell.until(() => !gathering() || undefined, GATHER_MS + 50, call.signal);
  const hasNext =
    canTake &&
    instructions.where("status = 'waiting' AND agent = ? AND readyAt <= ?", agent.id, guard.now()).length > 0;
  if (event.busy && !hasNext && !event.always) return {};
  seenOf(agent).end = event.id;
  // A notice that the rules refuse must not keep a command from the agent.
  const refusal = repeated
    ? undefined
    : await turns.end(agent, event, call).then(
        () => undefined,
        (error: unknown) => error,
      );
  if (refusal) turns.abandon(agent);
  const order = canTake ? turns.takeNext(agent, call) : undefined;
  if (!order) return refusal ? Promise.reject(refusal) : {};
  turns.begin(agent, order.instruction.text, order.message.guid);
  return { instruction: viewOf(context, agent, order) };
}

async function onHook(context: ControlContext, agent: Agent, event: HookEvent): Promise<HookVerdict> {
  const { conversation, system, call } = context;
  const { agents, turns, instructions, guard } = conversation;
  const asker = { conversation, system, agent, call };
  if (event.type === "prompt" || event.type === "tool") seenOf(agent).blocked = false;
  // `imsgc work` reports its own turns.
  if (agent.worker && event.type !== "tool" && event.type !== "permission") return {};
  switch (event.type) {
    case "prompt": {
      const pushed = event.byPerson
        ? undefined
        : instructions.where("agent = ? AND unconfirmed", agent.id).find(({ guid }) => event.text.includes(guid));
      if (pushed) instructions.update(pushed.guid, { unconfirmed: 0 });
      agents.update(agent.id, { hooked: 1, stopped: event.byPerson ? 0 : agent.stopped });
      // Background work that wakes the agent is part of the turn that started it.
      if (event.byPerson || !agent.turnAt) turns.begin(agent, event.byPerson ? event.text : "", pushed?.guid);
      return {};
    }
    case "tool":
      if (agent.stopped) return { halt: true };
      return { answers: event.choices && (await askChoices(asker, event.choices)) };
    case "permission": {
      seenOf(agent).permissionAt = guard.now();
      const before = conversation.outbox.lastId();
      const decision = await askPermission(asker, event.tool, event.action);
      // The phone has heard of this prompt already.
      if (
        conversation.outbox.where("id > ? AND (call = ? OR kind = 'prompt' AND startedAt)", before, call.id + UNASKED)
          .length
      )
        seenOf(agent).blocked = true;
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

export const AGENT_CONTROLS = {
  hook: control(
    z.strictObject({ session: z.string().max(200), event: hookEvent }),
    async ({ session, event }, context) => {
      const { conversation, system, hello, origin } = context;
      const { fault } = conversation.guard.access(origin).rules;
      if (fault) throw ImsgcError.from(fault);
      conversation.tick();
      return onHook(context, await findHookedAgent(conversation.agents, system, hello, session), event);
    },
  ),

  notice: control(turnEnd, async ({ outcome, task = "", answer, durationMs }, { conversation, origin, call }) => {
    const entry = await notifyOwner(conversation, origin, { outcome, task, detail: answer, durationMs }, call);
    return conversation.post.receipt(entry.id, call);
  }),

  /** Waits for the next instruction. A channel is given none in mid-turn, when the Stop hook will hand it over. */
  "next instruction": control(
    z.strictObject({ by: z.enum(["work", "channel"]), waitMs: z.number().min(0).max(HOUR) }),
    async ({ by, waitMs }, context) => {
      const { conversation, call } = context;
      const { agents, turns, instructions, guard, bell } = conversation;
      const { id } = ownAgent(context);
      conversation.giveBack(call.id);
      if (by === "work") agents.update(id, { worker: 1, turnAt: null });
      using _ = agents.listen(id);
      const look = (): MessageView | undefined => {
        const agent = agents.get(id)!;
        guard.access(originOf(agent)).require({ capability: "command" });
        const order = agent.turnAt ? undefined : turns.takeNext(agent, call);
        if (order && by === "work") turns.begin(agent, order.instruction.text, order.message.guid);
        else if (order) instructions.update(order.message.guid, { unconfirmed: 1 });
        return order && viewOf(context, agent, order);
      };
      return { name: agents.get(id)!.name, instruction: await bell.until(look, waitMs, call.signal) };
    },
  ),

  "await stop": control(z.strictObject({}), async (_, context) => {
    const { agents, bell } = context.conversation;
    const { id } = ownAgent(context);
    return {
      stopped: (await bell.until(() => agents.get(id)!.stopped || undefined, HOUR, context.call.signal)) !== undefined,
    };
  }),

  "task ended": control(turnEnd, async (end, context) => {
    const agent = ownAgent(context);
    if (agent.turnAt) await context.conversation.turns.end(agent, end, context.call);
    return {};
  }),

  "relay permission": control(permission, async ({ tool, action }, context) => {
    const { conversation, system, call } = context;
    const agent = ownAgent(context);
    const hookAskedLately = conversation.guard.now() - (seenOf(agent).permissionAt ?? 0) < 10 * MINUTE;
    return {
      decision: hookAskedLately ? undefined : await askPermission({ conversation, system, agent, call }, tool, action),
    };
  }),
};
