import { expect, test } from "bun:test";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createContext, runInContext } from "node:vm";
import * as fc from "fast-check";
import { mailChecks } from "../src/daemon/mail-checks";
import { bodyOf, readBody } from "../src/daemon/mail-letters";
import { wireMail } from "../src/daemon/mail-wiring";
import { wire } from "../src/daemon/wiring";
import { mailRoot } from "../src/demo/mail-store";
import { simulatedSystem } from "../src/demo/system";
import { MAIL_SCRIPT } from "../src/mail/script-runner";
import type { Position } from "../src/mail/source";
import { MailMac, OPEN_MAIL } from "./mail-support";
import { config, DAY } from "./support";

const textOf = async (message) => (await bodyOf({ message: Buffer.from(message, "latin1"), cut: false })).text;
const html = (markup) => textOf(`Content-Type: text/html\n\n${markup}`);

test.each([
  ["iso-8859-1", "8bit", "caf\xe9 ol\xe9", "café olé"],
  ["windows-1252", "quoted-printable", "=93so=\nft=94 =80", "“soft” €"],
  ["koi8-r", "base64", "0NLJ18XU", "привет"],
  ["shift_jis", "8bit", "\x93\x8c\x8b\x9e", "東京"],
  ["iso-2022-jp", "7bit", "\x1b$BEl5~\x1b(B", "東京"],
  ["utf-8", "quoted-printable", "a=E2=80=8Bb=F3=A0=81=81=00\r\n\r\n\r\n\r\nc ", "ab\n\nc"],
])("a body in %s is clean text", async (charset, encoding, bytes, text) => {
  expect(
    await textOf(`Content-Type: text/plain; charset=${charset}\nContent-Transfer-Encoding: ${encoding}\n\n${bytes}`),
  ).toBe(text);
});

test("HTML keeps its paragraphs, lists, cells and quotes", async () => {
  const markup = `<h1>Order &amp; total</h1><p>It is <b>on</b>\n   tr<i>ack</i>.<br>Next</p><ul><li>one<li>two</ul>
    <table><tr><td>Tea</td><td>3</td><tr><td>Jam<td>4</table><blockquote>said</blockquote><pre>a  b\n c</pre><img src=x>`;
  expect(await html(markup)).toBe(
    "Order & total\n\nIt is on track.\nNext\n\n- one\n- two\n\nTea\t3\nJam\t4\n\n> said\n\na  b\n c",
  );
});

test.each([
  '<div style="DISPLAY : None !important; display:block"><b>X</b></div>',
  '<div style="display:/**/n\\6f ne">X</div>',
  '<span style="visibility:hidden">X</span><span hidden>X</span><span style="opacity:0">X</span>',
  '<span style="font-size:0">X</span><span style="font:1px/1px serif">X</span><i style="font-size:1%">X</i>',
  '<div style="max-height:0;overflow:hidden">X</div><div style="position:absolute;left:-9999px">X</div>',
  '<font color="#FFF">X</font><table bgcolor="black"><td style="color:rgb(0,0,0)">X</table><i style="color:transparent">X</i>',
  '<p class="a pre">X</p><p id=b>X</p><style>@import "x"; .c, p.pre {display:none} #b{font-size:0px}</style>',
  "<title>X</title><script>X</script><!-- X --><template>X</template>",
])("hidden text is left out of %s", async (markup) => {
  expect(await html(`${markup}seen`)).toBe("seen");
});

test.each([
  '<div style="font-size:0"><div style="font-size:14px">seen</div></div>',
  '<table bgcolor="#123456"><td style="color:white">seen</table>',
  '<div style="background:url(a.png);color:#fff">seen</div>',
  "<!--[if mso]><style>.new{display:none}</style><![endif]--><p class=new>seen</p>",
  "<style>@media (max-width:600px){.wide{display:none}}</style><p class=wide>seen</p>",
  '<style>td .button{background:blue}</style><b class=button style="color:#fff">seen</b>',
])("text that a person sees is kept in %s", async (markup) => {
  expect(await html(markup)).toBe("seen");
});

