/**
 * Times Mail through MCP and the CLI: `scripts/build && bun scripts/benchmark/mail.ts [MESSAGES] [PARAGRAPHS]`.
 * PARAGRAPHS is the most that a body has. SEED picks another store.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SimulatedMac } from "../../src/demo/mac";
import { MailStore } from "../../src/demo/mail-store";
import { parseMessageLocator } from "../../src/mail/locator";
import type { SearchResult } from "../../src/tools/mail";
import { httpAgent } from "./http-agent";
import { generateMail, type Letter, PLANTED } from "./mail-archive";
import {
  figure,
  heading,
  memoryOf,
  residentMb,
  row,
  SEED as seed,
  summarize,
  type Timing,
  time,
  verify,
} from "./measure";

const PAGE = 25;
/** A row of slow searches takes fewer of them, so that a large store ends in minutes. */
const ROW_MS = 5000;

const binary = join(import.meta.dir, "../../dist/imsgc");
const size = Number(process.argv[2] ?? 100_000);
const paragraphs = Number(process.argv[3] ?? 20);
if (!(size >= 1000 && paragraphs >= 1 && paragraphs <= 300))
  throw new Error("Give 1000 messages or more, and 1 to 300 paragraphs");

await using mac = new SimulatedMac([binary]);
using store = new MailStore(mac.paths.home);
const RULES = 'owner.handles = ["+12025550100"]\nmail = { folders = ["*"], allow_bodies = true }';
mac.configure(RULES);
const { queries, letters, matches, bodies, folders, textBytes } = generateMail(store, size, paragraphs, seed);
// Otherwise the audit's sync would wait for the files that were just written.
Bun.spawnSync(["sync"]);
const agent = await mac.startAgent("bench");
const cli = (...args: string[]) => JSON.parse(`${Bun.spawnSync([binary, ...args, "--json"], { env: mac.env }).stdout}`);
const { pid } = cli("status");
const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;
const idsOf = (messages: { locator: string }[]): number[] =>
  messages.map(({ locator }) => Number(parseMessageLocator(locator)!.id));
const firstPage = (expected: Letter[]): number[] => expected.slice(0, PAGE).map(({ id }) => id);

let slowestCall = 0;
let stoppedEarly = 0;

/** One page. A search that runs out of time is followed by its cursor, and all of that counts as its time. */
async function search(args: Record<string, unknown>): Promise<SearchResult["messages"]> {
  const messages: SearchResult["messages"] = [];
  for (let cursor: string | undefined; ; stoppedEarly++) {
    const started = performance.now();
    const page: SearchResult = await agent.call("search_mail", { ...args, cursor, limit: PAGE - messages.length });
    slowestCall = Math.max(slowestCall, performance.now() - started);
    messages.push(...page.messages);
    if (!page.searchedBackTo || messages.length === PAGE) return messages;
    cursor = page.cursor;
  }
}

async function timeSearches(args: (run: number) => Record<string, unknown>, before?: () => void): Promise<Timing> {
  const samples: number[] = [];
  for (let run = 0, end = performance.now() + ROW_MS; run < 300 && performance.now() < end; run++) {
    before?.();
    samples.push((await time(1, () => search(args(run)), 0)).median);
  }
  return summarize(samples.slice(samples.length / 3));
}

const like = store.db.query(
  `SELECT m.ROWID, s.subject, a.address FROM messages m JOIN subjects s ON s.ROWID = m.subject
   JOIN addresses a ON a.ROWID = m.sender WHERE deleted = 0 AND (s.subject LIKE ?1 OR a.address LIKE ?1
   OR a.comment LIKE ?1) ORDER BY date_received DESC LIMIT ${PAGE}`,
);

/** Raw bytes, newest first, with no decoding: it misses what quoted-printable has split. */
function scanFiles(query: string): void {
  const words = query.split(" ");
  for (let n = 0, hits = 0; n < letters.length && hits < PAGE; n++) {
    const file = readFileSync(store.fileOf(letters[n]!.folder, letters[n]!.id));
    if (words.every((word) => file.includes(word))) hits++;
  }
}

heading(`Mail: ${size} messages, ${Math.round(textBytes / 1e6)} MB of text, seed ${seed}`);
let started = performance.now();
const planted = await search({ query: "zugzwang resume" });
figure("First header search, over all mail", seconds(performance.now() - started));
verify("planted subjects", idsOf(planted), firstPage(letters.filter(({ id }) => bodies.has(id))));
for (const [query, expected] of matches.headers) {
  verify(`headers with "${query}"`, idsOf(await search({ query })), firstPage(expected));
  const inInbox = firstPage(expected.filter((letter) => letter.inInbox));
  verify(`a label with "${query}"`, idsOf(await search({ query, folder: "Gmail/INBOX" })), inInbox);
}
verify("the newest", idsOf(await search({})), firstPage(letters));
verify("the unread", idsOf(await search({ unread: true })), firstPage(letters.filter(({ unread }) => unread)));
for (const [kind, query] of Object.entries(queries)) {
  const baseline = await time(5, (run) => like.all(`%${query(run)}%`), 1);
  row(`Header search, ${kind}; baseline LIKE`, await timeSearches((run) => ({ query: query(run) })), baseline);
}
row("The newest mail", await timeSearches(() => ({})));

