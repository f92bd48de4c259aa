/** Records what this release stores, as a fixture that every later release must open. Run it when a format changes. */
import { Database } from "bun:sqlite";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { version } from "../src/version";
import { furnishForStoredData } from "../test/stored-data";
import { MAYA, TestMac } from "../test/support";

await using mac = new TestMac(null);
furnishForStoredData(mac, 0);
mac.configure(`owner.handles = ["+12025550100"]
chats = { allow = ["me", "Ship Room"], deny = ["Family*"] }
schedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }
client.reader.mode = "read"
`);
await mac.onTerminal(["seal"]);
const agent = await mac.startAgent("api");
await agent.call("imessage_send", { message: "already sent", idempotencyKey: "key" });
await agent.call("imessage_ask", {
  question: "Which database?",
  options: ["SQLite", "Postgres"],
  waitMs: 0,
  deadlineMs: 86_400_000,
});
await agent.call("imessage_send", { message: "a draft", recipient: "Ship Room" });
await mac.phoneGets(MAYA);
mac.setClock("22:01");
await agent.call("imessage_notify", { outcome: "failed", task: "held overnight" });
await agent.client.close();
await mac.run(["service", "stop"]);

using state = new Database(mac.paths.state);
const schema = state
  .query<{ name: string; type: string; sql: string }, []>("SELECT * FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'")
  .all();
const read = (path: string): string => readFileSync(path, "utf8");
const fixture = {
  config: read(mac.paths.config),
  sealed: read(mac.paths.sealed),
  lock: read(join(mac.paths.home, `etc/imsgc/${process.getuid!()}.lock`)),
  audit: read(mac.paths.audit),
  stateVersion: state.query("PRAGMA user_version").values()[0]![0],
  schema: schema.map(({ sql }) => sql),
  rows: Object.fromEntries(
    schema.filter(({ type }) => type === "table").map(({ name }) => [name, state.query(`SELECT * FROM ${name}`).all()]),
  ),
};
await Bun.write(
  join(import.meta.dir, `../test/fixtures/stored-${version}.json`),
  JSON.stringify(fixture, null, 2).replaceAll(mac.paths.home, "$HOME"),
);
