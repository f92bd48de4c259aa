/** Times Mail through MCP: `scripts/build && bun scripts/benchmark/mail.ts [MESSAGES]`. SEED picks another store. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SimulatedMac } from "../../src/demo/mac";
import { MailStore } from "../../src/demo/mail-store";
import { generateMail, PLANTED } from "./mail-archive";
import { figure, heading, residentMb, row, summarize, time, verify } from "./measure";

const binary = join(import.meta.dir, "../../dist/imsgc");
const size = Number(process.argv[2] ?? 100_000);
const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 1e6));
if (!(size >= 1000)) throw new Error("Give a number of messages from 1000 up");

await using mac = new SimulatedMac([binary]);
using store = new MailStore(mac.paths.home);
mac.configure('[owner]\nhandles = ["+12025550100"]\n[mail]\nfolders = ["*"]\nallow_bodies = true');
const { words, files, textBytes } = generateMail(store, size, seed);
// Otherwise the audit's sync would wait for the files that were just written.
Bun.spawnSync(["sync"]);
const agent = await mac.startAgent("bench");
const { pid } = JSON.parse(Bun.spawnSync([binary, "status", "--json"], { env: mac.env }).stdout.toString());
const search = (args: Record<string, unknown>) => agent.call("search_mail", args);
const seconds = (since: number): string => `${((performance.now() - since) / 1000).toFixed(1)} s`;
const common = (run: number): string => words[20 + (run % 80)]!;
const rare = (run: number): string => `${words.at(-1 - run)} ${words.at(-1001 - run)}`;

/** Follows the cursor until all the planted messages are found. */
async function findPlanted(query: string, field?: string): Promise<number> {
  let slowest = 0;
  let found = 0;
  let cursor: string | undefined;
  do {
    const started = performance.now();
    const page = await search({ query, field, cursor });
    slowest = Math.max(slowest, performance.now() - started);
    found += page.messages.length;
    cursor = page.cursor;
  } while (cursor);
  verify(`planted messages with "${query}"`, found, PLANTED.count);
  return slowest;
}

const like = store.db.query(
  `SELECT m.ROWID, s.subject, a.address FROM messages m JOIN subjects s ON s.ROWID = m.subject
   JOIN addresses a ON a.ROWID = m.sender WHERE deleted = 0 AND (s.subject LIKE ?1 OR a.address LIKE ?1
   OR a.comment LIKE ?1) ORDER BY date_received DESC LIMIT 25`,
);

/** Raw bytes, newest first, with no decoding: it misses what quoted-printable has split. */
function scanFiles(term: string): void {
  for (let n = files.length - 1, hits = 0; n >= 0 && hits < 25; n--) if (readFileSync(files[n]!).includes(term)) hits++;
}

heading(`Mail: ${size} messages, ${Math.round(textBytes / 1e6)} MB of text, seed ${seed}`);
let started = performance.now();
await findPlanted("zugzwang resume");
figure("First header search, over all mail", seconds(started));
for (const [name, query] of Object.entries({ common, rare })) {
  const ours = await time(200, (run) => search({ query: query(run) }));
  row(`Header search, ${name}; baseline LIKE`, ours, await time(9, (run) => like.all(`%${query(run)}%`), 1));
}
const afterCommit: number[] = [];
for (let run = 0; run < 20; run++) {
  store.deliver("iCloud/INBOX", { subject: `new ${run}` });
  afterCommit.push((await time(1, () => search({ query: common(run) }), 0)).median);
}
row("Header search just after new mail", summarize(afterCommit));

const { messages } = await search({ query: common(0), limit: 50 });
const locators = (run: number): string[] => [messages[run % messages.length].locator];
verify("a body", typeof (await agent.call("get_message_bodies", { locators: locators(0) })).messages[0].body, "string");
row("One body", await time(200, (run) => agent.call("get_message_bodies", { locators: locators(run) })));

started = performance.now();
let building = true;
let peakMb = 0;
const whole = findPlanted("tokyo quokka", "body").finally(() => {
  building = false;
});
const meanwhile: number[] = [];
while (building) {
  meanwhile.push((await time(1, () => agent.call("imessage_history"), 0)).median);
  if (meanwhile.length % 20 === 0) peakMb = Math.max(peakMb, Number.parseInt(residentMb(pid), 10));
  await Bun.sleep(20);
}
const slowest = await whole;
figure("Building the body index", seconds(started));
figure("Slowest search meanwhile", `${(slowest / 1000).toFixed(1)} s`);
row("Messages history meanwhile", summarize(meanwhile));
const fitted = !(await search({ query: "tokyo quokka", field: "body" })).searchedBackTo;
figure("All bodies fit in the index", fitted ? "yes" : "no");
for (const [name, query] of Object.entries({ common, rare })) {
  const ours = await time(100, (run) => search({ query: query(run), field: "body" }));
  row(`Body search, ${name}; baseline file scan`, ours, await time(3, (run) => scanFiles(query(run)), 1));
}
figure("Daemon's memory: while building; afterwards", `${peakMb} MB; ${residentMb(pid)}`);
