import { expect, test } from "bun:test";
import { appendFileSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { COMMANDS } from "../src/cli/commands";
import { TOOLS } from "../src/tools/registry";
import { config, MAYA, OPEN_RULES, STRANGER, TestMac, TOM } from "./support";

const lockOf = (mac) => join(mac.paths.home, `etc/imsgc/${process.getuid()}.lock`);

const HALTS = {
  off: (mac) => mac.configure(config(`mode = "off"\n${OPEN_RULES}`)),
  pause: (mac) => writeFileSync(mac.paths.pause, ""),
  lockdown: (mac) => writeFileSync(mac.paths.sealed, config(OPEN_RULES)),
};
const ARGUMENTS = {
  imessage_find_chat: { participant: "me" },
  imessage_search: { query: "private" },
  imessage_attachment: { guid: "at_0_G1" },
  imessage_receive: { since: 0 },
  imessage_notify: { outcome: "done", task: "x" },
  imessage_send: { message: "x" },
  imessage_ask: { question: "x", waitMs: 0 },
};
/** Every command must be in one list or the other, so that a new one cannot be forgotten. */
const READS_OR_SENDS = {
  react: ["like"],
  chats: [],
  history: [],
  search: ["private"],
  watch: [],
  send: ["x"],
  ask: ["x"],
  notify: [],
  work: ["--agent", "claude"],
  "policy check": ["x"],
  "mail folders": [],
  "mail search": ["private"],
  "mail show": ["x"],
};
/** These may succeed, but must send and show nothing. */
const REPORTS = {
  status: [],
  drafts: [],
  "policy show": [],
  audit: [],
  doctor: [],
  run: ["true"],
  hook: ["codex", JSON.stringify({ type: "agent-turn-complete" })],
};
const NEITHER = /^(init|import|completions|demo|mcp|daemon|pause|resume|approve|reject|seal|unseal|service .*)$/;

test.each(Object.keys(HALTS))(
  "under %s, every tool and command that reads or sends is refused, with no effect and no disclosure",
  async (halt) => {
    await using mac = new TestMac(OPEN_RULES);
    mac.messages.write(mac.me, "private words", {
      files: [{ name: "private.txt", data: "private" }],
      columns: { guid: "G1" },
    });
    const agent = await mac.startAgent("api");
    HALTS[halt](mac);
    mac.text("!imsgc status");
    mac.text("!imsgc do private work");
    const policyFile = readFileSync(mac.paths.config, "utf8");
    const rule = { off: "mode", pause: "pause", lockdown: "seal" }[halt];
    for (const { name, capability } of TOOLS) {
      const result = await agent.call(name, ARGUMENTS[name]);
      expect([name, result.error?.rule]).toEqual([name, capability === "none" ? undefined : rule]);
      expect(JSON.stringify(result)).not.toMatch(/private|0100/);
    }
    expect(
      Object.keys(COMMANDS).filter((name) => !(name in READS_OR_SENDS || name in REPORTS || NEITHER.test(name))),
    ).toEqual([]);
    for (const [name, args] of Object.entries({ ...READS_OR_SENDS, ...REPORTS })) {
      const { stdout, stderr, status } = await mac.run([...name.split(" "), ...args], { env: mac.fakeAgents() });
      if (name in READS_OR_SENDS) expect([name, status]).toEqual([name, 1]);
      expect(stdout + stderr).not.toContain("private");
    }
    expect([mac.sent(), readFileSync(mac.paths.config, "utf8")]).toEqual([[], policyFile]);
  },
);

test("anyone can pause, and only a terminal resumes", async () => {
  await using mac = new TestMac();
  await mac.run(["pause"]);
  expect((await mac.run(["resume"])).stderr).toContain("terminal");
  expect((await mac.json(["chats"])).error.code).toBe("paused");
  await mac.onTerminal(["resume"]);
  expect((await mac.json(["chats"])).chats).toHaveLength(1);
  expect((await mac.auditLines()).map(({ tool }) => tool)).toEqual([
    "pause",
    "imessage_chats",
    "resume",
    "imessage_chats",
  ]);
});

test("a seal holds against a rewritten config, a new owner and a renamed group", async () => {
  await using mac = new TestMac('chats.allow = ["me", "Ship Room"]');
  const [room, other] = [mac.messages.group("Ship Room", [MAYA]), mac.messages.group("Other", [TOM])];
  mac.messages.direct(STRANGER);
  expect((await mac.run(["seal"])).stderr).toContain("terminal");
  expect((await mac.onTerminal(["chats", "--all"])).output).toContain("Other");
  expect((await mac.run(["chats", "--all"])).stderr).toContain("terminal");
  expect([(await mac.onTerminal(["seal"], "n")).status, existsSync(mac.paths.sealed)]).toEqual([1, false]);
  const { output } = await mac.onTerminal(["seal"]);
  for (const words of ["owner.handles", `${room} is "Ship Room"`, "Sealed."]) expect(output).toContain(words);

  mac.configure(`mode = "full"\n${OPEN_RULES}\nowner.handles = ["${STRANGER}"]`);
  mac.messages.rename(room, "Renamed");
  mac.messages.rename(other, "Ship Room");
  await mac.run(["service", "stop"]);
  for (const suffix of ["", "-wal", "-shm"]) rmSync(mac.paths.state + suffix, { force: true });
  expect((await mac.json(["chats"])).chats.map(({ guid }) => guid).sort()).toEqual([mac.me, room].sort());
  expect((await mac.json(["send", "hi"])).chatGuid).toBe(mac.me);
  expect((await mac.onTerminal(["chats", "--all"])).output).toContain("Under a seal");
  const { token } = await mac.json(["send", "--to", room, "hello"]);
  expect((await mac.onTerminal(["approve", token])).output).toContain("only the phone approves");
  mac.react((await mac.phoneGets("wants to send")).guid, "like");
  await mac.phoneGets("hello", room);

  mac.configure(config('mode = "read"'));
  expect((await mac.json(["send", "hi"])).error.rule).toBe("mode");
});

test.each([
  ["changed", (mac) => appendFileSync(mac.paths.sealed, "\n")],
  ["missing", (mac) => rmSync(mac.paths.sealed)],
  ["no lock", (mac) => rmSync(lockOf(mac))],
])("a sealed policy that is %s is lockdown until a person seals or unseals", async (words, tamper) => {
  await using mac = new TestMac();
  const readable = async () => (await mac.json(["chats"])).error?.message ?? true;
  for (const repair of ["seal", "unseal"]) {
    await mac.onTerminal(["seal"]);
    tamper(mac);
    expect(await readable()).toMatch(new RegExp(`lockdown.*${words}`));
    await mac.onTerminal([repair]);
    expect(await readable()).toBe(true);
  }
  expect([existsSync(mac.paths.sealed), existsSync(lockOf(mac))]).toEqual([false, false]);
});

test("a sealed file root cannot be moved by putting a link in its place", async () => {
  await using mac = new TestMac('content.file_roots = ["~/code/shots"]');
  const [root, elsewhere] = [mac.folder("shots"), mac.folder("documents")];
  writeFileSync(join(elsewhere, "taxes.pdf"), "private");
  await mac.onTerminal(["seal"]);
  rmSync(root, { recursive: true });
  symlinkSync(elsewhere, root);
  await mac.run(["service", "stop"]);
  expect((await mac.json(["send", "--file", join(root, "taxes.pdf")])).error).toMatchObject({
    rule: "content.file_roots",
    layer: "sealed",
  });
});

test("when sudo fails, nothing changes", async () => {
  await using mac = new TestMac("", { sudoFails: true });
  expect((await mac.onTerminal(["seal"])).output).toContain("incorrect password");
  expect(await mac.json(["status"])).toMatchObject({ sealed: false });
  mac.set({ sudoFails: false });
  await mac.onTerminal(["seal"]);
  mac.set({ sudoFails: true });
  expect((await mac.onTerminal(["unseal"])).status).toBe(1);
  expect([(await mac.json(["status"])).sealed, (await mac.json(["chats"])).chats.length]).toEqual([true, 1]);
});
