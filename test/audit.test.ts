import { expect, test } from "bun:test";
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { config, DAY, eventually, MAYA, OPEN_RULES, TestMac } from "./support";

test("each decision has a line, with no body, query or token, and can be listed", async () => {
  await using mac = new TestMac('chats.allow = ["*"]');
  const chat = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  await agent.call("imessage_search", { query: "needle" });
  await agent.call("imessage_send", { message: "private words" });
  const { token } = await agent.call("imessage_send", { message: "draft words", recipient: MAYA });
  await mac.run(["send", "x".repeat(5000)], { project: "web" });
  expect(readFileSync(mac.paths.audit, "utf8")).not.toMatch(new RegExp(`needle|words|xxx|${token}`));
  const list = async (...args) => (await mac.json(["audit", ...args])).decisions;
  expect(await list("--agent", "api")).toMatchObject([
    { tool: "imessage_search", result: "allowed" },
    {
      tool: "imessage_send",
      result: "allowed",
      chat: mac.me,
      length: 13,
      digest: expect.stringMatching(/^[0-9a-f]{32}$/),
    },
    { tool: "imessage_send", result: "sent" },
    { tool: "imessage_send", result: "needs_approval", rule: "approval.mode" },
  ]);
  expect(await list("--result", "refused")).toMatchObject([
    { agent: "web", rule: "content.max_length", layer: "default" },
  ]);
  expect(await list("--chat", "(202) 555-0142")).toMatchObject([{ chat }]);
  expect([await list("--before", "2020-01-01"), (await list("--after", "2020-01-01", "--limit", "2")).length]).toEqual([
    [],
    2,
  ]);
});

test("the first line that was changed, removed, inserted or cut off is named", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  for (let n = 0; n < 6; n++) await agent.call("imessage_chats");
  const lines = readFileSync(mac.paths.audit, "utf8").split(/(?<=\n)/);
  const cases = [
    [lines.with(2, lines[2].replace("api", "web")), "changed", 3],
    [lines.with(2, "garbage\n"), "changed", 3],
    [lines.toSpliced(2, 1), "removed", 3],
    [lines.slice(1), "removed", 1],
    [lines.toSpliced(2, 0, lines[2].replace("api", "web")), "inserted", 3],
    [lines.toSpliced(2, 0, lines[1]), "inserted", 3],
    [lines.slice(0, 4), "cut off", 5],
    [[...lines.slice(0, 5), lines[5].slice(0, 30)], "cut off", 6],
    [[], "cut off", 1],
  ];
  for (const [tampered, kind, line] of cases) {
    writeFileSync(mac.paths.audit, tampered.join(""));
    expect(await mac.json(["audit"])).toMatchObject({ intact: false, break: { kind, line } });
  }
  await mac.killDaemon();
  await agent.call("imessage_chats");
  const { stdout, status } = await mac.run(["audit"]);
  expect([status, stdout.includes("entry 1 was removed")]).toEqual([1, true]);
});

test("a crash in mid-append is no tampering, and is repaired", async () => {
  await using mac = new TestMac();
  await mac.run(["chats"]);
  await mac.killDaemon();
  appendFileSync(mac.paths.audit, '{"n":2,"v":1,"at":"20');
  expect(await mac.json(["audit"])).toMatchObject({ intact: true, interrupted: true, entries: 1 });
  await mac.run(["chats"]);
  const { intact, interrupted, decisions } = await mac.json(["audit"]);
  expect([intact, interrupted, decisions.map(({ result }) => result)]).toEqual([
    true,
    undefined,
    ["allowed", "recovered", "allowed"],
  ]);
});

test("the chain runs across days, and only a set retention prunes it", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  for (let day = 0; day < 4; day++) {
    if (day) mac.advance(DAY);
    await agent.call("imessage_chats");
  }
  expect([readdirSync(mac.paths.auditArchive).length, await mac.json(["audit"])]).toMatchObject([
    3,
    { intact: true, entries: 4 },
  ]);
  mac.configure(config("audit.retention_days = 2"));
  mac.skip(120_000);
  await eventually(() => readdirSync(mac.paths.auditArchive).length < 3);
  expect((await mac.json(["audit"])).intact).toBe(true);
  rmSync(`${mac.paths.auditArchive}/${readdirSync(mac.paths.auditArchive).sort()[0]}`);
  expect((await mac.json(["audit"])).break.kind).toBe("removed");
});

test.if(existsSync("/dev/full"))("with a full disk nothing is sent or read, until there is room", async () => {
  await using mac = new TestMac(OPEN_RULES);
  symlinkSync("/dev/full", mac.paths.audit);
  const agent = await mac.startAgent("api");
  expect((await agent.call("imessage_send", { message: "hi" })).error.code).toBe("audit_unavailable");
  expect((await agent.call("imessage_history")).error.fix).toContain("disk space");
  expect(mac.sent()).toEqual([]);
  rmSync(mac.paths.audit);
  expect((await agent.call("imessage_send", { message: "hi" })).status).toBe("sent");
  expect((await mac.json(["audit"])).intact).toBe(true);
});
