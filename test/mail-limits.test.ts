import { afterEach, expect, jest, setSystemTime, spyOn, test } from "bun:test";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bodyOf, readBody } from "../src/daemon/mail-letters";
import { ThreadedReader } from "../src/daemon/mail-reader";
import { wireMail } from "../src/daemon/mail-wiring";
import { simulatedSystem } from "../src/demo/system";
import { answer } from "../src/mail/jxa.js";
import { locatorOf, MARCH, MailMac, OPEN_MAIL, subjectsOf } from "./mail-support";

const read = (message) => bodyOf({ message: Buffer.from(message), cut: false });
const numbered = (count, name) => Array.from({ length: count }, (_, n) => name(n));
const everything = (source, rest) => ({
  ...{ folders: source.folders.all, field: "subject", terms: [], from: 0, to: Number.POSITIVE_INFINITY, limit: 50 },
  ...rest,
});

afterEach(() => {
  jest.useRealTimers();
  jest.restoreAllMocks();
  setSystemTime();
});

test("each argument is taken at its limit and refused past it", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  const words = numbered(33, (n) => `w${n}`);
  const locator = mac.deliver("iCloud/INBOX", { subject: words.join(" "), text: "a".repeat(50_001) });
  for (let n = 0; n < 250; n++) mac.mail.mailbox(`Work/${n}`);
  const agent = await mac.startAgent("api");
  const padded = (extra) => locatorOf("A".repeat(500), ["B".repeat(500), "C".repeat(502 + extra)], "1");
  expect([padded(0).length, padded(1).length]).toEqual([2047, 2049]);
  for (const [tool, most, args] of [
    ["list_folders", 250, (limit) => ({ limit })],
    ["search_mail", 50, (limit) => ({ limit })],
    ["search_mail", 200, (length) => ({ query: "a".repeat(length) })],
    ["get_message_metadata", 50, (count) => ({ locators: Array(count).fill(locator) })],
    ["get_message_metadata", 512, (length) => ({ locators: [locatorOf("A", ["B".repeat(length)], "1")] })],
    ["get_message_metadata", 0, (extra) => ({ locators: [padded(extra)] })],
    ["get_message_bodies", 5, (count) => ({ locators: Array(count).fill(locator) })],
    ["get_message_bodies", 100_000, (maxCharacters) => ({ locators: [locator], maxCharacters })],
  ]) {
    const codes = [await agent.call(tool, args(most)), await agent.call(tool, args(most + 1))];
    expect([tool, most, ...codes.map(({ error }) => error?.code)]).toEqual([tool, most, undefined, "INVALID_INPUT"]);
  }
  expect(await agent.call("list_folders")).toMatchObject({ folders: { length: 250 }, truncated: true });
  const [body] = (await agent.call("get_message_bodies", { locators: [locator] })).messages;
  expect([body.body.length, body.truncated]).toEqual([50_000, true]);

  const finds = async (terms) => (await agent.call("search_mail", { query: terms.join(" ") })).messages.length;
  const backwards = words.toReversed();
  expect([await finds(backwards.slice(1)), await finds(backwards), await finds(words)]).toEqual([1, 0, 1]);
  expect(await finds(backwards.slice(0, 20).map((word) => `"${word}"`))).toBe(1);
});

test.each([{}, { diskAccess: "denied" }])("headers are read up to their limits with %j", async (simulation) => {
  await using mac = new MailMac(OPEN_MAIL, simulation);
  const locator = mac.deliver("iCloud/INBOX", {
    subject: `${"a".repeat(999)}zq`,
    to: numbered(500, (n) => `t${n}@example.com`),
    cc: numbered(501, (n) => `c${n}@example.com`),
    attachments: numbered(501, (n) => `${n}.pdf`),
  });
  const agent = await mac.startAgent("api");
  const [{ subject, to, cc, attachments }] = (await agent.call("get_message_metadata", { locators: [locator] }))
    .messages;
  expect([subject, to, cc, attachments].map(({ length }) => length)).toEqual([1000, 500, 500, 500]);
  expect(subjectsOf(await agent.call("search_mail", { query: "az c499@" }))).toEqual([subject]);
  expect(subjectsOf(await agent.call("search_mail", { query: "zq" }))).toEqual([]);
});

const multipart = (parts, boundary = "b") =>
  `Content-Type: multipart/mixed; boundary=${boundary}\n\n${parts.map((part) => `--${boundary}\n${part}\n`).join("")}--${boundary}--\n`;
