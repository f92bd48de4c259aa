import { expect, test } from "bun:test";
import { parseCommand } from "../src/conversation/command-syntax";
import { attributedBody } from "../src/demo/archives";
import {
  eventually,
  HOUR,
  MAYA,
  MINUTE,
  OPEN_RULES,
  OWNER,
  OWNER_EMAIL,
  SECOND,
  STRANGER,
  TestMac,
  TOM,
} from "./support";

/** Everything that the agent has been sent, once any instruction has had time to gather its parts. */
async function drain(mac, agent, args) {
  const early = await agent.call("imessage_receive", args);
  mac.skip(1500);
  return [...early.messages, ...(await agent.call("imessage_receive", args)).messages];
}
const orders = (messages) => messages.flatMap(({ instruction }) => instruction?.text ?? []);

test.each([
  ["!Imsgc Do run the tests", { verb: "do", text: "run the tests" }],
  ["  ! imsgc\u00a0 @Web,  fix “it’s” with —force ", { verb: "do", mention: "web", text: `fix "it's" with --force` }],
  ["@web !IMSGC: Status.", { verb: "status", mention: "web", text: "" }],
  ["！imsgc stop web", { verb: "stop", mention: "web" }],
  ["!imsgc web: deploy", { verb: "do", mention: "web", text: "deploy" }],
  ["!imsgc web pages are slow — why?", { verb: "do", mention: undefined, text: "web pages are slow — why?" }],
  ["!imsgc @types/node is stale", { verb: "do", mention: undefined, text: "@types/node is stale" }],
  ["!imsgc do one\ntwo", { verb: "do", text: "one\ntwo" }],
  ["!imsgc", { verb: "help" }],
  ["!imsgcx do it", { words: [] }],
  ["I said !imsgc do it", { words: [] }],
])("%j is read as it was meant", (typed, meant) => {
  expect(parseCommand(typed, ["!imsgc"], ["api", "web"], false)).toMatchObject({ words: ["!imsgc"], ...meant });
});

test("each gate stops what it should, is recorded, and is explained only to a commander", async () => {
  await using mac = new TestMac(
    `${OPEN_RULES}\nremote = { chats = ["me", "Ship Room"], verbs = ["do", "why"], required_prefixes = ["!imsgc", "please"] }`,
  );
  const app = mac.messages;
  const [room, stranger] = [app.group("Ship Room", [MAYA]), app.direct(STRANGER)];
  const agent = await mac.startAgent("api");
  app.write(stranger, "hello", { from: STRANGER });
  app.write(stranger, "!imsgc please do a", { from: STRANGER });
  app.write(room, "!imsgc please @api do b", { from: MAYA });
  mac.text("!imsgc do c");
  mac.text("!imsgc please do d", { chat: room });
  mac.text("please !imsgc pause");
  app.write(mac.me, "!imsgc please do e", { from: OWNER, columns: { service: "SMS" } });
  mac.text("!imsgc please do f", { at: app.now() - 11 * MINUTE });
  mac.text("Please !imsgc do g");
  const messages = await drain(mac, agent, { chatGuid: "*" });
  const gates = ["chat", "sender", "prefix", "mention", "verb", "authentic", "fresh"];
  expect(orders(messages)).toEqual(["g"]);
  expect(
    (await mac.auditLines())
      .filter(({ tool, result }) => tool === "command" && result === "refused")
      .map(({ rule }) => rule),
  ).toEqual(gates);
  mac.text("!imsgc please why");
  expect((await mac.phoneGets("gate:")).text).toContain("ten minutes");
  expect([
    mac.texts().filter((text) => text.includes("Not run")).length >= 4,
    mac.texts(stranger),
    mac.texts(room),
  ]).toEqual([true, [], []]);
});

