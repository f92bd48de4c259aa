import { describe, expect, test } from "bun:test";
import { ALL_MAIL, locatorOf, MAIL_TOOLS, MARCH, MailMac, OPEN_MAIL, subjectsOf } from "./mail-support";
import { DAY } from "./support";

// A policy and a locator must mean the same with and without Full Disk Access.
describe.each([
  ["files", {}],
  ["scripts", { diskAccess: "denied" }],
])("through %s", (route, simulation) => {
  test("the four tools keep icloud-mcp's contract", async () => {
    await using mac = new MailMac(OPEN_MAIL, simulation);
    const locator = mac.deliver("iCloud/INBOX", {
      subject: "Re: Müller’s invoice",
      from: "Maya Chen <maya@example.com>",
      to: ["Owner <owner@example.com>"],
      cc: ["tom@example.com"],
      bcc: ["books@example.com"],
      text: "Total: 1250 😀 euros",
      attachments: ["Tübingen.pdf".normalize("NFD")],
      at: MARCH,
      read: false,
      thread: 7,
    });
    mac.deliver("iCloud/INBOX", { subject: "Undated", at: null });
    mac.deliver("On My Mac/Reçus/2026", { subject: "Old invoice", at: MARCH - DAY });
    const agent = await mac.startAgent("api");
    const { tools } = await agent.client.listTools();
    expect(tools.slice(-4).map(({ name }) => name)).toEqual(MAIL_TOOLS);
    expect(tools.at(-1).annotations).toEqual({
      readOnlyHint: true,
      idempotentHint: true,
      openWorldHint: true,
      destructiveHint: false,
    });

    const folder = mac.locator("iCloud/INBOX");
    expect(await agent.call("list_folders")).toMatchObject({
      folders: [
        { locator: folder, name: "INBOX", accountName: "iCloud" },
        { locator: mac.locator("On My Mac/Reçus/2026"), name: "2026", accountName: "On My Mac" },
      ],
      truncated: false,
    });
    const search = (args) => agent.call("search_mail", args);
    const found = await search({ folder, field: "subject", query: "RE: MULLER'S" });
    const sender = "Maya Chen <maya@example.com>";
    expect(found).toMatchObject({ messages: [{ locator, subject: "Re: Müller’s invoice", sender }], truncated: false });
    expect(Date.parse(found.messages[0].receivedDate)).toBe(MARCH);
    const counts = [];
    for (const field of ["subject", "sender", "recipient", undefined]) {
      for (const query of ["invoice", "chen", "books@"]) counts.push((await search({ field, query })).messages.length);
    }
    expect(counts).toEqual([2, 0, 0, 0, 1, 0, 0, 0, 1, 2, 1, 1]);
    expect(subjectsOf(await search({ query: "invoice", folder: "reçus/2026" }))).toEqual(["Old invoice"]);
    expect((await search({ query: "undated" })).messages).toMatchObject([{ receivedDate: null }]);
    expect(await search({ folder: locatorOf("nobody", ["INBOX"]), query: "a" })).toEqual({
      messages: [],
      truncated: false,
    });

    const missing = [
      mac.locator("iCloud/INBOX", 999),
      mac.locator("iCloud/INBOX", "x"),
      locatorOf("no", ["INBOX"], "1"),
    ];
    const metadata = await agent.call("get_message_metadata", { locators: [...missing, locator] });
    expect(metadata).toMatchObject({
      missingLocators: missing,
      messages: [{ locator, sender, read: false, flagged: false }],
    });
    expect(metadata.messages[0]).toMatchObject({
      to: ["owner@example.com"],
      cc: ["tom@example.com"],
      bcc: ["books@example.com"],
      messageId: "1@example.com",
      sentDate: found.messages[0].receivedDate,
      attachments: ["Tübingen.pdf"],
      threadId: route === "files" ? "7" : null,
    });
    expect(JSON.stringify([found, metadata])).not.toContain("1250");
    const whole = await agent.client.callTool({
      name: "get_message_bodies",
      arguments: { locators: [locator, missing[0]] },
    });
    expect(whole.structuredContent).toEqual({
      messages: [{ locator, body: "Total: 1250 😀 euros", truncated: false }],
      missingLocators: [missing[0]],
    });
    const start = await agent.call("get_message_bodies", { locators: [locator], maxCharacters: 13 });
    expect(start.messages).toEqual([{ locator, body: "Total: 1250 ", truncated: true }]);
    expect(mac.scripts().length > 0).toBe(route === "scripts");
  });

  test("only what lies in a permitted folder is given, whatever a locator claims", async () => {
    await using mac = new MailMac(
      'mail = { folders = ["Gmail/INBOX", "icloud*zzz", "Work/İş"], allow_bodies = true }',
      simulation,
    );
    const labelled = mac.mail.deliver(ALL_MAIL, {
      subject: "plan A",
      text: "open",
      labels: ["Gmail/INBOX", "Gmail/Secret"],
    });
    const archived = mac.mail.deliver(ALL_MAIL, { subject: "plan B", text: "secret" });
    const secret = mac.mail.deliver("Gmail/INBOX-Archive", { subject: "plan C", text: "secret", pruned: true });
    const deleted = mac.mail.deliver("Work/İş", { subject: "plan D", text: "secret" });
    mac.mail.db.run(`UPDATE messages SET deleted = 1 WHERE ROWID = ${deleted}`);
    mac.deliver("Gmail/Archive/INBOX", { subject: "plan E" });
    const agent = await mac.startAgent("api");

    const first = await agent.call("list_folders", { limit: 1 });
    const second = await agent.call("list_folders", { limit: 1, cursor: first.cursor });
    expect(first).toMatchObject({ folders: [{ fullName: "Gmail/INBOX" }], truncated: true });
    expect(second).toMatchObject({ folders: [{ fullName: "Work/İş" }], truncated: false });
    const allowed = mac.locator("Gmail/INBOX", labelled);
    expect(await agent.call("search_mail", { query: "plan", limit: 1 })).toMatchObject({
      messages: [{ locator: allowed, folder: "Gmail/INBOX" }],
      truncated: false,
    });
    const forged = [
      mac.locator("Gmail/INBOX", archived),
      mac.locator("Gmail/INBOX", secret),
      mac.locator("Work/İş", deleted),
    ];
    for (const tool of ["get_message_metadata", "get_message_bodies"]) {
      expect(await agent.call(tool, { locators: forged })).toEqual({ messages: [], missingLocators: forged });
      expect((await agent.call(tool, { locators: [allowed] })).messages).toHaveLength(1);
      const mixed = await agent.call(tool, { locators: [allowed, mac.locator(ALL_MAIL, archived)] });
      expect(mixed).toMatchObject({ error: { code: "ACCESS_DENIED", rule: "mail.folders" } });
    }
    const answerFor = (folder) => agent.call("search_mail", { query: "plan", folder });
    expect(await answerFor(mac.locator("Gmail/Secret"))).toEqual(await answerFor(mac.locator("Gmail/Nowhere")));
    expect(await answerFor("Gmail/Secret")).toEqual(await answerFor("Gmail/Nowhere"));
  });

  test("search pages through a whole folder, and filters by date and flags", async () => {
    await using mac = new MailMac(OPEN_MAIL, simulation);
    mac.mail.db.transaction(() => {
      for (let n = 0; n < 620; n++) {
        const subject = `${n % 9 ? "other" : "report"} ${n}`;
        mac.deliver("iCloud/INBOX", {
          subject,
          at: MARCH + Math.floor(n / 40) * DAY,
          read: n !== 9,
          flagged: n === 18,
          pruned: true,
        });
      }
    })();
    const agent = await mac.startAgent("api");
    const search = (args) => agent.call("search_mail", { query: "report", ...args });
    const first = await search({ limit: 50 });
    const second = await search({ limit: 50, cursor: first.cursor });
    expect([first.truncated, second.truncated]).toEqual([true, false]);
    expect([first, second].flatMap(subjectsOf)).toEqual(Array.from({ length: 69 }, (_, n) => `report ${612 - 9 * n}`));
    expect(subjectsOf(await search({ unread: true }))).toEqual(["report 9"]);
    expect(subjectsOf(await search({ flagged: true, query: null }))).toEqual(["report 18"]);
    const day = { after: "2026-03-11T12:00Z", before: "2026-03-12T12:00Z" };
    expect(subjectsOf(await search(day))).toEqual(["report 72", "report 63", "report 54", "report 45"]);
  });

  test("one-time codes are masked, and cannot be found", async () => {
    await using mac = new MailMac(OPEN_MAIL, simulation);
    const locator = mac.deliver("iCloud/INBOX", {
      subject: "482913 is your Acme code",
      text: "Hello,\n\n771204\n\nThanks",
    });
    const agent = await mac.startAgent("api");
    expect(subjectsOf(await agent.call("search_mail", { query: "acme" }))).toEqual(["[code hidden] is your Acme code"]);
    const { messages } = await agent.call("get_message_bodies", { locators: [locator] });
    expect(messages[0].body).toBe("Hello,\n\n[code hidden]\n\nThanks");
    expect((await agent.call("search_mail", { query: "4829" })).messages).toEqual([]);
    if (route === "files")
      expect((await agent.call("search_mail", { query: "7712", field: "body" })).messages).toEqual([]);
  });
});
