/** Reading through MCP and the CLI, served by the real daemon. */
import { rmSync, writeFileSync } from "node:fs";
import { OWNER, SimulatedMac } from "../../src/demo/mac";
import { baseline } from "./baseline";
import { generate, PLANTED } from "./history";
import { figure, heading, residentMb, row, summarize, time, verify } from "./measure";

const guids = (items: { guid: string }[]): string[] => items.map(({ guid }) => guid);
const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } },
};

export async function benchReading(binary: string, size: number, seed: number): Promise<void> {
  await using mac = new SimulatedMac([binary]);
  const { chats, words } = generate(mac, size, seed);
  const photo = await new Bun.Image(
    Buffer.from(
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
      "base64",
    ),
  )
    .resize(4032, 3024)
    .jpeg()
    .bytes();
  const withPhoto = mac.messages.write(mac.me, "", {
    at: Date.now() - 86_400_000,
    files: [{ name: "photo.jpg", data: photo }],
  });
  mac.configure(`chats.read = ["*"]\nowner.handles = ["${OWNER}"]`);
  const simulation = await Bun.file(mac.paths.simulation).text();
  rmSync(mac.paths.simulation);
  const plain = baseline(mac.messages.db);
  const cli = (...args: string[]): string =>
    Bun.spawnSync([binary, ...args], { env: mac.env, cwd: mac.folder("api") }).stdout.toString();
  const slowRuns = size > 100_000 ? 1 : 5;
  heading(`${size.toLocaleString("en")} messages in ${chats.length} chats, seed ${seed}`);

  const fullScan = await time(slowRuns, () => plain.search(["zugzwang", "resume"]), 0);
  const cold: number[] = [];
  for (let run = 0; run < 3; run++) {
    cli("service", "stop");
    const { median } = await time(
      1,
      () => verify("cold search", JSON.parse(cli("search", "zugzwang", "--json")).messages.length, 12),
      0,
    );
    cold.push(median);
  }
  row("Cold daemon to a complete search", summarize(cold), fullScan);
  cli("service", "stop");
  const agent = await mac.startAgent("api");
  const { pid } = JSON.parse(cli("status", "--json"));
  await agent.call("imessage_history", { chat: chats[0] });
  figure("Daemon's memory, no index", residentMb(pid));
  let building = true;
  const build = agent.call("imessage_search", { query: "zugzwang" }).finally(() => (building = false));
  const meanwhile: number[] = [];
  while (building) meanwhile.push((await time(1, () => agent.call("imessage_ping"), 0)).median);
  await build;
  row("`imessage_ping` while the index builds", summarize(meanwhile));

  verify("chats", guids((await agent.call("imessage_chats")).chats), plain.chats());
  row(
    "`imessage_chats`, 20",
    await time(200, () => agent.call("imessage_chats")),
    await time(slowRuns, plain.chats, 0),
  );
  verify(
    "history",
    guids((await agent.call("imessage_history", { chat: chats[1] })).messages),
    plain.history(chats[1]!),
  );
  const chatFor = (run: number): string => chats[run % 20]!;
  row(
    "`imessage_history`, 50",
    await time(200, (run) => agent.call("imessage_history", { chat: chatFor(run) })),
    await time(20, (run) => plain.history(chatFor(run)), 0),
  );

  const searches: [string, (run: number) => string[]][] = [
    ["a common word", (run) => [words[run % 50]!]],
    ["a rare word", (run) => [words[20_000 + run]!]],
    ["two words", (run) => [words[300 + run]!, words[900 + run]!]],
    ["two letters that never occur", (run) => [`${"qxz"[run % 3]}j`]],
  ];
  for (const [kind, terms] of searches) {
    const search = (run: number) => agent.call("imessage_search", { query: terms(run).join(" ") });
    let expected: string[] = [];
    const theirs = await time(slowRuns, () => (expected = plain.search(terms(7))), 0);
    verify(kind, guids((await search(7)).messages), expected);
    row(`\`imessage_search\`, ${kind}`, await time(100, search), theirs);
  }
  const planted = async (run: number) =>
    verify("planted", (await agent.call("imessage_search", { query: PLANTED[run % 3] })).messages.length, 12);
  row("`imessage_search`, 12 planted: accents, CJK, emoji", await time(99, planted), fullScan);
  row(
    "`imessage_search`, a common word in one small chat",
    await time(100, (run) =>
      agent.call("imessage_search", { query: words[run % 50], chat: chats.at(-1 - (run % 20)) }),
    ),
  );
  figure("Daemon's memory with the index", residentMb(pid));
  row(
    "`imessage_find_chat`",
    await time(100, (run) => agent.call("imessage_find_chat", { participant: words[500 + run] })),
  );
  row("`imessage_ping`", await time(200, () => agent.call("imessage_ping")));
  row("`imessage_policy`", await time(100, () => agent.call("imessage_policy")));
  row(
    "`imessage_attachment`, a 12-megapixel JPEG",
    await time(5, () => agent.call("imessage_attachment", { guid: `at_0_${withPhoto}` }), 1),
  );
  figure("MCP server's memory", residentMb(agent.pid));

  const latencies: number[] = [];
  const afterWrite: number[] = [];
  for (let run = 0; run < 40; run++) {
    const waiting = agent.call("imessage_receive", { waitMs: 5000 });
    await Bun.sleep(30 + (run % 7));
    mac.messages.write(mac.me, `note ${run}`, { from: OWNER, at: Date.now() });
    latencies.push(
      (await time(1, async () => verify("receive", (await waiting).messages[0].text, `note ${run}`), 0)).median,
    );
    afterWrite.push((await time(1, () => agent.call("imessage_search", { query: words[20_000 + run] }), 0)).median);
  }
  row("New row to a waiting agent", summarize(latencies));
  row("`imessage_search` just after a new row", summarize(afterWrite));

  const start = async (): Promise<void> => {
    const server = Bun.spawn([binary, "mcp"], { env: mac.env, stdin: "pipe" });
    server.stdin.write(`${JSON.stringify(INITIALIZE)}\n`);
    await server.stdout.getReader().read();
    server.kill();
  };
  row("Start to the `initialize` reply", await time(20, start, 2));
  for (const args of [["chats"], ["history", chats[0]!], ["search", "zugzwang"]])
    row(`\`imsgc ${args[0]}\``, await time(20, () => cli(...args), 2));
  figure("Tool list", `${JSON.stringify((await agent.client.listTools()).tools).length} bytes`);
  const { messages } = await agent.call("imessage_history", { chat: chats[0] });
  const overhead =
    Buffer.byteLength(JSON.stringify(messages.map((message: object) => ({ ...message, text: "" })))) / messages.length;
  figure("Overhead of a history message", `${Math.round(overhead)} bytes`);
  writeFileSync(mac.paths.simulation, simulation);
}
