/** What hooks, a channel, `imsgc run` and `imsgc work` ask of the daemon. */
import { z } from "zod";
import { type Agent, originOf } from "../conversation/agents";
import { askPermission } from "../conversation/permissions";
import { notifyOwner } from "../conversation/turns";
import { ImsgcError, invalidInput } from "../errors";
import { HOUR, MINUTE } from "../time";
import type { MessageView } from "../tools/views";
import { type ControlContext, control } from "./control";
import { hookEvent, onHook, permission, turnEnd, viewOf } from "./hook-events";
import { findHookedAgent } from "./kinship";

function ownAgent({ conversation, origin }: ControlContext): Agent {
  const agent = conversation.agents.get(origin.agent);
  if (agent && !origin.guest) return agent;
  throw invalidInput("Only a connected agent can ask that", "Use `imsgc work` or `imsgc mcp --channel`.");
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
    const hookAskedLately = conversation.guard.now() - (conversation.turns.of(agent).permissionAt ?? 0) < 10 * MINUTE;
    return {
      decision: hookAskedLately ? undefined : await askPermission({ conversation, system, agent, call }, tool, action),
    };
  }),
};