const names = ({ folders }: { folders: { fullName: string }[] }) => new Set(folders.map(({ fullName }) => fullName));
const locators = planted.map(({ locator }) => locator);
const one = (run: number) => ({ locators: [locators[run % locators.length]!] });
verify("list_folders", names(await agent.call("list_folders")), new Set(folders));
verify("mail folders", names(cli("mail", "folders")), new Set(folders));
verify("mail search", idsOf(cli("mail", "search", "zugzwang").messages), idsOf(planted));
for (const [n, id] of idsOf(planted).entries()) {
  const [metadata] = (await agent.call("get_message_metadata", one(n))).messages;
  verify("a subject", metadata.subject, letters.find((letter) => letter.id === id)!.subject);
  verify("a body", (await agent.call("get_message_bodies", one(n))).messages[0].body, bodies.get(id));
  verify("mail show", cli("mail", "show", locators[n]!).messages[0].body, bodies.get(id));
}
row("`list_folders`", await time(100, () => agent.call("list_folders")));
row("`get_message_metadata`, one", await time(100, (run) => agent.call("get_message_metadata", one(run))));
row("`get_message_bodies`, one", await time(100, (run) => agent.call("get_message_bodies", one(run))));
row("`imsgc mail folders`", await time(30, () => cli("mail", "folders"), 3));
row("`imsgc mail search`", await time(30, (run) => cli("mail", "search", queries["a common word"]!(run)), 3));
row("`imsgc mail show`", await time(30, (run) => cli("mail", "show", ...one(run).locators), 3));

started = performance.now();
slowestCall = 0;
let building = true;
const whole = search({ query: PLANTED.body, field: "body" }).finally(() => {
  building = false;
});
const meanwhile: number[] = [];
while (building) {
  meanwhile.push((await time(1, () => agent.call("imessage_history"), 0)).median);
  await Bun.sleep(20);
}
verify("planted bodies", idsOf(await whole), idsOf(planted));
figure("First body search, over all mail", seconds(performance.now() - started));
figure("Slowest call of that search", seconds(slowestCall));
row("Messages history meanwhile", summarize(meanwhile));
for (const [query, expected] of matches.body) {
  verify(`bodies with "${query}"`, idsOf(await search({ query, field: "body" })), firstPage(expected));
}
stoppedEarly = 0;
for (const [kind, query] of Object.entries(queries)) {
  const baseline = await time(3, (run) => scanFiles(query(run)), 0);
  const ours = await timeSearches((run) => ({ query: query(run), field: "body" }));
  row(`Body search, ${kind}; baseline file scan`, ours, baseline);
}
figure("Body searches that needed their cursor", String(stoppedEarly));
started = performance.now();
verify("a term that no body has", await search({ query: "q#q", field: "body" }), []);
figure("Worst body search: no match, and too short to skip any mail", seconds(performance.now() - started));

let arrived = 0;
const deliver = () => store.deliver("iCloud/INBOX", { subject: `#${++arrived}`, text: `#${arrived}` });
for (const field of [undefined, "body"]) {
  const id = deliver();
  const after = new Date(Date.now() - 60_000).toISOString();
  verify("new mail", idsOf(await search({ query: `#${arrived}`, field, after })), [id]);
}
const [common, rare] = [queries["a common word"]!, queries["two rare words"]!];
for (const [work, args] of Object.entries({
  "header search, a common word": (run: number) => ({ query: common(run) }),
  "header search, two rare words": (run: number) => ({ query: rare(run) }),
  "the same in one label": (run: number) => ({ query: rare(run), folder: "Gmail/INBOX" }),
  "unread mail": () => ({ unread: true }),
  "body search, a common word": (run: number) => ({ query: common(run), field: "body" }),
})) {
  row(`Just after new mail: ${work}`, await timeSearches(args, deliver));
}

{
  await using web = await httpAgent(mac, binary, RULES);
  const locators = (await search({ query: common(0) })).slice(0, 1).map(({ locator }) => locator);
  for (const [tool, args] of Object.entries({
    list_folders: {},
    search_mail: { query: common(0) },
    get_message_metadata: { locators },
    get_message_bodies: { locators },
  })) {
    verify(`${tool} over HTTP`, await web.call(tool, args), await agent.call(tool, args));
    row(`\`${tool}\` over HTTP`, await time(50, () => web.call(tool, args)));
  }
}

const status = process.platform === "linux" ? readFileSync(`/proc/${pid}/status`, "utf8") : "";
const peak = /VmHWM:\s*(\d+)/.exec(status)?.[1];
if (peak) figure("Daemon's memory at its peak", `${Math.round(Number(peak) / 1024)} MB`);
figure("Daemon's memory afterwards", memoryOf(pid));
figure("MCP server's memory", residentMb(agent.pid));
