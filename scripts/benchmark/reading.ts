/** Reading through MCP and the CLI, served by the real daemon. */
import { rmSync, writeFileSync } from "node:fs";
import { OWNER, type SimulatedAgent, SimulatedMac } from "../../src/demo/mac";
import { decodeAttributedBody } from "../../src/messages/typedstream";
import { DAY, within } from "../../src/time";
import { baseline } from "./baseline";
import { generate, type History, PLANTED, SHAPES } from "./history";
import { httpAgent } from "./http-agent";
import { figure, guids, heading, memoryOf, row, summarize, type Timing, time, verify } from "./measure";
import { imessageKit, imessageKitOverMcp, nodeTypedstream } from "./peers";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } },
};
const once = async (work: () => unknown): Promise<number> => (await time(1, work, 0)).median;

interface Bench extends History {
  mac: SimulatedMac;
  cli(...args: string[]): string;
  plain: ReturnType<typeof baseline>;
  peer: Awaited<ReturnType<typeof imessageKit>>;
  served: SimulatedAgent;
  /** On a large history, a search that the peer must scan for takes it many minutes. */
  isSmall: boolean;
  /** Times something that may take seconds. */
  slowly(work: (run: number) => unknown): Promise<Timing>;
}

export async function benchReading(binary: string, size: number, shape: string, seed: number): Promise<void> {
  await using mac = new SimulatedMac([binary]);
  const history = generate(mac, size, seed, SHAPES[shape]);
  mac.configure(`chats.read = ["*"]\nowner.handles = ["${OWNER}"]`);
  await using peer = await imessageKit(mac.messages.db);
  const simulation = await Bun.file(mac.paths.simulation).text();
  const bench: Bench = {
    ...history,
    mac,
    peer,
    served: await imessageKitOverMcp(mac.paths.chatDb),
    isSmall: size <= 20_000,
    plain: baseline(mac.messages.db),
    cli: (...args) => Bun.spawnSync([binary, ...args], { env: mac.env, cwd: mac.folder("api") }).stdout.toString(),
    slowly: (work) => time(size > 100_000 ? 1 : 5, work, 0),
  };
  const photo = await new Bun.Image(Buffer.from(PIXEL, "base64")).resize(4032, 3024).jpeg().bytes();
  mac.messages.write(mac.me, "", {
    at: Date.now() - DAY,
    files: [{ name: "photo.jpg", data: photo }],
    columns: { guid: "PHOTO" },
  });
  // Without its mark, this home is served by the real daemon.
  rmSync(mac.paths.simulation);
  heading(`${size.toLocaleString("en")} messages in ${history.chats.length} chats: ${shape}, seed ${seed}`);
  const [agent, pid] = await coldStart(bench);
  await listing(bench, agent);
  await searching(bench, agent);
  figure("Daemon's memory after those calls", memoryOf(pid));
  figure("MCP server's memory after those calls", memoryOf(agent.pid));
  await Bun.sleep(3000);
  figure("Daemon's memory 3 s later", memoryOf(pid));
  figure("MCP server's memory 3 s later", memoryOf(agent.pid));
  await arriving(bench, agent);
  if (shape === "usual") await overheads(bench, agent, binary);
  if (shape === "usual") await overHttp(bench, binary);
  writeFileSync(mac.paths.simulation, simulation);
}

async function coldStart({ mac, cli, isSmall, plain, peer, slowly, chats }: Bench): Promise<[SimulatedAgent, number]> {
  const cold: number[] = [];
  for (let run = 0; run < 3; run++) {
    cold.push(
      await once(() => verify("cold search", JSON.parse(cli("search", "zugzwang", "--json")).messages.length, 12)),
    );
    cli("service", "stop");
  }
  const theirs = isSmall ? await slowly(() => peer.search("Zugzwang")) : undefined;
  row("Cold daemon to a complete search", summarize(cold), await slowly(() => plain.search(["zugzwang"])), theirs);
  const agent = await mac.startAgent("api");
  const { pid } = JSON.parse(cli("status", "--json"));
  await agent.call("imessage_history", { chat: chats[0] });
  figure("Daemon's memory, with no index", memoryOf(pid));
  figure("MCP server's memory", memoryOf(agent.pid));
  let building = true;
  const build = agent.call("imessage_search", { query: "zugzwang" }).finally(() => (building = false));
  const meanwhile: number[] = [];
  while (building) meanwhile.push(await once(() => agent.call("imessage_ping")));
  await build;
  row("`imessage_ping` while the index builds", summarize(meanwhile));
  await Bun.sleep(3000);
  figure("Daemon's memory, with the index", memoryOf(pid));
  return [agent, pid];
}

