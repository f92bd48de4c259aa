/** Times the built binary over a simulated BlueBubbles server. The argument is the number of messages. */
import { join } from "node:path";
import { BlueBubblesDouble } from "../../src/demo/bluebubbles";
import { OWNER, SimulatedMac } from "../../src/demo/mac";
import { HOUR, MINUTE, SECOND } from "../../src/time";
import { baseline } from "./baseline";
import { generate, PLANTED, seeded } from "./history";
import { httpAgent } from "./http-agent";
import { figure, guids, heading, memoryOf, row, SEED as seed, summarize, type Timing, time, verify } from "./measure";

const BINARY = join(import.meta.dir, "../../dist/imsgc");
const BASELINE_POLL_MS = 3 * SECOND;
const IDLE_MS = 30 * SECOND;
const size = Number(process.argv[2] ?? 100_000);
if (!Number.isInteger(size) || size < 10_000) throw new Error("Give a number of messages, from 10000 up");
const random = seeded(seed);

await using mac = new SimulatedMac([BINARY], { account: ["mac@example.com"] });
const { chats, words } = generate(mac, size, seed);
const truth = baseline(mac.messages.db);
await using server = new BlueBubblesDouble(mac.paths, { privateApi: true });
const rules = `owner.handles = ["${OWNER}"]
chats.allow = ["*"]
approval.mode = "never"
rate = { per_chat_per_minute = 600, global_per_hour = 3600 }
backend.read = "bluebubbles"
bluebubbles.url = "${server.url}"`;
mac.configure(rules);
const agent = await mac.startAgent("api");

const once = (work: () => unknown): Promise<Timing> => time(1, work, 0);

/** The server runs in this process, so nothing here may block on the daemon. */
async function daemonMemory(): Promise<string> {
  const { pid } = await Bun.spawn([BINARY, "status", "--json"], { env: mac.env }).stdout.json();
  return memoryOf(pid);
}

/** Returns whether all of history fitted. */
async function loading(): Promise<boolean> {
  const ping = async () => verify("ping", (await agent.call("imessage_ping")).ok, true);
  row("First call, with recent messages loaded", await once(ping));
  figure("Daemon before the fill", await daemonMemory());
  let progress: string | undefined;
  const fill = async () => {
    do ({ progress } = await agent.call("imessage_search", { query: "zugzwang" }));
    while (progress?.includes("Ask again"));
  };
  const filling = await once(fill);
  row(progress ? "First search of all that fits" : "First complete search", filling);
  if (progress) figure("It says", progress);
  await Bun.sleep(3 * SECOND);
  figure("Daemon after the fill, with the index", await daemonMemory());
  return !progress;
}

async function reading(isWhole: boolean): Promise<void> {
  verify("chats", guids((await agent.call("imessage_chats")).chats), truth.chats());
  row("`imessage_chats`, 20", await time(200, () => agent.call("imessage_chats")));
  const history = (run: number) => agent.call("imessage_history", { chat: chats[run % 20] });
  const page = guids((await history(1)).messages);
  verify("history", page, truth.history(chats[1]!).slice(-Math.max(page.length, 40)));
  row("`imessage_history`, 50", await time(200, history));
  const afterAPause = (run: number) => {
    mac.advance(MINUTE / 2);
    return history(run);
  };
  row("The same after a pause, with a look for deletions", await time(8, afterAPause, 1));

  const search = (query: string) => agent.call("imessage_search", { query });
  for (const query of PLANTED) {
    const { messages, complete } = await search(query);
    verify("the planted messages", [messages.length === 12, complete], isWhole ? [true, undefined] : [false, false]);
  }
  verify("search", guids((await search(words[7]!)).messages), truth.search([words[7]!]));
  row("`imessage_search`, a common word", await time(200, (run) => search(words[run % 50]!)));
  row("`imessage_search`, a rare word", await time(200, (run) => search(words[20_000 + run]!)));
}

async function sending(): Promise<void> {
  const chat = chats[0]!;
  const guid = (await agent.call("imessage_history", { chat })).messages[0].guid;
  const send = async (run: number) => {
    const { status } = await agent.call("imessage_send", { recipient: chat, message: `step ${run}` });
    verify("send", status, "sent");
  };
  row("`imessage_send`, to a confirmed row", await time(50, send, 10));
  const react = async (run: number) => {
    const { status } = await agent.call("imessage_react", { chat, guid, reaction: run % 2 ? "love" : "laugh" });
    verify("react", status, "sent");
  };
  row("`imessage_react`, to a confirmed row", await time(50, react, 10));
  const toThatChat = mac.sent().filter((sent) => sent.chat === chat);
  verify("what left the Mac", [mac.sent().length, toThatChat.length], [120, 120]);
}