test("history, back-fill, edits, tapbacks and imsgc's own messages never become instructions", async () => {
  await using mac = new TestMac("content.require_marker = false");
  mac.text("!imsgc do from before imsgc ran", { at: Date.now() - MINUTE });
  const [writer, listener] = [await mac.startAgent("api"), await mac.startAgent("web")];
  await writer.call("imessage_send", { message: "!imsgc @web do deploy" });
  mac.text("!imsgc @web do back-fill", { at: Date.now() - 22 * HOUR });
  const harmless = mac.messages.write(mac.me, "harmless");
  await listener.call("imessage_receive");
  mac.messages.edit(harmless, "!imsgc @web do edited in");
  mac.messages.write(mac.me, "!imsgc @web do quoted", { columns: mac.messages.tapback(harmless, "like")[1] });
  mac.text("Liked “!imsgc @web do quoted as text”");
  const changed = mac.messages.write(mac.me, "!imsgc @web do list files");
  await writer.call("imessage_receive");
  mac.messages.edit(changed, "!imsgc @web do delete files");
  mac.text("!imsgc @web do run the tests");
  expect(orders(await drain(mac, listener))).toEqual(["run the tests"]);
  expect((await mac.phoneGets("Not delivered to web")).text).toContain("edited");
  expect(mac.texts()).toHaveLength(2);
});

test("the owner is known by the configured handles, never by a row's other columns", async () => {
  await using mac = new TestMac(null, { selfChat: "outgoing only" });
  const ownedBy = (handle) => mac.configure(`${OPEN_RULES}\nowner.handles = ["${handle}"]`);
  ownedBy(OWNER_EMAIL);
  const agent = await mac.startAgent("api");
  const columns = { account: `E:${OWNER_EMAIL}`, destination_caller_id: OWNER_EMAIL };
  mac.text("!imsgc do unrecognised", { columns });
  expect(orders(await drain(mac, agent))).toEqual([]);
  expect((await mac.run(["audit", "--result", "refused"])).stdout).toContain(OWNER);
  ownedBy(OWNER);
  for (const caller of [OWNER_EMAIL, null])
    mac.messages.write(mac.messages.direct(MAYA), "!imsgc do to a friend", {
      columns: { destination_caller_id: caller },
    });
  mac.text("!imsgc do recognised", { columns });
  const messages = await drain(mac, agent, { chatGuid: "*" });
  expect(messages.filter(({ chatGuid }) => chatGuid !== mac.me)).toMatchObject(
    [0, 1].map(() => ({ handle: "me", gate: "chat" })),
  );
  expect([orders(messages), mac.texts(mac.messages.direct(MAYA))]).toEqual([["recognised"], []]);
});

test("a photo, a link or a voice message is part of the command that it came with", async () => {
  await using mac = new TestMac("", { account: ["mac@example.com"] });
  const agent = await mac.startAgent("api");
  mac.text("", { files: [{ name: "bug.png", data: "x" }] });
  mac.text("!imsgc do fix this, as in");
  mac.text("https://example.com/spec");
  mac.text("section 2");
  expect(await drain(mac, agent)).toMatchObject([
    {
      instruction: { text: "fix this, as in\nhttps://example.com/spec\nsection 2" },
      attachments: [{ name: "bug.png" }],
    },
  ]);
  mac.skip(MINUTE);
  mac.text("!imsgc do");
  expect(await drain(mac, agent)).toEqual([]);
  mac.skip(20 * SECOND);
  const spoken = attributedBody([{ text: "\ufffc", attributes: { IMAudioTranscription: "Update the changelog" } }]);
  mac.text("", {
    files: [{ name: "Audio Message.caf", data: "x" }],
    columns: { is_audio_message: 1, attributedBody: spoken },
  });
  expect(orders(await drain(mac, agent))).toEqual(["Update the changelog"]);
});

test("a command given while the daemon was down runs once if fresh, and is reported if not", async () => {
  await using mac = new TestMac();
  const first = await mac.startAgent("api");
  mac.text("!imsgc do row 100");
  expect(orders(await drain(mac, first))).toEqual(["row 100"]);
  await first.client.close();
  await mac.run(["service", "stop"]);
  mac.text("!imsgc do too old");
  mac.advance(20 * MINUTE);
  mac.text("!imsgc do row 101");
  mac.advance(MINUTE);
  const second = await mac.startAgent("api");
  expect(orders(await drain(mac, second))).toEqual(["row 101"]);
  await mac.killDaemon();
  expect(orders(await drain(mac, second))).toEqual([]);
  expect(orders((await second.call("imessage_receive", { since: 0 })).messages)).toEqual([]);
  expect(mac.texts().filter((text) => text.includes("ten minutes old"))).toHaveLength(1);
});

