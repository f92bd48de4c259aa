import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { resolveSettings } from "../src/policy/settings";
import { FULL_RULES, RoutedMac } from "./routes-support";
import { config, DAY, eventually, MAYA, MINUTE, OPEN_RULES, STRANGER, TOM, textsOf } from "./support";

/** Rows whose dates run against their ROWIDs, so that a page cut by date would skip some. Returns their GUIDs. */
function writeHistory(mac, chat, count, newest) {
  const write = (_, n) => mac.messages.write(chat, `note ${n}.`, { from: MAYA, at: newest - ((n * 7919) % count) });
  return mac.messages.db.transaction(() => Array.from({ length: count }, write))();
}

test.concurrent("a delivered send that the server calls a failure is sent once, and has its own GUID", async () => {
  await using mac = RoutedMac.remote(OPEN_RULES, { missesRow: true, givesUpMs: 0 });
  mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const send = (message) => agent.call("imessage_send", { recipient: MAYA, message });
  expect(await send("after a 500")).toMatchObject({ status: "sent", guid: mac.bubble("after a 500") });
  mac.server.options.givesUpMs = 2 * MINUTE;
  expect(await send("with no answer")).toMatchObject({ status: "sent", guid: mac.bubble("with no answer") });
  // The server takes these two for the same message.
  mac.server.options.missesRow = false;
  await send("👍");
  expect((await send("Привет")).guid).toBe(mac.bubble("Привет"));
  expect(mac.sent()).toHaveLength(4);
});

test.concurrent("a failed script is unknown, is not tried by another route, and its words are not passed on", async () => {
  await using mac = new RoutedMac().serve(`${OPEN_RULES}\nbackend.send = ["bluebubbles", "applescript"]`, {
    scriptFails: true,
  });
  const agent = await mac.startAgent("api");
  const receipt = await mac.untilUnknown(agent.call("imessage_send", { message: "the printer is not connected" }));
  expect(JSON.stringify(receipt)).not.toContain("printer");
  expect(mac.server.requests.filter((path) => path.endsWith("message/text"))).toHaveLength(1);
  expect(mac.sent()).toEqual([]);
});

test.concurrent("an address that the server would rewrite is refused, unless its Private API leaves it alone", async () => {
  await using mac = RoutedMac.remote(FULL_RULES);
  const [meant] = ["first-last@example.com", "firstlast@example.com", "72345"].map((one) => mac.messages.direct(one));
  const agent = await mac.startAgent("api");
  const send = (recipient) => agent.call("imessage_send", { recipient, message: "Hello" });
  for (const recipient of ["first-last@example.com", "72345", "new+tag@example.com"])
    expect((await send(recipient)).error.code).toBe("address_unsafe");
  mac.server.options.privateApi = true;
  mac.later(2 * MINUTE);
  expect((await send("new+tag@example.com")).error.code).toBe("address_unsafe");
  expect((await send("first-last@example.com")).status).toBe("sent");
  mac.server.options.privateApi = "helper gone";
  expect((await send("first-last@example.com")).error.code).toBe("address_unsafe");
  expect(mac.sent()).toMatchObject([{ chat: meant }]);
});

test.concurrent("with no events, a late join, a burst and a rebuilt database lose and double nothing", async () => {
  await using mac = RoutedMac.remote(OPEN_RULES, { events: "lost" });
  const maya = mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const receive = async (waitMs) =>
    textsOf(await agent.call("imessage_receive", { chatGuid: MAYA, limit: 500, waitMs }));
  await receive(0);
  const late = mac.messages.write(maya, "joined late", { from: MAYA, joined: false });
  mac.messages.write(maya, "joined at once", { from: MAYA });
  expect(await receive(10_000)).toEqual(["joined at once"]);
  mac.messages.join(late, maya);
  expect(await receive(10_000)).toEqual(["joined late"]);

  mac.later();
  writeHistory(mac, maya, 1100, mac.messages.now());
  const burst = [];
  while (burst.length < 1100) burst.push(...(await receive(10_000)));
  expect(new Set(burst).size).toBe(1100);

  mac.messages.rebuild();
  mac.messages.write(maya, "after the rebuild", { from: MAYA });
  mac.later();
  expect(await receive(10_000)).toEqual(["after the rebuild"]);
  expect(await receive(0)).toEqual([]);
});

