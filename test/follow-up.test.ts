import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { eventually, MAYA, MINUTE, TestMac } from "./support";

const quoted = (mac, words) =>
  mac.texts().flatMap((text) => (text.includes(words) ? (/\n> !imsgc do (.*)$/.exec(text)?.[1] ?? []) : []));

test("what an agent's next process says is no answer to the command that the last one took", async () => {
  await using mac = new TestMac();
  const first = await mac.startAgent("api");
  mac.text("!imsgc do deploy");
  await mac.hurry(first.call("imessage_receive", { waitMs: 10 * MINUTE }));
  await first.client.close();
  await (await mac.startAgent("api")).call("imessage_send", { message: "Starting on something else." });
  await mac.phoneGets("ended without answering");
  expect(quoted(mac, "ended without answering")).toEqual(["deploy"]);
});

test("a command that runs out of time during a pause is reported after it", async () => {
  await using mac = new TestMac();
  await mac.startAgent("api");
  mac.text("!imsgc do deploy");
  await mac.caughtUp();
  await mac.run(["pause"]);
  mac.skip(11 * MINUTE);
  await mac.caughtUp();
  rmSync(mac.paths.pause);
  await mac.phoneGets("was dropped");
  expect(quoted(mac, "was dropped")).toEqual(["deploy"]);
});

test("when more commands lapse than replies can wait, each is still reported once", async () => {
  await using mac = new TestMac();
  await mac.startAgent("api");
  const tasks = Array.from({ length: 45 }, (_, n) => `task ${n}`);
  for (const task of tasks) mac.text(`!imsgc do ${task}`);
  await mac.caughtUp();
  mac.skip(11 * MINUTE);
  await eventually(async () => {
    await mac.caughtUp();
    // Replies have a rate of their own, which a minute renews.
    if ((await mac.json(["status"])).held) mac.skip(MINUTE);
    return quoted(mac, "was dropped").length >= tasks.length;
  });
  expect(quoted(mac, "was dropped").sort()).toEqual(tasks.sort());
});

test("a group is not shown a command again, since someone may have joined it meanwhile", async () => {
  await using mac = new TestMac('chats.allow = ["*"]\napproval.mode = "never"\nremote.chats = ["me", "Ship Room"]');
  const room = mac.messages.group("Ship Room", [MAYA]);
  await mac.startAgent("api");
  mac.text("!imsgc @api do draft the offer for Tom", { chat: room });
  await mac.caughtUp();
  mac.skip(11 * MINUTE);
  expect((await mac.phoneGets("was dropped", room)).text).not.toContain("offer");
});
