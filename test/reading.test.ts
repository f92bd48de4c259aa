import { describe, expect, test } from "bun:test";
import { rmSync, symlinkSync } from "node:fs";
import { attributedBody, keyedArchive, plist } from "../src/demo/archives";
import { SELF_CHAT_SHAPES } from "../src/demo/simulation";
import { toStamp } from "../src/messages/apple-time";
import { DAY, HOUR, MAYA, MOM, OPEN_RULES, OWNER_EMAIL, STRANGER, TestMac, TOM, textsOf } from "./support";

const part = (text, index, more) => ({ text, attributes: { __kIMMessagePartAttributeName: index, ...more } });
const poll = (item) => keyedArchive({ an: "Polls", URL: new URL(`data:,${btoa(JSON.stringify({ item }))}?src=p`) });
const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);

describe.each([13, 15, 26, 27])("on macOS %d", (macos) => {
  test("a group reads as a person sees it", async () => {
    await using mac = new TestMac(OPEN_RULES, { macos });
    const app = mac.messages;
    mac.addContact("Maya Chen", ["(202) 555-0142"]);
    const room = app.group("Ship Room", [MAYA, TOM]);
    const say = (body, from, columns, files) => app.write(room, body, { from, columns, files });
    const react = (target, reaction, from, removed) => {
      const [body, columns] = app.tapback(target, reaction, removed);
      say(body, from, columns);
    };
    const deploy = say("deploy?", MAYA);
    react(deploy, "love", TOM);
    react(deploy, "like", TOM);
    react(deploy, "laugh", MAYA);
    react(deploy, "laugh", MAYA, true);
    say("Loved the demo", TOM, { reply_to_guid: deploy });
    say([part("Maya", 0, { __kIMMentionConfirmedMention: MAYA }), part(" yes", 0)], undefined, {
      thread_originator_guid: deploy,
    });
    app.edit(say("teh plan", MAYA), "the plan");
    app.unsend(say("oops", MAYA));
    app.delete(say("deleted", MAYA));
    const link = keyedArchive({ richLinkMetadata: { URL: new URL("https://example.com/"), title: "Example" } });
    say("https://example.com/", TOM, {
      balloon_bundle_id: "com.apple.messages.URLBalloonProvider",
      payload_data: link,
    });
    const options = ["Thai", "Pizza"].map((text) => ({ optionIdentifier: text, text }));
    const lunch = say("\ufffd", TOM, {
      balloon_bundle_id: "x:com.apple.messages.Polls",
      payload_data: poll({ title: "Lunch?", orderedPollOptions: options }),
    });
    for (const choice of ["Thai", "Pizza"]) {
      say("", MAYA, {
        associated_message_guid: lunch,
        associated_message_type: 4000,
        payload_data: poll({ votes: [{ voteOptionIdentifier: choice }] }),
      });
    }
    say([part("\ufffc", 0, { IMAudioTranscription: "call me back" })], MAYA, { is_audio_message: 1 });
    say("the chart", TOM, {}, [{ name: "chart.png", data: PIXEL }]);
    app.rename(room, "Launch", MAYA);
    app.addMember(room, STRANGER, TOM);
    say("", MAYA, { attributedBody: attributedBody([{ text: "cut short here" }]).subarray(0, 80) });
    say("", MAYA, { attributedBody: Buffer.from("garbage"), message_summary_info: Buffer.from("bplist00") });

    const { chat, messages } = await (await mac.startAgent("api")).call("imessage_history", { chat: "launch" });
    expect(chat).toMatchObject({
      guid: room,
      name: "Launch",
      participants: [{ handle: MAYA, name: "Maya Chen" }, { handle: TOM }, { handle: STRANGER }],
    });
    expect(messages.map(({ guid, date, name, ...rest }) => rest)).toEqual([
      { text: "deploy?", handle: MAYA, reactions: [{ reaction: "like", handle: TOM }] },
      { text: "Loved the demo", handle: TOM },
      { text: "Maya yes", handle: "me", fromMe: true, replyTo: deploy, mentions: [MAYA] },
      { text: "the plan", handle: MAYA, edited: true },
      { text: "", handle: MAYA, unsent: true },
      { text: "https://example.com/", handle: TOM, link: { url: "https://example.com/", title: "Example" } },
      {
        text: "Lunch?",
        handle: TOM,
        poll: [
          { option: "Thai", votes: [] },
          { option: "Pizza", votes: ["Maya Chen"] },
        ],
      },
      { text: "call me back", handle: MAYA, voice: true },
      {
        text: "the chart",
        handle: TOM,
        attachments: [{ guid: expect.any(String), name: "chart.png", type: "image/png", bytes: PIXEL.length }],
      },
      { text: "named the conversation “Launch”", handle: MAYA, event: true },
      { text: `added ${STRANGER}`, handle: TOM, event: true },
      { text: expect.stringMatching(/^cut/), handle: MAYA, damaged: true },
      { text: "", handle: MAYA, damaged: true },
    ]);
  });
});