async function listing({ plain, peer, served, slowly, chats, words }: Bench, agent: SimulatedAgent): Promise<void> {
  verify("chats", guids((await agent.call("imessage_chats")).chats), plain.chats());
  row(
    "`imessage_chats`, 20",
    await time(200, () => agent.call("imessage_chats")),
    await slowly(plain.chats),
    await slowly(peer.chats),
  );
  const page = guids((await agent.call("imessage_history", { chat: chats[1] })).messages);
  verify("history", page, plain.history(chats[1]!).slice(-page.length));
  const chatFor = (run: number): string => chats[run % 20]!;
  const ours = await time(200, (run) => agent.call("imessage_history", { chat: chatFor(run) }));
  row(
    "`imessage_history`, 50",
    ours,
    await time(20, (run) => plain.history(chatFor(run)), 0),
    await time(40, (run) => peer.history(chatFor(run)), 20),
  );
  verify("the peer's history", (await served.call("history", { chat: chats[1] })).result.length > 0, true);
  row(
    "The same, with the peer behind MCP",
    ours,
    undefined,
    await time(40, (run) => served.call("history", { chat: chatFor(run) }), 20),
  );
  const today = Date.now();
  const longAgo = (run: number): string => new Date(today - (1000 + 5 * run) * DAY).toISOString();
  const old = guids((await agent.call("imessage_history", { chat: chats[0], before: longAgo(3) })).messages);
  verify("old history", old, plain.history(chats[0]!, Date.parse(longAgo(3))).slice(-old.length));
  row(
    "`imessage_history`, years back",
    await time(100, (run) => agent.call("imessage_history", { chat: chats[0], before: longAgo(run) })),
  );
  const [found] = (await agent.call("imessage_find_chat", { participant: `${words[501]} ${words[901]}` })).chats;
  verify("find", found.name, `${words[501]} ${words[901]}`);
  row(
    "`imessage_find_chat`",
    await time(100, (run) => agent.call("imessage_find_chat", { participant: words[500 + run] })),
  );
}

async function searching(
  { mac, isSmall, plain, peer, slowly, chats, words }: Bench,
  agent: SimulatedAgent,
): Promise<void> {
  const searches: [string, (run: number) => string[]][] = [
    ["a common word", (run) => [words[run % 50]!]],
    ["a rare word", (run) => [words[20_000 + run]!]],
    ["one letter", (run) => [[...words[run]!][0]!]],
    ["two letters that never occur", (run) => [`${"qxz"[run % 3]}j`]],
    ["six words", (run) => words.slice(10 + run, 16 + run)],
  ];
  for (const [kind, terms] of searches) {
    const search = (run: number) => agent.call("imessage_search", { query: terms(run).join(" ") });
    let expected: string[] = [];
    const scan = await slowly(() => (expected = plain.search(terms(7))));
    const { messages, cursor } = await search(7);
    verify(kind, guids(messages), cursor ? expected.slice(0, messages.length) : expected);
    row(
      `\`imessage_search\`, ${kind}`,
      await time(100, search),
      scan,
      kind === "a common word" || (isSmall && kind === "a rare word")
        ? await slowly(() => peer.search(terms(7)[0]!))
        : undefined,
    );
  }
  const planted = async (run: number) =>
    verify("planted", (await agent.call("imessage_search", { query: PLANTED[run % 3] })).messages.length, 12);
  row("`imessage_search`, 12 planted: accents, CJK, emoji", await time(99, planted));
  const common = (run: number): string => words[run % 50]!;
  const verifyIn = async (what: string, searcher: SimulatedAgent, chat: string, args: object): Promise<void> => {
    const { messages, cursor } = await searcher.call("imessage_search", { query: words[0], ...args });
    verify(what, guids(messages), plain.search([words[0]!], { chat, limit: cursor ? messages.length : 20 }));
  };
  await verifyIn("one chat", agent, chats.at(-2)!, { chat: chats.at(-2) });
  row(
    "`imessage_search`, in one small chat",
    await time(100, (run) => agent.call("imessage_search", { query: common(run), chat: chats.at(-1 - (run % 20)) })),
  );
  let cursor: string | undefined;
  const paged: string[] = [];
  const pages = await time(100, async () => {
    const page = await agent.call("imessage_search", { query: [...words[0]!][0], cursor });
    paged.push(...guids(page.messages));
    cursor = page.cursor;
  });
  const all = plain.search([[...words[0]!][0]!], { limit: paged.length });
  verify("pages", paged.slice(0, all.length), all);
  row("`imessage_search`, pages 101 to 200", pages);
  mac.configure(`chats.read = ["${chats.at(-1)}"]`, "narrow");
  const narrow = await mac.startAgent("narrow");
  await verifyIn("narrow policy", narrow, chats.at(-1)!, {});
  row(
    "`imessage_search`, under a policy of one chat",
    await time(100, (run) => narrow.call("imessage_search", { query: common(run) })),
  );
}

