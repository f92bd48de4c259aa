import type { DaemonClient } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { type Problem, problemOf } from "../errors";
import { MINUTE, SECOND } from "../time";
import type { MessageView } from "../tools/views";

const RETRY_MS = 2 * SECOND;

/** Keeps trying through a pause or a broken config, and reports each new problem once. */
export async function persistently<T>(
  attempt: () => Promise<T>,
  onProblem: (problem: Problem) => boolean,
): Promise<T | undefined> {
  for (let last: string | undefined; ; await Bun.sleep(RETRY_MS)) {
    try {
      return await attempt();
    } catch (error) {
      const problem = problemOf(error);
      if (problem.code !== last && !onProblem(problem)) return undefined;
      last = problem.code;
    }
  }
}

/** Each instruction for this agent. The next is not taken until the caller asks for it, so the queue stays in the daemon. */
export async function* instructionsFor(
  daemon: DaemonClient,
  by: "work" | "channel",
  onProblem: (problem: Problem) => void,
): AsyncGenerator<MessageView> {
  const next = () => daemon.control<Controls["next instruction"]>("next instruction", { by, waitMs: 30 * MINUTE });
  const keepGoing = (problem: Problem): boolean => {
    onProblem(problem);
    return true;
  };
  for (;;) {
    const instruction = (await persistently(next, keepGoing))?.instruction;
    if (instruction) yield instruction;
  }
}