test("a command goes to the agent named, replied to or chosen, and to no other", async () => {
  await using mac = new TestMac();
  const [api, web, twin] = [await mac.startAgent("api"), await mac.startAgent("web"), await mac.startAgent("api")];
  const { guid } = await twin.call("imessage_send", { message: "ready" });
  expect(mac.texts()).toEqual(["🤖 api-2: ready"]);
  mac.text("!imsgc @web do named");
  mac.text("!imsgc do replied", { replyTo: guid });
  mac.text("a plain reply", { replyTo: guid });
  mac.text("!imsgc @wbe do mistyped");
  expect((await mac.phoneGets("no agent is called wbe")).text).toContain("api, api-2, web");
  mac.text("!imsgc do chosen");
  expect((await mac.phoneGets("Which agent")).text).toContain("1. api\n2. api-2\n3. web");
  mac.text("1");
  const texts = async (agent) => (await drain(mac, agent)).map(({ instruction, text }) => instruction?.text ?? text);
  expect(await texts(api)).toEqual(["chosen"]);
  const rest = async (agent) =>
    (await agent.call("imessage_receive")).messages.map(({ instruction, text }) => instruction?.text ?? text);
  expect([await rest(web), await rest(twin)]).toEqual([["named"], ["replied", "a plain reply"]]);
});

test("a command for an agent that is gone or busy is never dropped in silence", async () => {
  await using mac = new TestMac();
  const [api, web] = [await mac.startAgent("api"), await mac.startAgent("web")];
  mac.text("!imsgc @web do the login page");
  await drain(mac, web);
  const { id } = await web.call("imessage_ask", { question: "Which font?", waitMs: 0 });
  process.kill(api.pid, "SIGKILL");
  await eventually(async () => (await mac.json(["status"])).agents.some(({ state }) => state === "gone"));
  mac.text("!imsgc status");
  expect((await mac.phoneGets("gone")).text).toBe(
    `🤖 web: asking\n  ▸ the login page\n  ❓ ${id}: Which font?\napi: gone`,
  );
  mac.text("!imsgc @api do this");
  mac.text("!imsgc @web do that");
  await mac.hurry(
    Promise.all([mac.phoneGets("Not delivered yet: api is gone"), mac.phoneGets("Not delivered yet: web is busy")]),
  );
  mac.skip(10 * MINUTE);
  await mac.phoneGets("api did not take your command");
  await mac.phoneGets("web did not take your command");
  expect(orders(await drain(mac, web))).toEqual([]);
});

test("`stop` cancels that agent's waits and refuses its sends until its next command", async () => {
  await using mac = new TestMac();
  const [api, web] = [await mac.startAgent("api"), await mac.startAgent("web")];
  const waits = [api.call("imessage_receive", { waitMs: 20_000 }), api.call("imessage_ask", { question: "Sure?" })];
  await mac.phoneGets("Sure?");
  mac.text("!imsgc @api stop");
  expect((await Promise.all(waits)).map(({ error }) => error.code)).toEqual(["stopped", "stopped"]);
  await mac.phoneGets("Stopped api");
  await mac.killDaemon();
  const send = async (agent) => (await agent.call("imessage_send", { message: "hi" })).error?.code;
  expect([await send(api), await send(web)]).toEqual(["stopped", undefined]);
  mac.text("!imsgc @api do carry on");
  expect([orders(await drain(mac, api)), await send(api)]).toEqual([["carry on"], undefined]);
});

test("the phone lifts its own pause, and not the Mac's", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const paused = async () => (await agent.call("imessage_chats")).error?.code === "paused";
  mac.text("!imsgc pause");
  mac.text("!imsgc do during the pause");
  await mac.phoneGets("imsgc is paused");
  expect(await paused()).toBe(true);
  mac.text("!imsgc resume");
  await mac.phoneGets("Resumed");
  expect(orders(await drain(mac, agent))).toEqual([]);
  await mac.run(["pause"]);
  mac.text("!imsgc resume");
  await eventually(async () => (await mac.auditLines()).at(-1).result === "refused");
  expect([await paused(), mac.texts().length]).toEqual([true, 3]);
});

