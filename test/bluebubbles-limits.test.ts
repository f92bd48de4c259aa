/** Each limit in docs/routes.md, at its edge and just past it. */
import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { keyedArchive } from "../src/demo/archives";
import { FULL_RULES, RoutedMac } from "./routes-support";
import { DAY, eventually, MAYA, MINUTE, OPEN_RULES } from "./support";

/** Writes a row under a ROWID, so that a test can stand far down a long history without writing one. */
function writeAt(mac, ROWID, text, options = {}) {
  const columns = { ROWID, ...options.columns };
  return mac.messages.write(mac.messages.direct(MAYA), text, { from: MAYA, ...options, columns });
}

const held = ({ mirror }) => mirror.list("SELECT text FROM message JOIN chat_message_join ON message_id = ROWID");

test.concurrent("a poll sees edits in the newest 200 rows, and a read of history in the newest 3,000", async () => {
  await using mac = RoutedMac.remote();
  const guids = [17_000, 17_001, 19_800, 19_801].map((rowId) => writeAt(mac, rowId, "old"));
  writeAt(mac, 20_000, "top");
  const replica = await mac.replica();
  await replica.fill(() => true);
  for (const guid of guids) mac.messages.edit(guid, "new");
  await replica.follow();
  expect(held(replica)).toEqual(["old", "old", "old", "new", "top"]);
  await replica.audit();
  expect(held(replica)).toEqual(["old", "new", "new", "new", "top"]);
  mac.messages.delete(guids[0]);
  await replica.audit();
  expect(held(replica)).toEqual(["new", "new", "new", "top"]);
});

test.concurrent("the first load reaches back eight days, and a row is waited for ten minutes", async () => {
  await using mac = RoutedMac.remote();
  let now = Date.now();
  writeAt(mac, 2, "too old", { at: now - 8 * DAY - 1 });
  writeAt(mac, 3, "just recent", { at: now - 8 * DAY });
  writeAt(mac, 1000, "top");
  const replica = await mac.replica(() => now);
  const late = [1001, 1002].map((rowId) => writeAt(mac, rowId, `late ${rowId}`, { joined: false }));
  writeAt(mac, 2000, "burst");
  await replica.follow();
  for (const [index, wait] of [10 * MINUTE, 1].entries()) {
    now += wait;
    mac.messages.join(late[index], mac.messages.direct(MAYA));
    await replica.follow();
  }
  expect(held(replica)).toEqual(["just recent", "top", "late 1001", "burst"]);
});

test.concurrent("the newest 500 unread messages are watched for being read", async () => {
  await using mac = RoutedMac.remote();
  const write = (_, n) => writeAt(mac, 1 + n, "unread", { columns: { is_read: 0 } });
  const guids = mac.messages.db.transaction(() => Array.from({ length: 501 }, write))();
  const replica = await mac.replica();
  for (const guid of guids.slice(0, 2)) mac.messages.update(guid, { is_read: 1 });
  await replica.audit();
  expect(replica.mirror.list("SELECT is_read FROM message WHERE ROWID <= 2")).toEqual([0, 1]);
});

test.concurrent("history that does not fit in the copy is said to be missing, and new messages still come", async () => {
  await using mac = RoutedMac.remote();
  const write = (_, n) => writeAt(mac, 1 + n, "x".repeat(200), { at: Date.now() - 30 * DAY + n });
  mac.messages.db.transaction(() => Array.from({ length: 1200 }, write))();
  const filled = async (maxBytes) => {
    const replica = await mac.replica(Date.now, maxBytes);
    await replica.fill(() => true);
    return replica;
  };
  const { bytes } = (await filled()).mirror;
  expect((await filled(bytes)).shortfall).toBeUndefined();
  const firstPage = await mac.replica();
  await firstPage.fill(() => firstPage.backfills === 0);
  const edge = firstPage.mirror.bytes;
  expect((await filled(edge + 1)).shortfall).toBeUndefined();
  const full = await filled(edge);
  expect(full.shortfall).toStartWith("Only the newest 58% of history fits");

  writeAt(mac, 1201, "new");
  await full.follow();
  expect([held(full).at(-1), full.isSpent]).toEqual(["new", false]);
  writeAt(mac, 1202, "x".repeat(edge / 7));
  await full.follow();
  expect(full.isSpent).toBe(true);
  mac.messages.db.run("UPDATE message SET is_read = 0");
  await expect(mac.replica(Date.now, edge)).rejects.toThrow("do not fit in memory");
});

test.concurrent("a link's preview is read up to 16 KB, also when it comes late, and a file up to 64 MB", async () => {
  await using mac = RoutedMac.remote();
  const url = "https://example.com/";
  const archive = (size) => keyedArchive({ metadata: { URL: url, title: "Example" }, image: "x".repeat(size) });
  const sized = (bytes) => archive(1000 + bytes - archive(1000).length);
  const links = [1, 2].map((rowId) => writeAt(mac, rowId, url));
  const files = [0, 1].map((more) => {
    const data = Buffer.alloc((64 << 20) + more, "a");
    return writeAt(mac, 3 + more, "", { files: [{ name: "log.txt", data }] });
  });
  const agent = await mac.startAgent("api");
  await agent.call("imessage_ping");
  for (const [more, guid] of links.entries()) mac.messages.update(guid, { payload_data: sized(16_384 + more) });
  mac.later();
  const { messages } = await agent.call("imessage_history", { chat: MAYA });
  expect(messages.slice(0, 2).map(({ text, link }) => [text, link?.title])).toEqual([
    [url, "Example"],
    [url, undefined],
  ]);
  const read = (index) => agent.call("imessage_attachment", { guid: `at_0_${files[index]}` });
  expect((await read(0)).truncated).toBe(true);
  expect((await read(1)).error.code).toBe("bluebubbles_too_large");
});

test.concurrent("a send is confirmed by a row that the server's clock dates up to 2 s early", async () => {
  await using mac = RoutedMac.remote(OPEN_RULES, { givesUpMs: 0 }, { sendFault: "no row" });
  const maya = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const sending = agent.call("imessage_send", { recipient: MAYA, message: "Hello" });
  await eventually(() => mac.server.requests.some((path) => path.endsWith("message/text")));
  using state = new Database(mac.paths.state, { readonly: true });
  const { at } = state.query("SELECT at FROM attempts").get();
  const [, inTime] = [2001, 2000].map((early) => mac.messages.write(maya, "🤖 Hello", { at: at - early }));
  expect(await sending).toMatchObject({ status: "sent", guid: inTime });
});

test.concurrent("a new conversation cannot start with a file", async () => {
  await using mac = RoutedMac.remote(`${FULL_RULES}\ncontent.file_roots = ["~/code"]`);
  await Bun.write(`${mac.folder("api")}/chart.txt`, "up");
  const agent = await mac.startAgent("api");
  const { error } = await agent.call("imessage_send", { recipient: MAYA, files: ["chart.txt"] });
  expect([error.message, mac.sent()]).toEqual(["BlueBubbles cannot start a conversation with a file", []]);
});
