import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { readBody, readMessageId } from "../src/daemon/mail-letters";
import { readEmlx } from "../src/mail/emlx";
import { folderLocator, messageLocator, parseFolderLocator, parseMessageLocator } from "../src/mail/locator";
import { MailMac, OPEN_MAIL } from "./mail-support";

const RUNS = { seed: Number(process.env.SEED ?? 9), numRuns: Number(process.env.RUNS ?? 200) };
const PLIST = '<?xml version="1.0"?>\n<plist version="1.0"><dict/></plist>\n';
const MOST_BYTES = 4096;

const mixOf = (...pieces) =>
  fc
    .array(
      fc.oneof({ weight: 4, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: "binary", maxLength: 4 })),
      {
        maxLength: 40,
        size: "max",
      },
    )
    .map((parts) => parts.join(""));
const message = mixOf(
  ...[
    "\n",
    "\r\n",
    "\n\n",
    "--b\n",
    "--b--\n",
    "=\n",
    "=C3",
    "<?xml",
    "<plist",
    "<style>",
    "{",
    "<p style=",
    "&#",
    "4829",
  ],
  ...["multipart/mixed; boundary=b", "text/html", "text/plain; charset=x", "message/rfc822"].map(
    (type) => `Content-Type: ${type}\n`,
  ),
  ...["base64", "quoted-printable"].map((encoding) => `Content-Transfer-Encoding: ${encoding}\n`),
  ...["X-Apple-Content-Length: 9\n", "Message-Id: <a>\n", "Subject: =?utf-8?B?", "your code is "],
);
const count = fc.oneof(fc.nat(2000), fc.nat({ max: 999_999_999_999 }));

test("a file that ends in a plist gives its whole message, whatever its count", async () => {
  await using mac = new MailMac();
  const stem = join(mac.paths.home, "1");
  const property = fc.property(message, count, fc.nat(10), (text, claimed, width) => {
    fc.pre(claimed !== Buffer.byteLength(text + PLIST));
    writeFileSync(`${stem}.emlx`, `${String(claimed).padEnd(width)}\n${text}${PLIST}`);
    expect(readEmlx([stem], 1 << 20)).toEqual({ message: Buffer.from(text), cut: false });
  });
  fc.assert(property, RUNS);
});

test("any file gives clean text or no copy, and no more is read than was allowed", async () => {
  await using mac = new MailMac();
  const stem = join(mac.paths.home, "1");
  const firstLine = fc.oneof({ weight: 4, arbitrary: count.map((n) => `${n}\n`) }, mixOf("-1", "1e9", " ", "\n", "9"));
  let readable = 0;
  const property = fc.asyncProperty(
    firstLine,
    message,
    fc.nat(PLIST.length),
    fc.nat(MOST_BYTES),
    async (line, text, kept, most) => {
      writeFileSync(`${stem}.emlx`, line + text + PLIST.slice(0, kept));
      try {
        expect(readEmlx([stem], most).message.length).toBeLessThanOrEqual(most);
      } catch (error) {
        expect(error.message).toBe("not an emlx file");
      }
      expect(typeof (await readMessageId([stem]))).toBeOneOf(["string", "undefined"]);
      const body = await readBody([stem]);
      if (!body) return;
      readable++;
      expect(body.text).not.toMatch(/[^\P{Cc}\n\t]|\p{Cs}/u);
    },
  );
  await fc.assert(property, { ...RUNS, timeout: 5000 });
  expect(readable).toBeGreaterThan(RUNS.numRuns / 2);
});

test("a locator reads back as what it was written from", () => {
  const part = fc.string({ unit: "binary", minLength: 1, maxLength: 20 }).filter((text) => !text.includes("\0"));
  const address = fc.record({ account: part, path: fc.array(part, { minLength: 1, maxLength: 5 }) });
  const property = fc.property(address, fc.nat(), (folder, id) => {
    expect(parseFolderLocator(folderLocator(folder))).toEqual({ ...folder });
    expect(parseMessageLocator(messageLocator(folder, id))).toEqual({ ...folder, id: String(id) });
    expect(parseMessageLocator(folderLocator(folder))).toBeUndefined();
  });
  fc.assert(property, RUNS);
});

test.each([{}, { diskAccess: "denied" }])(
  "any locator or cursor gives allowed mail or an error with a fix, with %j",
  async (simulation) => {
    await using mac = new MailMac(OPEN_MAIL.replace('"*"', '"iCloud/INBOX*"'), simulation);
    mac.deliver("iCloud/INBOX", { subject: "open", text: "open" });
    mac.deliver("iCloud/Other", { subject: "secret", text: "secret" });
    const agent = await mac.startAgent("api");
    const encoded = (text) => Buffer.from(text).toString("base64url");
    const mostly = (...usual) =>
      fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...usual) }, fc.jsonValue({ maxDepth: 1 }));
    const account = mostly(mac.mail.account("iCloud"), "iCloud", "local", "__proto__");
    const path = mostly(["INBOX"], ["INBOX"], ["Other"], ["INBOX", "..", "Other"], ["INBOX/../Other"], ["\ud83d"], []);
    const id = mostly("1", "2", "02", "2.0", "-1", "4294967298", "9".repeat(30), "1 OR 1");
    const damage = fc.oneof({ weight: 6, arbitrary: fc.constant("") }, fc.string({ maxLength: 2 }));
    const locator = (kind, ...parts) =>
      fc
        .tuple(fc.tuple(...parts), damage)
        .map(([all, end]) => `icloud-mail-v1.${kind}.${encoded(JSON.stringify(all))}${end}`);
    const number = fc.oneof(fc.nat(3), fc.bigInt({ min: -1n, max: 2n ** 64n }), fc.constant(Date.now()), fc.string());
    const cursor = (kind) =>
      fc.tuple(number, number, damage).map(([at, last, end]) => encoded(`${kind} ${at} ${last}`) + end);
    const locators = fc.record({
      locators: fc.array(locator("message", account, path, id), { minLength: 1, maxLength: 2 }),
    });
    const search = { folder: locator("folder", account, path), cursor: cursor("mail"), query: fc.constant("e") };
    const call = fc.oneof(
      fc.tuple(fc.constantFrom("get_message_metadata", "get_message_bodies"), locators),
      fc.tuple(fc.constant("search_mail"), fc.record(search, { requiredKeys: [] })),
      fc.tuple(fc.constant("list_folders"), fc.record({ cursor: cursor("folders") })),
    );
    let answered = 0;
    const property = fc.asyncProperty(call, async ([name, args]) => {
      const result = await agent.call(name, args);
      expect(JSON.stringify(result)).not.toMatch(/secret|iCloud\/Other/);
      if (!result.error) answered++;
      else
        expect(result.error).toMatchObject({
          code: expect.stringMatching(/^(INVALID_INPUT|ACCESS_DENIED)$/),
          fix: expect.any(String),
        });
    });
    await fc.assert(property, { ...RUNS, timeout: 5000 });
    expect(answered).toBeGreaterThan(0);
  },
);
