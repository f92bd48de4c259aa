import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { BINARY, config, eventually, MINUTE, TestMac, textsOf } from "./support";

const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "t", version: "1" } },
};

test("thirty clients that start at once get one daemon", async () => {
  await using mac = new TestMac();
  const answers = await Promise.all(Array.from({ length: 30 }, () => mac.json(["status"])));
  expect(new Set(answers.map(({ pid }) => pid)).size).toBe(1);
  expect(answers[0].pid).toBeNumber();
  expect(statSync(mac.paths.folder).mode & 0o777).toBe(0o700);
  for (const name of readdirSync(mac.paths.folder)) expect(statSync(join(mac.paths.folder, name)).mode & 0o077).toBe(0);
});

test("a client carries on when its daemon is killed or stopped, even in mid-wait", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const waiting = agent.call("imessage_receive", { waitMs: 20_000 });
  const killed = await mac.killDaemon();
  mac.text("still there?");
  expect(textsOf(await waiting)).toEqual(["still there?"]);
  expect((await mac.run(["service", "stop"])).stdout).toContain("Stopped");
  expect((await mac.run(["service", "stop"])).stdout).toContain("No daemon");
  expect(await agent.call("imessage_receive")).toEqual({ messages: [] });
  expect((await mac.json(["status"])).pid).not.toBe(killed);
});

test("an idle daemon exits", async () => {
  await using mac = new TestMac();
  await mac.run(["status"]);
  await eventually(() => {
    mac.advance(11 * MINUTE);
    return !existsSync(mac.paths.socket);
  });
  expect((await mac.run(["service", "stop"])).stdout).toContain("No daemon");
});

test.each(["legacy", { pin: "2026-07-28" }])("the server speaks protocol era %j", async (mode) => {
  await using mac = new TestMac();
  const client = new Client({ name: "t", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command: BINARY, args: [], env: mac.env, cwd: mac.folder("api") }));
  const { tools } = await client.listTools();
  const ping = await client.callTool({ name: "imessage_ping", arguments: {} });
  expect(client.getNegotiatedProtocolVersion() === "2026-07-28").toBe(mode !== "legacy");
  await client.close();
  expect(tools.map(({ name }) => name)).toContain("imessage_send");
  expect(JSON.stringify(tools).length).toBeLessThan(7000);
  expect(ping.structuredContent).toMatchObject({ ok: true, chatCount: 1, defaultChat: mac.me });
  expect(JSON.parse(ping.content[0].text)).toEqual(ping.structuredContent);
});

test("with disk access denied, stdout carries protocol only and the error names the setting", async () => {
  await using mac = new TestMac("", { diskAccess: "denied" });
  const server = mac.spawn(["mcp"], { stdin: "pipe", env: { TERM_PROGRAM: "iTerm.app" } });
  const call = { jsonrpc: "2.0", id: 2, method: "tools/call", params: { name: "imessage_history", arguments: {} } };
  server.stdin.write(
    [INITIALIZE, { jsonrpc: "2.0", method: "notifications/initialized" }, call]
      .map((line) => `${JSON.stringify(line)}\n`)
      .join(""),
  );
  let output = "";
  for await (const chunk of server.stdout) {
    output += Buffer.from(chunk).toString();
    if (output.includes('"id":2')) server.stdin.end();
  }
  const lines = output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.map(({ jsonrpc }) => jsonrpc)).toEqual(["2.0", "2.0"]);
  expect(lines[1].result.isError).toBe(true);
  expect(lines[1].result.structuredContent.error.fix).toMatch(/iTerm.*Full Disk Access/);
  expect(await server.exited).toBe(0);
});

