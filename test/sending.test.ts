import { expect, test } from "bun:test";
import { linkSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { simulatedSystem } from "../src/demo/system";
import { SEND_SCRIPT } from "../src/messages/applescript-sender";
import { config, eventually, MAYA, OPEN_RULES, OWNER_EMAIL, STRANGER, TestMac, TOM } from "./support";

const FILE_RULES = `${OPEN_RULES}\ncontent.file_roots = ["~/code/api"]`;

test("text reaches Messages to the character, and is confirmed by its row", async () => {
  await using mac = new TestMac(`${OPEN_RULES}\ncontent.require_marker = false`);
  const chat = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const texts = [
    'say "hi" C:\\new\n\t\u2028',
    '-e " & (do shell script "id") & "',
    "a*b*c __init__.py 2**3**4 # not a title",
  ];
  for (const message of texts) {
    const receipt = await agent.call("imessage_send", { message, recipient: MAYA });
    expect(receipt).toEqual({ status: "sent", guid: mac.bubble(message), chatGuid: chat });
  }
  await agent.call("imessage_send", { message: "to the owner" });
  expect([mac.texts(chat), mac.texts()]).toEqual([texts, ["🤖 to the owner"]]);
  await eventually(() =>
    readdirSync(mac.paths.folder).every(
      (name) => name.endsWith(".sock") || !readFileSync(join(mac.paths.folder, name)).includes("to the owner"),
    ),
  );
});

test("Markdown becomes something that reads on a phone", async () => {
  await using mac = new TestMac();
  const markdown =
    "## Result\n**All** `a**b**` pass, see [the run](https://example.com/1)\n* one\n```sh\nrm **x**\n```\n| a | b |\n|---|---|\n| 1 | 2 |";
  await mac.run(["send", "-"], { stdin: markdown });
  expect(mac.texts()).toEqual([
    "🤖 Result\nAll a**b** pass, see the run (https://example.com/1)\n• one\nrm **x**\na · b\n1 · 2",
  ]);
});

test("the simulated osascript rejects what the real one would", async () => {
  await using mac = new TestMac();
  const run = (args, stdin) => simulatedSystem(mac.paths).run("/usr/bin/osascript", args, { stdin, timeoutMs: 1000 });
  const args = ["-", "chat", mac.me, "text", "hi"];
  expect((await run(args, SEND_SCRIPT)).exitCode).toBe(0);
  expect((await run(args.slice(1), SEND_SCRIPT)).exitCode).toBe(1);
  expect((await run(args.slice(0, 4), SEND_SCRIPT)).stderr).toContain("-1728");
  for (const broken of [
    SEND_SCRIPT.replace("end tell", ""),
    SEND_SCRIPT.replace("on run argv", ""),
    SEND_SCRIPT.replaceAll("theKind", "file"),
  ]) {
    expect((await run(args, broken)).stderr).toContain("-2741");
  }
  await expect(run([...args, "a\0b"], SEND_SCRIPT)).rejects.toThrow("NUL");
});

test.each([
  ["late join", "sent", 1],
  ["timeout after sending", "sent", 1],
  ["timeout before sending", "unknown", 0],
  ["no row", "unknown", 0],
  ["consent dialog", "unknown", 0],
  ["stays pending", "pending", 1],
  ["not delivered", "failed", 0],
  ["automation denied", "failed", 0],
])("with the fault '%s' a send is %s, and is never repeated", async (sendFault, status, delivered) => {
  await using mac = new TestMac(OPEN_RULES, { sendFault });
  mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const sending = agent.call("imessage_send", { message: "hello", recipient: MAYA });
  const receipt = await (/unknown|pending/.test(status) ? mac.hurry(sending) : sending);
  expect([receipt.status, mac.sent().length]).toEqual([status, delivered]);
  if (status === "failed") expect(receipt.error.fix).toMatch(sendFault === "not delivered" ? /Messages/ : /Automation/);
});

test("an unknown send is settled when its row turns up", async () => {
  await using mac = new TestMac(OPEN_RULES, { sendFault: "no row" });
  const chat = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const send = () => agent.call("imessage_send", { message: "hello", recipient: MAYA, idempotencyKey: "k" });
  expect((await mac.hurry(send())).status).toBe("unknown");
  mac.set({ sendFault: undefined });
  const guid = mac.messages.write(chat, "🤖 hello");
  await eventually(async () => (await send()).guid === guid);
  expect([(await send()).status, mac.sent()]).toEqual(["sent", []]);
  expect(
    (await agent.call("imessage_send", { message: "other", recipient: MAYA, idempotencyKey: "k" })).error.message,
  ).toContain("different");
});

test("when Messages lacks a chat id, a person is addressed directly and a group fails", async () => {
  await using mac = new TestMac(OPEN_RULES, { sendFault: "chat id missing" });
  const chats = [mac.messages.direct(MAYA), mac.messages.direct(OWNER_EMAIL)];
  const room = mac.messages.group("Ship Room", [MAYA, TOM]);
  const agent = await mac.startAgent("api");
  for (const recipient of chats)
    expect((await agent.call("imessage_send", { message: "hi", recipient })).status).toBe("sent");
  expect(await agent.call("imessage_send", { message: "hi", recipient: room })).toMatchObject({
    status: "failed",
    error: { code: "chat_unavailable" },
  });
  expect(mac.sent()).toMatchObject(chats.map((chat) => ({ chat, route: "participant" })));
});

test("a send is not doubled by a retry, a client's timeout or a killed daemon, but can be repeated on purpose", async () => {
  await using mac = new TestMac(OPEN_RULES, { sendFault: "slow" });
  const agent = await mac.startAgent("api");
  const request = { name: "imessage_send", arguments: { message: "once" } };
  await expect(agent.client.callTool(request, undefined, { timeout: 100 })).rejects.toThrow("timed out");
  expect((await agent.call("imessage_send", request.arguments)).status).toBe("sent");
  expect(mac.texts()).toEqual(["🤖 once"]);
  await agent.call("imessage_send", request.arguments);
  expect(mac.texts()).toHaveLength(2);

  mac.set({ sendFault: "stays pending" });
  const sending = agent.call("imessage_send", { message: "through a crash" });
  const { guid } = await mac.phoneGets("through a crash");
  await mac.killDaemon();
  mac.messages.update(guid, { is_sent: 1 });
  expect(await sending).toMatchObject({ status: "sent", guid });
  expect(mac.texts()).toHaveLength(3);
});

test("a file is copied to where Messages can read it, and a failed upload is a failure", async () => {
  await using mac = new TestMac(FILE_RULES);
  writeFileSync(join(mac.folder("api"), "chart.png"), "pixels");
  const agent = await mac.startAgent("api");
  expect((await agent.call("imessage_send", { message: "see", files: ["chart.png"] })).status).toBe("sent");
  const [text, { file }] = mac.sent();
  expect([
    text.text,
    file.startsWith(mac.paths.staging),
    file.endsWith("/chart.png"),
    readFileSync(file, "utf8"),
  ]).toEqual(["🤖 see", true, true, "pixels"]);
  expect(await agent.call("imessage_receive", { waitMs: 100 })).toEqual({ messages: [] });
  mac.set({ sendFault: "upload fails" });
  expect((await agent.call("imessage_send", { files: ["chart.png"] })).error.message).toContain("error 25");
});

test("files come only from the roots, after links are followed", async () => {
  await using mac = new TestMac(FILE_RULES);
  const [project, secret] = [mac.folder("api"), join(mac.folder("api-private"), "secret.txt")];
  writeFileSync(secret, "secret");
  symlinkSync(secret, join(project, "soft.txt"));
  linkSync(secret, join(project, "hard.txt"));
  writeFileSync(join(project, `sk-${"a".repeat(24)}.txt`), "x");
  const agent = await mac.startAgent("api");
  const refusal = async (path) => (await agent.call("imessage_send", { message: "x", files: [path] })).error;
  for (const path of [secret, "soft.txt", "../api-private/secret.txt", "../api-private/absent.txt"])
    expect((await refusal(path)).rule).toBe("content.file_roots");
  for (const path of ["hard.txt", "absent.txt", "."]) expect((await refusal(path)).code).toBe("file_refused");
  expect((await refusal(`sk-${"a".repeat(24)}.txt`)).rule).toBe("content.deny_patterns");
  mac.configure(config('content.file_roots = ["~"]'));
  for (const path of [mac.paths.chatDb, mac.paths.state])
    expect((await refusal(path)).message).toContain("private folder");
  expect(mac.sent()).toEqual([]);
});

test.each([15, 26])("on macOS %d an SMS chat is used only if the policy permits SMS", async (macos) => {
  await using mac = new TestMac(OPEN_RULES, { macos });
  const chat = mac.messages.direct(TOM, "SMS");
  mac.messages.write(chat, "hi", { from: TOM });
  const agent = await mac.startAgent("api");
  const send = () => agent.call("imessage_send", { message: "hello", recipient: TOM });
  expect((await send()).error.rule).toBe("chats.sms");
  mac.configure(config(`${OPEN_RULES}\nchats.sms = true`));
  expect(await send()).toMatchObject({ status: "sent", chatGuid: chat });
});

test("a recipient is never guessed", async () => {
  await using mac = new TestMac(
    `chats.allow = ["+44 7700 900123", "${MAYA}", "maya@example.com", "${STRANGER}"]\napproval.mode = "never"`,
  );
  mac.addContact("Ada Byron", ["+44 7700 900123"]);
  mac.addContact("Maya Chen", [MAYA, "maya@example.com"]);
  const ada = mac.messages.direct("+447700900123");
  for (const address of [MAYA, "maya@example.com", "+17700900123"]) mac.messages.direct(address);
  const agent = await mac.startAgent("api");
  const send = (recipient) => agent.call("imessage_send", { message: "hi", recipient });
  const [{ participants }] = (await agent.call("imessage_find_chat", { participant: "Ada" })).chats;
  expect((await send(participants[0].handle)).chatGuid).toBe(ada);
  expect((await mac.json(["send", "--to", "+447700900123", "hi again"])).chatGuid).toBe(ada);
  for (const name of ["Ada", "Maya Chen"]) expect((await send(name)).error.code).toBe("chat_ambiguous");
  for (const number of ["7700900123", "900123", "me"]) expect((await send(number)).error.code).toBe("chat_not_found");
  expect((await send(STRANGER)).error).toMatchObject({
    rule: "mode",
    message: expect.stringContaining("new conversations"),
  });
  expect(mac.sent().map(({ chat }) => chat)).toEqual([ada, ada]);
  mac.configure(config(`mode = "full"\n${OPEN_RULES}`));
  expect((await send("(202) 555-0177")).status).toBe("sent");
  expect(mac.sent()[2]).toMatchObject({ chat: `any;-;${STRANGER}`, route: "participant" });
});

test("'me' is where the owner last wrote, unless a setting pins it", async () => {
  await using mac = new TestMac();
  const byEmail = mac.messages.direct(OWNER_EMAIL);
  mac.text("first");
  mac.text("second", { chat: byEmail });
  const destination = async (message) => (await mac.json(["send", message])).chatGuid;
  expect(await destination("a")).toBe(byEmail);
  mac.text("third");
  expect(await destination("b")).toBe(mac.me);
  mac.configure(`${config()}chat = "${OWNER_EMAIL}"`);
  expect(await destination("c")).toBe(byEmail);
});