const blankHtml = (length) => `Content-Type: text/html\n\n${" ".repeat(length - 1)}a`;

test.each([
  ["characters of text", 100_000, (length) => `\n${"a".repeat(length)}`],
  ["characters of source", 2_000_000, (length) => multipart([blankHtml(1_000_000), blankHtml(length - 1_000_000)])],
  ["levels of HTML", 1000, (depth) => `Content-Type: text/html\n\n${"<b>".repeat(depth)}a`],
])("a body is whole up to its limit of %s, and truncated past it", async (_, most, message) => {
  expect([(await read(message(most))).cut, (await read(message(most + 1))).cut]).toEqual([false, true]);
});

test.each([
  [
    "levels of MIME",
    50,
    (depth) => numbered(depth, (n) => `b${n}x`).reduce((inner, one) => multipart([inner], one), "\na"),
  ],
  ["MIME parts", 10_000, (count) => multipart(Array(count - 1).fill("\na"))],
  ["bytes of headers", 2 << 20, (length) => `X: ${"a".repeat(length - 3)}\n\na`],
])("a message is parsed up to its limit of %s, and not past it", async (_, most, message) => {
  expect((await read(message(most))).text).toStartWith("a");
  await expect(read(message(most + 1))).rejects.toThrow();
});

test("the first 32 MB of a file are read", async () => {
  await using mac = new MailMac();
  const stem = join(mac.paths.home, "1");
  const bodyAt = (size) => {
    const start = multipart(["\nhello", "Content-Type: image/png\n\n"]).replace(/--b--\n$/, "");
    writeFileSync(`${stem}.emlx`, `${String(size - 11).padEnd(10)}\n${start}`);
    truncateSync(`${stem}.emlx`, size);
    return readBody([stem]);
  };
  expect(await bodyAt(32 << 20)).toEqual({ text: "hello", cut: false });
  expect(await bodyAt((32 << 20) + 1)).toEqual({ text: "hello", cut: true });
});

test("wording masks a code from 600 characters away", async () => {
  const apart = async (distance) => (await read(`\n${"OTP ".padEnd(distance - 1, "x")}\n482913`)).text.slice(-6);
  expect([await apart(600), await apart(601)]).toEqual(["idden]", "482913"]);
});

test("the thread gives up on a message after 10 s", async () => {
  await using mac = new MailMac();
  const id = mac.mail.deliver("iCloud/INBOX", { text: "hello" });
  const files = [{ id, at: MARCH, stems: [mac.mail.fileOf("iCloud/INBOX", id).replace(".emlx", "")] }];
  const reader = new ThreadedReader();
  jest.useFakeTimers();
  const after = async (ms) => {
    const loading = reader.shelve(files);
    await Promise.resolve();
    jest.advanceTimersByTime(ms);
    return loading;
  };
  expect(await after(9999)).toMatchObject({ shelves: { length: 1 }, cut: [] });
  expect(await after(10_000)).toEqual({ shelves: [], cut: [id] });
});

test.each([1e6, 20_000])("a search stops after 4 s, and its cursor loses nothing, with %d bytes", async (budget) => {
  await using mac = new MailMac();
  const ids = mac.mail.db.transaction(() =>
    numbered(300, (n) => mac.mail.deliver("A/One", { text: n % 9 ? "other" : "apple", at: MARCH - (n >> 2) * 1000 })),
  )();
  const source = await wireMail(mac.paths, simulatedSystem(mac.paths), budget).open();
  const search = everything(source, { field: "body", terms: ["apple"] });
  const pageAfter = (ms, past) => {
    spyOn(performance, "now").mockReturnValue(ms).mockReturnValueOnce(0);
    return source.search({ ...search, past });
  };
  const pages = [await pageAfter(4000)];
  while (pages.at(-1).next) pages.push(await pageAfter(4000, pages.at(-1).next));
  expect(pages[0]).toMatchObject({ searchedBackTo: expect.any(Number), gaps: [expect.stringContaining("cursor")] });
  const expected = ids.filter((_, n) => n % 9 === 0);
  expect(pages.flatMap(({ messages }) => messages.map(({ id }) => id))).toEqual(expected);
  const whole = await pageAfter(3999);
  expect([whole.messages.length, whole.gaps]).toEqual([expected.length, []]);
});

