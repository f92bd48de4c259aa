import { expect, test } from "bun:test";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { soakCrashes } from "./soak/crashes";
import { soakLoad } from "./soak/load";
import { DAY, HOUR, MINUTE, TestMac, textsOf } from "./support";

async function orders(mac, agent) {
  const early = await agent.call("imessage_receive");
  mac.skip(1500);
  return [early, await agent.call("imessage_receive")].flatMap(({ messages }) =>
    messages.flatMap(({ instruction }) => instruction?.text ?? []),
  );
}

test("through random kills nothing is sent or run twice, and nothing vanishes unreported", async () => {
  expect((await soakCrashes({ kills: 20, seed: 1 })).sends).toBeGreaterThan(0);
}, 90_000);

test("under load every agent gets each message once, and rates hold", async () => {
  expect((await soakLoad({ agents: 6, seconds: 3, seed: 1 })).reads).toBeGreaterThan(6);
}, 90_000);

test("a damaged state.db fails closed, and starting afresh replays no command", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  mac.text("!imsgc do once", { at: Date.now() - 2000 });
  mac.text("!imsgc do once more");
  expect(await orders(mac, agent)).toContain("once more");
  await mac.run(["service", "stop"]);
  writeFileSync(mac.paths.state, "not a database ".repeat(1000));
  expect((await agent.call("imessage_send", { message: "hi" })).error).toMatchObject({
    code: "state_damaged",
    fix: expect.stringContaining("Move it aside"),
  });
  rmSync(mac.paths.state);
  expect([await orders(mac, agent), mac.sent(), (await mac.json(["audit"])).intact]).toEqual([[], [], true]);
  mac.text("!imsgc do new");
  expect(await orders(mac, agent)).toEqual(["new"]);
});

/** Runs the daemon's writes into a limit on file size, as a full disk would. */
const limitFiles = (pid, bytes) =>
  expect(Bun.spawnSync(["prlimit", `--pid=${pid}`, `--fsize=${bytes}:`]).exitCode).toBe(0);

test.if(Bun.which("prlimit") !== null)(
  "a disk that fills in mid-run fails closed, and nothing is lost or replayed",
  async () => {
    await using mac = new TestMac();
    const [agent, leaving] = [await mac.startAgent("api"), await mac.startAgent("web")];
    mac.text("!imsgc @api do before");
    expect(await orders(mac, agent)).toEqual(["before"]);
    const { pid } = await mac.json(["status"]);
    // With the first limit the audit can still grow, and state.db cannot.
    for (const bytes of [statSync(`${mac.paths.state}-wal`).size, 0]) {
      limitFiles(pid, bytes);
      mac.text(`!imsgc @api do at ${bytes ? "first" : "last"}`);
      await leaving.client.close();
      for (const [tool, args] of [["imessage_receive"], ["imessage_history"], ["imessage_send", { message: "hi" }]])
        expect((await agent.call(tool, args)).error.fix).toMatch(/disk/);
      mac.advance(3000);
    }
    expect(mac.sent()).toEqual([]);
    limitFiles(pid, "unlimited");
    expect([await orders(mac, agent), await orders(mac, agent)]).toEqual([["at first", "at last"], []]);
    expect((await agent.call("imessage_send", { message: "hi" })).status).toBe("sent");
    expect([(await mac.json(["status"])).pid, (await mac.json(["audit"])).intact]).toEqual([pid, true]);
  },
);

test("a read-only state.db fails closed, and once it is writable again nothing is lost or replayed", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  mac.text("!imsgc do before");
  expect(await orders(mac, agent)).toEqual(["before"]);
  await mac.run(["service", "stop"]);
  // Root may write to any file, but SQLite itself will not write to one whose header asks for a later writer.
  const setWriteVersion = (version) => {
    const bytes = readFileSync(mac.paths.state);
    writeFileSync(mac.paths.state, bytes.fill(version, 18, 19));
  };
  setWriteVersion(3);
  mac.text("!imsgc do meanwhile");
  const audit = readFileSync(mac.paths.audit, "utf8");
  for (const [tool, args] of [["imessage_receive"], ["imessage_history"], ["imessage_send", { message: "hi" }]])
    expect((await agent.call(tool, args)).error).toMatchObject({
      code: "state_unavailable",
      message: expect.stringContaining("state.db"),
    });
  expect([mac.sent(), readFileSync(mac.paths.audit, "utf8")]).toEqual([[], audit]);
  setWriteVersion(2);
  expect([await orders(mac, agent), await orders(mac, agent)]).toEqual([["meanwhile"], []]);
});

test("a clock that jumps, or a long sleep, replays nothing and loses nothing", async () => {
  await using mac = new TestMac("rate.per_chat_per_minute = 1");
  const agent = await mac.startAgent("api");
  const command = (text, ago = 0) => mac.text(`!imsgc do ${text}`, { at: Date.now() + offset - ago });
  let offset = 0;
  const jump = (ms) => {
    offset += ms + 1500;
    mac.skip(ms);
  };
  command("before");
  expect(await orders(mac, agent)).toEqual(["before"]);
  await agent.call("imessage_send", { message: "one" });

  jump(-2 * HOUR);
  expect((await agent.call("imessage_send", { message: "two" })).error.rule).toBe("rate.per_chat_per_minute");
  mac.text("after the jump back", { at: Date.now() + offset });
  expect(textsOf(await agent.call("imessage_receive"))).toEqual(["after the jump back"]);
  jump(2 * MINUTE);
  expect((await agent.call("imessage_send", { message: "three" })).status).toBe("sent");

  jump(30 * DAY);
  command("sent while it slept", HOUR);
  command("on waking");
  await mac.phoneGets("ten minutes old");
  jump(-30 * DAY);
  mac.messages.rebuild();
  await mac.caughtUp();
  jump(30 * DAY);
  expect((await orders(mac, agent)).filter((text) => text !== "on waking")).toEqual([]);
});

test("a permission that is revoked in mid-run fails closed, and what came meanwhile is delivered once", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  mac.set({ diskAccess: "denied" });
  await mac.killDaemon();
  mac.text("!imsgc do meanwhile");
  for (const tool of ["imessage_receive", "imessage_chats"])
    expect((await agent.call(tool)).error.code).toBe("disk_access_denied");
  expect([(await agent.call("imessage_send", { message: "hi" })).error.code, mac.sent()]).toEqual([
    "disk_access_denied",
    [],
  ]);
  mac.set({ diskAccess: undefined });
  expect([await orders(mac, agent), await orders(mac, agent)]).toEqual([["meanwhile"], []]);
});