async function arriving({ mac, peer, served, words }: Bench, agent: SimulatedAgent): Promise<void> {
  const write = (text: string): string => mac.messages.write(mac.me, text, { from: OWNER, at: Date.now() });
  const [latencies, searches, listings]: number[][] = [[], [], []];
  for (let run = 0; run < 40; run++) {
    const waiting = agent.call("imessage_receive", { waitMs: 5000 });
    await Bun.sleep(30 + (run % 7));
    write(`note ${run}`);
    latencies!.push(await once(async () => verify("receive", (await waiting).messages[0].text, `note ${run}`)));
    searches!.push(await once(() => agent.call("imessage_search", { query: words[20_000 + run] })));
    listings!.push(await once(() => agent.call("imessage_chats")));
  }
  /** A row that the peer never reports counts as 3 s. */
  const timePeer = async (next: () => Promise<unknown>): Promise<Timing> => {
    const samples: number[] = [];
    for (let run = 0; run < 15; run++) {
      const waiting = next();
      await Bun.sleep(100);
      write(`for the peer ${run}`);
      samples.push(await once(() => within(3000, waiting)));
    }
    return summarize(samples);
  };
  await served.call("watch");
  const overMcp = await timePeer(() => served.call("receive").catch(() => {}));
  await served.client.close();
  let seen = Promise.withResolvers<void>();
  await peer.watch(() => seen.resolve());
  const inProcess = await timePeer(() => {
    seen = Promise.withResolvers();
    return seen.promise;
  });
  row("New row to a waiting agent", summarize(latencies!), undefined, inProcess);
  row("The same, with the peer behind MCP", summarize(latencies!), undefined, overMcp);
  row("`imessage_search` just after a new row", summarize(searches!));
  row("`imessage_chats` just after a new row", summarize(listings!));
}

async function overHttp({ mac, chats, words }: Bench, binary: string): Promise<void> {
  await using agent = await httpAgent(mac, binary, `chats.read = ["*"]\nowner.handles = ["${OWNER}"]`);
  verify("over HTTP", (await agent.call("imessage_search", { query: "zugzwang" })).messages.length, 12);
  row("`imessage_chats` over HTTP", await time(100, () => agent.call("imessage_chats")));
  row(
    "`imessage_history` over HTTP",
    await time(100, (run) => agent.call("imessage_history", { chat: chats[run % 20] })),
  );
  row(
    "`imessage_search` over HTTP",
    await time(100, (run) => agent.call("imessage_search", { query: words[20_000 + run] })),
  );
  for (const [tool, args] of [
    ["imessage_find_chat", { participant: words[500] }],
    ["imessage_receive", {}],
    ["imessage_ping", {}],
    ["imessage_policy", {}],
    ["imessage_attachment", { guid: "at_0_PHOTO" }],
  ] as const) {
    verify(`${tool} over HTTP`, (await agent.call(tool, args)).error, undefined);
    row(`\`${tool}\` over HTTP`, await time(20, () => agent.call(tool, args)));
  }
}

async function overheads({ mac, cli, chats }: Bench, agent: SimulatedAgent, binary: string): Promise<void> {
  for (const tool of ["imessage_ping", "imessage_policy"]) row(`\`${tool}\``, await time(100, () => agent.call(tool)));
  row(
    "`imessage_attachment`, a 12-megapixel JPEG",
    await time(5, () => agent.call("imessage_attachment", { guid: "at_0_PHOTO" }), 1),
  );
  const start = async (): Promise<void> => {
    const server = Bun.spawn([binary, "mcp"], { env: mac.env, stdin: "pipe" });
    server.stdin.write(`${JSON.stringify(INITIALIZE)}\n`);
    await server.stdout.getReader().read();
    server.kill();
  };
  row("Start to the `initialize` reply", await time(20, start, 2));
  for (const args of [["chats"], ["history", chats[0]!], ["search", "zugzwang"]])
    row(`\`imsgc ${args[0]}\``, await time(20, () => cli(...args), 2));
  const bodies = mac.messages.db
    .query("SELECT attributedBody FROM message LIMIT 10000")
    .values()
    .map(([body]) => Buffer.from(body as Uint8Array));
  const theirDecoder = await nodeTypedstream();
  verify(
    "decoders",
    bodies.map(theirDecoder),
    bodies.map((body) => decodeAttributedBody(body).text),
  );
  row(
    "Decoding 10,000 bodies, in process",
    await time(5, () => bodies.map(decodeAttributedBody)),
    undefined,
    await time(5, () => bodies.map(theirDecoder)),
  );
  figure("Tool list", `${JSON.stringify((await agent.client.listTools()).tools).length} bytes`);
  const { messages } = await agent.call("imessage_history", { chat: chats[0] });
  const overhead = (without: object): string =>
    `${Math.round(Buffer.byteLength(JSON.stringify(messages.map((one: object) => ({ ...one, ...without })))) / messages.length)} bytes`;
  figure("A history message less its text", overhead({ text: "" }));
  figure("Less its tapbacks and files too", overhead({ text: "", reactions: undefined, attachments: undefined }));
}