test("missing files are looked for again: the newest 32 after a commit, and all after 15 minutes", async () => {
  await using mac = new MailMac();
  const clock = spyOn(performance, "now").mockReturnValue(0);
  const ids = numbered(33, () => mac.mail.deliver("A/One", { pruned: true }));
  const mail = wireMail(mac.paths, simulatedSystem(mac.paths));
  const foundAt = async (ms) => {
    clock.mockReturnValue(ms);
    const source = await mail.open();
    return (await source.search(everything(source, { field: "body", terms: ["late"] }))).messages.length;
  };
  expect(await foundAt(0)).toBe(0);
  for (const id of ids) mac.mail.write(mac.mail.fileOf("A/One", id), "\nlate");
  mac.mail.db.run("UPDATE messages SET read = 0");
  expect([await foundAt(0), await foundAt(900_000), await foundAt(900_001)]).toEqual([32, 32, 33]);
});

test("scripts cover 2,000 messages of a folder, 20 levels of folders and 3.1 MB of answer", async () => {
  await using mac = new MailMac(OPEN_MAIL, { diskAccess: "denied" });
  const deliver = () => mac.mail.deliver("A/One", { pruned: true });
  mac.mail.db.transaction(() => numbered(2000, deliver))();
  const levels = numbered(21, String);
  mac.mail.mailbox(`B/${levels.slice(0, 20).join("/")}`);
  mac.mail.mailbox(`C/${levels.join("/")}`);
  const agent = await mac.startAgent("api");
  const { folders } = await agent.call("list_folders");
  expect(folders.map(({ fullName }) => fullName.split("/", 2).join("/"))).toEqual(["A/One", "B/0", "C/1"]);
  const search = () => agent.call("search_mail", { folder: "A/One" });
  expect((await search()).notSearched).toBeUndefined();
  deliver();
  expect((await search()).notSearched).toEqual(["A/One: all but the first 2000 of 2001"]);
  // osascript adds a line feed.
  mac.breakMail({ output: '{"total":0,"messages":[]}'.padEnd(3_099_999) });
  expect((await search()).messages).toEqual([]);
  mac.breakMail({ output: '{"total":0,"messages":[]}'.padEnd(3_100_001) });
  expect((await search()).error.code).toBe("OUTPUT_LIMIT_EXCEEDED");
});

test("scripts are bounded in time and in number", async () => {
  await using mac = new MailMac(OPEN_MAIL, { diskAccess: "denied" });
  for (const folder of ["A/One", "A/Two"]) mac.mail.deliver(folder);
  const real = simulatedSystem(mac.paths);
  const runs = [];
  let [now, scriptMs] = [0, 0];
  const run = (...args) => {
    runs.push(args);
    now += scriptMs;
    return real.run(...args);
  };
  const mail = wireMail(mac.paths, { ...real, run, now: () => now });
  const source = await mail.open();
  expect(JSON.stringify(runs[0])).toContain('"timeoutMs":15000');
  mac.mail.mailbox("A/Zed");
  const foldersAt = async (ms) => {
    now = ms;
    return (await mail.open()).folders.all.length;
  };
  expect([await foldersAt(59_999), await foldersAt(60_000)]).toEqual([2, 3]);

  const search = everything(source, { folders: source.folders.all.slice(0, 2) });
  scriptMs = 30_000;
  expect((await source.search(search)).gaps).toEqual([]);
  scriptMs = 30_001;
  expect((await source.search(search)).gaps).toEqual(["A/Two: Time ran out"]);
  const calls = await Promise.allSettled(numbered(5, () => source.details([{ folder: search.folders[0], id: 1 }])));
  expect(calls.map(({ reason }) => reason?.message)).toEqual([...Array(4), "Mail is busy with other requests"]);

  const request = JSON.parse(
    mac
      .scripts()
      .map(JSON.stringify)
      .find((one) => one.includes('"scan"')),
  );
  const scanned = (rangeMs, subject) => {
    setSystemTime(MARCH);
    const slice = (first, last) => {
      setSystemTime(Date.now() + rangeMs);
      const ids = numbered(last - first + 1, (n) => first + n);
      return { id: () => ids, subject: () => ids.map(() => subject) };
    };
    const mailboxes = Object.assign([{ container: () => null, messages: { length: 2000, slice } }], {
      name: () => ["One"],
    });
    const app = { accounts: { byId: () => ({ mailboxes }) } };
    return JSON.parse(answer(app, JSON.stringify({ ...request, properties: ["subject"] }))).messages;
  };
  expect([scanned(7999, "").length, scanned(8000, "").length]).toEqual([16, 8]);
  expect(JSON.stringify(scanned(0, "a".repeat(1000))).length).toBeWithin(1_030_000, 1_033_334);
});
