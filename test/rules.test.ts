import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { maskOneTimeCodes } from "../src/messages/one-time-codes";
import { config, eventually, HOUR, MAYA, MINUTE, MOM, OPEN_RULES, STRANGER, TestMac, TOM, textsOf } from "./support";

const QUIET = 'schedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }';
const SECRET = `sk-${"a1".repeat(12)}`;

test("deny patterns are not dodged, refuse questions too, and are masked in notices", async () => {
  await using mac = new TestMac("content.max_length = 80");
  const agent = await mac.startAgent("api");
  const wide = [...SECRET].map((character) => String.fromCharCode(character.charCodeAt(0) + 0xfee0)).join("");
  for (const message of [
    SECRET,
    [...SECRET].join("\u200b"),
    wide,
    SECRET.replace("-", "-\u00ad"),
    `sk-\`${SECRET.slice(3)}\``,
  ]) {
    expect((await agent.call("imessage_send", { message })).error.rule).toBe("content.deny_patterns");
  }
  expect((await agent.call("imessage_ask", { question: "Which?", options: ["none", SECRET] })).error.rule).toBe(
    "content.deny_patterns",
  );
  await agent.call("imessage_notify", {
    outcome: "failed",
    task: `rotate ${wide}`,
    detail: "-----BEGIN RSA PRIVATE KEY-----\nMIIEow",
  });
  await agent.call("imessage_notify", { outcome: "done", task: "long", detail: "word ".repeat(500) });
  expect(mac.texts()[0]).toBe("🤖 ❌ api: rotate [hidden]\n[hidden]");
  expect([[...mac.texts()[1]].length <= 82, mac.texts()[1].at(-1), mac.texts().length]).toEqual([true, "…", 2]);
});

test("rates hold across agents, simultaneous calls and restarts", async () => {
  await using mac = new TestMac(
    'chats.allow = ["*"]\napproval.mode = "never"\nrate = { per_chat_per_minute = 3, global_per_hour = 5 }',
  );
  mac.messages.direct(MAYA);
  const agents = [await mac.startAgent("api"), await mac.startAgent("web")];
  const burst = await Promise.all(
    [0, 1, 2, 3, 4, 5].map((n) => agents[n % 2].call("imessage_send", { message: `n${n}` })),
  );
  expect(burst.filter(({ status }) => status === "sent")).toHaveLength(3);
  await mac.killDaemon();
  const send = (recipient) => agents[0].call("imessage_send", { message: "more", recipient });
  const { error } = await send("me");
  expect([error.rule, Date.parse(error.retryAt) > Date.now()]).toEqual(["rate.per_chat_per_minute", true]);
  expect((await send(MAYA)).status).toBe("sent");
  mac.skip(MINUTE);
  expect([(await send("me")).status, (await send("me")).error.rule]).toEqual(["sent", "rate.global_per_hour"]);
});

test("quiet hours refuse sends, and hold notices for one digest with failures first", async () => {
  await using mac = new TestMac(QUIET);
  mac.setClock("01:15");
  const notify = (outcome, task, project = "api") =>
    mac.json(["notify", "--outcome", outcome, "--task", task], { project });
  const { error } = await mac.json(["send", "hello"]);
  const held = [await notify("done", "lint"), await notify("failed", "tests"), await notify("done", "private", "web")];
  for (const { retryAt } of [error, ...held]) expect(new Date(retryAt).toISOString()).toEndWith("T08:00:00.000Z");
  expect([held.map(({ status }) => status), mac.sent()]).toEqual([["held", "held", "held"], []]);
  mac.configure('mode = "off"', "web");
  await mac.killDaemon();
  await mac.run(["status"]);
  mac.setClock("08:00");
  await mac.phoneGets("tests");
  expect(mac.texts()).toEqual(["🤖 ❌ api: tests\n✅ api: lint"]);
});

test("a change of policy governs a wait in progress and a message already held", async () => {
  await using mac = new TestMac(QUIET);
  mac.setClock("23:00");
  const agent = await mac.startAgent("api");
  expect((await agent.call("imessage_notify", { outcome: "done", task: "codename" })).status).toBe("held");
  mac.configure(config('content.deny_patterns = ["codename"]'));
  expect((await mac.phoneGets("api")).text).toBe("🤖 ✅ api: [hidden]");
  const waiting = agent.call("imessage_receive", { waitMs: 20_000 });
  await agent.call("imessage_ping");
  mac.configure('mode = "notify"', "api");
  mac.text("not for you any more");
  expect((await waiting).error.rule).toBe("mode");
});

