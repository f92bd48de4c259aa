/** Many agents at once, while rows pour in, Messages checkpoints and rebuilds, and one client and osascript hang. */
import { strict as assert } from "node:assert";
import { existsSync, readdirSync } from "node:fs";
import { generate, seeded } from "../../scripts/benchmark/history";
import { residentMb, summarize } from "../../scripts/benchmark/measure";
import { version } from "../../src/version";
import { MINUTE, OWNER, SECOND, TestMac } from "../support";

const PER_MINUTE = 10;

/** Asks for large results and never reads them. */
async function stuckClient(mac) {
  const hello = {
    role: "command",
    session: "stuck",
    folder: "/",
    client: "default",
    transport: "stdio",
    pid: process.pid,
    parent: 1,
    ageMs: 0,
    terminal: false,
  };
  const socket = await Bun.connect({ unix: mac.paths.socket, socket: { data() {} } });
  socket.write(`${JSON.stringify({ id: "hello", method: "hello", version, hello })}\n`);
  await Bun.sleep(100);
  socket.pause();
  for (let n = 0; n < 40; n++)
    socket.write(
      `${JSON.stringify({ id: `stuck:${n}`, method: "tool", name: "imessage_chats", args: { limit: 200 } })}\n`,
    );
  return { [Symbol.dispose]: () => socket.terminate() };
}

export async function soakLoad({ agents: agentCount, seconds, seed }) {
  const random = seeded(seed);
  const pick = (list) => list[Math.floor(random() * list.length)];
  await using mac = new TestMac(`chats.read = ["*"]\nrate.per_chat_per_minute = ${PER_MINUTE}`);
  const { chats, words } = generate(mac, 5000, seed);
  const agents = [];
  for (let n = 0; n < agentCount; n++) agents.push(await mac.startAgent(`agent${n}`));
  const { pid } = await mac.json(["status"]);
  using _ = await stuckClient(mac);
  const usage = () => ({
    memory: residentMb(pid),
    files: existsSync("/proc") ? readdirSync(`/proc/${pid}/fd`).length : undefined,
  });
  const [readTimes, deliveryTimes, toOwner, started] = [[], [], [], performance.now()];
  const progress = () => (performance.now() - started) / (seconds * SECOND);
  let [written, early] = [0, undefined];

  const reads = [
    () => ["imessage_chats", {}],
    () => ["imessage_history", { chat: pick(chats) }],
    () => ["imessage_search", { query: pick(words.slice(0, 3000)) }],
  ];
  const work = async (agent) => {
    const got = [];
    const receive = async (waitMs) => {
      for (const { text, date } of (await agent.call("imessage_receive", { waitMs })).messages) {
        got.push(text);
        deliveryTimes.push(Date.now() - Date.parse(date));
      }
    };
    while (progress() < 1) {
      if (!readTimes.length || random() < 0.05)
        agent.call("imessage_send", { message: `note ${random()}` }).catch(() => {});
      const before = performance.now();
      const { error } = await agent.call(...pick(reads)());
      readTimes.push(performance.now() - before);
      assert.equal(error, undefined);
      await receive(random() * 600);
    }
    await pouring;
    await receive(0);
    assert.deepEqual(got.toSorted(), toOwner.toSorted());
  };
  const pour = async () => {
    for (let round = 1; progress() < 1; round++) {
      await Bun.sleep(10);
      for (; written < progress() * seconds * 100; written++) {
        if (written % 100) mac.messages.write(pick(chats), `${pick(words)} ${pick(words)}`, { from: "+13005550100" });
        else mac.messages.write(mac.me, toOwner[toOwner.push(`for all ${written}`) - 1], { from: OWNER });
      }
      if (round % 100 === 0) mac.messages.db.run("PRAGMA wal_checkpoint(PASSIVE)");
      if (!early && progress() > 0.5) {
        mac.messages.rebuild();
        mac.set({ sendFault: "consent dialog" });
        early = usage();
      }
    }
  };
  const pouring = pour();
  await Promise.all(agents.map(work));

  const times = mac.sent().map(({ at }) => at);
  assert(times.length > 0, "nothing was sent");
  // The log's times are the handovers, a moment after the decisions.
  for (const [n, at] of times.entries())
    assert(at - (times[n - PER_MINUTE] ?? 0) > MINUTE - SECOND, "the rate was exceeded");
  const { median, worst } = summarize(readTimes);
  return {
    agents: agentCount,
    seconds,
    rows: written,
    reads: readTimes.length,
    medianMs: median,
    p99Ms: worst,
    deliveryMs: summarize(deliveryTimes),
    sent: times.length,
    halfway: early,
    end: usage(),
  };
}
