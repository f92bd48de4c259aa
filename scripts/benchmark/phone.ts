/** Sending and the phone, with 20 agents waiting. The simulated Messages answers at once, so this is imsgc's share. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { OWNER, SimulatedMac } from "../../src/demo/mac";
import { MINUTE } from "../../src/time";
import { figure, heading, row, summarize, time, verify } from "./measure";

const IDLE_SECONDS = 60;

/** User and system time, in hundredths of a second, of all its threads past and present. */
function cpuTicks(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ");
  return Number(fields[11]) + Number(fields[12]);
}

export async function benchPhone(binary: string): Promise<void> {
  await using mac = new SimulatedMac([binary]);
  mac.configure(`owner.handles = ["${OWNER}"]\nrate = { per_chat_per_minute = 600, global_per_hour = 3600 }`);
  const cli = (args: string[], stdin = ""): string =>
    Bun.spawnSync([binary, ...args], {
      env: mac.env,
      cwd: mac.folder("asker"),
      stdin: Buffer.from(stdin),
    }).stdout.toString();
  const asker = await mac.startAgent("asker");
  for (let n = 0; n < 20; n++)
    (await mac.startAgent(`agent${n}`)).call("imessage_receive", { waitMs: 60 * MINUTE }).catch(() => {});
  heading("Sending and the phone, with 20 agents waiting");

  const send = async (run: number) =>
    verify("send", (await asker.call("imessage_send", { message: `step ${run}` })).status, "sent");
  row("`imessage_send`, to a confirmed row", await time(40, send, 10));
  row(
    "`imessage_notify`",
    await time(30, (run) => asker.call("imessage_notify", { outcome: "done", task: `job ${run}` }), 5),
  );
  row("`imsgc send`", await time(20, (run) => cli(["send", `line ${run}`]), 2));

  const transcript = join(mac.paths.home, "transcript.jsonl");
  writeFileSync(transcript, `${JSON.stringify({ type: "assistant", text: "x".repeat(1000) })}\n`.repeat(100_000));
  const hook = (event: string, run: number) =>
    cli(
      ["hook", "claude"],
      JSON.stringify({
        hook_event_name: event,
        session_id: "s",
        transcript_path: transcript,
        prompt: "task",
        error: `error ${run}`,
      }),
    );
  for (const event of ["UserPromptSubmit", "PreToolUse", "Stop"])
    row(`\`imsgc hook\`, ${event}`, await time(30, (run) => hook(event, run), 3));
  row(
    "`imsgc hook` that sends a notice, with a 100 MB transcript",
    await time(30, (run) => hook("StopFailure", run), 3),
  );
  for (const args of [["status"], ["policy", "show"], ["drafts"], ["run", "true"], ["doctor"]])
    row(`\`imsgc ${args.join(" ")}\``, await time(10, () => cli(args), 2));

  const [answers, statuses]: number[][] = [[], []];
  for (let run = 0; run < 30; run++) {
    const asking = asker.call("imessage_ask", { question: `Proceed with ${run}?` });
    while (!mac.bubble(`Proceed with ${run}?`)) await Bun.sleep(5);
    await Bun.sleep(150);
    mac.react(mac.bubble(`Proceed with ${run}?`)!, "like");
    answers.push((await time(1, async () => verify("answer", (await asking).answer, "yes"), 0)).median);

    mac.advance(MINUTE / 10);
    await Bun.sleep(150);
    const before = mac.sent().length;
    mac.text("!imsgc status");
    const committed = Date.now();
    while (mac.sent().length === before) await Bun.sleep(20);
    statuses.push(mac.sent().at(-1)!.at - committed);
  }
  row("An answer's row to its waiting agent", summarize(answers));
  row("A `status` row to the reply's handover", summarize(statuses));

  const { pid } = JSON.parse(cli(["status", "--json"]));
  if (!existsSync(`/proc/${pid}/stat`)) return;
  await Bun.sleep(10_000);
  const before = cpuTicks(pid);
  await Bun.sleep(IDLE_SECONDS * 1000);
  figure("Idle daemon", `${((cpuTicks(pid) - before) / IDLE_SECONDS).toFixed(2)}% of a core`);
}
