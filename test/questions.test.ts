import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { SELF_CHAT_SHAPES } from "../src/demo/simulation";
import { eventually, HOUR, MAYA, MINUTE, OWNER, STRANGER, TestMac, TOM } from "./support";

async function ask(mac, agent, question, args) {
  const { id } = await agent.call("imessage_ask", { question, waitMs: 0, ...args });
  const { guid, text } = await mac.phoneGets(`${id} `, args?.chat ?? mac.me);
  await eventually(async () =>
    (await mac.json(["audit", "--limit", "3"])).decisions.some(({ result }) => result === "sent"),
  );
  const answer = async (waitMs = 10_000) => {
    await mac.caughtUp();
    const result = await agent.call("imessage_ask", { id, waitMs });
    return result.answer ?? result.status;
  };
  return { id, guid, text, answer };
}

test.each(SELF_CHAT_SHAPES)(
  "a tapback, an inline reply and a code each answer their own question, with a self-chat of: %s",
  async (selfChat) => {
    await using mac = new TestMac("", { selfChat });
    const [api, web] = [await mac.startAgent("api"), await mac.startAgent("web")];
    const [deploy, name, database, merge] = [
      await ask(mac, api, "Deploy?"),
      await ask(mac, web, "What name?"),
      await ask(mac, api, "Which database?", { options: ["SQLite", "Postgres"] }),
      await ask(mac, web, "Merge?"),
    ];
    expect(database.text).toStartWith("🤖 api: Which database?\n1. SQLite\n2. Postgres\n");
    mac.text("yes");
    await mac.phoneGets("Nothing was answered");
    mac.text("go ahead", { replyTo: name.guid, columns: { reply_to_guid: merge.guid } });
    expect([await name.answer(), await merge.answer(0)]).toEqual(["go ahead", "waiting"]);
    mac.react(deploy.guid, "like");
    mac.react(merge.guid, "dislike");
    mac.text(`${database.id.toUpperCase()} 2.`);
    expect([await deploy.answer(), await merge.answer(), await database.answer()]).toEqual(["yes", "no", "Postgres"]);
    for (const agent of [api, web]) expect(await agent.call("imessage_receive")).toEqual({ messages: [] });
    expect(mac.texts()).toHaveLength(5);
  },
);

test("a question is texted once, and outlives its client's timeout and the daemon", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const question = { question: "Which database?", options: ["SQLite", "Postgres"], deadlineMs: 10 * MINUTE };
  await expect(
    agent.client.callTool({ name: "imessage_ask", arguments: question }, undefined, { timeout: 200 }),
  ).rejects.toThrow("timed out");
  await mac.phoneGets("Which database?");
  await mac.killDaemon();
  mac.advance(90_000);
  mac.text("2");
  expect(await agent.call("imessage_ask", question)).toMatchObject({ status: "answered", answer: "Postgres" });
  expect(mac.texts()).toHaveLength(1);
});

test("a late, mistyped or doubled answer gets one clear response and changes nothing", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const first = await ask(mac, agent, "Deploy?");
  const typo = first.id.slice(0, 4) + (first.id.endsWith("x") ? "z" : "x");
  mac.text(`yes ${typo}`);
  await mac.phoneGets(`There is no request ${typo}`);
  mac.text("yes", { at: Date.now() - 22 * HOUR });
  mac.messages.write(mac.me, "yes", { from: OWNER, columns: { service: "SMS" } });
  expect(await first.answer(0)).toBe("waiting");
  mac.skip(2 * MINUTE);
  mac.text("Yes!");
  mac.react(first.guid, "dislike");
  await mac.phoneGets("already answered");
  expect(await first.answer()).toBe("yes");

  const second = await ask(mac, agent, "Which?", { options: ["a", "b"], deadlineMs: MINUTE });
  mac.text("7");
  await mac.phoneGets("does not answer");
  mac.skip(MINUTE);
  expect(await second.answer()).toBe("expired");
  const third = await ask(mac, agent, "And now?", { options: ["c", "d"] });
  mac.text("1");
  await mac.phoneGets("Nothing was answered");
  mac.text("1", { replyTo: second.guid });
  await mac.phoneGets("has expired");
  expect([await second.answer(), await third.answer(0), mac.texts().length]).toEqual(["expired", "waiting", 8]);
});

test("`imsgc ask` prints the answer, and exits 1 for a no or no answer", async () => {
  await using mac = new TestMac();
  const run = async (question, respond, ...args) => {
    const running = mac.run(["ask", question, ...args]);
    respond((await mac.phoneGets(question)).guid);
    const { stdout, status } = await running;
    return [stdout, status];
  };
  expect(await run("Ship?", (guid) => mac.react(guid, "like"))).toEqual(["yes\n", 0]);
  expect(await run("Drop it?", () => mac.text("No, wait"))).toEqual(["No, wait\n", 1]);
  expect(await run("Colour?", () => mac.text("blue"), "--option", "Red", "--option", "Blue")).toEqual(["Blue\n", 0]);
  expect(await run("Anyone?", () => mac.skip(MINUTE), "--timeout", "30")).toEqual(["", 1]);
});