test("nothing of a forbidden chat shows, and it looks like one that does not exist", async () => {
  await using mac = new TestMac('chats = { allow = ["me"], read = ["*"], deny = ["Mom"] }');
  const app = mac.messages;
  mac.addContact("Mom", [MOM, "mom@example.com"]);
  const open = app.direct(MAYA);
  const first = app.write(open, "visible topic", { from: MAYA });
  app.write(open, "second topic", { from: MAYA });
  const agent = await mac.startAgent("api");
  const probes = (message, attachment) => [
    ["imessage_ping"],
    ["imessage_policy"],
    ["imessage_chats", { limit: 1 }],
    ["imessage_chats", { query: "mom" }],
    ["imessage_chats", { unread: true }],
    ["imessage_search", { query: "topic", limit: 1 }],
    ["imessage_search", { query: "topic", from: "Mom" }],
    ["imessage_search", { query: "topic", chat: MOM }],
    ["imessage_history", { chat: open }],
    ["imessage_history", { chat: open, around: message }],
    ["imessage_attachment", { guid: attachment }],
    ["imessage_receive", { chatGuid: "*", since: Date.now() + HOUR }],
    ["imessage_receive", { chatGuid: "*" }],
    ["imessage_send", { message: "x", replyTo: message }],
    ...["Mom", MOM, "mom@example.com", `any;-;${MOM}`].flatMap((who) => [
      ["imessage_find_chat", { participant: who }],
      ["imessage_history", { chat: who }],
      ["imessage_send", { message: "x", recipient: who }],
      ["imessage_ask", { question: "x", chat: who }],
    ]),
  ];
  const observe = async () => {
    const results = [];
    for (const [tool, args] of probes("HIDDEN", "at_0_HIDDEN")) results.push([tool, await agent.call(tool, args)]);
    return results;
  };
  await agent.call("imessage_receive", { chatGuid: "*" });
  const before = await observe();
  app.write(app.direct(MOM), "hidden topic", {
    from: MOM,
    files: [{ name: "scan.txt", data: "x" }],
    columns: { guid: "HIDDEN", is_read: 0 },
  });
  app.write(app.direct("mom@example.com"), "hidden topic", { from: "mom@example.com" });
  const [body, columns] = app.tapback(first, "love");
  app.write(app.direct(MOM), body, { from: MOM, columns });
  expect(await observe()).toEqual(before);
  expect(JSON.stringify(before)).not.toMatch(/mom|0188/i);
  expect((await agent.call("imessage_send", { message: "x", recipient: MAYA })).error.rule).toBe("chats.allow");
});

test("renaming a group neither gains an allowed name nor sheds a denied one", async () => {
  await using mac = new TestMac(
    'chats = { allow = ["Ship Room"], read = ["*"], deny = ["Family*"] }\napproval.mode = "never"',
  );
  const app = mac.messages;
  const [room, family, earlier, other] = ["Ship Room", "Family chat", "Old", "Other"].map((name) =>
    app.group(name, [MAYA, TOM]),
  );
  app.rename(earlier, "Family reunion", TOM);
  app.rename(earlier, "Harmless", TOM);
  const agent = await mac.startAgent("api");
  const visible = async () =>
    (await agent.call("imessage_chats")).chats
      .filter(({ group }) => group)
      .map(({ guid }) => guid)
      .sort();
  expect(await visible()).toEqual([room, other].sort());
  app.rename(family, "Work", TOM);
  app.rename(room, "Launch", TOM);
  app.rename(other, "Ship Room", STRANGER);
  await mac.killDaemon();
  expect(await visible()).toEqual([room, other].sort());
  expect((await agent.call("imessage_send", { message: "hi", recipient: "Ship Room" })).chatGuid).toBe(room);
  expect((await agent.call("imessage_send", { message: "hi", recipient: other })).error.rule).toBe("chats.allow");
});

test("one-time codes are masked everywhere, and cannot be found", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const agent = await mac.startAgent("api");
  const bank = mac.messages.direct("55501", "SMS");
  mac.messages.write(bank, "Your Acme verification code is 482-913", { from: "55501" });
  mac.messages.write(
    bank,
    [
      { text: "Tap " },
      { text: "771204", attributes: { __kIMOneTimeCodeAttributeName: { code: "771204", displayCode: "771204" } } },
    ],
    { from: "55501" },
  );
  const masked = ["Your Acme verification code is [code hidden]", "Tap [code hidden]"];
  expect(textsOf(await agent.call("imessage_history", { chat: bank }))).toEqual(masked);
  expect(textsOf(await agent.call("imessage_receive", { chatGuid: bank }))).toEqual(masked);
  for (const query of ["482", "acme 9", "771204", "tap 7"])
    expect(await agent.call("imessage_search", { query })).toEqual({ messages: [] });
});

test("login codes are told from other numbers", () => {
  const secret = [
    "G-482913 is your Google verification code.",
    "Votre code : 4829",
    "验证码482913，5分钟内有效",
    "the code is 482913",
    "Your login code: 4K29-X13",
    "Use 482913 to sign in",
    "Code:482913. Don't share it",
  ];
  const harmless = [
    "exit code 1234",
    "the code review for PR 4829 is at 10:30",
    "call +12025550142 about the verification code",
    "zip code 94829",
    "it costs $4829",
  ];
  for (const text of secret) expect([text, /482|4K29/.test(maskOneTimeCodes(text, [], false))]).toEqual([text, false]);
  for (const text of harmless) expect(maskOneTimeCodes(text, [], false)).toBe(text);
});

