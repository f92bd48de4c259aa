/** Times the built binary over a simulated BlueBubbles server. */
import { join } from "node:path";
import { BlueBubblesDouble } from "../../src/demo/bluebubbles";
import { OWNER, type SimulatedAgent, SimulatedMac } from "../../src/demo/mac";
import { SECOND } from "../../src/time";
import { generate, PLANTED, seeded } from "./history";
import { figure, heading, residentMb, row, summarize, type Timing, time, verify } from "./measure";

const BINARY = join(import.meta.dir, "../../dist/imsgc");
const BASELINE_POLL_MS = 3 * SECOND;
const IDLE_MS = 30 * SECOND;
const size = Number(process.argv[2] ?? 100_000);
const random = seeded(1);

await using mac = new SimulatedMac([BINARY], { account: ["mac@example.com"] });
generate(mac, size, 1);
await using server = new BlueBubblesDouble(mac.paths);

function readFrom(backend: string): void {
  mac.configure(
    `owner.handles = ["${OWNER}"]\nchats.allow = ["*"]\nbackend.read = "${backend}"\nbluebubbles.url = "${server.url}"`,
  );
}

function daemonMb(): string {
  const status = Bun.spawnSync([BINARY, "status", "--json"], { env: mac.env });
  return residentMb(JSON.parse(status.stdout.toString()).pid);
}

async function search(agent: SimulatedAgent, run: number): Promise<void> {
  const { messages, complete } = await agent.call("imessage_search", { query: PLANTED[run % PLANTED.length] });
  verify("the planted messages", [messages.length, complete], [12, undefined]);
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
  const where = [{ statement: "message.ROWID > :last", args: { last: lastRowId() } }];
  const url = `${server.url}/api/v1/message/query?password=${encodeURIComponent(server.password)}`;
  for (;;) {
    const { data } = await (await fetch(url, { method: "POST", body: JSON.stringify({ where }), proxy: false })).json();
    if (data.length) return data[0].text;
    await Bun.sleep(BASELINE_POLL_MS);
  }
}

function lastRowId(): unknown {
  return mac.messages.db.query("SELECT max(ROWID) FROM message").values()[0]![0];
}

const once = (work: () => unknown): Promise<Timing> => time(1, work, 0);

heading(`BlueBubbles on loopback, ${size} messages`);
readFrom("bluebubbles");
const agent = await mac.startAgent("api");
const ping = async () => verify("ping", (await agent.call("imessage_ping")).ok, true);
row("First call, with recent messages loaded", await once(ping));
figure("Daemon before the fill", daemonMb());
const fill = async () => {
  while ((await agent.call("imessage_search", { query: "zugzwang" })).complete === false);
};
row("First complete search", await once(fill));
const remoteSearch = await time(300, (run) => search(agent, run));
figure("Daemon after the fill, with the index", daemonMb());

const receive = async () => (await agent.call("imessage_receive", { waitMs: 10 * SECOND })).messages[0]?.text;
const afterEvent = await delivery(50, 50, receive, () => server.lastEventAt);
server.options.events = "lost";
const withoutEvents = await delivery(20, SECOND, receive);
const before = server.requests.length;
await Bun.sleep(IDLE_MS);
const idleRequests = server.requests.length - before;
const baseline = await delivery(7, BASELINE_POLL_MS, pollEveryThreeSeconds);
row("Server's event to a waiting agent, beside a 3 s poll", afterEvent, baseline);
row("New row to a waiting agent with no events, beside a 3 s poll", withoutEvents, baseline);
figure(`Requests in ${IDLE_MS / SECOND} s with nobody waiting`, String(idleRequests));

readFrom("messages");
row("Warm search, beside chat.db", remoteSearch, await time(300, (run) => search(agent, run)));
