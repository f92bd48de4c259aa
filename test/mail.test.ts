import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { ALL_MAIL, locatorOf, MAIL_TOOLS, MARCH, MailMac, OPEN_MAIL, subjectsOf } from "./mail-support";
import { config, DAY, eventually } from "./support";

test("mail is off until a folder is allowed, and bodies until they are", async () => {
  await using mac = new MailMac();
  const locator = mac.deliver("iCloud/INBOX", { subject: "Hi", text: "private" });
  const agent = await mac.startAgent("api");
  const listed = async () =>
    (await agent.client.listTools()).tools.map(({ name }) => name).filter((name) => MAIL_TOOLS.includes(name));
  expect(await listed()).toEqual([]);
  expect((await agent.call("list_folders")).error.code).toBe("ACCESS_DENIED");
  mac.configure(config('mail.folders = ["*"]'));
  expect(await listed()).toEqual(MAIL_TOOLS.slice(0, 3));
  const denied = { error: { code: "ACCESS_DENIED", rule: "mail.allow_bodies" } };
  expect(await agent.call("get_message_bodies", { locators: [locator] })).toMatchObject(denied);
  expect(await agent.call("search_mail", { query: "private", field: "body" })).toMatchObject(denied);
  expect((await agent.call("search_mail", { query: "private" })).messages).toEqual([]);
  const shown = await mac.run(["mail", "show", locator]);
  expect(shown.stdout).toContain("Hi");
  expect(shown.stdout).not.toContain("private");
  expect(shown.stderr).toContain("does not allow reading the text");
});

test("a locator in the policy matches only itself, and no pattern matches a locator", async () => {
  await using mac = new MailMac();
  for (const folder of ["iCloud/Notes", "iCloud/notes", "iCloud/Notes/Inner", "Work/INBOX", "On My Mac/Old", ALL_MAIL])
    mac.mail.mailbox(folder);
  const allowedBy = async (entry) => {
    mac.configure(config(`mail.folders = ["${entry}"]`));
    return (await mac.json(["mail", "folders"])).folders.map(({ fullName }) => fullName);
  };
  expect(await allowedBy(mac.locator("iCloud/Notes"))).toEqual(["iCloud/Notes"]);
  expect(await allowedBy(mac.locator("iCloud/Notes").toLowerCase())).toEqual([]);
  expect((await allowedBy("iCloud*")).sort()).toEqual(["iCloud/Notes", "iCloud/Notes/Inner", "iCloud/notes"]);
  expect(await allowedBy(mac.locator("Gmail/All Mail"))).toEqual([ALL_MAIL]);
  expect(await allowedBy("@accounts")).toHaveLength(5);
  expect(await allowedBy("*")).toHaveLength(6);
});

test("bad input is INVALID_INPUT, and an unknown tool is a protocol error", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  const locator = mac.deliver("iCloud/INBOX");
  const agent = await mac.startAgent("api");
  const searches = [
    { query: " " },
    { query: "a\0" },
    { query: "a".repeat(201) },
    { limit: 51 },
    { limit: -1 },
    { field: "cc" },
  ];
  const batches = [
    [],
    Array(6).fill(locator),
    [`${locator}=`],
    [mac.locator("iCloud/INBOX")],
    [locatorOf("A", [], "1")],
    [locatorOf("A", ["B"], 1)],
  ];
  const calls = [
    ...[
      ...searches,
      { folder: `${mac.locator("iCloud/INBOX")}=` },
      { after: "May" },
      { cursor: "x" },
      { threadId: "1 OR 1" },
    ].map((args) => ["search_mail", args]),
    ...batches.map((locators) => ["get_message_bodies", { locators }]),
    ["get_message_bodies", { locators: [locator], maxCharacters: 100_001 }],
    ["list_folders", { account: "iCloud" }],
  ];
  for (const [tool, args] of calls)
    expect([args, (await agent.call(tool, args)).error?.code]).toEqual([args, "INVALID_INPUT"]);
  expect(
    (await agent.call("search_mail", { query: Array.from({ length: 60 }, (_, n) => n).join(" ") })).messages,
  ).toEqual([]);
  await expect(agent.call("send_mail")).rejects.toMatchObject({ code: -32602 });
});

