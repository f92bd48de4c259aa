import { expect, test } from "bun:test";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { config, DAY, HOUR, MAYA, OPEN_RULES, TestMac } from "./support";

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
  truncateSync(join(mac.folder("api"), file("huge")), (100 << 20) + 1);
  expect((await agent.call("imessage_send", { files: ["huge.txt"] })).error.message).toContain("100 MB");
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