test.concurrent("older history comes on demand, is never taken for new, and says while it is incomplete", async () => {
  const gate = Promise.withResolvers();
  let pages = 0;
  const beforeQuery = (statement) => statement.includes(":below AND (1)") && ++pages === 2 && gate.promise;
  await using mac = RoutedMac.remote(`${OPEN_RULES}\nchats.deny = ["Secret*"]`, { beforeQuery });
  const [maya, renamed] = [mac.messages.direct(MAYA), mac.messages.group("Lunch", [MAYA, TOM])];
  const longAgo = Date.now() - 30 * DAY;
  mac.messages.write(renamed, "", { from: TOM, at: longAgo, columns: { item_type: 2, group_title: "Secret plan" } });
  mac.messages.write(renamed, "hello", { from: TOM, at: longAgo + 1 });
  const guids = writeHistory(mac, maya, 1500, longAgo);
  const agent = await mac.startAgent("api");
  const search = async (query) => agent.call("imessage_search", { query: `"${query}"` });

  expect((await agent.call("imessage_chats")).chats.map(({ guid }) => guid)).toEqual([maya, mac.me]);
  expect((await agent.call("imessage_send", { replyTo: guids[3], message: "Yes" })).chatGuid).toBe(maya);
  expect(pages).toBe(0);
  const searching = search("note 7.");
  await eventually(() => pages === 2);
  const partial = await mac.hurry(searching);
  expect(partial).toEqual({ messages: [], complete: false, progress: expect.stringMatching(/^4\d% of history/) });
  gate.resolve();
  expect(await search("note 7.")).toEqual({ messages: [expect.objectContaining({ guid: guids[7] })] });
  expect(textsOf(await agent.call("imessage_receive", { chatGuid: "*" }))).toEqual([]);

  mac.messages.delete(guids[7]);
  mac.messages.edit(guids[8], "a walrus");
  mac.later(MINUTE);
  expect(textsOf(await search("note 7."))).toEqual([]);
  expect(textsOf(await search("walrus"))).toEqual(["a walrus"]);
});

test.concurrent("a wait outlasts an outage, calls name it, and a notice goes afterwards", async () => {
  await using mac = RoutedMac.remote();
  const agent = await mac.startAgent("api");
  await agent.call("imessage_receive");
  const waiting = agent.call("imessage_receive", { waitMs: 280_000 });
  expect((await agent.call("imessage_ping")).ok).toBe(true);
  await eventually(() => mac.server.listeners.size === 1);
  await mac.server.stop();
  mac.text("sent in the dark");
  mac.later();
  await eventually(async () => (await agent.call("imessage_ping")).problem?.code === "bluebubbles_unreachable");
  expect((await agent.call("imessage_send", { message: "Hello" })).error.code).toBe("bluebubbles_unreachable");
  expect((await agent.call("imessage_notify", { outcome: "done", task: "tests" })).status).toBe("held");
  mac.server.start();
  mac.later(2 * MINUTE);
  expect(textsOf(await waiting)).toEqual(["sent in the dark"]);
  await mac.phoneGets("tests");
  await eventually(() => mac.server.listeners.size === 1);
  expect(mac.sent()).toHaveLength(1);
});

test.concurrent("the password may be saved in any usual way, and shows up nowhere, nor does any text", async () => {
  await using mac = RoutedMac.remote();
  const { password } = mac.server;
  const file = mac.paths.password;
  mac.text("a private zebra");
  const outputs = [];
  const history = async () => {
    const { stdout, stderr } = await mac.run(["history"]);
    outputs.push(stdout, stderr);
    return stdout + stderr;
  };
  writeFileSync(file, `${password}x`);
  expect(await history()).toContain("refused the password");
  rmSync(file);
  expect(await history()).toContain("bluebubbles.password is missing");
  writeFileSync(file, `\ufeff${password} \r\n`, { mode: 0o600 });
  expect(await history()).toContain("a private zebra");
  const kept = readdirSync(mac.paths.folder)
    .map((name) => join(mac.paths.folder, name))
    .filter((path) => path !== file && statSync(path).isFile())
    .map((path) => readFileSync(path, "latin1"));
  expect([...outputs, ...kept].join()).not.toContain(password.slice(-36));
  expect(kept.join()).not.toContain("zebra");
});