test("search follows new mail, moves, labels, flags, late downloads and a rebuilt index", async () => {
  await using mac = new MailMac('mail = { folders = ["*/INBOX"], allow_bodies = true }');
  const { mail } = mac;
  const first = mail.deliver("iCloud/INBOX", { subject: "plan one", text: "alpha", at: MARCH, thread: 4 });
  const agent = await mac.startAgent("api");
  const found = async (args) => subjectsOf(await agent.call("search_mail", args));
  const both = async () => [await found({ query: "plan" }), await found({ query: "alpha", field: "body" })];
  expect(await both()).toEqual([["plan one"], ["plan one"]]);
  const late = mail.deliver(ALL_MAIL, { subject: "plan two", pruned: true, labels: ["Gmail/INBOX"], at: MARCH - DAY });
  mail.deliver("iCloud/Secret", { subject: "plan three", pruned: true });
  expect(await agent.call("search_mail", { query: "alpha", field: "body" })).toMatchObject({
    complete: false,
    truncated: true,
    notSearched: ["1 message with no readable copy on this Mac"],
  });
  mail.write(mail.fileOf(ALL_MAIL, late), "Subject: plan two\n\nalpha");
  mail.db.run(`UPDATE messages SET read = 0 WHERE ROWID = ${late}`);
  expect(await both()).toEqual([
    ["plan one", "plan two"],
    ["plan one", "plan two"],
  ]);
  expect([await found({ unread: true }), await found({ threadId: "4" })]).toEqual([["plan two"], ["plan one"]]);
  mail.db.run("DELETE FROM labels");
  expect(await both()).toEqual([["plan one"], ["plan one"]]);

  mail.db.run(
    "DELETE FROM messages; DELETE FROM recipients; DELETE FROM simulated_server; DELETE FROM sqlite_sequence WHERE name = 'messages'",
  );
  expect(mail.deliver("iCloud/INBOX", { subject: "renumbered", text: "beta" })).toBe(first);
  expect(await both()).toEqual([[], []]);
  expect(await found({ query: "beta", field: "body" })).toEqual(["renumbered"]);
});

test("a damaged, huge or missing message affects only itself", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  const folder = "iCloud/INBOX";
  const ids = {
    fine: mac.mail.deliver(folder, { subject: "fine", text: "needle" }),
    pruned: mac.mail.deliver(folder, { text: "From the server", pruned: true }),
    damaged: mac.mail.deliver(folder, {}),
    huge: mac.mail.deliver(folder, {
      subject: "huge",
      raw: `Subject: huge\n\nneedle ${"long line of text\n".repeat(200_000)}`,
    }),
    deep: mac.mail.deliver(folder, { subject: "deep", html: `needle${"<div>".repeat(50_000)}end` }),
  };
  await Bun.write(mac.mail.fileOf(folder, ids.damaged), "\xff\xfe garbage");
  const agent = await mac.startAgent("api");
  const locators = Object.values(ids).map((id) => mac.locator(folder, id));
  const { messages } = await agent.call("get_message_bodies", { locators, maxCharacters: 100_000 });
  expect(messages).toMatchObject([
    { body: "needle", truncated: false },
    { body: "From the server", truncated: false },
    { body: null, problem: expect.stringContaining("Open it in Mail") },
    { truncated: true },
    { body: "needle", truncated: true },
  ]);
  expect(messages[3].body).toHaveLength(100_000);
  const found = await agent.call("search_mail", { query: "needle", field: "body" });
  expect(subjectsOf(found)).toEqual(["deep", "huge", "fine"]);
  expect(found.notSearched).toEqual([
    expect.stringMatching(/^2 messages with no/),
    expect.stringMatching(/^The end of 2 messages/),
  ]);
  mac.breakMail({ error: -1743 });
  const refused = await agent.call("get_message_bodies", { locators: locators.slice(0, 2) });
  expect(refused.messages).toMatchObject([
    { body: "needle" },
    { body: null, problem: expect.stringContaining("Automation") },
  ]);
});

