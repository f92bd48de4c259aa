/** The commands that wait for the phone, and sending over HTTP. Each is timed from the phone's row to its effect. */
import { GATHER_MS } from "../../src/conversation/instructions";
import { SECOND } from "../../src/time";
import { config, eventually, MAYA, TestMac } from "../../test/support";
import { httpAgent } from "./http-agent";
import { heading, row, summarize, time, verify } from "./measure";

const RULES = `chats.allow = ["*"]\napproval.mode = "always"\nremote.permissions = true
rate = { per_chat_per_minute = 600, global_per_hour = 3600 }`;

/** `prepare` is not timed, and returns what is. */
async function afterPreparing(runs: number, prepare: (run: number) => Promise<() => Promise<unknown>>) {
  const samples: number[] = [];
  for (let run = 0; run < runs; run++) samples.push((await time(1, await prepare(run), 0)).median);
  return summarize(samples);
}

async function firstLine(stream: ReadableStreamDefaultReader<Uint8Array>): Promise<string> {
  return Buffer.from((await stream.read()).value!).toString();
}

export async function benchCommands(binary: string): Promise<void> {
  await using mac = new TestMac(RULES);
  mac.messages.direct(MAYA);
  heading("Commands that wait for the phone");
  await answering(mac);
  await approving(mac);
  await commanding(mac);
  await using web = await httpAgent(mac, binary, config(RULES).replace("[owner]\n", "owner."));
  const sent = (tool: string, args: (run: number) => Record<string, unknown>) =>
    time(20, async (run) => verify(tool, (await web.call(tool, args(run))).status, "sent"), 5);
  row("`imessage_send` over HTTP", await sent("imessage_send", (run) => ({ message: `step ${run}` })));
  row("`imessage_notify` over HTTP", await sent("imessage_notify", (run) => ({ outcome: "done", task: `job ${run}` })));
  const asking = async (run: number) => {
    const answer = web.call("imessage_ask", { question: `Over HTTP ${run}?` });
    mac.react((await mac.phoneGets(`Over HTTP ${run}?`)).guid, "like");
    return async () => verify("answer", (await answer).answer, "yes");
  };
  row("An answer's row to `imessage_ask` over HTTP", await afterPreparing(10, asking));
}

async function answering(mac: TestMac): Promise<void> {
  const liked = async (words: string): Promise<void> => {
    const { guid } = await mac.phoneGets(words);
    await Bun.sleep(100);
    mac.react(guid, "like");
  };
  const ask = async (run: number) => {
    const asked = mac.run(["ask", `Go on with ${run}?`]);
    await liked(`Go on with ${run}?`);
    return async () => verify("ask", (await asked).stdout, "yes\n");
  };
  row("An answer's row to the exit of `imsgc ask`", await afterPreparing(10, ask));
  for (const dialect of ["claude", "codex"]) {
    const permit = async (run: number) => {
      const command = `make ${dialect}${run}`;
      const event = { hook_event_name: "PermissionRequest", tool_name: "Bash", tool_input: { command } };
      const hook = mac.run(["hook", dialect], { stdin: JSON.stringify(event) });
      await liked(command);
      return async () => verify("permission", (await hook).stdout.includes('"allow"'), true);
    };
    row(`A permission's row to the exit of \`imsgc hook ${dialect}\``, await afterPreparing(10, permit));
  }
  await using watcher = mac.spawn(["watch"]);
  const printed = watcher.stdout.getReader();
  await firstLine(watcher.stderr.getReader());
  const watch = async (run: number) => {
    await Bun.sleep(100);
    mac.text(`note ${run}`);
    return async () => verify("watch", (await firstLine(printed)).includes(`note ${run}`), true);
  };
  row("A new row to the line of `imsgc watch`", await afterPreparing(20, watch));
  const notify = async (run: number) => verify("notify", (await mac.run(["notify", "--task", `${run}`])).status, 0);
  row("`imsgc notify`", await time(20, notify, 2));
}

async function approving(mac: TestMac): Promise<void> {
  const draft = async (text: string): Promise<string> => {
    const { token } = await mac.json(["send", "--to", MAYA, text]);
    await mac.phoneGets(text);
    return token;
  };
  const approve = async (run: number) => {
    const token = await draft(`approved ${run}`);
    return async () => verify("approve", (await mac.onTerminal(["approve", token, "--yes"])).status, 0);
  };
  row("`imsgc approve`, to a confirmed row", await afterPreparing(10, approve));
  const reject = async (run: number) => {
    const token = await draft(`rejected ${run}`);
    return async () => verify("reject", (await mac.run(["reject", token])).status, 0);
  };
  row("`imsgc reject`", await afterPreparing(10, reject));
}

async function commanding(mac: TestMac): Promise<void> {
  const pastTheWait = ({ median, worst }: ReturnType<typeof summarize>) => ({
    median: median - GATHER_MS,
    worst: worst - GATHER_MS,
  });
  const wait = `past its ${GATHER_MS / SECOND} s wait for more rows`;
  const channel = await mac.startAgent("live", ["--channel"]);
  const push = async (run: number) => {
    const pushed = Promise.withResolvers<unknown>();
    channel.client.fallbackNotificationHandler = async ({ params }) => pushed.resolve(params?.content);
    await Bun.sleep(100);
    mac.text(`!imsgc @live do task ${run}`);
    return async () => verify("channel", await pushed.promise, `task ${run}`);
  };
  row(`A command to a channel, ${wait}`, pastTheWait(await afterPreparing(5, push)));

  await using worker = mac.spawn(["work"], { project: "api", env: mac.fakeAgents() });
  const log = worker.stderr.getReader();
  await firstLine(log);
  const start = async (run: number) => {
    if (run) await mac.phoneGets(`Did: task ${run - 1}`).then(() => firstLine(log));
    await eventually(async () => (await mac.json(["status"])).agents[0].state === "listening");
    mac.text(`!imsgc @api do task ${run}`);
    return async () => verify("work", await firstLine(log), `▸ task ${run}\n`);
  };
  row(`A command to \`imsgc work\`, ${wait}`, pastTheWait(await afterPreparing(5, start)));
}
