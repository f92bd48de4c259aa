import { expect, test } from "bun:test";
import { MessagesApp } from "../src/demo/messages-app";
import { SELF_CHAT_SHAPES } from "../src/demo/simulation";
import { eventually, HOUR, MAYA, OPEN_RULES, OWNER, OWNER_EMAIL, SECOND, TestMac, textsOf } from "./support";

const receive = async (agent, args) => textsOf(await agent.call("imessage_receive", { waitMs: 10_000, ...args }));
const nothingNew = async (agent, args) => expect(await receive(agent, { waitMs: 0, ...args })).toEqual([]);

test.each(SELF_CHAT_SHAPES)(
  "agents get the owner's words once and never imsgc's, with a self-chat of: %s",
  async (selfChat) => {
    await using mac = new TestMac("content.require_marker = false", { selfChat });
    mac.text("from before they connected", { at: Date.now() - 5 * SECOND });
    const agents = [await mac.startAgent("api"), await mac.startAgent("web")];
    expect((await agents[0].call("imessage_send", { message: "Tests pass" })).status).toBe("sent");
    mac.text("ok");
    mac.text("ok");
    mac.text("Tests pass", { chat: mac.messages.direct(OWNER_EMAIL) });
    for (const agent of agents) expect(await receive(agent)).toEqual(["ok", "ok", "Tests pass"]);
    await mac.killDaemon();
    for (const agent of agents) await nothingNew(agent);
    expect(mac.sent()).toHaveLength(1);
  },
);

test("an echo that comes late, altered or split around a link is still imsgc's own", async () => {
  await using mac = new TestMac("", { selfChat: "outgoing only" });
  const agent = await mac.startAgent("api");
  await agent.call("imessage_send", { message: "It's at https://example.com/x" });
  mac.skip(2 * SECOND);
  for (const echo of ["🤖\ufe0f It’s at", "https://example.com/x"]) mac.messages.write(mac.me, echo, { from: OWNER });
  mac.text("thanks");
  expect(await receive(agent)).toEqual(["thanks"]);
});

test("a file or a link that the owner sends back is no echo", async () => {
  await using mac = new TestMac('content.file_roots = ["~/code"]', { account: ["mac@example.com"] });
  await Bun.write(`${mac.folder("api")}/chart.png`, "x");
  const agent = await mac.startAgent("api");
  await agent.call("imessage_send", {
    message: "https://example.com/a or https://example.com/b",
    files: ["chart.png"],
  });
  mac.skip(15 * SECOND);
  mac.text("https://example.com/b");
  mac.text("", { files: [{ name: "chart.jpeg", data: "y" }] });
  expect(await receive(agent)).toEqual(["https://example.com/b", ""]);
  mac.text("sent with no data connection", { columns: { service: "SMS" } });
  expect((await agent.call("imessage_notify", { outcome: "done", task: "x" })).status).toBe("sent");
});

test("in another chat, an unmarked send is not input, and what the owner types there is", async () => {
  await using mac = new TestMac(`${OPEN_RULES}\ncontent.require_marker = false`);
  const chat = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  await agent.call("imessage_send", { message: "hello", recipient: MAYA });
  mac.text("hello", { chat });
  mac.messages.write(chat, "hi both", { from: MAYA });
  await nothingNew(agent);
  const { messages } = await agent.call("imessage_receive", { chatGuid: chat });
  expect(messages).toMatchObject([
    { text: "hello", fromMe: true, gate: "chat" },
    { text: "hi both", handle: MAYA, chatGuid: chat },
  ]);
});

test("a row whose join comes late is delivered once, and one that never gets a join holds up nothing", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const write = (text, joined) => mac.messages.write(mac.me, text, { from: OWNER, joined });
  write("never joined", false);
  const late = write("late", false);
  write("prompt", true);
  expect(await receive(agent)).toEqual(["prompt"]);
  await mac.killDaemon();
  mac.messages.join(late, mac.me);
  expect(await receive(agent)).toEqual(["late"]);
  await nothingNew(agent);
});

test("an agent that restarts resumes where it was, and `since` reads again", async () => {
  await using mac = new TestMac();
  const started = Date.now();
  const first = await mac.startAgent("api");
  await first.call("imessage_send", { message: "ready" });
  mac.text("one");
  expect(await receive(first)).toEqual(["one"]);
  await first.client.close();
  await mac.run(["service", "stop"]);
  mac.text("two");
  mac.text("three");
  const second = await mac.startAgent("api");
  expect([await receive(second, { limit: 1 }), await receive(second)]).toEqual([["two"], ["three"]]);
  await nothingNew(second);
  expect(await receive(second, { since: started })).toEqual(["one", "two", "three"]);
});