test("bodies of every length encoding come back whole, and dates keep their milliseconds", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const chat = mac.messages.direct(MAYA);
  const bodies = [127, 128, 150, 292, 40_000].map((bytes) => `${"a".repeat(bytes - 2)}é`);
  for (const body of bodies) mac.messages.write(chat, body, { from: MAYA });
  mac.messages.write(chat, "nanoseconds", { from: MAYA, columns: { date: 800000000123456789n } });
  mac.messages.write(chat, "", { from: MAYA, columns: { date: 400000000, text: "seconds, in the text column" } });
  const agent = await mac.startAgent("api");
  const messages = [];
  for (let page = {}, first = true; first || page.cursor; first = false) {
    page = await agent.call("imessage_history", { chat, cursor: page.cursor });
    messages.unshift(...page.messages);
  }
  expect(textsOf({ messages })).toEqual(["seconds, in the text column", "nanoseconds", ...bodies]);
  expect(messages.slice(0, 2).map(({ date }) => new Date(date).toISOString())).toEqual([
    "2013-09-04T15:06:40.000Z",
    "2026-05-09T06:13:20.123Z",
  ]);
  expect(textsOf(await agent.call("imessage_history", { chat, before: "2014-01-01" }))).toEqual([
    "seconds, in the text column",
  ]);
});

test("deleted and unsent parts of a message are gone from history, search and attachments", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const app = mac.messages;
  const chat = app.direct(MAYA);
  const trimmed = app.write(chat, [part("secret ", 1), part("kept", 2)], {
    from: MAYA,
    files: [{ name: "private.txt", data: "x" }],
  });
  for (const index of [0, 1])
    app.db.run("INSERT INTO recoverable_message_part SELECT chat_id, message_id, ?, 1, x'00' FROM chat_message_join", [
      index,
    ]);
  app.write(chat, [part("second half", 1)], { from: MAYA, columns: { message_summary_info: plist({ rp: [0] }) } });
  const agent = await mac.startAgent("api");
  const { messages } = await agent.call("imessage_history", { chat });
  expect(messages).toMatchObject([{ text: "kept" }, { text: "second half", unsent: "partly" }]);
  expect(messages[0].attachments).toBeUndefined();
  for (const query of ["secret", "private"])
    expect(await agent.call("imessage_search", { query })).toEqual({ messages: [] });
  expect((await agent.call("imessage_attachment", { guid: `at_0_${trimmed}` })).error.code).toBe(
    "attachment_not_found",
  );
});

test("paging in either direction gives every message once, even among equal dates", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const chat = mac.messages.direct(MAYA);
  const start = Date.now() - DAY;
  const guids = Array.from({ length: 25 }, (_, n) =>
    mac.messages.write(chat, `n${n}`, { from: MAYA, columns: { date: toStamp(start) + BigInt(n >> 2) } }),
  );
  const agent = await mac.startAgent("api");
  const walk = async (tool, args) => {
    const pages = [await agent.call(tool, { ...args, limit: 4 })];
    while (pages.at(-1).cursor) pages.push(await agent.call(tool, { ...args, limit: 4, cursor: pages.at(-1).cursor }));
    return pages.map(({ messages }) => messages.map(({ guid }) => guid));
  };
  expect((await walk("imessage_history", { chat })).reverse().flat()).toEqual(guids);
  expect((await walk("imessage_history", { chat, after: new Date(start - HOUR).toISOString() })).flat()).toEqual(guids);
  expect((await walk("imessage_search", { query: "n" })).flat()).toEqual(guids.toReversed());
  const around = await agent.call("imessage_history", { chat, around: guids[10], limit: 5 });
  expect(textsOf(around)).toEqual(["n8", "n9", "n10", "n11", "n12"]);
  expect(textsOf(await agent.call("imessage_history", { chat, cursor: around.newerCursor, limit: 1 }))).toEqual([
    "n13",
  ]);
  expect(textsOf(await agent.call("imessage_history", { chat, cursor: around.cursor, limit: 1 }))).toEqual(["n7"]);
});

