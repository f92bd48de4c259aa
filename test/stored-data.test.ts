import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { furnishForStoredData } from "./stored-data";
import { TestMac } from "./support";

const FIXTURES = [...new Bun.Glob("fixtures/stored-*.json").scanSync(import.meta.dir)];

function restore(mac, file) {
  const stored = JSON.parse(readFileSync(join(import.meta.dir, file), "utf8").replaceAll("$HOME", mac.paths.home));
  const lock = join(mac.paths.home, `etc/imsgc/${process.getuid()}.lock`);
  furnishForStoredData(mac, 15);
  mac.configure(stored.config);
  mkdirSync(join(lock, ".."), { recursive: true });
  for (const [path, text] of [
    [mac.paths.sealed, stored.sealed],
    [lock, stored.lock],
    [mac.paths.audit, stored.audit],
  ])
    writeFileSync(path, text, { mode: 0o600 });
  using state = new Database(mac.paths.state);
  state.run(`PRAGMA synchronous = OFF; ${stored.schema.join(";")}; PRAGMA user_version = ${stored.stateVersion}`);
  for (const [table, rows] of Object.entries(stored.rows)) {
    for (const row of rows)
      state.run(
        `INSERT INTO ${table} (${Object.keys(row)}) VALUES (${Object.keys(row).map(() => "?")})`,
        Object.values(row),
      );
  }
  return { lock, code: stored.rows.questions.find(({ kind }) => kind === "ask").code };
}

test.each(FIXTURES)("%s opens whole: its config, seal, audit, draft, question and held notice", async (file) => {
  await using mac = new TestMac(null);
  const { code } = restore(mac, file);
  expect(await mac.json(["status"])).toMatchObject({ sealed: true, drafts: 1, held: 1, questions: 2 });
  expect((await mac.json(["drafts"])).drafts).toMatchObject([{ text: "a draft", chatName: "Ship Room" }]);
  const agent = await mac.startAgent("api");
  mac.text(`${code} 2`);
  expect((await agent.call("imessage_ask", { id: code })).answer).toBe("Postgres");
  mac.setClock("08:00");
  await mac.phoneGets("held overnight");
  expect([mac.sent().length, (await mac.json(["audit"])).intact]).toEqual([1, true]);
});

test("a seal or an audit from a newer release is refused and left as it is", async () => {
  await using mac = new TestMac(null);
  const { lock } = restore(mac, FIXTURES[0]);
  const known = readFileSync(lock, "utf8");
  writeFileSync(lock, known.replace("seal-1", "seal-2"));
  expect((await mac.json(["chats"])).error.message).toContain("newer imsgc");
  writeFileSync(lock, known);
  await mac.run(["service", "stop"]);
  const newer = readFileSync(mac.paths.audit, "utf8").replaceAll('"v":1,', '"v":2,');
  writeFileSync(mac.paths.audit, newer);
  for (const command of ["chats", "audit"]) expect((await mac.json([command])).error.message).toContain("newer imsgc");
  expect(readFileSync(mac.paths.audit, "utf8")).toBe(newer);
});