test("a draft is pinned to its text and chat, and is sent once", async () => {
  await using mac = new TestMac('chats.allow = ["*"]');
  const [maya, tom] = [mac.messages.direct(MAYA), mac.messages.direct(TOM)];
  const agent = await mac.startAgent("api");
  const send = (message, recipient, token) => agent.call("imessage_send", { message, recipient, token });
  const { status, token } = await send("deploying to staging", MAYA);
  expect([status, (await send("deploying to staging", MAYA)).token]).toEqual(["needs_approval", token]);
  expect((await mac.run(["drafts"])).stdout).toMatch(new RegExp(`${token}.*\n.*0142.*\n.*deploying to staging`));
  expect((await mac.run(["approve", token, "--yes"])).stderr).toContain("terminal");
  expect((await mac.onTerminal(["approve", token], "n")).status).toBe(1);
  expect(mac.texts(maya)).toEqual([]);
  expect((await mac.onTerminal(["approve", token])).output).toMatch(/deploying to staging.*Sent to/s);
  expect((await mac.onTerminal(["approve", token])).output).toContain("already approved");
  expect((await send("deploying to production", MAYA, token)).error.code).toBe("token_mismatch");
  expect((await send("deploying to staging", TOM, token)).error.code).toBe("token_mismatch");
  expect((await send("deploying to staging", MAYA, token)).status).toBe("sent");
  expect([mac.texts(maya), mac.texts(tom)]).toEqual([["🤖 deploying to staging"], []]);
  expect((await send("now it is known", MAYA)).status).toBe("sent");
});

test("a shell learns nothing of a hidden chat from `drafts` or `status`, and each look is audited", async () => {
  await using mac = new TestMac('chats.allow = ["*"]\nremote.chats = ["*"]');
  const room = mac.messages.group("Ship Room", [MAYA]);
  mac.configure('chats.allow = ["me"]', "narrow");
  const agent = await mac.startAgent("api");
  mac.text("!imsgc @api do the secret task", { chat: room });
  await mac.hurry(agent.call("imessage_receive", { waitMs: MINUTE }));
  await agent.call("imessage_send", { message: "secret draft", recipient: room });
  for (const command of ["drafts", "status"]) {
    expect((await mac.run([command, "--json"], { project: "narrow" })).stdout).not.toMatch(/secret (task|draft)|0142/);
    expect((await mac.onTerminal([command])).output).toMatch(/secret (task|draft)/);
  }
  await mac.run(["policy", "check"]);
  const looks = (await mac.auditLines()).filter(({ agent }) => agent === "narrow" || agent === "shell");
  expect(looks.map(({ tool }) => tool)).toEqual(["drafts", "drafts", "status", "policy check"]);
});

test("naming someone in a project's file is no way to look up their address", async () => {
  await using mac = new TestMac('chats.allow = ["me", "Maya Chen"]');
  for (const [name, address] of [
    ["Maya Chen", MAYA],
    ["Tom Okafor", TOM],
  ]) {
    mac.addContact(name, [address]);
    mac.messages.direct(address);
  }
  mac.configure('chats.allow = ["Maya Chen", "Tom Okafor", "Nobody"]', "shell");
  expect(Object.fromEntries((await mac.json(["policy", "show"])).pins.map(({ name, chats }) => [name, chats]))).toEqual(
    {
      "maya chen": [`-;${MAYA}`],
      "tom okafor": [],
      nobody: [],
    },
  );
  expect((await mac.auditLines()).at(-1).tool).toBe("policy show");
  await mac.run(["pause"]);
  expect(await mac.json(["policy", "show"])).toMatchObject({ paused: "mac", pins: [] });
});

test("a draft is not sent once rejected, expired, forbidden or changed on disk", async () => {
  const rules = 'chats.allow = ["*"]\napproval.mode = "always"\ncontent.file_roots = ["~/code"]';
  await using mac = new TestMac(rules);
  const chat = mac.messages.direct(MAYA);
  const file = join(mac.folder("api"), "report.txt");
  writeFileSync(file, "harmless");
  const agent = await mac.startAgent("api");
  const draft = async (message, files) => {
    const { token } = await agent.call("imessage_send", { message, files, recipient: MAYA });
    return {
      token,
      fate: async () => (await agent.call("imessage_send", { message, files, recipient: MAYA, token })).error?.code,
    };
  };
  const [rejected, changed, forbidden, expired] = [
    await draft("a"),
    await draft("b", [file]),
    await draft("codename"),
    await draft("d"),
  ];
  await mac.run(["reject", rejected.token]);
  writeFileSync(file, "SECRETS!");
  mac.configure(config(`${rules}\ncontent.deny_patterns = ["codename"]`));
  for (const { token } of [rejected, changed, forbidden])
    expect((await mac.onTerminal(["approve", token])).status).toBe(1);
  mac.skip(HOUR);
  expect((await mac.onTerminal(["approve", expired.token])).status).toBe(1);
  await eventually(expired.fate);
  expect([await rejected.fate(), await changed.fate(), await expired.fate()]).toEqual([
    "draft_rejected",
    "file_changed",
    "draft_expired",
  ]);
  expect(mac.sent().filter((sent) => sent.chat === chat)).toEqual([]);
});
