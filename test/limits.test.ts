import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { config, DAY, eventually, HOUR, MAYA, OPEN_RULES, OWNER, TestMac } from "./support";

const repeat = (count, make) => Array.from({ length: count }, (_, n) => make(n));

test("each limit on a call lets its edge pass and refuses one more", async () => {
  await using mac = new TestMac(`${OPEN_RULES}\ncontent = { max_length = 99999, file_roots = ["~/code"] }`);
  mac.text("hello");
  const agent = await mac.startAgent("api");
  const file = (n) => {
    writeFileSync(join(mac.folder("api"), `${n}.txt`), "x");
    return `${n}.txt`;
  };
  const limits = [
    ["imessage_send", 10_000, (size) => ({ message: "🙂".repeat(size) })],
    ["imessage_send", 10, (size) => ({ files: repeat(size, file) })],
    ["imessage_search", 32, (size) => ({ query: repeat(size, String).join(" ") })],
    ["imessage_search", 1000, (size) => ({ query: "x".repeat(size) })],
    ["imessage_receive", HOUR, (size) => ({ waitMs: size, since: 0 })],
    ["imessage_ask", DAY, (size) => ({ question: "Sure?", waitMs: 0, deadlineMs: size })],
  ];
  for (const [tool, edge, args] of limits) {
    const [at, past] = [await agent.call(tool, args(edge)), await agent.call(tool, args(edge + 1))];
    expect([tool, edge, at.error, typeof past.error?.fix]).toEqual([tool, edge, undefined, "string"]);
  }
});

test("each limit on a config lets its edge pass and refuses one more", async () => {
  await using mac = new TestMac();
  const limits = [
    [256 << 10, (size) => "#".repeat(size)],
    [500, (size) => `content.deny_patterns = ["[${"a".repeat(size - 2)}]"]`],
    [1000, (size) => `chats.deny = ${JSON.stringify(repeat(size, (n) => `name ${n}`))}`],
    [3, (size) => `${'chat."me".'.repeat(size)}mode = "read"`],
  ];
  for (const [edge, text] of limits) {
    for (const size of [edge, edge + 1]) {
      mac.configure(text(size), "shell");
      expect([size, (await mac.json(["chats"])).error?.code]).toEqual([
        size,
        size > edge ? "config_invalid" : undefined,
      ]);
    }
  }
});

test("only so many drafts and questions can wait", async () => {
  await using mac = new TestMac(null);
  mac.configure(config('chats.allow = ["*"]\nrate.per_chat_per_minute = 600'));
  mac.messages.direct(MAYA);
  const agent = await mac.startAgent("api");
  const refusals = async (count, tool, args) => {
    const codes = [];
    for (let n = 0; n < count; n++) codes.push((await agent.call(tool, args(n))).error?.code);
    return codes.filter(Boolean);
  };
  expect(await refusals(21, "imessage_send", (n) => ({ message: `draft ${n}`, recipient: MAYA }))).toEqual([
    "too_many_waiting",
  ]);
  // The drafts' prompts are 20 of the 50 open questions.
  expect(await refusals(31, "imessage_ask", (n) => ({ question: `Question ${n}?`, waitMs: 0 }))).toEqual([
    "too_many_waiting",
  ]);
});

test("only so many messages can be queued or held, and one client can have only so many calls", async () => {
  const quiet = 'schedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }';
  await using mac = new TestMac(`${OPEN_RULES}\n${quiet}`, { sendFault: "consent dialog" });
  mac.setClock("23:00");
  const agents = [await mac.startAgent("api"), await mac.startAgent("web")];
  const codes = (results) => results.flatMap(({ error }) => error?.code ?? []);
  const notices = [];
  for (let n = 0; n < 501; n++)
    notices.push(await agents[0].call("imessage_notify", { outcome: "done", task: `${n}` }));
  expect([notices[499].status, codes(notices)]).toEqual(["held", ["too_many_waiting"]]);

  const waits = repeat(65, () => agents[0].call("imessage_receive", { waitMs: HOUR }));
  expect((await Promise.race(waits)).error.message).toContain("64 calls");
  await mac.caughtUp();
  mac.skip(HOUR);
  expect(codes(await Promise.all(waits))).toHaveLength(1);

  // The digest of the notices hangs in Messages, so all that follows it waits.
  mac.setClock("09:00");
  await eventually(async () => (await mac.json(["status"])).held === 0);
  const results = [];
  for (let n = 0; n < 101; n++)
    agents[n % 2].call("imessage_send", { message: `${n}` }).then(
      (result) => results.push(result),
      () => {},
    );
  await eventually(() => results.length);
  await mac.caughtUp();
  expect(results).toMatchObject([{ error: { message: expect.stringContaining("100 messages") } }]);

  // The daemon's own replies have their own room.
  mac.text("!imsgc help");
  await mac.caughtUp();
  mac.set({ sendFault: undefined });
  await mac.hurry(mac.phoneGets("give an agent work"));
});

