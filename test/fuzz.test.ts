import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { parseCommand } from "../src/conversation/command-syntax";
import { plainText } from "../src/conversation/markdown";
import { keyedArchive, plist } from "../src/demo/archives";
import { maskOneTimeCodes } from "../src/messages/one-time-codes";
import { decodePayload, decodeRevisions } from "../src/messages/payloads";
import { TOOLS } from "../src/tools/registry";
import { version } from "../src/version";
import { eventually, MAYA, OPEN_RULES, TestMac } from "./support";

const RUNS = { seed: Number(process.env.SEED ?? 9), numRuns: Number(process.env.RUNS ?? 300) };
const AWKWARD = [
  "!imsgc",
  "@",
  "api",
  "do",
  " ",
  "\n",
  ".",
  "`",
  "**",
  "[",
  "](",
  "|",
  "-",
  "“",
  "code",
  "verif",
  "your ",
  "1234",
  "\u200b",
  "\ud83d",
];
const awkwardText = fc
  .array(fc.oneof(fc.constantFrom(...AWKWARD), fc.string({ unit: "binary", maxLength: 3 })), { maxLength: 30 })
  .map((parts) => parts.join(""));

test("any text is a command or not, and can be made plain and masked", async () => {
  const property = fc.property(awkwardText, fc.boolean(), (text, inGroup) => {
    expect(parseCommand(text, ["!imsgc"], ["api"], inGroup).words.length).toBeLessThan(2);
    expect([typeof plainText(text), typeof maskOneTimeCodes(text, [], inGroup)]).toEqual(["string", "string"]);
  });
  await fc.assert(property, { ...RUNS, numRuns: 10 * RUNS.numRuns });
});

test("a stranger's longest and most repetitive messages are read like any other", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const agent = await mac.startAgent("api");
  for (const piece of AWKWARD)
    mac.messages.write(mac.messages.direct(MAYA), `1${piece.repeat(100_000 / piece.length)}x`, { from: MAYA });
  let received = 0;
  while (received < AWKWARD.length)
    received += (await agent.call("imessage_receive", { chatGuid: "*", waitMs: 5000 })).messages.length;
  for (const piece of AWKWARD.slice(0, -1)) {
    const { error } = await agent.call("imessage_send", { message: `1${piece.repeat(99_000 / piece.length)}x` });
    expect(error.rule).toBe("content.max_length");
  }
});

test("a damaged property list gives less, and never throws", async () => {
  const samples = [
    keyedArchive({ richLinkMetadata: { URL: new URL("https://example.com"), title: "t" } }),
    plist({ ep: [0], rp: [1], ec: { 0: [{ d: 1.5 }] } }),
  ];
  const property = fc.property(
    fc.constantFrom(...samples),
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 }),
    (sample, edits) => {
      const bytes = Buffer.from(sample);
      for (const [at, byte] of edits) bytes[at % bytes.length] = byte;
      expect([typeof decodePayload(bytes), typeof decodeRevisions(bytes).edited]).toEqual(["object", "boolean"]);
    },
  );
  await fc.assert(property, { ...RUNS, numRuns: 10 * RUNS.numRuns });
});

test("any arguments or cursor give a result or an error with a fix, never an internal one", async () => {
  await using mac = new TestMac(OPEN_RULES);
  mac.text("hello");
  const agent = await mac.startAgent("api");
  const cursor = fc
    .tuple(fc.constantFrom("older", "newer", "search", "chats"), fc.bigInt({ min: 0n, max: 2n ** 64n }), awkwardText)
    .map((parts) => Buffer.from(parts.join(" ")).toString("base64url"));
  const value = fc.oneof(
    awkwardText,
    cursor,
    fc.constantFrom("me", "*", "0001-01-01", "+275760-09-13", 1, 1e300, -1, 0.5),
    fc.jsonValue({ maxDepth: 1 }),
  );
  const call = fc.constantFrom(...TOOLS).chain(({ name, input }) => {
    const keys = Object.keys(input.shape ?? {}).filter((key) => key !== "waitMs");
    const args = fc.dictionary(fc.constantFrom("query", ...keys), value, { maxKeys: 2 });
    return args.map((chosen) => [name, input.shape?.waitMs ? { ...chosen, waitMs: 0 } : chosen]);
  });
  const property = fc.asyncProperty(call, async ([name, args]) => {
    const { error } = await agent.call(name, args);
    if (error)
      expect(error).toMatchObject({
        code: expect.not.stringMatching(/internal|state_|database_/),
        fix: expect.any(String),
      });
  });
  await fc.assert(property, { ...RUNS, numRuns: 3 * RUNS.numRuns });
});

test("any line on the socket gets an answer, and the daemon keeps serving", async () => {
  await using mac = new TestMac();
  const { pid } = await mac.json(["status"]);
  const shaped = fc.record({
    id: fc.jsonValue(),
    method: fc.constantFrom("hello", "list", "tool", "control"),
    version: fc.constant(version),
    hello: fc.jsonValue(),
    name: fc.jsonValue(),
    args: fc.jsonValue(),
  });
  const lines = await fc.sample(fc.oneof(fc.jsonValue(), shaped), RUNS);
  let answers = 0;
  const count = (_, bytes) => {
    answers += bytes.filter((byte) => byte === 10).length;
  };
  const socket = await Bun.connect({ unix: mac.paths.socket, socket: { data: count } });
  for (const [n, line] of lines.entries()) {
    socket.write(`${JSON.stringify(line)}\n`);
    if (n % 20 === 19) await eventually(() => answers === n + 1);
  }
  socket.end();
  expect((await mac.json(["status"])).pid).toBe(pid);
});
