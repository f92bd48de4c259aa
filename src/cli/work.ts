import { existsSync } from "node:fs";
import { type Dialect, promptFor } from "../agents/hook-dialects";
import { instructionsFor, persistently } from "../agents/instructions";
import { runTask, type TaskResult } from "../agents/runners";
import { DaemonClient } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { ImsgcError, invalidInput, type Problem, reasonOf } from "../errors";
import { duration, MINUTE, SECOND, within } from "../time";
import type { MessageView } from "../tools/views";
import type { Handler } from "./command";
import { dialectOf } from "./hook";
import { printProblem, safe, safeLine, say } from "./terminal";

const CAFFEINATE = "/usr/bin/caffeinate";
const MAX_ANSWER = 16_000;

function chooseAgent(name?: string): Dialect {
  const dialect = (name ? [dialectOf(name)] : (["claude", "codex"] as const)).find((one) => Bun.which(one));
  if (dialect) return dialect;
  throw new ImsgcError(
    "agent_missing",
    `${name ? `\`${name}\` is not` : "Neither `claude` nor `codex` is"} on the PATH`,
    {
      fix: "Install it, and sign in to it once in this folder.",
    },
  );
}

class Worker {
  /** A conversation for each chat, so that a group never hears what the owner discussed. */
  private readonly sessions = new Map<string | undefined, string | undefined>();
  private running?: { controller: AbortController; done: Promise<void> };

  constructor(
    private readonly daemon: DaemonClient,
    private readonly dialect: Dialect,
    private readonly extra: string[],
    private readonly limitMs: number,
  ) {}

  perform(message: MessageView): Promise<void> {
    const controller = new AbortController();
    this.running = { controller, done: this.runAndReport(message, controller) };
    return this.running.done;
  }

  /** Ends the task under way, and lets its chat hear of that. */
  async quit(): Promise<void> {
    this.running?.controller.abort("`imsgc work` was closed before it finished.");
    await within(6 * SECOND, this.running?.done);
  }

  private async runAndReport(message: MessageView, controller: AbortController): Promise<void> {
    const { daemon, dialect, extra } = this;
    const { signal } = controller;
    say(`▸ ${safeLine(promptFor(message))}`);
    const timer = setTimeout(
      () => controller.abort(`It was ended at the time limit of ${duration(this.limitMs)}.`),
      this.limitMs,
    );
    const watch = this.watchForStop(controller);
    const task = { dialect, extra, signal, prompt: promptFor(message), session: this.sessions.get(message.chatGuid) };
    const result = await runTask(task).catch((error): TaskResult => ({ failed: true, answer: reasonOf(error) }));
    clearTimeout(timer);
    watch.end();
    // A conversation that could not be resumed must not fail every task after it.
    if (result.session || !signal.aborted) this.sessions.set(message.chatGuid, result.session);
    const answer = (signal.aborted ? String(signal.reason) : result.answer)
      .slice(0, MAX_ANSWER)
      .replaceAll("\0", "")
      .toWellFormed();
    const outcome = result.failed || signal.aborted ? "failed" : "done";
    say(safe(`${outcome === "done" ? "✓" : "✗"} ${answer}`));
    const untilResumed = (problem: Problem): boolean => {
      printProblem(problem);
      return problem.code !== "policy_denied";
    };
    await persistently(() => daemon.control("task ended", { outcome, answer }), untilResumed);
  }

  private watchForStop(controller: AbortController): { end(): void } {
    let id: string | undefined = this.daemon.newCallId();
    const watch = async (): Promise<void> => {
      while (id && !controller.signal.aborted) {
        const result = await this.daemon
          .control<Controls["await stop"]>("await stop", {}, id)
          .catch(() => Bun.sleep(1000));
        if (result?.stopped) controller.abort("Stopped from the phone.");
      }
    };
    void watch();
    return {
      end: () => {
        if (id) this.daemon.cancel(id);
        id = undefined;
      },
    };
  }
}

export const work: Handler = async ({ words, text, number }) => {
  const dialect = chooseAgent(text("agent"));
  const minutes = number("timeout") ?? 60;
  if (minutes <= 0 || minutes > 24 * 60)
    throw invalidInput("--timeout must be above 0 and at most 1440", "Give it in minutes.");
  const daemon = new DaemonClient({ role: "agent", name: text("name"), client: text("client") });
  const first = await daemon.control<Controls["next instruction"]>("next instruction", { by: "work", waitMs: 0 });
  const worker = new Worker(daemon, dialect, words, minutes * MINUTE);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"])
    process.once(signal, () => void worker.quit().then(() => process.exit(0)));
  // It ends by itself when this process does.
  if (existsSync(CAFFEINATE))
    Bun.spawn([CAFFEINATE, "-i", "-w", String(process.pid)], { stdio: ["ignore", "ignore", "ignore"] }).unref();
  say(
    `${first.name} is listening, and runs each task with ${dialect} in this folder. Text it a command such as “!imsgc @${first.name} do …”. Ctrl-C ends it.`,
  );
  if (first.instruction) await worker.perform(first.instruction);
  for await (const message of instructionsFor(daemon, "work", printProblem)) await worker.perform(message);
  return 0;
};
