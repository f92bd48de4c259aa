import { constants } from "node:os";
import { codeOf, problemOf } from "../errors";
import type { Handler } from "./command";
import { callControl } from "./daemon-access";
import { isTerminal, safe, say } from "./terminal";

const FORWARDED = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"] as const;

async function runCommand(command: string[]): Promise<{ status: number; signal?: NodeJS.Signals; detail: string }> {
  try {
    // A terminal sends its own two signals to the command as well, and twice can mean "quit now".
    const fromTerminal = isTerminal(0) ? FORWARDED.slice(0, 2) : [];
    for (const signal of FORWARDED) process.on(signal, () => fromTerminal.includes(signal) || child.kill(signal));
    const child = Bun.spawn(command, { stdio: ["inherit", "inherit", "inherit"] });
    await child.exited;
    const signal = (child.signalCode ?? undefined) as NodeJS.Signals | undefined;
    if (signal) return { status: 128 + constants.signals[signal], signal, detail: `ended by ${signal}` };
    return { status: child.exitCode!, detail: child.exitCode ? `exit status ${child.exitCode}` : "" };
  } catch (error) {
    const [status, detail] = codeOf(error) === "ENOENT" ? [127, "command not found"] : [126, "could not be started"];
    say(safe(`imsgc: ${command[0]}: ${detail}`));
    return { status, detail };
  } finally {
    for (const signal of FORWARDED) process.removeAllListeners(signal);
  }
}

/** The command's output, signals and exit status pass through, whatever becomes of the notice. */
export const runAndNotify: Handler = async (invocation) => {
  const started = Date.now();
  const { status, signal, detail } = await runCommand(invocation.words);
  const task = (invocation.text("task") ?? invocation.words.join(" ")).slice(0, 2000);
  const notice = { outcome: status === 0 ? "done" : "failed", task, answer: detail, durationMs: Date.now() - started };
  const problem = await callControl(invocation, "notice", notice).then(({ error }) => error, problemOf);
  if (problem) say(safe(`imsgc: no notice was sent. ${problem.message}.`));
  // A shell stops a script only if its command died of the interrupt itself.
  if (signal === "SIGINT" || signal === "SIGTERM") process.kill(process.pid, signal);
  return status;
};
