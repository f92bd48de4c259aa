import { expect, test } from "bun:test";
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { SetupMac } from "./setup-support";
import { BINARY, config, DAY, eventually, MAYA, OWNER, OWNER_EMAIL, SECOND } from "./support";

const has = expect.stringContaining;
const failing = (fix) => ({ status: "fail", fix: has(fix) });
const warning = (fix) => ({ status: "warn", fix: has(fix) });
const damage = (mac, chat) => mac.text("x", { chat, columns: { attributedBody: Buffer.from("not an archive") } });
const cursorRuns = (command) => (mac) =>
  mac.write(".cursor/mcp.json", JSON.stringify({ mcpServers: { imsgc: { command } } }));

/** It waits out the doctor's real timeout, so it runs beside the other tests. */
const withMuteDaemon = (async () => {
  await using mac = new SetupMac("");
  using _mute = Bun.listen({ unix: mac.paths.socket, socket: { data() {} } });
  return await mac.doctor();
})();

test("a healthy Mac passes, nothing is sent, and the report holds nothing personal", async () => {
  await using mac = new SetupMac("");
  mac.addContact("Maya Chen", [MAYA]);
  mac.text("the launch is on Friday");
  await mac.run(["service", "install"]);
  const report = await mac.doctor();
  const { checks } = JSON.parse(report.text);
  expect(checks.filter(({ status }) => status === "fail" || status === "warn")).toEqual([]);
  for (const id of [
    "config",
    "audit",
    "service",
    "daemon",
    "terminal",
    "read",
    "schema",
    "decode",
    "contacts",
    "send",
    "mcp",
  ])
    expect(report[id]).toMatchObject({ status: "ok" });
  expect([report.exit, mac.sent(), (await mac.json(["status"])).agents]).toEqual([0, [], []]);
  for (const secret of [OWNER, OWNER_EMAIL, "Maya", "Friday", mac.paths.home])
    expect(report.text).not.toContain(secret);
});

test.each([
  ["no config", (mac) => rmSync(mac.paths.config), { exit: 1, config: failing("imsgc init") }],
  [
    "a mistyped key",
    (mac) => mac.configure(config('mdoe = "off"')),
    { exit: 1, config: { ...failing("mode"), detail: has("line 1") } },
  ],
  [
    "a pause",
    (mac) => writeFileSync(mac.paths.pause, ""),
    { exit: 0, config: warning("imsgc resume"), mcp: { status: "ok" } },
  ],
  [
    "a sealed file with no lock",
    (mac) => writeFileSync(mac.paths.sealed, ""),
    { exit: 1, seal: failing("imsgc unseal") },
  ],
  [
    "a changed audit",
    async (mac) => {
      await mac.run(["chats"]);
      writeFileSync(mac.paths.audit, mac.read(".imessage-connector/audit.jsonl").replace("allowed", "refused"));
    },
    { exit: 1, audit: failing("imsgc audit") },
  ],
  [
    "an audit that cannot be written",
    (mac) => mkdirSync(mac.paths.audit),
    { exit: 1, daemon: { detail: has("audit") } },
  ],
  [
    "no service, no contacts, and a terminal with disk access",
    (mac) => mac.set({ terminalDiskAccess: true }),
    { exit: 0, service: warning("imsgc init"), contacts: warning("Contacts"), terminal: warning("Full Disk Access") },
  ],
  ["no service and no disk access", (mac) => mac.set({ diskAccess: "denied" }), { read: failing("imsgc init") }],
  [
    "a service with no disk access",
    (mac) => mac.set({ diskAccess: "denied" }) ?? mac.run(["service", "install"]),
    { exit: 1, read: { status: "fail", fix: expect.stringMatching(/imsgc-service.*Full Disk Access/) } },
  ],
  [
    "Automation denied",
    (mac) => mac.set({ sendFault: "automation denied" }),
    { exit: 1, automation: failing("Privacy & Security > Automation"), send: { status: "fail" } },
  ],
  [
    "an owner with no chat",
    (mac) => mac.configure('owner.handles = ["someone@example.com"]'),
    { exit: 1, owner: failing("imsgc init"), send: { status: "fail" } },
  ],
  [
    "an unknown schema",
    (mac) => mac.messages.db.run("ALTER TABLE message RENAME COLUMN attributedBody TO body2"),
    { exit: 1, schema: { status: "fail", detail: has("attributedBody") } },
  ],
  [
    "bodies that do not decode",
    (mac) => damage(mac, mac.me),
    { exit: 1, decode: { status: "fail", detail: has("0 of") } },
  ],
  ["an agent whose imsgc is gone", cursorRuns("/gone/imsgc"), { exit: 1, cursor: failing("imsgc init") }],
  [
    "agents with a broken file, no server and no hooks",
    (mac) => {
      mac.write(".gemini/settings.json", "{ secret");
      mac.write(".codex/config.toml", "");
      mac.write(".claude.json", JSON.stringify({ mcpServers: { imsgc: { command: BINARY } } }));
    },
    {
      gemini: failing("Correct it"),
      codex: warning("imsgc init"),
      "claude-code": { status: "warn", detail: has("Stop") },
    },
  ],
])("the doctor diagnoses %s", async (_, fault, expected) => {
  await using mac = new SetupMac("");
  await fault(mac);
  expect(await mac.doctor()).toMatchObject(expected);
  expect(mac.sent()).toEqual([]);
});

test("a dialog that nobody answers is named", async () => {
  await using mac = new SetupMac("", { sendFault: "consent dialog" });
  await mac.run(["chats"]);
  const waiting = mac.doctor();
  await eventually(() => mac.read(".imessage-connector/audit.jsonl").includes('"tool":"doctor"'));
  await Bun.sleep(100);
  mac.advance(3.5 * SECOND);
  expect((await waiting).automation).toMatchObject(failing("Click Allow"));
});

test("recent hook problems are reported by their code alone", async () => {
  await using mac = new SetupMac("");
  const line = (age, code) =>
    `${JSON.stringify({ at: new Date(Date.now() - age), agent: "claude", code, message: "Maya" })}\n`;
  const log = mac.write(".imessage-connector/hooks.log", line(2 * DAY, "paused") + line(0, "chat_not_found"));
  appendFileSync(log, '{"at":');
  const { hooks, text } = await mac.doctor();
  expect(hooks).toMatchObject({ status: "warn", detail: expect.stringMatching(/1 problem .*\(chat_not_found\)/) });
  expect(text).not.toContain("Maya");
});

test("a config error is reported without the names in it", async () => {
  await using mac = new SetupMac("");
  for (const [toml, project] of [['chats.allow = ["Maya*"]'], ['[chat]\n"Maya Chen" = 1'], ["x =", "Maya"]]) {
    mac.configure(config());
    mac.configure(toml, project);
    const report = await mac.doctor({ project });
    expect(report.config).toMatchObject({ status: "fail", detail: has("line") });
    expect(report.text).not.toContain("Maya");
  }
});

test("under a seal the report does not change with what happens in forbidden chats", async () => {
  await using mac = new SetupMac("");
  mac.text("hello");
  await mac.onTerminal(["seal"]);
  const before = await mac.doctor();
  damage(mac, mac.messages.direct(MAYA));
  expect(before.seal.status).toBe("ok");
  expect((await mac.doctor()).text).toBe(before.text);
});

test("a daemon that never answers is named", async () => {
  expect(await withMuteDaemon).toMatchObject({ exit: 1, daemon: failing("service restart"), config: { status: "ok" } });
});