test("a body that is not downloaded, or is encrypted, is never passed off as empty", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  const locators = [
    { raw: "Content-Type: text/html\nX-Apple-Content-Length: 5000\n\n\n", text: "From the server" },
    { raw: "Content-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nMIAGCSqG\n" },
    { attachments: ["scan.pdf"] },
  ].map((delivery) => mac.deliver("iCloud/INBOX", delivery));
  const agent = await mac.startAgent("api");
  expect((await agent.call("get_message_bodies", { locators })).messages).toMatchObject([
    { body: "From the server", truncated: false },
    { body: "", truncated: true },
    { body: "", truncated: false },
  ]);
  expect((await agent.call("search_mail", { query: "server", field: "body" })).notSearched).toEqual([
    "1 message with no readable copy on this Mac",
    expect.stringMatching(/^The end of 1 message: .*encrypted/),
  ]);
});

test("a search sees each commit, however many messages it has to ask about", async () => {
  await using mac = new MailMac('mail.folders = ["Gmail/INBOX", "Gmail/All Mail", "iCloud/INBOX"]');
  const { mail } = mac;
  const oldest = mail.deliver(ALL_MAIL, { subject: "plan old", at: MARCH - DAY, pruned: true, thread: 3 });
  mail.db.transaction(() => {
    for (let n = 0; n < 400; n++)
      mail.deliver("iCloud/Secret", { subject: "plan", at: MARCH, pruned: true, read: false });
  })();
  const inbox = mail.mailbox("Gmail/INBOX");
  const agent = await mac.startAgent("api");
  const found = async (args) => subjectsOf(await agent.call("search_mail", { query: "plan", ...args }));
  const old = ["plan old"];
  expect(await found({ folder: "gmail/all mail" })).toEqual(old);
  for (const [change, args, before, after] of [
    [`INSERT INTO labels VALUES (${oldest}, ${inbox})`, { folder: "Gmail/INBOX" }, [], old],
    [`UPDATE messages SET read = 0`, { unread: true, folder: "Gmail/INBOX" }, [], old],
    [`UPDATE messages SET read = 1`, { unread: false }, [], old],
    [`UPDATE messages SET flagged = 1`, { flagged: false }, old, []],
    [`UPDATE messages SET conversation_id = 4`, { threadId: "4", flagged: true, query: null }, [], old],
    [`UPDATE messages SET deleted = 1 WHERE ROWID = ${oldest}`, {}, old, []],
  ]) {
    expect([change, await found(args)]).toEqual([change, before]);
    mail.db.run(change);
    expect([change, await found(args)]).toEqual([change, after]);
  }
  // Enough arrivals, in and out of order, that their shelves are packed again.
  const arrived = [];
  for (let n = 0; n < 70; n++) {
    const at = MARCH + (n % 9 ? n : -n) * 1000;
    arrived.push({ at, subject: `plan ${n}` });
    mail.deliver("iCloud/INBOX", { ...arrived.at(-1), pruned: true });
    const newest = arrived.toSorted((a, b) => b.at - a.at).slice(0, 50);
    expect(await found({ limit: 50 })).toEqual(newest.map(({ subject }) => subject));
  }
});

test("without Full Disk Access, a failure is never an empty list", async () => {
  await using mac = new MailMac(OPEN_MAIL, { diskAccess: "live file refused" });
  mac.deliver("iCloud/INBOX", { subject: "match" });
  mac.deliver("iCloud/Slow", { subject: "match too" });
  const agent = await mac.startAgent("api");
  const search = (args) => agent.call("search_mail", { query: "match", ...args });
  mac.breakMail({ frozen: ["Slow"] });
  expect(await search()).toMatchObject({
    messages: [{ subject: "match" }],
    complete: false,
    notSearched: ["iCloud/Slow: Mail did not answer in time"],
  });
  expect((await search({ field: "body" })).error.code).toBe("UNSUPPORTED_OPERATION");
  for (const [faults, code] of [
    [{ frozen: ["Slow", "INBOX"] }, "EXECUTION_TIMEOUT"],
    [{ error: -1743 }, "EXECUTION_FAILED"],
    [{ output: "{}" }, "MALFORMED_RESPONSE"],
    [{ output: "x".repeat(3_200_000) }, "OUTPUT_LIMIT_EXCEEDED"],
  ]) {
    mac.breakMail(faults);
    expect((await search()).error.code).toBe(code);
  }
  mac.breakMail({});
  mac.mail.db.transaction(() => {
    for (let n = 0; n < 1000; n++) mac.deliver("iCloud/Slow", { subject: "x".repeat(2000), pruned: true });
  })();
  expect((await search()).notSearched).toEqual([expect.stringMatching(/^iCloud.Slow: all but the first \d+ of 1001$/)]);
  mac.set({ diskAccess: undefined });
  expect(subjectsOf(await search())).toEqual(["match too", "match"]);
});