/** From the moment that `since` gives, or else from the row, to its being in the hands of `wait`'s caller. */
async function delivery(runs: number, spreadMs: number, wait: () => Promise<string>, since?: () => number) {
  const samples: number[] = [];
  for (let run = 0; run < runs; run++) {
    const waiting = wait();
    await Bun.sleep(20 + random() * spreadMs);
    const [text, written] = [crypto.randomUUID(), performance.now()];
    mac.text(text);
    verify("the new message", await waiting, text);
    samples.push(performance.now() - (since?.() ?? written));
  }
  return summarize(samples);
}

/** As existing bridges do: ask for what is new, and sleep. */
async function pollEveryThreeSeconds(): Promise<string> {
  const last = mac.messages.db.query("SELECT max(ROWID) FROM message").values()[0]![0];
  const where = [{ statement: "message.ROWID > :last", args: { last } }];
  const url = `${server.url}/api/v1/message/query?password=${encodeURIComponent(server.password)}`;
  for (;;) {
    const { data } = await (await fetch(url, { method: "POST", body: JSON.stringify({ where }), proxy: false })).json();
    if (data.length) return data[0].text;
    await Bun.sleep(BASELINE_POLL_MS);
  }
}

async function receiving(): Promise<void> {
  const receive = async () => (await agent.call("imessage_receive", { waitMs: 10 * SECOND })).messages[0]?.text;
  const afterEvent = await delivery(50, 50, receive, () => server.lastEventAt);
  server.options.events = "lost";
  const withoutEvents = await delivery(12, SECOND, receive);
  // The baseline asks the server too, so the daemon's requests are counted first.
  const before = server.requests.length;
  await Bun.sleep(IDLE_MS);
  const idleRequests = server.requests.length - before;
  const polling = await delivery(5, BASELINE_POLL_MS, pollEveryThreeSeconds);
  row("Server's event to a waiting agent, beside a 3 s poll", afterEvent, polling);
  row("New row to a waiting agent with no events, beside a 3 s poll", withoutEvents, polling);
  figure(`Requests in ${IDLE_MS / SECOND} s with nobody waiting`, String(idleRequests));
}

async function otherFrontEnds(): Promise<void> {
  await using web = await httpAgent(mac, BINARY, rules);
  const chat = chats[0]!;
  const newest = guids((await agent.call("imessage_history", { chat })).messages);
  const searched = truth.search([words[7]!]);
  const cli = (...args: string[]) => Bun.spawn([BINARY, ...args, "--json"], { env: mac.env }).stdout.json();
  const check = async (label: string, call: () => Promise<{ messages: { guid: string }[] }>, expected: string[]) =>
    row(label, await time(20, async () => verify(label, guids((await call()).messages), expected)));
  await check("`imessage_history` over HTTP", () => web.call("imessage_history", { chat }), newest);
  await check("`imsgc history`", () => cli("history", chat), newest);
  await check("`imessage_search` over HTTP", () => web.call("imessage_search", { query: words[7] }), searched);
  await check("`imsgc search`", () => cli("search", words[7]!), searched);
  const sent = (send: (text: string) => Promise<{ status: string }>) =>
    time(10, async () => verify("send", (await send(crypto.randomUUID())).status, "sent"));
  row("`imessage_send` over HTTP", await sent((message) => web.call("imessage_send", { recipient: chat, message })));
  row("`imsgc send`", await sent((text) => cli("send", "--to", chat, text)));
  // The newest are now imsgc's own, which take no reaction.
  const [{ guid }] = (await agent.call("imessage_history", { chat, before: new Date(Date.now() - HOUR).toISOString() }))
    .messages;
  const react = async (run: number) =>
    verify(
      "react",
      (await web.call("imessage_react", { chat, guid, reaction: run % 2 ? "like" : "question" })).status,
      "sent",
    );
  row("`imessage_react` over HTTP", await time(10, react));
}

heading(`BlueBubbles on loopback, ${size.toLocaleString("en")} messages, seed ${seed}`);
await reading(await loading());
await sending();
await otherFrontEnds();
await receiving();
figure("Daemon after those calls", await daemonMemory());
