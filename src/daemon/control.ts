import type { z } from "zod";
import type { Origin } from "../conversation/guard";
import type { Call } from "../conversation/post";
import { parseInput } from "../tools/registry";
import type { Services } from "../tools/tool";
import type { Hello } from "./protocol";

export interface ControlContext extends Services {
  origin: Origin;
  hello: Hello;
  call: Call;
}

/** A request that imsgc's own commands make of the daemon. It is no tool, so no MCP client can reach it. */
export function control<Input, Result>(
  input: z.ZodType<Input>,
  run: (input: Input, context: ControlContext) => Result,
) {
  return (args: unknown, context: ControlContext): Result => run(parseInput({ input }, args), context);
}