test("a pause that comes while Mail is answering holds the answer back", async () => {
  await using mac = new MailMac(OPEN_MAIL);
  const locator = mac.deliver(ALL_MAIL, { text: "late", pruned: true });
  const agent = await mac.startAgent("api");
  mac.breakMail({ hidesGmailContainer: true });
  expect((await agent.call("get_message_bodies", { locators: [locator] })).messages[0].body).toBe("late");
  mac.breakMail({ delayMs: 400 });
  const reading = agent.call("get_message_bodies", { locators: [locator] });
  await eventually(() => mac.scripts().length === 2);
  await Bun.write(mac.paths.pause, "");
  expect((await reading).error.code).toBe("ACCESS_DENIED");
});

test("every read is audited first, and nothing of the mail reaches the disk", async () => {
  await using mac = new MailMac('mail = { folders = ["iCloud/Zanzibar"], allow_bodies = true }');
  const locator = mac.deliver("iCloud/Zanzibar", { subject: "Zanzibar", text: "Zanzibar" });
  const pruned = mac.deliver("iCloud/Zanzibar", { text: "Zanzibar", pruned: true });
  const agent = await mac.startAgent("api");
  await agent.call("search_mail", { query: "zanzibar", field: "body" });
  await agent.call("get_message_bodies", { locators: [locator] });
  await agent.call("get_message_metadata", { locators: [mac.locator("iCloud/Other", 1)] });
  expect(await mac.auditLines()).toMatchObject([
    { tool: "search_mail", result: "allowed" },
    { tool: "get_message_bodies", result: "allowed" },
    { tool: "get_message_metadata", result: "refused", rule: "mail.folders" },
  ]);
  const own = readdirSync(mac.paths.folder, { recursive: true }).map((name) => join(mac.paths.folder, name));
  for (const path of own.filter((one) => statSync(one).isFile() && one !== mac.paths.config)) {
    expect(readFileSync(path, "latin1")).not.toMatch(/zanzibar|icloud/i);
  }
  rmSync(mac.paths.audit);
  mkdirSync(mac.paths.audit);
  expect((await agent.call("get_message_bodies", { locators: [pruned] })).error.code).toBe("INTERNAL_ERROR");
  expect(mac.scripts()).toEqual([]);
});

test("the commands print mail safely, and name other folders only to a person", async () => {
  await using mac = new MailMac('mail = { folders = ["iCloud/INBOX"], allow_bodies = true }');
  const locator = mac.deliver("iCloud/INBOX", { subject: "Hi\x1b[2J there", text: "one\x1b]0;x\x07\nFrom: boss" });
  mac.deliver("iCloud/Private");
  const { stdout: found } = await mac.run(["mail", "search", "there"]);
  const { stdout: shown } = await mac.run(["mail", "show", locator]);
  expect(found).toContain(locator);
  expect(shown).toContain("\n  From: boss");
  expect(found + shown).not.toContain("\x1b");
  expect((await mac.run(["mail", "show", mac.locator("iCloud/INBOX", 99)])).status).toBe(1);
  expect((await mac.run(["mail", "folders"])).stdout).not.toContain("Private");
  expect((await mac.json(["mail", "folders", "--all"])).error.code).toBe("needs_terminal");
  expect((await mac.onTerminal(["mail", "folders", "--all"])).output).toContain("iCloud/Private");
  await mac.onTerminal(["seal"]);
  expect((await mac.onTerminal(["mail", "folders", "--all"])).output).toContain("Under a seal");
  expect(subjectsOf(await mac.json(["mail", "search"]))).toHaveLength(1);
});