test("quiet hours hold a question, and its time starts when it is texted", async () => {
  await using mac = new TestMac('schedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }');
  mac.setClock("23:00");
  const agent = await mac.startAgent("api");
  const { id, note } = await agent.call("imessage_ask", { question: "Deploy?", waitMs: 0 });
  expect([note.includes("held until"), mac.sent()]).toEqual([true, []]);
  mac.setClock("08:01");
  mac.react((await mac.phoneGets("Deploy?")).guid, "like");
  expect((await agent.call("imessage_ask", { id })).answer).toBe("yes");
});

test("a draft's prompt shows everything, goes only to the owner, and only the owner's word settles it", async () => {
  await using mac = new TestMac(
    'chats.allow = ["*"]\ncontent = { require_marker = false, file_roots = ["~/code"], max_length = 120 }',
  );
  const app = mac.messages;
  const [maya, room] = [app.direct(MAYA), app.group("Ship Room", [MAYA, TOM])];
  app.db.run("UPDATE chat SET last_addressed_handle = ?", [MAYA]);
  writeFileSync(join(mac.folder("api"), "chart.png"), "x");
  const agent = await mac.startAgent("api");
  const message = `deploying to staging ${"z".repeat(90)} END`;
  const draft = { message, recipient: room, files: ["chart.png"] };
  const { token } = await agent.call("imessage_send", draft);
  const { code, guid } = await mac.phoneGets("allows it");
  const shown = mac
    .texts()
    .map((text) => text.slice(3))
    .join("");
  for (const words of ["Ship Room", MAYA, TOM, "chart.png", message]) expect(shown).toContain(words);

  app.write(maya, `yes ${code}`, { from: MAYA });
  app.write(room, `yes ${code}`, { from: TOM });
  const [body, columns] = app.tapback(guid, "like");
  app.write(maya, body, { from: MAYA, columns });
  expect((await agent.call("imessage_send", { message: `yes ${code}` })).error.rule).toBe("approval_code");
  mac.text("yes");
  await mac.phoneGets("Nothing was answered");
  expect((await agent.call("imessage_send", { ...draft, token })).status).toBe("needs_approval");
  expect(mac.sent().every(({ chat }) => chat === mac.me)).toBe(true);

  mac.text(`Yes ${code}`);
  mac.react(guid, "like");
  await mac.phoneGets("Sent to Ship Room");
  expect(mac.sent().filter(({ chat }) => chat === room)).toMatchObject([
    { text: message },
    { file: expect.stringContaining("chart.png") },
  ]);

  app.addMember(room, STRANGER, TOM);
  const second = await agent.call("imessage_send", { message: "again", recipient: room });
  await eventually(() => mac.texts().join("").includes("(NEW)"));
  await eventually(() => mac.texts().at(-1).includes("allows it"));
  mac.react((await mac.phoneGets("allows it")).guid, "dislike");
  await mac.phoneGets("Rejected");
  expect(
    (await agent.call("imessage_send", { message: "again", recipient: room, token: second.token })).error.code,
  ).toBe("draft_rejected");
});

test("a photo, a question mark or part of a command answers nothing, and a bare option among several is explained", async () => {
  await using mac = new TestMac('chats.allow = ["*"]');
  const maya = mac.messages.direct(MAYA);
  const [api, web] = [await mac.startAgent("api"), await mac.startAgent("web")];
  const url = await ask(mac, api, "Which URL?");
  mac.text("!imsgc @web do fix the auth code in PR 4521, as in");
  mac.text("https://example.com/spec");
  const { messages } = await mac.hurry(web.call("imessage_receive", { waitMs: MINUTE }));
  expect([messages[0].instruction.text, await url.answer(0)]).toEqual([
    "fix the auth code in PR 4521, as in\nhttps://example.com/spec",
    "waiting",
  ]);
  await ask(mac, api, "Which database?", { options: ["SQLite", "Postgres"] });
  mac.text("Postgres");
  await mac.phoneGets("Nothing was answered");

  await api.call("imessage_send", { message: "hello", recipient: MAYA });
  const { guid, code } = await mac.phoneGets("wants to send");
  mac.text("", { replyTo: guid, files: [{ name: "photo.png", data: "x" }] });
  for (const unsure of [`${code}??`, `yes? ${code}`]) mac.text(unsure);
  await eventually(() => mac.texts().filter((text) => text.includes("does not answer")).length === 3);
  expect(mac.texts(maya)).toEqual([]);
  mac.text(code);
  await mac.phoneGets("hello", maya);
});

test("in a group only an approver's answer counts, and the others' replies reach the agent as messages", async () => {
  await using mac = new TestMac(`chats.allow = ["*"]\napproval = { mode = "never", approvers = ["me", "${MAYA}"] }`);
  const room = mac.messages.group("Ship Room", [MAYA, TOM]);
  mac.messages.direct(TOM);
  const agent = await mac.startAgent("api");
  const release = await ask(mac, agent, "Release?", { chat: room });
  mac.messages.write(room, "yes", { from: TOM, columns: { thread_originator_guid: release.guid } });
  mac.messages.write(room, "lunch anyone?", { from: MAYA });
  expect(await release.answer(0)).toBe("waiting");
  mac.messages.write(room, "after lunch", { from: MAYA, columns: { thread_originator_guid: release.guid } });
  expect(await release.answer()).toBe("after lunch");
  expect((await agent.call("imessage_receive", { chatGuid: room })).messages.map(({ text }) => text)).toEqual([
    "yes",
    "lunch anyone?",
  ]);
  expect((await agent.call("imessage_ask", { question: "You?", chat: TOM })).error.rule).toBe("approval.approvers");
});