test.concurrent("a daemon in the foreground does not print the password, whatever its shell asks of libraries", async () => {
  await using mac = RoutedMac.remote();
  const daemon = mac.spawn(["demo", "--daemon"], { env: { BUN_CONFIG_VERBOSE_FETCH: "curl", DEBUG: "*" } });
  await eventually(() => existsSync(mac.paths.socket));
  expect((await mac.json(["status"])).pid).toBe(daemon.pid);
  await eventually(() => mac.server.listeners.size === 1);
  daemon.kill();
  expect((await daemon.stdout.text()) + (await daemon.stderr.text())).not.toContain(mac.server.password.slice(-36));
});

test.concurrent("a server that lacks the chat, or is no BlueBubbles, is named and is sent nothing", async () => {
  await using other = RoutedMac.remote();
  await using mac = new RoutedMac();
  const aimAt = (url) =>
    mac.configure(config(`${OPEN_RULES}\nbackend.send = ["bluebubbles"]\nbluebubbles.url = "${url}"`));
  mac.messages.direct(STRANGER);
  aimAt(other.server.url);
  writeFileSync(mac.paths.password, other.server.password, { mode: 0o600 });
  const send = async () => (await mac.json(["send", "--to", STRANGER, "Hello"])).error;
  expect((await send()).message).toContain("does not know that chat");
  const redirect = (request) => Response.redirect(other.server.url + new URL(request.url).pathname);
  await using impostor = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: redirect });
  aimAt(impostor.url.origin);
  expect((await send()).code).toBe("bluebubbles_unrecognised");
  expect([...mac.sent(), ...other.sent()]).toEqual([]);
});

test.concurrent("a file that the server would mistake for its sibling is not returned", async () => {
  await using mac = RoutedMac.remote();
  const files = [
    { name: "a.txt", data: "first" },
    { name: "b.txt", data: "second" },
    { name: "c.zip", data: "third" },
  ];
  const guid = mac.messages.write(mac.messages.direct(MAYA), "", { from: MAYA, files });
  const agent = await mac.startAgent("api");
  const get = (part) => agent.call("imessage_attachment", { guid: `at_${part}_${guid}` });
  expect((await get(0)).text).toBe("first");
  expect((await get(1)).error.code).toBe("attachment_unavailable");
  expect((await get(2)).note).toContain("stays on the BlueBubbles server");
});

test("plain HTTP to another machine needs its own setting, and a URL holds no password", () => {
  const resolve = (url, more) => () => resolveSettings({ "bluebubbles.url": url, ...more }, [], (_, read) => read());
  for (const url of ["http://127.0.0.1:1234", "http://localhost:1234/", "http://[::1]", "https://mac.example/api/v1"])
    expect(resolve(url)).not.toThrow();
  for (const url of ["http://mac.example:1234", "http://127.0.0.1.example"]) {
    expect(resolve(url)).toThrow("unencrypted");
    expect(resolve(url, { "bluebubbles.allow_plain_http": true })).not.toThrow();
  }
  for (const url of ["https://mac.example/?password=x", "https://me:x@mac.example"])
    expect(resolve(url)).toThrow("only a scheme");
  expect(resolve(undefined, { "backend.read": "bluebubbles" })).toThrow("no server is set");
});

test.concurrent("the demo plays through BlueBubbles", async () => {
  await using mac = new RoutedMac();
  const { stdout, status } = await mac.run(["demo", "--bluebubbles"]);
  expect(stdout).toContain("simulated BlueBubbles");
  expect(stdout).toContain("Sent to Ship Room");
  expect(status).toBe(0);
});
