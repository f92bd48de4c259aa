import { expect, test } from "bun:test";
import { attributedBody, plist } from "../src/demo/archives";
import { RoutedMac } from "./routes-support";
import { DAY, eventually, MAYA, MINUTE, MOM, OPEN_RULES, STRANGER, TOM, textsOf } from "./support";

function writeMany(mac, chat, count, at) {
  const write = (_, n) => mac.messages.write(chat, `note ${n}.`, { from: MAYA, at: at && at + n });
  return mac.messages.db.transaction(() => Array.from({ length: count }, write))();
}

test.concurrent("a row that gets its chat only after a burst of others is still delivered", async () => {
  await using mac = RoutedMac.remote();
  const [maya, tom] = [mac.messages.direct(MAYA), mac.messages.direct(TOM)];
  const agent = await mac.startAgent("api");
  const receive = async (chatGuid, waitMs) => textsOf(await agent.call("imessage_receive", { chatGuid, waitMs }));
  await receive(TOM, 0);
  const late = mac.messages.write(tom, "joined late", { from: TOM, joined: false, at: Date.now() - 5 * MINUTE });
  writeMany(mac, maya, 201);
  await receive(MAYA, 10_000);
  mac.messages.join(late, tom);
  expect(await receive(TOM, 5000)).toEqual(["joined late"]);
});

test.concurrent("what was unsent is not shown, though the server still sends its words", async () => {
  await using mac = RoutedMac.remote();
  const { messages } = mac;
  const maya = messages.direct(MAYA);
  const part = (text, number) => ({ text, attributes: { __kIMMessagePartAttributeName: number } });
  const rp = (...parts) => ({ message_summary_info: plist({ rp: parts, ep: [2] }) });
  messages.write(maya, [part("kept ", 0), part("regretted", 1)], { from: MAYA, columns: rp(1) });
  messages.write(maya, "regretted too", { from: MAYA, columns: rp(0) });
  messages.write(maya, "caption", { from: MAYA, files: [{ name: "regretted.txt", data: "x" }], columns: rp(0) });
  const agent = await mac.startAgent("api");
  const history = await agent.call("imessage_history", { chat: MAYA });
  expect(JSON.stringify(history)).not.toContain("regretted");
  expect(history.messages).toMatchObject([{ text: "kept" }, { unsent: true }, { text: "caption" }]);
});

test.concurrent("a voice message gets the transcript that Messages adds later", async () => {
  await using mac = RoutedMac.remote();
  const voice = { from: MAYA, files: [{ name: "Audio Message.caf" }], columns: { is_audio_message: 1 } };
  const guid = mac.messages.write(mac.messages.direct(MAYA), "", voice);
  const agent = await mac.startAgent("api");
  await agent.call("imessage_ping");
  const transcribed = [{ text: "\ufffc", attributes: { IMAudioTranscription: "Call me back" } }];
  mac.messages.update(guid, { attributedBody: attributedBody(transcribed) });
  mac.later();
  expect(textsOf(await agent.call("imessage_history", { chat: MAYA }))).toEqual(["Call me back"]);
});

test.concurrent("a send knows of a member who joined without a row, and of a contact's new number", async () => {
  await using mac = RoutedMac.remote('chats.allow = ["*"]\napproval.mode = "never"');
  const { messages } = mac;
  const room = messages.group("Ship Room", [MAYA, TOM]);
  messages.direct(MOM);
  const agent = await mac.startAgent("api");
  const send = (recipient) => agent.call("imessage_send", { recipient, message: `For ${recipient}` });
  await send("Ship Room");
  messages.insert("chat_handle_join", { chat_id: messages.findChat(room).id, handle_id: messages.handle(STRANGER) });
  expect((await send("Ship Room")).error?.code).toBe("members_changed");
  expect(mac.texts(room)).toHaveLength(1);

  mac.addContact("Mom", [MOM]);
  mac.later(6 * MINUTE);
  expect((await send("Mom")).status).toBe("sent");
});