test("a text is whole up to 50 KB, and a page ends before 40 KB with a cursor", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const chat = mac.messages.direct(MAYA);
  for (const size of [19_000, 19_000, 19_000, 50_000, 50_001])
    mac.messages.write(chat, "x".repeat(size), { from: MAYA });
  const agent = await mac.startAgent("api");
  const pages = [];
  for (let cursor = ""; pages.length === 0 || cursor; ) {
    const page = await agent.call("imessage_history", { chat, cursor });
    pages.push(page.messages.map(({ text, truncated }) => `${text.length}${truncated ? " cut" : ""}`));
    cursor = page.cursor;
  }
  expect(pages).toEqual([["50000 cut"], ["50000"], ["19000", "19000"], ["19000"]]);
});

test("a hook's input may be 32 MB, a request 1 MB and a file 100 MB, and no more", async () => {
  await using mac = new TestMac(`${OPEN_RULES}\ncontent.file_roots = ["~/code"]`);
  for (const size of [(32 << 20) + 1, 32 << 20]) {
    const event = JSON.stringify({ hook_event_name: "StopFailure", error: `size ${size}` });
    expect((await mac.run(["hook", "claude"], { stdin: event.padEnd(size) })).status).toBe(0);
  }
  await mac.phoneGets(`size ${32 << 20}`);
  expect([mac.texts().length, await Bun.file(mac.paths.hookLog).text()]).toEqual([1, expect.stringContaining("32 MB")]);

  const agent = await mac.startAgent("api");
  const refusal = async (size) => (await agent.call("imessage_send", { message: "x".repeat(size) })).error.code;
  expect([await refusal((1 << 20) - 200), await refusal(1 << 20)]).toEqual(["invalid_input", "request_too_large"]);

  const file = join(mac.folder("api"), "video.mov");
  const sendFile = (size) => {
    writeFileSync(file, "");
    truncateSync(file, size);
    return agent.call("imessage_send", { files: [file] });
  };
  expect((await sendFile(100 << 20)).status).toBe("sent");
  expect((await sendFile((100 << 20) + 1)).error.message).toContain("100 MB");
});

test("the owner's file may cost 50,000, and no config lifts the built-in rates", async () => {
  await using mac = new TestMac();
  const listing = (count) =>
    config(`content.deny_patterns = []\nchats.deny = ${JSON.stringify(repeat(count, () => "a"))}`);
  const loads = async (count) => {
    mac.configure(listing(count));
    return (await mac.json(["policy", "show"])).problem?.code;
  };
  expect([await loads(50_000), await loads(50_001)]).toEqual([undefined, "config_invalid"]);

  mac.configure(config("rate = { per_chat_per_minute = 9999, global_per_hour = 9999 }"));
  const agent = await mac.startAgent("api");
  using state = new Database(mac.paths.state);
  state.run("PRAGMA busy_timeout = 5000");
  const sendAfter = async (earlier, ago) => {
    state.run("UPDATE outbox SET startedAt = NULL");
    state.run(
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
       INSERT INTO outbox (kind, status, chat, chatGuid, digest, createdAt, startedAt) SELECT 'message', 'sent', ?2, '', '', ?3, ?3 FROM n`,
      [earlier, `-;${OWNER}`, Date.now() - ago],
    );
    const { status, error } = await agent.call("imessage_send", { message: `after ${earlier}` });
    return status ?? error.rule;
  };
  expect([await sendAfter(599, 0), await sendAfter(600, 0)]).toEqual(["sent", "rate.per_chat_per_minute"]);
  expect([await sendAfter(3599, HOUR / 2), await sendAfter(3600, HOUR / 2)]).toEqual(["sent", "rate.global_per_hour"]);
});

test("arguments that are nested too deeply to pass on are bad input", async () => {
  await using mac = new TestMac();
  await using server = mac.spawn(["mcp"], { stdin: "pipe" });
  const greeting = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const nested = `${"[".repeat(400_000)}${"]".repeat(400_000)}`;
  server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 0, method: "initialize", params: greeting })}\n`);
  server.stdin.write(
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"imessage_send","arguments":{"files":${nested}}}}\n`,
  );
  let output = "";
  for await (const bytes of server.stdout) {
    output += Buffer.from(bytes);
    if (output.split("\n").length > 2) break;
  }
  expect(JSON.parse(output.split("\n")[1]).result.structuredContent.error.code).toBe("invalid_input");
});
