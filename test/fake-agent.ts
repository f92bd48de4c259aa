/** Stands in for `claude -p` and `codex exec`. It logs each run, and words in the task decide how it behaves. */
import { appendFileSync } from "node:fs";
import { BINARY } from "./support";

const [dialect, ...args] = process.argv.slice(2);
const task = await Bun.stdin.text();
const session = args[args.findIndex((arg) => arg.endsWith("resume")) + 1 || -1] ?? `session-of-${process.pid}`;
appendFileSync(
  `${process.env.HOME}/runs.jsonl`,
  `${JSON.stringify({ args, task, session, pid: process.pid, cwd: process.cwd() })}\n`,
);
const hook = (input) =>
  Bun.spawnSync([BINARY, "hook", dialect], { stdin: Buffer.from(JSON.stringify({ session_id: session, ...input })) });

hook({ hook_event_name: "UserPromptSubmit", prompt: task });
if (task.includes("hang")) await Bun.sleep(60_000);
if (task.includes("crash")) throw new Error("out of credit");
const answer = `Did: ${task}`;
hook({ hook_event_name: "Stop", last_assistant_message: answer });
const lines =
  dialect === "claude"
    ? [{ type: "result", subtype: "success", is_error: false, result: answer, session_id: session }]
    : [
        { type: "thread.started", thread_id: session },
        { type: "item.completed", item: { type: "agent_message", text: answer } },
        { type: "turn.completed" },
      ];
for (const line of lines) console.log(JSON.stringify(line));