test.concurrent("when the server's chats get other ROWIDs, no message moves into a chat that may be read", async () => {
  await using mac = RoutedMac.remote(`chats.allow = ["${TOM}"]`);
  const { messages } = mac;
  const [hidden, open] = [messages.direct(MAYA), messages.direct(TOM)];
  messages.write(hidden, "a secret", { from: MAYA });
  messages.write(open, "hello", { from: TOM });
  const agent = await mac.startAgent("api");
  const history = async () => textsOf(await agent.call("imessage_history", { chat: TOM }));
  await history();
  const sum = messages.findChat(hidden).id + messages.findChat(open).id;
  messages.db.transaction(() => {
    for (const [table, id] of Object.entries({
      chat: "ROWID",
      chat_message_join: "chat_id",
      chat_handle_join: "chat_id",
    }))
      messages.db.run(
        `UPDATE ${table} SET ${id} = -${id} WHERE ${id} > 1; UPDATE ${table} SET ${id} = ${sum} + ${id} WHERE ${id} < 0`,
      );
  })();
  mac.later(6 * MINUTE);
  expect(await history()).toEqual(["hello"]);
  messages.write(open, "again", { from: TOM });
  mac.later();
  expect(await history()).toEqual(["hello", "again"]);
});

test.concurrent("a deletion is noticed beside a recovery, and before older history has been read", async () => {
  await using mac = RoutedMac.remote();
  const { messages } = mac;
  const [maya, tom] = [messages.direct(MAYA), messages.direct(TOM)];
  const withFile = messages.write(tom, "", { from: TOM, files: [{ name: "a.txt", data: "private" }] });
  const notes = writeMany(mac, maya, 300);
  messages.delete(notes[1]);
  const agent = await mac.startAgent("api");
  const file = () => agent.call("imessage_attachment", { guid: `at_0_${withFile}` });
  expect((await file()).text).toBe("private");
  messages.delete(withFile);
  mac.later(MINUTE);
  expect((await file()).text).toBeUndefined();

  const search = async (query) => textsOf(await agent.call("imessage_search", { query }));
  expect(await search('"note 2."')).toEqual(["note 2."]);
  messages.join(notes[1], maya);
  messages.delete(notes[2]);
  mac.later(MINUTE);
  expect([await search('"note 1."'), await search('"note 2."')]).toEqual([["note 1."], []]);
});

test.concurrent("a row whose chat is gone does not end the fill, and `around` finds an old message during it", async () => {
  const gate = Promise.withResolvers();
  const beforeQuery = (statement) => statement.includes("m.ROWID < :below AND (1)") && gate.promise;
  await using mac = RoutedMac.remote(OPEN_RULES, { beforeQuery });
  const notes = writeMany(mac, mac.messages.direct(MAYA), 800, Date.now() - 30 * DAY);
  mac.messages.db.run("UPDATE chat_message_join SET chat_id = 999 WHERE message_id = 400");
  const agent = await mac.startAgent("api");
  await agent.call("imessage_ping");
  const around = await mac.hurry(agent.call("imessage_history", { chat: MAYA, around: notes[5], limit: 1 }));
  expect(around).toMatchObject({ messages: [{ text: "note 5." }], complete: false });
  gate.resolve();
  expect(await agent.call("imessage_search", { query: '"note 3."' })).toMatchObject({ messages: [{ guid: notes[3] }] });
});

test.concurrent("a server that restarts in mid-send is not sent the message again, by any route", async () => {
  await using mac = new RoutedMac().serve(`${OPEN_RULES}\nbackend.send = ["bluebubbles", "applescript"]`);
  const agent = await mac.startAgent("api");
  await agent.call("imessage_send", { message: "one" });
  mac.set({ sendFault: "no row" });
  const sends = () => mac.server.requests.filter((path) => path.endsWith("message/text")).length;
  const sending = agent.call("imessage_send", { message: "two" });
  await eventually(() => sends() === 2);
  await Bun.sleep(20);
  mac.set({ sendFault: undefined });
  void mac.server.stop();
  mac.server.start();
  await mac.untilUnknown(sending);
  expect([sends(), mac.texts()]).toEqual([2, ["🤖 one"]]);
});
