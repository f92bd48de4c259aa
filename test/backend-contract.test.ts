import { describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { FULL_RULES, RoutedMac } from "./routes-support";
import { DAY, MAYA, MINUTE, MOM, OWNER, STRANGER, TOM, textsOf } from "./support";

const BACKENDS = {
  "chat.db and AppleScript": (rules) => new RoutedMac(rules),
  "BlueBubbles alone": (rules) => RoutedMac.remote(rules),
  "BlueBubbles with its Private API, on macOS 15": (rules) =>
    RoutedMac.remote(rules, { privateApi: true }, { macos: 15 }),
  "chat.db with BlueBubbles as the sender": (rules) =>
    new RoutedMac().serve(`${rules}\nbackend.send = ["bluebubbles"]`),
};

describe.each(Object.keys(BACKENDS))("%s", (name) => {
  test.concurrent("reads chats, history, search and attachments under the policy", async () => {
    await using mac = BACKENDS[name]('chats.allow = ["me", "Ship Room", "Maya Chen"]');
    const { messages } = mac;
    mac.addContact("Maya Chen", [MAYA]);
    const room = messages.group("Ship Room", [MAYA, TOM]);
    const old = messages.write(room, "Le café ouvre", { from: MAYA, at: Date.now() - 400 * DAY });
    messages.write(messages.direct(MOM), "café on Sunday?", { from: MOM });
    const [body, columns] = messages.tapback(old, "love");
    messages.write(room, body, { from: TOM, columns });
    const wrong = messages.write(room, "ship on Mondy", { from: TOM });
    const regret = messages.write(room, "a cafe secret", { from: TOM });
    const deleted = messages.write(room, "a cafe to forget", { from: TOM });
    const code = { text: "QX7-KP2", attributes: { __kIMOneTimeCodeAttributeName: { code: "QX7-KP2" } } };
    messages.write(room, [{ text: "Try " }, code], { from: TOM });
    const notes = { from: MAYA, files: [{ name: "notes.txt", data: "milk" }], columns: { is_read: 0 } };
    messages.write(messages.direct(MAYA), "", notes);
    const agent = await mac.startAgent("api");

    expect(await agent.call("imessage_ping")).toMatchObject({ ok: true, chatCount: 3, defaultChat: mac.me });
    expect((await agent.call("imessage_chats", { unread: true })).chats).toMatchObject([{ name: "Maya Chen" }]);
    const found = await agent.call("imessage_find_chat", { participant: "(202) 555-0142" });
    expect(found.chats.map((chat) => chat.name)).toEqual(["Maya Chen", "Ship Room"]);
    expect(textsOf(await agent.call("imessage_search", { query: "cafe" }))).toHaveLength(3);

    messages.edit(wrong, "ship on Monday");
    messages.unsend(regret);
    messages.delete(deleted);
    mac.later();
    const search = await agent.call("imessage_search", { query: "cafe" });
    expect(search).toEqual({ messages: [expect.objectContaining({ guid: old, name: "Maya Chen" })] });
    expect((await agent.call("imessage_history", { chat: "Ship Room" })).messages).toMatchObject([
      { text: "Le café ouvre", reactions: [{ reaction: "love", handle: TOM }] },
      { text: "ship on Monday", edited: true },
      { guid: regret, unsent: true },
      { text: "Try [code hidden]" },
    ]);
    const [{ attachments }] = (await agent.call("imessage_history", { chat: MAYA })).messages;
    expect(await agent.call("imessage_attachment", { guid: attachments[0].guid })).toMatchObject({ text: "milk" });
  });

  test.concurrent("sends text and files, starts conversations, and reports failures", async () => {
    await using mac = BACKENDS[name](`${FULL_RULES}\ncontent.file_roots = ["~/code"]`);
    const maya = mac.messages.direct(MAYA);
    const carrier = mac.messages.direct(TOM, "SMS");
    mac.messages.write(carrier, "from a flip phone", { from: TOM });
    writeFileSync(join(mac.folder("api"), "chart.txt"), "up");
    const agent = await mac.startAgent("api");
    const send = (args) => agent.call("imessage_send", args);

    const receipt = await send({ recipient: MAYA, message: 'say "hi" C:\\new', files: ["chart.txt"] });
    expect(receipt).toMatchObject({ status: "sent", guid: mac.bubble('say "hi"'), chatGuid: maya });
    expect(mac.sent()).toMatchObject([{ text: '🤖 say "hi" C:\\new' }, { file: expect.stringMatching(/chart.txt$/) }]);
    expect((await send({ recipient: TOM, message: "hello" })).error.rule).toBe("chats.sms");
    expect((await send({ recipient: STRANGER, message: "hello", files: ["chart.txt"] })).status).toBe("sent");
    expect(mac.sent().slice(2)).toMatchObject(Array(2).fill({ chat: mac.messages.direct(STRANGER) }));
    mac.set({ sendFault: "not delivered" });
    expect((await send({ recipient: MAYA, message: "lost" })).error.code).toBe("not_delivered");
  });

  test.concurrent("takes commands, answers and approvals, each once and across a restart", async () => {
    await using mac = BACKENDS[name]('chats.allow = ["*"]');
    const maya = mac.messages.direct(MAYA);
    mac.text("yesterday's note", { at: Date.now() - DAY });
    const agent = await mac.startAgent("api");
    const receive = (waitMs = 10_000) => agent.call("imessage_receive", { waitMs });

    await agent.call("imessage_send", { message: "Tests pass" });
    mac.text("!imsgc do deploy");
    expect((await receive()).messages).toMatchObject([{ instruction: { verb: "do", text: "deploy" } }]);
    mac.messages.write(mac.me, "!imsgc do forged", { from: OWNER, columns: { service: "SMS" } });
    expect((await receive()).messages).toMatchObject([{ gate: "authentic" }]);

    const asking = agent.call("imessage_ask", { question: "Which?", options: ["SQLite", "Postgres"] });
    mac.text("2", { replyTo: (await mac.phoneGets("Which?")).guid });
    expect((await asking).answer).toBe("Postgres");
    expect((await agent.call("imessage_send", { recipient: MAYA, message: "Hi" })).status).toBe("needs_approval");
    mac.react((await mac.phoneGets("wants to send")).guid, "like");
    await mac.phoneGets("Sent to");
    expect(mac.texts(maya)).toEqual(["🤖 Hi"]);

    await mac.killDaemon();
    mac.advance(MINUTE);
    mac.text("while it was down");
    expect(textsOf(await receive())).toEqual(["while it was down"]);
    mac.later();
    expect(await receive(0)).toEqual({ messages: [] });
  });
});
