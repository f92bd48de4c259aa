import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { eventually, MAYA, TestMac } from "./support";

async function startWork(mac, ...args) {
  const worker = mac.spawn(["work", ...args], { project: "api", env: mac.fakeAgents() });
  await eventually(async () => (await mac.json(["status"])).agents[0]?.state === "listening");
  const log = join(mac.paths.home, "runs.jsonl");
  const runs = () =>
    existsSync(log)
      ? readFileSync(log, "utf8")
          .split("\n")
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  return { worker, runs, [Symbol.dispose]: () => worker.kill("SIGKILL") };
}

async function command(mac, text, options) {
  mac.text(text, options);
  await mac.caughtUp();
  mac.skip(1250);
}

const isAlive = (pid) =>
  Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)])
    .stdout.toString()
    .trim()
    .replace(/^Z.*/, "") !== "";

test.each(["claude", "codex"])(
  "`work` runs %s on stdin, queues tasks, continues each chat's conversation and texts each result once",
  async (agent) => {
    await using mac = new TestMac('chats.allow = ["*"]\napproval.mode = "never"\nremote.chats = ["me", "Ship Room"]', {
      sendFault: "slow",
    });
    const room = mac.messages.group("Ship Room", [MAYA]);
    using work = await startWork(mac, "--agent", agent);
    mac.text("!imsgc do --dangerously-skip-permissions $(id)");
    mac.text("!imsgc do second");
    await command(mac, "!imsgc @api third", { chat: room });
    await mac.phoneGets("Did: third", room);
    const [first, second, third] = work.runs();
    expect(first).toMatchObject({ task: "--dangerously-skip-permissions $(id)", cwd: mac.folder("api") });
    expect(first.args).toEqual(agent === "claude" ? ["-p", "--output-format", "json"] : ["exec", "--json", "-"]);
    expect([second.session === first.session, third.session === first.session]).toEqual([true, false]);
    expect(mac.texts().filter((text) => !text.includes("Queued"))).toEqual([
      expect.stringContaining("Did: --danger"),
      expect.stringMatching(/✅ api: second .*\nDid: second/),
    ]);
    expect((await mac.json(["status"])).agents).toHaveLength(1);
  },
);

test("`work` ends a run on `stop` or when it is closed, and reports a crash", async () => {
  await using mac = new TestMac();
  using work = await startWork(mac);
  await command(mac, "!imsgc do hang");
  const { pid } = await eventually(() => work.runs()[0]);
  mac.text("!imsgc status");
  await mac.phoneGets("working\n  ▸ hang");
  mac.text("!imsgc stop");
  await eventually(() => !isAlive(pid));
  await command(mac, "!imsgc do crash");
  await mac.phoneGets("❌ api: crash");
  await command(mac, "!imsgc do hang again");
  const last = await eventually(() => work.runs()[2]);
  work.worker.kill("SIGTERM");
  await mac.phoneGets("closed before it finished");
  expect([isAlive(last.pid), await work.worker.exited]).toEqual([false, 0]);
});

test("`work` has a time limit, and the owner hears when it dies in mid-task", async () => {
  await using mac = new TestMac();
  using work = await startWork(mac, "--timeout", "0.01");
  await command(mac, "!imsgc do hang");
  await mac.phoneGets("time limit");
  work.worker.kill();
  await work.worker.exited;
  using patient = await startWork(mac);
  await command(mac, "!imsgc do hang again");
  const { pid } = await eventually(() => patient.runs().find(({ task }) => task === "hang again"));
  patient.worker.kill("SIGKILL");
  process.kill(pid);
  await mac.hurry(mac.phoneGets("ended without answering"));
  expect((await mac.run(["work"], { env: { PATH: "/nowhere" } })).stderr).toContain("on the PATH");
});

test("`run` passes on output, exit status and signals, whatever becomes of its notice", async () => {
  await using mac = new TestMac();
  const script = "cat; echo err >&2; exit 2";
  expect(await mac.run(["run", "--task", "tests", "--", "sh", "-c", script], { stdin: "in", project: "api" })).toEqual({
    stdout: "in",
    stderr: "err\n",
    status: 2,
  });
  expect((await mac.run(["run", "--", "no-such-program", "--help"])).status).toBe(127);
  const running = mac.spawn(["run", "--task", "sleeper", "--", "sh", "-c", "echo up; exec sleep 30"]);
  await running.stdout.getReader().read();
  running.kill("SIGTERM");
  await running.exited;
  expect(running.signalCode).toBe("SIGTERM");
  expect(mac.texts().map((text) => text.replace(/ \(\d+s\)/, ""))).toEqual([
    "🤖 ❌ api: tests\nexit status 2",
    "🤖 ❌ shell: no-such-program --help\ncommand not found",
    "🤖 ❌ shell: sleeper\nended by SIGTERM",
  ]);
  await mac.run(["pause"]);
  expect(await mac.run(["run", "--", "true"])).toMatchObject({ status: 0, stderr: expect.stringContaining("paused") });
});
