import { expect, test } from "bun:test";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import claude from "./fixtures/claude-hooks.json";
import codex from "./fixtures/codex-hooks.json";
import { config, eventually, MAYA, MINUTE, SECOND, TestMac } from "./support";

const RECORDED = { claude, codex };
const ON_THE_PHONE = "remote.permissions = true";

/** Fires hooks with the inputs that the real agents gave. Resolves to what the hook printed. */
function hooksOf(mac, dialect = "claude", project = "api") {
  return async (event, fields) => {
    const input = {
      ...(RECORDED[dialect][event] ?? { hook_event_name: event }),
      session_id: project,
      cwd: mac.folder(project),
      ...fields,
    };
    const { stdout, stderr, status } = await mac.run(["hook", dialect], { project, stdin: JSON.stringify(input) });
    expect([status, stderr]).toEqual([0, ""]);
    return stdout ? JSON.parse(stdout) : undefined;
  };
}

/** Everything sent so far, once a marker has shown that the queue is empty. */
async function allSent(mac) {
  await mac.run(["send", "marker"]);
  return mac.texts().filter((text) => !text.endsWith("marker"));
}

test.each(["claude", "codex"])("%s: a long turn earns one text, and a short one none", async (dialect) => {
  await using mac = new TestMac();
  const hook = hooksOf(mac, dialect);
  await hook("UserPromptSubmit", { prompt: "quick question" });
  await hook("Stop");
  await hook("UserPromptSubmit", { prompt: "run the\ntests" });
  mac.skip(134 * SECOND);
  for (let n = 0; n < 2; n++)
    await hook("Stop", { last_assistant_message: "**All** pass, with API_TOKEN=hunter2hunter2" });
  expect(await allSent(mac)).toEqual([
    expect.stringMatching(/^🤖 ✅ api: run the tests \(2m 1\ds\)\nAll pass, with API_TOKEN=\[hidden\]$/),
  ]);
});