test("a cancelled wait takes nothing with it", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const abandoned = agent.client.callTool({ name: "imessage_receive", arguments: { waitMs: 20_000 } }, undefined, {
    timeout: 50,
  });
  mac.text("first");
  const got = await abandoned.then(
    ({ structuredContent }) => textsOf(structuredContent),
    () => [],
  );
  await expect(
    agent.client.callTool(
      { name: "imessage_receive", arguments: { waitMs: 20_000, chatGuid: "*", since: Date.now() + HOUR } },
      undefined,
      { timeout: 50 },
    ),
  ).rejects.toThrow();
  mac.text("second");
  expect([...got, ...(await receive(agent))]).toEqual(["first", "second"]);
});

test("cancelling a call long after its result does not deliver its messages again", async () => {
  await using mac = new TestMac();
  const server = mac.spawn(["mcp"], { stdin: "pipe" });
  const write = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const reader = server.stdout.getReader();
  const request = async (id, method, params) => {
    write({ id, method, params });
    return JSON.parse(Buffer.from((await reader.read()).value).toString()).result;
  };
  const call = async (id) => textsOf((await request(id, "tools/call", { name: "imessage_receive" })).structuredContent);
  await request(0, "initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "t", version: "1" },
  });
  await call(1);
  mac.text("once");
  expect(await call(2)).toEqual(["once"]);
  await Bun.sleep(500);
  write({ method: "notifications/cancelled", params: { requestId: 2 } });
  expect(await call(3)).toEqual([]);
  server.stdin.end();
  await server.exited;
});

test("rows keep coming after the log is recreated, the newest row is purged or the database is rebuilt", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  mac.text("before");
  expect(await receive(agent)).toEqual(["before"]);

  const waiting = receive(agent);
  mac.messages.db.run("PRAGMA wal_checkpoint(TRUNCATE)");
  mac.messages.db.close();
  await Bun.$`cp ${mac.paths.chatDb} ${mac.paths.chatDb}.new && rm -f ${mac.paths.chatDb}-wal ${mac.paths.chatDb}-shm && mv ${mac.paths.chatDb}.new ${mac.paths.chatDb}`;
  mac.messages = new MessagesApp(mac.paths);
  mac.text("new files");
  expect(await waiting).toEqual(["new files"]);

  mac.messages.db.run(
    "DELETE FROM chat_message_join WHERE message_id = (SELECT max(ROWID) FROM message); DELETE FROM message WHERE ROWID = (SELECT max(ROWID) FROM message)",
  );
  mac.text("after a purge");
  expect(await receive(agent)).toEqual(["after a purge"]);
  mac.messages.rebuild();
  mac.text("after a rebuild");
  expect(await receive(agent)).toEqual(["after a rebuild"]);
});

test("back-fill, a copy under a new GUID and what was unsent before delivery are not new", async () => {
  await using mac = new TestMac("", { selfChat: "incoming only" });
  const agent = await mac.startAgent("api");
  const at = mac.messages.now();
  mac.text("original", { at });
  mac.text("original", { at });
  mac.text("from yesterday", { at: at - 22 * HOUR });
  mac.messages.unsend(mac.text("regretted"));
  expect(await receive(agent)).toEqual(["original"]);
  expect(textsOf(await agent.call("imessage_history"))).toContain("from yesterday");
});

test("`imsgc watch` prints what comes, and takes nothing from an agent", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const agent = await mac.startAgent("api");
  const watch = mac.spawn(["watch"]);
  await watch.stderr.getReader().read();
  mac.text("for both");
  mac.messages.write(mac.messages.direct(MAYA), "from elsewhere", { from: MAYA });
  let printed = "";
  const reader = watch.stdout.getReader();
  await eventually(async () => {
    printed += Buffer.from((await reader.read()).value).toString();
    return printed.includes("from elsewhere");
  });
  expect((await mac.json(["status"])).agents.map(({ name }) => name)).toEqual(["api"]);
  watch.kill();
  expect(printed).toContain("for both");
  expect(await receive(agent)).toEqual(["for both"]);
});