test("one person's phone, email, SMS and iMessage chats are all found, under any spelling", async () => {
  await using mac = new TestMac(OPEN_RULES, { macos: 15 });
  const app = mac.messages;
  mac.addContact("Maya Chen", ["202-555-0142"]);
  mac.addContact("Maya Chen", [MAYA, "Maya@Example.com"], "google");
  mac.addContact("Maya Ortiz", [TOM]);
  const chats = [
    app.direct(MAYA),
    app.direct(MAYA, "SMS"),
    app.direct("maya@example.com"),
    app.group("Ship Room", [MAYA, MOM]),
    app.direct(TOM),
  ];
  for (const [n, chat] of chats.entries())
    app.write(chat, `in ${n}`, { from: MAYA, columns: { is_read: Number(n !== 1) } });
  const agent = await mac.startAgent("api");
  const found = async (tool, args) => (await agent.call(tool, args)).chats.map(({ guid }) => guid);
  for (const participant of ["maya chen", "(202) 555-0142", "\u202a+1 202 555 0142\u202c", "MAYA@example.com"]) {
    expect(await found("imessage_find_chat", { participant })).toEqual([chats[2], chats[1], chats[0], chats[3]]);
  }
  expect(textsOf(await agent.call("imessage_history", { chat: "Maya Chen" }))).toEqual(["in 0", "in 1", "in 2"]);
  expect(textsOf(await agent.call("imessage_history", { chat: `any;-;${TOM}` }))).toEqual(["in 4"]);
  const { error } = await agent.call("imessage_history", { chat: "Maya" });
  expect([error.code, error.candidates.length]).toEqual(["chat_ambiguous", 4]);
  expect(await found("imessage_chats", { unread: true })).toEqual([chats[1]]);
  expect(await found("imessage_chats", { query: "ship" })).toEqual([chats[3]]);
  const first = await agent.call("imessage_chats", { limit: 4 });
  expect([
    ...first.chats.map(({ guid }) => guid),
    ...(await found("imessage_chats", { cursor: first.cursor })),
  ]).toEqual([...chats.toReversed(), mac.me]);
});

test.each(SELF_CHAT_SHAPES)("a note to self shows once when Messages writes it as: %s", async (selfChat) => {
  await using mac = new TestMac("", { selfChat });
  mac.text("ok");
  mac.text("ok");
  const last = mac.text("by email", { chat: mac.messages.direct(OWNER_EMAIL) });
  mac.react(last, "like", mac.messages.direct(OWNER_EMAIL));
  const agent = await mac.startAgent("api");
  const history = await agent.call("imessage_history");
  expect(textsOf(history)).toEqual(["ok", "ok", "by email"]);
  expect(history.messages[2].reactions).toHaveLength(1);
  expect(textsOf(await agent.call("imessage_search", { query: "ok" }))).toEqual(["ok", "ok"]);
});

test("an image comes back scaled, text as text, and nothing from outside Messages' folder", async () => {
  await using mac = new TestMac();
  const big = await new Bun.Image(PIXEL).resize(4000, 2000).png().bytes();
  const files = [
    { name: "big.png", data: big },
    { name: "notes.txt", data: "plain" },
    { name: "offloaded.heic" },
    { name: "link.txt", data: "x" },
  ];
  const guid = mac.messages.write(mac.me, "", { files });
  const link = `${mac.paths.attachments}/00/at_3_${guid}/link.txt`;
  rmSync(link);
  symlinkSync(mac.paths.config, link);
  const agent = await mac.startAgent("api");
  const { content } = await agent.client.callTool({ name: "imessage_attachment", arguments: { guid: `at_0_${guid}` } });
  expect(await new Bun.Image(Buffer.from(content[1].data, "base64")).metadata()).toMatchObject({
    width: 1568,
    height: 784,
  });
  expect((await agent.call("imessage_attachment", { guid: `at_1_${guid}` })).text).toBe("plain");
  for (const n of [2, 3])
    expect((await agent.call("imessage_attachment", { guid: `at_${n}_${guid}` })).error.code).toBe(
      "attachment_unavailable",
    );
});

test("the terminal gets readable lines and never another person's control characters", async () => {
  await using mac = new TestMac(OPEN_RULES);
  mac.addContact("Maya Chen", [MAYA]);
  const room = mac.messages.group("Ship\x1b[2J Room", [MAYA]);
  mac.messages.write(room, "hello\x1b]0;owned\x07\x9b\u202e\nsecond line", { from: MAYA });
  for (const args of [["chats"], ["history", room], ["search", "hello"], ["search", "hello", "--json"]]) {
    const { stdout, status } = await mac.run(args);
    expect([status, stdout.includes("Room")]).toEqual([0, true]);
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  }
  expect((await mac.run(["history", room])).stdout).toMatch(/\d\d:\d\d {2}Maya Chen: hello.*\n {20}second line/);
});