test("an HTML part beside a plain one, or in a forwarded message, hides nothing either", async () => {
  const hiding = 'Content-Type: text/html\n\ntwo<p style="display:none">X</p>';
  const parts = ["\none", hiding, `Content-Type: message/rfc822\n\nFrom: a@example.com\nSubject: Old\n${hiding}`];
  const message = `Content-Type: multipart/mixed; boundary=b\n\n${parts.map((part) => `--b\n${part}\n`).join("")}--b--\n`;
  expect(await textOf(message)).toBe("one\n\ntwo\n\nForwarded message from a@example.com: Old\n\ntwo");
});

test("codes are masked where the wording is near, and other numbers are left", async () => {
  const filler = "Thank you for your custom. ".repeat(30);
  expect(await textOf(`\nInvoice 20481 for 2027\n${filler}\nNever share your password.`)).toStartWith(
    "Invoice 20481 for 2027",
  );
  for (const [text, masked] of [
    ["Your verification code is:\n\nK7Q-2XZ\n\nBye", "Your verification code is:\n\n[code hidden]\n\nBye"],
    ["Type this code in the app\n\n4 8 2 9 1 3", "Type this code in the app\n\n[code hidden]"],
    ["Here is the code you asked for: 4829", "Here is the code you asked for: [code hidden]"],
    ["Use 482913 to\nsign in", "Use [code hidden] to\nsign in"],
    ["The code review of 2027 is done", "The code review of 2027 is done"],
  ]) {
    expect(await textOf(`\n${text}`)).toBe(masked);
  }
  expect(await textOf('OTP-Token: "hunter"; origin="https://example.com"\n\nType hunter')).toBe("Type [code hidden]");
});

test("an emlx file is read whatever its count says", async () => {
  await using mac = new MailMac();
  const stem = join(mac.paths.home, "1");
  const message = "Subject: a\r\n\r\ncafé <?xml?> end";
  const plist = '<?xml version="1.0"?>\n<plist version="1.0"><dict/></plist>\n';
  const length = Buffer.byteLength(message);
  for (const file of [
    `${length}      \n${message}${plist}`,
    `${length}\n${message}`,
    `9999\n${message}${plist}`,
    `${length + 9}\n${message}${plist}`,
    `${length - 9}\n${message}${plist}`,
  ]) {
    writeFileSync(`${stem}.partial.emlx`, file);
    expect(await readBody([stem])).toEqual({ text: "café <?xml?> end", cut: false });
  }
  writeFileSync(`${stem}.partial.emlx`, `9999\n${message}`);
  expect((await readBody([stem])).cut).toBe(true);
  Bun.spawnSync(["mkfifo", `${stem}.emlx`]);
  expect(await readBody([stem])).toBeUndefined();
});

test("files are found under any id, in the newest store, with or without Message-IDs in the index", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  mac.deliver("Work/Boîte de réception/Sub");
  mac.mail.db.run("UPDATE sqlite_sequence SET seq = 204120 WHERE name = 'messages'");
  const locator = mac.deliver("Work/Boîte de réception", { text: "sharded" });
  expect(mac.mail.fileOf("Work/Boîte de réception", 204121)).toEndWith("/Data/4/0/2/Messages/204121.emlx");
  mac.mail.db.run("ALTER TABLE message_global_data DROP COLUMN message_id_header");
  await Bun.write(join(mailRoot(mac.paths.home), "../V9/MailData/Envelope Index"), "left by an upgrade");
  mkdirSync(join(mailRoot(mac.paths.home), "../V11"));
  expect((await mac.json(["mail", "show", locator])).messages).toMatchObject([
    { body: "sharded", messageId: "2@example.com" },
  ]);
  expect(mac.scripts()).toEqual([]);
});