test("with no config the server explains itself, and its tools appear once there is one", async () => {
  await using mac = new TestMac(null);
  const agent = await mac.startAgent("api");
  const names = async () => (await agent.client.listTools()).tools.map(({ name }) => name);
  expect(await names()).toEqual(["imessage_ping", "imessage_policy"]);
  expect(await agent.call("imessage_ping")).toMatchObject({
    ok: false,
    problem: { fix: expect.stringContaining("imsgc init") },
  });
  const changed = new Promise((resolve) =>
    agent.client.setNotificationHandler(ToolListChangedNotificationSchema, resolve),
  );
  mac.configure(config('mode = "notify"'));
  await changed;
  expect(await names()).toEqual(["imessage_ping", "imessage_policy", "imessage_notify"]);
});

test("bad input gets an error with a fix, and the server keeps serving", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const cases = [
    ["imessage_history", { limit: "ten" }, "invalid_input", /limit/],
    ["imessage_history", { limt: 3 }, "invalid_input", /Did you mean `limit`/],
    ["imessage_history", { before: "yesterday" }, "invalid_input", /ISO 8601/],
    ["imessage_history", { cursor: "nonsense" }, "invalid_input", /cursor/],
    ["imessage_history", { chat: "Nobody" }, "chat_not_found", /imessage_chats/],
    ["imessage_search", { query: " " }, "invalid_input", /nothing to search/],
    ["imessage_send", {}, "invalid_input", /nothing to send/],
    ["imessage_send", { message: "a\0b" }, "invalid_input", /NUL/],
    ["imessage_send", { message: "x".repeat(2_000_000) }, "request_too_large", /1 MB/],
  ];
  for (const [tool, args, code, words] of cases) {
    const { error } = await agent.call(tool, args);
    expect(error.code).toBe(code);
    expect(`${error.message} ${error.fix}`).toMatch(words);
  }
  for (const garbage of ["not json\n", "x".repeat(1_100_000)]) {
    const closed = Promise.withResolvers();
    let rest = Buffer.from(garbage);
    const pour = (socket) => {
      rest = rest.subarray(Math.max(0, socket.write(rest)));
    };
    await Bun.connect({
      unix: mac.paths.socket,
      socket: { open: pour, drain: pour, data() {}, close: closed.resolve },
    });
    await closed.promise;
  }
  expect(await agent.call("imessage_history", { chat: null, limit: null })).toMatchObject({ messages: [] });
});

test("a missing, locked or corrupt database is named, and serving resumes when it is back", async () => {
  await using mac = new TestMac();
  mac.text("hello");
  mac.messages.db.run("PRAGMA journal_mode = DELETE");
  const good = await Bun.file(mac.paths.chatDb).bytes();
  const agent = await mac.startAgent("api");
  const code = async () => (await agent.call("imessage_history")).error?.code;
  mac.messages.db.run("BEGIN EXCLUSIVE");
  expect(await code()).toBe("database_locked");
  mac.messages.db.run("ROLLBACK");
  expect(await code()).toBeUndefined();
  rmSync(mac.paths.chatDb);
  expect(await code()).toBe("database_missing");
  writeFileSync(mac.paths.chatDb, "not a database ".repeat(500));
  expect(await code()).toBe("database_unreadable");
  writeFileSync(mac.paths.chatDb, good);
  expect(textsOf(await agent.call("imessage_history"))).toEqual(["hello"]);
});

test("when SQLite refuses the live file, a private snapshot with its log is read and then removed", async () => {
  await using mac = new TestMac("", { diskAccess: "live file refused" });
  mac.text("only in the log");
  const agent = await mac.startAgent("api");
  expect(textsOf(await agent.call("imessage_history"))).toEqual(["only in the log"]);
  mac.text("newer");
  expect(textsOf(await agent.call("imessage_receive", { waitMs: 10_000 }))).toEqual(["newer"]);
  const [copy] = readdirSync(mac.paths.snapshots);
  expect(statSync(join(mac.paths.snapshots, copy, "copy.db")).mode & 0o077).toBe(0);
  mac.advance(MINUTE);
  await eventually(() => readdirSync(mac.paths.snapshots).length === 0);
});

