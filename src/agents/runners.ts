/** Runs one task in a headless coding agent. The task goes on stdin, and no flag here loosens any permission. */
import { SECOND, within } from "../time";
import type { Dialect } from "./hook-dialects";

const GRACE_MS = 3 * SECOND;
const MAX_KEPT_OUTPUT = 8 << 20;

export interface TaskResult {
  failed: boolean;
  answer: string;
  /** What a follow-up resumes. */
  session?: string;
}

interface Runner {
  args(session: string | undefined, extra: string[]): string[];
  /** What one line of its JSON output says of the result. */
  read(line: Record<string, unknown>): Partial<TaskResult>;
}

const RUNNERS: Record<Dialect, Runner> = {
  claude: {
    args: (session, extra) => ["-p", "--output-format", "json", ...(session ? ["--resume", session] : []), ...extra],
    read({ type, is_error, subtype, result, errors, session_id, permission_denials }) {
      if (type !== "result") return {};
      const denied = [...new Set([permission_denials ?? []].flat().map((denial) => Object(denial).tool_name))];
      const words = String(result ?? [errors ?? subtype].flat().join("\n"));
      const answer = denied.length ? `${words}\n(Not permitted: ${denied.join(", ")})` : words;
      return { failed: is_error === true || subtype !== "success", answer, session: session_id as string };
    },
  },
  codex: {
    args: (session, extra) => ["exec", "--json", ...extra, ...(session ? ["resume", session] : []), "-"],
    read({ type, thread_id, item, error, message }) {
      if (type === "thread.started") return { session: thread_id as string };
      if (type === "item.completed" && Object(item).type === "agent_message")
        return { answer: String(Object(item).text) };
      if (type === "turn.completed") return { failed: false };
      return type === "turn.failed" || type === "error"
        ? { failed: true, answer: String(Object(error).message ?? message) }
        : {};
    },
  },
};

async function eachLine(
  stream: ReadableStream<Uint8Array<ArrayBuffer>>,
  onLine: (line: string) => void,
): Promise<void> {
  let rest = "";
  for await (const chunk of stream.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop()!.slice(-MAX_KEPT_OUTPUT);
    for (const line of lines) onLine(line);
  }
  onLine(rest);
}

export interface Task {
  dialect: Dialect;
  prompt: string;
  session?: string;
  /** The owner's own arguments for the agent. */
  extra: string[];
  signal: AbortSignal;
}

export async function runTask({ dialect, prompt, session, extra, signal }: Task): Promise<TaskResult> {
  const runner = RUNNERS[dialect];
  // Its own process group, so that ending the task ends what it started.
  const child = Bun.spawn([dialect, ...runner.args(session, extra)], {
    stdin: Buffer.from(prompt),
    stderr: "pipe",
    detached: true,
  });
  const signalGroup = (name: NodeJS.Signals): void => {
    try {
      process.kill(-child.pid, name);
    } catch {
      // It has already ended.
    }
  };
  const interrupt = (): void => {
    signalGroup("SIGINT");
    void within(GRACE_MS, child.exited).then(() => signalGroup("SIGKILL"));
  };
  signal.addEventListener("abort", interrupt);
  const result: TaskResult = { failed: true, answer: "" };
  let complaint = "";
  const reading = Promise.all([
    eachLine(child.stdout, (line) => {
      try {
        for (const event of [JSON.parse(line)].flat()) Object.assign(result, runner.read(Object(event)));
      } catch {
        // Not every line is JSON.
      }
    }),
    eachLine(child.stderr, (line) => {
      complaint = line.trim() || complaint;
    }),
  ]);
  const status = await child.exited;
  // A server that the task left running can hold the pipes open.
  await within(SECOND, reading);
  signal.removeEventListener("abort", interrupt);
  const failed = result.failed || status !== 0;
  return {
    ...result,
    failed,
    answer: result.answer || (failed ? complaint || `${dialect} exited with status ${status}` : ""),
  };
}
