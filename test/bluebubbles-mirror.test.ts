import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { keyedArchive } from "../src/demo/archives";
import { realSystem } from "../src/macos/system";
import { LocalChatDb } from "../src/messages/chat-db";
import { Contacts } from "../src/messages/contacts";
import { Store } from "../src/messages/store";
import { ALL_TIME } from "../src/messages/transcript";
import { RoutedMac } from "./routes-support";
import { DAY, MAYA, TOM } from "./support";

/** All that the policy, the inbox and an agent can tell about the chats. */
function contents(mac, db) {
  const store = new Store(db, new Contacts(mac.paths, realSystem), realSystem);
  const chats = store.refresh().chats.toSorted((a, b) => a.id - b.id);
  const rows = store.rows(chats, "newer", ALL_TIME, 1000).map(({ attachments, partCount, delivery, ...row }) => ({
    ...row,
    files: attachments.map(({ name }) => name),
    delivery: row.fromMe && delivery,
  }));
  const members = chats.map((chat) => [chat.title, chat.members.toSorted(), store.usesSms(chat)]);
  return { rows, members, unread: store.unread() };
}

function mirrored({ mirror }) {
  const reading = { all: mirror.all.bind(mirror), values: mirror.values.bind(mirror) };
  return {
    ...reading,
    revision: 1,
    refresh: () => 1,
    has: (column) => mirror.columns.has(column),
    schema: () => mirror,
  };
}

const PREVIEW = keyedArchive({ richLinkMetadata: { URL: new URL("https://example.com"), title: "Example" } });
const OPTIONS = { item: { title: "Lunch?", orderedPollOptions: [{ optionIdentifier: "a", text: "Soup" }] } };
const POLL = keyedArchive({ URL: new URL(`data:,${btoa(JSON.stringify(OPTIONS))}`) });

const CHANGES = {
  incoming: (app, chat) => app.write(chat, "hello", { from: MAYA, columns: { is_read: 0 } }),
  outgoing: (app, chat) => app.write(chat, "on my way", { columns: { is_sent: 0 } }),
  sms: (app, chat) => app.write(chat, "by carrier", { from: MAYA, columns: { service: "SMS" } }),
  photo: (app, chat) => app.write(chat, "", { from: TOM, files: [{ name: "a.png" }] }),
  backdated: (app, chat) => app.write(chat, "from iCloud", { from: TOM, at: Date.now() - 90 * DAY }),
  rename: (app, chat) => void app.rename(chat, crypto.randomUUID(), TOM),
  tapback: (app, chat, guid) => void app.write(chat, "Liked", { from: TOM, columns: app.tapback(guid, "like")[1] }),
  settle: (app, _chat, guid) => app.update(guid, { is_read: 1, is_sent: 1 }),
  fail: (app, _chat, guid) => app.update(guid, { error: 22 }),
  edit: (app, _chat, guid) => app.edit(guid, crypto.randomUUID()),
  unsend: (app, _chat, guid) => app.unsend(guid),
  link: (app, chat) => app.write(chat, "https://example.com", { from: TOM, columns: { payload_data: PREVIEW } }),
  poll: (app, chat) => app.write(chat, "", { from: TOM, columns: { payload_data: POLL, balloon_bundle_id: "Polls" } }),
  delete: (app, _chat, guid) => app.delete(guid),
};

test("after any changes, the mirror reads as chat.db does", async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom(...Object.keys(CHANGES)), fc.nat(), fc.boolean()), {
    minLength: 20,
    maxLength: 40,
  });
  const property = fc.asyncProperty(steps, async (changes) => {
    await using mac = RoutedMac.remote();
    const { messages: app } = mac;
    const chats = [app.direct(MAYA), app.group("Room", [MAYA, TOM])];
    const guids = [app.write(chats[0], "first", { from: MAYA })];
    const replica = await mac.replica();
    for (const [name, n, poll] of changes) {
      guids.push(...[CHANGES[name](app, chats[name === "rename" ? 1 : n % 2], guids[n % guids.length]) ?? []].flat());
      if (poll) await replica.follow();
    }
    await replica.follow();
    await replica.audit();
    const local = new LocalChatDb(mac.paths, realSystem);
    expect(contents(mac, mirrored(replica))).toEqual(contents(mac, local));
    local.close();
  });
  await fc.assert(property, { seed: 6, numRuns: 12 });
});

test("a poll that finds nothing is one request, even past a row that can never match", async () => {
  await using mac = RoutedMac.remote();
  const chat = mac.messages.direct(MAYA);
  mac.messages.write(chat, "never joined", { from: MAYA, joined: false });
  mac.messages.write(chat, "never sent", { columns: { is_sent: 0 } });
  mac.messages.write(chat, "odd", { columns: { message_summary_info: Buffer.from("Rep") } });
  const replica = await mac.replica();
  await replica.follow();
  const before = mac.server.requests.length;
  await replica.follow();
  expect(mac.server.requests.length - before).toBe(1);
});

test("the double has the real server's traps, so the tests against it can fail", async () => {
  await using mac = RoutedMac.remote("", { privateApi: true, givesUpMs: 0 });
  const { url, password } = mac.server;
  const post = async (path, body) => {
    const request = { method: "POST", body: JSON.stringify(body), proxy: false };
    return (await fetch(`${url}/api/v1/${path}?password=${encodeURIComponent(password)}`, request)).json();
  };
  const text = { chatGuid: mac.messages.direct(MAYA), message: "twice", tempGuid: "same" };
  const [first, second] = [await post("message/text", text), await post("message/text", text)];
  expect(mac.texts(text.chatGuid)).toEqual(["twice", "twice"]);
  expect(second.data.guid).toBe(first.data.guid);
  const edit = await post(`message/${first.data.guid}/edit`, { editedMessage: "once" });
  expect(edit).toMatchObject({ status: 200, data: { text: "twice" } });
  expect((await post("chat/new", { addresses: ["a-b@example.com"], message: "astray" })).status).toBe(500);
  expect(mac.texts("any;-;ab@example.com")).toEqual(["astray"]);
  mac.messages.write(text.chatGuid, "written last", { at: Date.now() - DAY });
  expect((await post("message/query", { sort: "ASC", limit: 1 })).data[0].text).toBe("written last");
});