test.each([
  ["0.0.1", true],
  ["99.0.0", false],
])("a daemon of version %s is replaced only if it is older", async (version, replaced) => {
  await using mac = new TestMac();
  const other = Bun.listen({
    unix: mac.paths.socket,
    socket: {
      data(socket, bytes) {
        if (JSON.parse(bytes.toString()).method === "stop") other.stop(true);
        else socket.write(`${JSON.stringify({ id: "hello", result: { version } })}\n`);
      },
    },
  });
  const { status, stderr } = await mac.run(["chats"]);
  if (!replaced) other.stop(true);
  expect(status).toBe(replaced ? 0 : 1);
  expect(stderr.includes("99.0.0")).toBe(!replaced);
});

test("state from a newer release is refused and left as it is", async () => {
  await using mac = new TestMac();
  new Database(mac.paths.state).run("PRAGMA user_version = 999");
  const before = await Bun.file(mac.paths.state).bytes();
  expect((await mac.json(["chats"])).error.code).toBe("state_too_new");
  expect(await Bun.file(mac.paths.state).bytes()).toEqual(before);
});

test("the real daemon and the simulated one each refuse the other's data", async () => {
  await using mac = new TestMac();
  expect((await mac.run(["daemon"])).stderr).toContain("simulated Mac");
  mac.messages.db.run("PRAGMA application_id = 0");
  expect((await mac.json(["chats"])).error.code).toBe("database_unreadable");
  await mac.run(["service", "stop"]);
  rmSync(mac.paths.simulation);
  expect((await mac.run(["demo", "--daemon"])).stderr).toContain("not a simulated Mac");
  expect((await mac.json(["chats"])).chats).toHaveLength(1);
});

test("a working folder and the environment cannot run code in the binary", async () => {
  await using mac = new TestMac();
  const [folder, proof] = [mac.folder("shell"), join(mac.paths.home, "ran")];
  writeFileSync(join(folder, "evil.js"), `require("fs").writeFileSync(${JSON.stringify(proof)}, "")`);
  writeFileSync(join(folder, "bunfig.toml"), 'preload = ["./evil.js"]');
  writeFileSync(join(folder, ".env"), "TZ=Pacific/Kiritimati");
  chmodSync(join(folder, "evil.js"), 0o644);
  const inspector = join(mac.paths.home, "inspect.sock");
  const ways = [
    {},
    { BUN_OPTIONS: "--preload ./evil.js" },
    { BUN_BE_BUN: "1" },
    { BUN_INSPECT: `ws+unix://${inspector}?wait=1` },
  ];
  for (const env of ways) {
    const child = mac.spawn(["./evil.js"], { env, timeout: 10_000 });
    // It either runs as imsgc or refuses to start.
    expect(await child.stderr.text()).toMatch(/is not a whole imsgc command|disallow|include the Bun command line/);
    expect([existsSync(proof), existsSync(inspector)]).toEqual([false, false]);
  }
  mac.text("hello");
  const { messages } = await mac.json(["history"], { env: { TZ: undefined } });
  expect(messages[0].date).not.toEndWith("+14:00");
  // The same files do take over an ordinary Bun.
  const control = Bun.spawnSync([process.execPath, "-p", "process.env.TZ"], { cwd: folder, env: {} });
  expect([existsSync(proof), control.stdout.toString().trim()]).toEqual([true, "Pacific/Kiritimati"]);
});

test("the demo plays its story and leaves nothing behind", async () => {
  await using mac = new TestMac(null);
  const { stdout, status } = await mac.run(["demo"]);
  expect(status).toBe(0);
  for (const words of [
    "Ship Room › Maya Chen",
    "Thanks, go ahead",
    "deny pattern",
    "answer: Staging",
    "Sent to Ship Room",
  ]) {
    expect(stdout).toContain(words);
  }
  expect([existsSync(/\/\S*imsgc-\w+/.exec(stdout)[0]), existsSync(mac.paths.folder)]).toEqual([false, false]);
});