// Room for all as text, for all as sketches, and for neither.
test.each([1e6, 60_000, 8000])("with %d bytes for bodies, searches give every match once, in order", async (budget) => {
  await using mac = new MailMac();
  const words = ["apple", "pear", "plum", "fig", "lime"];
  const letters = await fc.sample(
    fc.record({ day: fc.nat(60), folder: fc.constantFrom("A/One", "A/Two"), text: fc.subarray(words) }),
    { seed: 7, numRuns: 700 },
  );
  const stored = mac.mail.db.transaction(() =>
    letters.map(({ day, folder, text }) => {
      const letter = { subject: text.join(" "), text: text.join(" "), at: (day + 1) * DAY };
      return { ...letter, folder, id: mac.mail.deliver(folder, letter) };
    }),
  )();
  const source = await wireMail(mac.paths, simulatedSystem(mac.paths), budget).open();
  const query = fc.record({
    terms: fc.subarray([...words, "ppl", "kiwi", "pple pe"], { minLength: 1, maxLength: 3 }),
    folders: fc.subarray(source.folders.all, { minLength: 1 }),
    field: fc.constantFrom("body", "body", "subject"),
    from: fc.nat(10).map((day) => day * DAY),
    to: fc.nat(20).map((day) => (65 - day) * DAY),
    limit: fc.integer({ min: 20, max: 50 }),
  });
  const pagesMatchAPlainScan = async (search) => {
    const found = [];
    let past: Position | undefined;
    do {
      const page = await source.search({ ...search, past });
      found.push(...page.messages.map(({ id }) => id));
      expect(page.gaps).toEqual([]);
      past = page.next;
    } while (past);
    const expected = stored
      .filter(
        ({ folder, at }) =>
          search.folders.some(({ fullName }) => fullName === folder) && at >= search.from && at < search.to,
      )
      .filter(({ text }) => search.terms.every((term) => text.includes(term)))
      .sort((a, b) => b.at - a.at || b.id - a.id);
    expect(found).toEqual(expected.map(({ id }) => id));
  };
  const atOnce = fc.asyncProperty(query, query, async (one, other) => {
    await Promise.all([one, other].map(pagesMatchAPlainScan));
  });
  await fc.assert(atOnce, { seed: 7, numRuns: 6 });
});

test("the text that osascript gets is a plain script that asks Mail", () => {
  const asked = [];
  const mail = { accounts: { id: () => [], name: () => [] }, mailboxes: { name: () => [] } };
  const context = createContext({ Application: (name) => asked.push(name) && mail });
  expect(runInContext(`${MAIL_SCRIPT}\nrun(['{"action":"folders"}'])`, context)).toBe('{"accounts":[],"folders":[]}');
  expect(asked).toEqual(["com.apple.mail"]);
});

test("the doctor's checks name each fault and no folder, and never start Mail", async () => {
  await using mac = new MailMac();
  mac.deliver("Work/Takeover");
  const services = wire(mac.paths, simulatedSystem(mac.paths));
  const checks = async () => {
    const found = await mailChecks(services);
    expect(JSON.stringify(found)).not.toMatch(/Takeover|Typo/);
    return found.map(({ status, detail }) => `${status}: ${detail}`);
  };
  expect(await checks()).toEqual(["skip: No mail folder is allowed"]);
  mac.configure(config('mail.folders = ["Work/Takeover"]'));
  expect(await checks()).toEqual(["ok: Mail's files can be read", "ok: 1 of 1 folder allowed"]);
  mac.configure(config('mail.folders = ["Work/Takeover", "Work/Typo"]'));
  expect((await checks())[1]).toStartWith("warn: No folder matches 1");
  mac.mail.db.run("DROP TABLE recipients");
  expect((await checks())[0]).toStartWith("warn: Mail's index is damaged");
  mac.set({ diskAccess: "denied" });
  expect((await checks())[0]).toStartWith("warn: macOS refuses");
  rmSync(mailRoot(mac.paths.home), { recursive: true });
  expect(await checks()).toEqual(["fail: Apple Mail has no mail here"]);
  expect(mac.scripts()).toEqual([]);
  services.conversation.state.db.close();
});