test("the daemon answers through quiet hours and a spent rate, and so does the agent that was commanded", async () => {
  await using mac = new TestMac(
    'schedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }\nrate.per_chat_per_minute = 1',
  );
  mac.setClock("23:30");
  const agent = await mac.startAgent("api");
  const send = async () => (await agent.call("imessage_send", { message: "done" })).error?.rule;
  expect(await send()).toBe("schedule.quiet_hours");
  mac.text("!imsgc do it now");
  await drain(mac, agent);
  expect([await send(), await send()]).toEqual([undefined, "rate.per_chat_per_minute"]);
  mac.text("!imsgc help");
  const lines = (await mac.phoneGets("who is doing what")).text.split("\n");
  expect([lines.length <= 9, lines.every((line) => line.length <= 42)]).toEqual([true, true]);
  for (let n = 0; n < 20; n++) mac.text(`!imsgc status ${n}`);
  await eventually(() => mac.texts().length === 13);
  expect(await eventually(async () => (await mac.json(["status"])).held === 9 && mac.texts().length)).toBe(13);
});

test("in a group, only a commander's mention instructs, and the owner's business stays out", async () => {
  await using mac = new TestMac(
    `chats.allow = ["me", "Ship Room"]\napproval.mode = "never"\nremote = { chats = ["me", "Ship Room"], commanders = ["me", "${MAYA}"] }`,
  );
  const app = mac.messages;
  const room = app.group("Ship Room", [MAYA, TOM]);
  const [api] = [await mac.startAgent("secret-project", ["--name", "api"]), await mac.startAgent("web")];
  const fromOwner = mac.text("!imsgc api what is deployed?", { chat: room });
  app.write(room, "!imsgc do the release notes @api", { from: MAYA });
  app.write(room, "!imsgc @api do delete everything", { from: TOM });
  expect(await drain(mac, api)).toMatchObject([
    { handle: "me", chatGuid: room, instruction: { text: "what is deployed?" } },
    { handle: MAYA, instruction: { text: "the release notes" } },
  ]);
  const { guid } = await api.call("imessage_send", { message: "v2 is", replyTo: fromOwner });
  app.write(room, "thanks", { from: TOM, columns: { thread_originator_guid: guid } });
  expect((await api.call("imessage_receive", { chatGuid: room })).messages).toMatchObject([
    { gate: "sender" },
    { text: "thanks", replyTo: guid },
  ]);
  app.write(room, "!imsgc @api status", { from: MAYA });
  await mac.phoneGets("api: ", room);
  await eventually(() => mac.texts(room).length === 2);
  expect(mac.texts(room).join()).not.toMatch(/secret-project|web|release/);

  app.addMember(room, STRANGER, TOM);
  await api.call("imessage_send", { message: "for old members?", recipient: room });
  expect(mac.sent().slice(-2)).toMatchObject([
    { chat: mac.me, text: expect.stringContaining(STRANGER) },
    { chat: room },
  ]);
});

test("an agent and an auto-responder cannot keep each other talking", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const agent = await mac.startAgent("api");
  const turnsUntilStopped = async (address, answer) => {
    const chat = mac.messages.direct(address);
    for (let turn = 0; turn < 40; turn++) {
      const { error } = await agent.call("imessage_send", { message: `reply ${turn}`, recipient: address });
      if (error) return [error.code, turn];
      mac.messages.write(chat, answer(turn), { from: address });
      await Bun.sleep(2);
    }
  };
  expect(await turnsUntilStopped(MAYA, () => "I am driving and will see this later.")).toEqual(["loop_detected", 3]);
  expect(await turnsUntilStopped(TOM, (turn) => `🤖 another Mac's agent, turn ${turn}`)).toEqual(["loop_detected", 3]);
  expect(await turnsUntilStopped(STRANGER, (turn) => `freshly worded ${turn}`)).toEqual(["loop_detected", 20]);
  mac.messages.write(mac.messages.direct(MAYA), "Parked. What is it?", { from: MAYA });
  expect((await agent.call("imessage_send", { message: "hi", recipient: MAYA })).status).toBe("sent");
});
