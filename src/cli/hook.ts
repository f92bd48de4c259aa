import { logHookProblem, readHookInput, reportEvent } from "../agents/hook";
import { type Dialect, eventOf, turnEnd } from "../agents/hook-dialects";
import { invalidInput } from "../errors";
import { pathsIn } from "../paths";
import { SECOND } from "../time";
import type { Handler, Invocation } from "./command";
import { isTerminal, printJson } from "./terminal";

/** An agent writes a hook's input at once; a script's stdin may just be open. */
const STDIN_GLANCE_MS = 150;

export function dialectOf(name: string): Dialect {
  if (name === "claude" || name === "codex") return name;
  throw invalidInput(`imsgc does not know the agent "${name}"`, "Name claude or codex.");
}

export const hook: Handler = async ({ words: [name, argument], text }) => {
  const dialect = dialectOf(name!);
  if (argument === undefined && isTerminal(0)) {
    throw invalidInput("This is for an agent to run, with an event on stdin", "`imsgc init` registers it.");
  }
  try {
    const input = await readHookInput(2 * SECOND, argument);
    const event = eventOf(dialect, input);
    const output = event && (await reportEvent({ dialect, client: text("client") }, input, event));
    if (output) printJson(output);
  } catch (error) {
    logHookProblem(pathsIn(), dialect, error);
  }
  return 0;
};

/** If `imsgc notify` finds itself run as a hook, it takes what it lacks from the hook's input and behaves like one. */
export async function notifyAsHook({ text }: Invocation): Promise<boolean> {
  if (isTerminal(0) || (text("task") && !process.env.CLAUDE_PROJECT_DIR)) return false;
  const input = await readHookInput(STDIN_GLANCE_MS).catch(() => undefined);
  if (!input?.hook_event_name) return false;
  const end = turnEnd("claude", input);
  const outcome = (text("outcome") ?? end.outcome) as typeof end.outcome;
  const event = {
    ...end,
    outcome,
    task: text("task") || end.task,
    answer: text("detail") ?? end.answer,
    always: true,
    canContinue: false,
  };
  await reportEvent({ dialect: "claude", client: text("client") }, input, event).catch((error) =>
    logHookProblem(pathsIn(), "notify", error),
  );
  return true;
}