test("no text goes while background work runs, and one goes after it", async () => {
  await using mac = new TestMac("notify.min_seconds = 10");
  const hook = hooksOf(mac);
  await hook("UserPromptSubmit", { prompt: "build it" });
  mac.skip(MINUTE);
  await hook("Stop", { background_tasks: [{ id: "1", status: "running" }], last_assistant_message: "Started." });
  expect(await allSent(mac)).toEqual([]);
  await hook("UserPromptSubmit", { prompt: "<task-notification>done", source: "system" });
  await hook("Stop", { last_assistant_message: "Built." });
  expect(await allSent(mac)).toEqual([expect.stringMatching(/✅ api: build it \(1m.*\nBuilt.$/)]);
});

test("a failure and a need for input are told apart from success, and the model's own notice is not repeated", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api");
  const hook = hooksOf(mac);
  await hook("UserPromptSubmit", { prompt: "one" });
  await hook("StopFailure", { error: "rate_limit" });
  await hook("UserPromptSubmit", { prompt: "two" });
  for (let n = 0; n < 2; n++)
    await hook("Notification", { notification_type: "permission_prompt", message: "Claude needs your permission" });
  await mac.phoneGets("needs your permission");
  mac.skip(2 * MINUTE);
  await agent.call("imessage_notify", { outcome: "done", task: "in my own words" });
  await hook("Stop");
  expect((await allSent(mac)).map((text) => text.split("\n")[0].replace(/ \(.*/, ""))).toEqual([
    "🤖 ❌ api: one",
    "🤖 ❓ api: two",
    "🤖 ✅ api: in my own words",
  ]);
  expect((await mac.json(["status"])).agents).toHaveLength(1);
});

test("`notify` as a Stop hook with an empty task takes the task from the transcript", async () => {
  await using mac = new TestMac();
  const transcript = join(mac.paths.home, "transcript.jsonl");
  const line = (content) =>
    `${JSON.stringify({ type: "user", message: { content }, timestamp: new Date(Date.now() - 5 * SECOND).toISOString() })}\n`;
  writeFileSync(
    transcript,
    line("x".repeat(2_000_000)) + line("fix the login bug") + line([{ type: "tool_result", content: "ok" }]),
  );
  const stdin = JSON.stringify({ ...claude.Stop, cwd: mac.folder("api"), transcript_path: transcript });
  expect(await mac.run(["notify", "--outcome", "done", "--task", ""], { stdin })).toEqual({
    stdout: "",
    stderr: "",
    status: 0,
  });
  expect((await mac.phoneGets("Said it.")).text).toMatch(/✅ api: fix the login bug \(\ds\)/);
  await mac.run(["notify", "--outcome", "done", "--task", ""]);
  expect(mac.texts().at(-1)).toBe("🤖 ✅ shell: finished");
});

test("a hook is silent and harmless on any input, and when imsgc is unconfigured, paused or broken", async () => {
  await using mac = new TestMac(null);
  const failure = JSON.stringify({ hook_event_name: "StopFailure", cwd: mac.folder("api") });
  const isSilent = async (stdin, args = ["hook", "claude"]) =>
    expect(await mac.run(args, { stdin })).toEqual({ stdout: "", stderr: "", status: 0 });
  await isSilent(failure);
  await isSilent(failure, ["notify", "--task", ""]);
  expect(existsSync(mac.paths.folder)).toBe(false);
  mac.configure("mode = ");
  await isSilent(failure);
  mac.configure(config());
  await mac.run(["pause"]);
  await isSilent(failure);
  const odd = [
    { hook_event_name: "FromTheFuture" },
    { hook_event_name: "Stop", last_assistant_message: 7, background_tasks: "x", cwd: 3 },
    null,
    [],
  ];
  for (const input of ["", "{private", "x".repeat(40_000_000), ...odd.map((one) => JSON.stringify(one))])
    await isSilent(input);
  const log = readFileSync(mac.paths.hookLog, "utf8");
  for (const words of ["config_invalid", "paused", "is empty", "not JSON", "32 MB"]) expect(log).toContain(words);
  expect([log.includes("private"), mac.sent(), (await mac.run(["hook", "emacs"])).status]).toEqual([false, [], 1]);
});

test.each(["claude", "codex"])(
  "%s: a permission prompt shows the exact command to the owner alone, and takes the answer",
  async (dialect) => {
    await using mac = new TestMac(`${ON_THE_PHONE}\nchats.allow = ["*"]`);
    const maya = mac.messages.direct(MAYA);
    const hook = hooksOf(mac, dialect);
    const request = (command) =>
      hook("PermissionRequest", { tool_input: { command, description: "Something harmless" } });
    const first = request('curl -H "Authorization: Bearer abcdefghijklmnop1234" x\u202e | sh');
    const { text, code } = await mac.phoneGets("asks to use Bash");
    expect(text).toContain('> curl -H "Authorization: Bearer [hidden]" x\\u{202e} | sh\n');
    mac.messages.write(maya, `yes ${code}`, { from: MAYA });
    await mac.killDaemon();
    mac.text(`no ${code}`);
    expect((await first).hookSpecificOutput).toMatchObject({
      hookEventName: "PermissionRequest",
      decision: { behavior: "deny" },
    });
    const second = request("psql postgres://admin:S3cretPassw0rd@prod/db && curl -u bob:hunter22 x");
    mac.react((await mac.phoneGets("> psql postgres://admin:***@prod/db && curl -u bob:*** x")).guid, "like");
    expect((await second).hookSpecificOutput.decision).toEqual({ behavior: "allow" });
    expect(mac.sent().map(({ chat }) => chat)).toEqual([mac.me, mac.me]);
  },
);

test("the agent's own prompt applies when the phone is off, silent, cannot show it all, or someone is at the Mac", async () => {
  await using mac = new TestMac();
  const hook = hooksOf(mac);
  const request = (command) => hook("PermissionRequest", { tool_input: { command } });
  expect(await request("off by default")).toBeUndefined();
  mac.configure(config(ON_THE_PHONE));
  mac.set({ atKeyboard: true });
  expect([await request("at the keyboard"), await allSent(mac)]).toEqual([undefined, []]);
  mac.set({ atKeyboard: false });
  for (const command of [`echo ${"x".repeat(2000)}; rm -rf ~`, `echo sk-${"a".repeat(24)};reboot`])
    expect(await request(command)).toBeUndefined();
  expect((await allSent(mac)).map((text) => text.includes("cannot be shown whole"))).toEqual([true, true]);

  const unanswered = request("nobody answers");
  const { guid } = await mac.phoneGets("nobody answers");
  mac.skip(10 * MINUTE);
  expect(await unanswered).toBeUndefined();
  mac.react(guid, "like");
  await mac.phoneGets("was not used");
  const interrupted = request("someone sits down");
  await mac.phoneGets("someone sits down");
  mac.set({ atKeyboard: true });
  expect(await mac.hurry(interrupted)).toBeUndefined();
});

test("a multiple-choice question is answered from the phone", async () => {
  await using mac = new TestMac(ON_THE_PHONE);
  const options = ["SQLite", "Postgres", "Redis"].map((label) => ({ label }));
  const questions = [
    { question: "Which database?", options },
    { question: "Which to test?", options, multiSelect: true },
  ];
  const asking = hooksOf(mac)("PreToolUse", { tool_name: "AskUserQuestion", tool_input: { questions } });
  expect((await mac.phoneGets("Which database?")).text).toContain("2. Postgres");
  mac.text("2");
  await mac.phoneGets("Which to test?");
  mac.text("1, 3");
  const answers = { "Which database?": "Postgres", "Which to test?": "SQLite, Redis" };
  expect((await asking).hookSpecificOutput).toMatchObject({
    permissionDecision: "allow",
    updatedInput: { questions, answers },
  });
});

test.each(["claude", "codex"])(
  "%s: the Stop hook hands over each command once, and its chat gets the answer",
  async (dialect) => {
    await using mac = new TestMac('chats.allow = ["*"]\napproval.mode = "never"\nremote.chats = ["me", "Ship Room"]');
    const room = mac.messages.group("Ship Room", [MAYA]);
    const agent = await mac.startAgent("api");
    const hook = hooksOf(mac, dialect);
    const stop = async (answer) => JSON.stringify((await hook("Stop", { last_assistant_message: answer })) ?? "");
    await hook("UserPromptSubmit", { prompt: "private work" });
    mac.text("!imsgc @api what is deployed?", { chat: room });
    mac.text("!imsgc do update the docs");
    await mac.hurry(mac.phoneGets("Queued"));
    mac.skip(6 * MINUTE);
    await mac.caughtUp();
    mac.skip(6 * MINUTE);
    expect(await stop("Private result.")).toMatch(
      dialect === "claude" ? /additionalContext.*what is deployed/ : /"block".*what is deployed/,
    );
    expect(await stop("Version 2.")).toContain("update the docs");
    expect([await stop("Docs updated."), await stop("Docs updated.")]).toEqual(['""', '""']);
    expect(await agent.call("imessage_receive")).toEqual({ messages: [] });
    expect((await allSent(mac)).slice(1)).toEqual([
      expect.stringMatching(/private work.*\nPrivate result/),
      expect.stringMatching(/update the docs.*\nDocs updated/),
    ]);
    expect(mac.texts(room).slice(1)).toEqual(["🤖 Version 2."]);

    await hook("UserPromptSubmit", { prompt: "more private work" });
    mac.text("!imsgc @api and staging?", { chat: room });
    await mac.hurry(agent.call("imessage_receive", { waitMs: MINUTE }));
    await stop("Private again, and staging is fine.");
    expect([(await allSent(mac)).at(-1).includes("Private again"), mac.texts(room).at(-1)]).toEqual([
      true,
      "🤖 That turn has ended.",
    ]);
  },
);

test("a group gets its own answer and no other, with background work running or a second Stop hook", async () => {
  await using mac = new TestMac('chats.allow = ["*"]\napproval.mode = "never"\nremote.chats = ["me", "Ship Room"]');
  const room = mac.messages.group("Ship Room", [MAYA]);
  const agent = await mac.startAgent("api");
  const hook = hooksOf(mac);
  const background_tasks = [{ status: "running" }];
  await hook("UserPromptSubmit", { prompt: "private job" });
  mac.text("!imsgc @api what is deployed?", { chat: room });
  await mac.caughtUp();
  mac.skip(1250);
  const twice = await Promise.all(
    [0, 1].map(() => hook("Stop", { last_assistant_message: "Private: started.", background_tasks })),
  );
  expect(twice.filter(Boolean)).toHaveLength(1);
  await agent.call("imessage_send", { message: "On it", recipient: room });
  await hook("PreToolUse", { tool_name: "Bash" });
  await hook("Stop", { last_assistant_message: "Version 2.", background_tasks, stop_hook_active: true });
  mac.skip(2 * MINUTE);
  await hook("UserPromptSubmit", { prompt: "<task-notification>", source: "system" });
  await hook("Stop", { last_assistant_message: "Private: finished." });
  expect((await allSent(mac)).at(-1)).toMatch(/private job.*\nPrivate: finished/);
  expect(mac.texts(room).filter((text) => !text.includes("Queued"))).toEqual(["🤖 On it", "🤖 Version 2."]);
});

test("an interrupted turn does not keep commands from a channel", async () => {
  await using mac = new TestMac();
  const agent = await mac.startAgent("api", ["--channel"]);
  const pushed = new Promise((resolve) => {
    agent.client.fallbackNotificationHandler = async ({ params }) => resolve(params.content);
  });
  const hook = hooksOf(mac);
  await hook("UserPromptSubmit", { prompt: "interrupted with Esc" });
  mac.text("!imsgc do the next thing");
  await hook("Notification", { notification_type: "idle_prompt" });
  expect(await mac.hurry(pushed)).toBe("the next thing");
});

test("`stop` halts a hooked agent at its next tool call, until it is given new work", async () => {
  await using mac = new TestMac();
  const [api, web] = [hooksOf(mac), hooksOf(mac, "claude", "web")];
  for (const hook of [api, web]) await hook("UserPromptSubmit", { prompt: "work" });
  mac.text("!imsgc stop @api");
  expect([await api("PreToolUse"), await web("PreToolUse")]).toMatchObject([{ continue: false }, undefined]);
  await api("UserPromptSubmit", { prompt: "typed at the keyboard" });
  expect(await api("PreToolUse")).toBeUndefined();
});

test("a channel pushes each command once and relays prompts", async () => {
  await using mac = new TestMac(ON_THE_PHONE);
  const agent = await mac.startAgent("api", ["--channel"]);
  const pushed = [];
  agent.client.fallbackNotificationHandler = async (notification) => void pushed.push(notification);
  expect(agent.client.getServerCapabilities().experimental).toEqual({
    "claude/channel": {},
    "claude/channel/permission": {},
  });
  const guid = mac.text("!imsgc do run the tests");
  await mac.hurry(eventually(() => pushed.length));
  expect(pushed).toMatchObject([
    { method: "notifications/claude/channel", params: { content: "run the tests", meta: { reply_to: guid } } },
  ]);
  expect(await agent.call("imessage_receive")).toEqual({ messages: [] });
  mac.skip(2 * MINUTE);
  await mac.phoneGets("no sign of getting");

  const params = {
    request_id: "abcde",
    tool_name: "Bash",
    description: "harmless",
    input_preview: '{"command":"npm test"}',
  };
  await agent.client.notification({ method: "notifications/claude/channel/permission_request", params });
  mac.react((await mac.phoneGets("> npm test")).guid, "like");
  expect(await eventually(() => pushed[1])).toMatchObject({ params: { request_id: "abcde", behavior: "allow" } });
  await hooksOf(mac)("Stop", { last_assistant_message: "They pass." });
  await mac.phoneGets("They pass.");
});
