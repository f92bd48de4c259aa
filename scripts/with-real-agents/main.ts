import { strict as assert } from "node:assert";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BINARY, eventually, TestMac } from "../../test/support";
import { StubModel } from "./stub-model";

const EVENTS = {
  claude: ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "Notification", "Stop", "StopFailure", "SessionEnd"],
  codex: ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "SessionEnd"],
};

function setUp(mac: TestMac, model: StubModel): Record<string, string> {
  const { home } = mac.paths;
  const hooksFor = (agent: "claude" | "codex", own: object) => {
    const recorder = { type: "command", command: `{ cat; echo; } >> ${home}/${agent}.jsonl` };
    return {
      hooks: Object.fromEntries(
        EVENTS[agent].map((event) => [event, [{ hooks: [{ type: "command", ...own }, recorder] }]]),
      ),
    };
  };
  for (const folder of [".claude", ".codex"]) mkdirSync(join(home, folder));
  const claudeSettings = {
    ...hooksFor("claude", { command: BINARY, args: ["hook", "claude"] }),
    permissions: { defaultMode: "default", allow: ["mcp__imsgc"] },
  };
  writeFileSync(join(home, ".claude/settings.json"), JSON.stringify(claudeSettings));
  writeFileSync(
    join(home, ".claude.json"),
    JSON.stringify({ mcpServers: { imsgc: { command: BINARY, args: ["mcp"] } } }),
  );
  writeFileSync(
    join(home, ".codex/hooks.json"),
    JSON.stringify(hooksFor("codex", { command: `${BINARY} hook codex` })),
  );
  writeFileSync(
    join(home, ".codex/config.toml"),
    `model = "stub"
model_provider = "stub"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.stub = { name = "stub", base_url = "${model.server.url}v1", env_key = "STUB_KEY", wire_api = "responses" }
mcp_servers.imsgc = { command = "${BINARY}", args = ["mcp"], required = true, default_tools_approval_mode = "approve" }`,
  );
  return {
    ANTHROPIC_BASE_URL: model.server.url.origin,
    ANTHROPIC_API_KEY: "dummy",
    STUB_KEY: "dummy",
    DISABLE_AUTOUPDATER: "1",
    DISABLE_TELEMETRY: "1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ENABLE_TOOL_SEARCH: "false",
  };
}

for (const agent of (["claude", "codex"] as const).filter((name) => !process.argv.includes(`--no-${name}`))) {
  await using mac = new TestMac("remote.permissions = true\nnotify.min_seconds = 0");
  const model = new StubModel();
  const env = setUp(mac, model);
  const cwd = mac.folder("api");
  Bun.spawnSync(["git", "init", "-q"], { cwd });
  // A person trusts a new Codex hook in its /hooks screen; there is none here.
  const extra = agent === "codex" ? ["--dangerously-bypass-hook-trust"] : [];
  const run = async (prompt: string, ...more: string[]): Promise<string> => {
    const args = agent === "claude" ? ["-p", ...more] : ["exec", ...extra, ...more, "-"];
    const child = Bun.spawn([agent, ...args], {
      cwd,
      env: { ...mac.env, ...env },
      stdin: Buffer.from(prompt),
      stderr: "pipe",
      timeout: 60_000,
    });
    return (await Promise.all([child.stdout.text(), child.stderr.text()])).join("");
  };
  const step = async (what: string, check: () => Promise<unknown>): Promise<void> => {
    const problem = await check().then(
      () => "",
      (error) => `: ${error.message}\n${mac.texts().join("\n")}`,
    );
    console.log(`${problem ? "FAILED" : "ok"}  ${agent}: ${what}${problem}`);
    if (problem) process.exitCode = 1;
  };
  const shell = (command: string, more = {}) =>
    agent === "claude"
      ? { tool: /^Bash$/, input: { command, description: "Something harmless" } }
      : { tool: /^exec_command$/, input: { cmd: command, ...more } };
  console.log(Bun.spawnSync([agent, "--version"], { env: mac.env }).stdout.toString().trim());

  await step("the tools are listed and called", async () => {
    model.steps = [{ tool: /imessage_send$/, input: { message: "hello from the agent" } }, { say: "Said it." }];
    const output = await run("say hello");
    assert.deepEqual(mac.texts().slice(0, 1), ["🤖 hello from the agent"], output);
    assert.match(model.seen.at(-1)!, /status\\*":\\*"sent/);
  });

  await step("its hooks send a notice with the task and the answer", async () => {
    model.steps = [{ say: "All 12 tests pass." }];
    await run("run the tests");
    assert.match((await mac.phoneGets("All 12 tests pass.")).text, /✅ api: run the tests \(\d+s\)/);
  });

  await step("a permission is answered from the phone", async () => {
    model.steps = [
      shell("touch approved.txt", { sandbox_permissions: "require_escalated", justification: "Something harmless" }),
      { say: "Touched." },
    ];
    const running = run("touch a file", ...(agent === "codex" ? ["-c", 'approval_policy="on-request"'] : []));
    const prompt = await mac.phoneGets("asks to use").catch(async () => assert.fail(await running));
    assert.match(prompt.text, /touch approved.txt/);
    mac.react(prompt.guid, "like");
    assert(await running.then(() => existsSync(join(cwd, "approved.txt"))), await running);
  });

  await step("the Stop hook hands over a command, and its chat gets the answer", async () => {
    model.steps = [
      { tool: /imessage_ask$/, input: { question: "Ready?" } },
      { say: "First part done." },
      { say: "Second part done." },
    ];
    const running = run("first part");
    const { guid } = await mac.phoneGets("Ready?");
    mac.text("!imsgc do the second part");
    mac.react(guid, "like");
    await running;
    assert.match(model.seen.at(-1)!, /the second part/);
    assert.match((await mac.phoneGets("Second part done.")).text, /the second part/);
  });

  await step("`stop` halts it at its next tool call", async () => {
    model.steps = [
      { tool: /imessage_ask$/, input: { question: "Go on?" } },
      shell("echo after-the-stop-$((1+1))"),
      { say: "Ended." },
    ];
    const running = run("keep going");
    await mac.phoneGets("Go on?");
    mac.text("!imsgc stop");
    await running;
    assert.doesNotMatch(model.seen.at(-1)!, /after-the-stop-2/);
    assert.match(
      agent === "claude" ? String(model.steps.length) : model.seen.at(-1)!,
      agent === "claude" ? /^1$/ : /stopped this agent/,
    );
  });

  await step("`imsgc work` finishes a task and a follow-up", async () => {
    model.steps = [
      { tool: /imessage_send$/, input: { message: "on it" } },
      { say: "The answer is 41." },
      { say: "Sorry, 42." },
    ];
    const before = mac.texts().length;
    const worker = mac.spawn(["work", "--agent", agent, "--", ...extra], { project: "api", env });
    try {
      await eventually(async () =>
        (await mac.json(["status"])).agents.some(({ state }: { state: string }) => state === "listening"),
      );
      mac.text("!imsgc do find the answer");
      await mac.phoneGets("The answer is 41.");
      mac.text("!imsgc do check again");
      await mac.phoneGets("Sorry, 42.");
      assert.match(model.seen.at(-1)!, /The answer is 41/);
      assert.equal(mac.texts().length - before, 3);
    } finally {
      worker.kill();
    }
  });

  if (process.argv.includes("--record")) {
    const inputs = readFileSync(join(mac.paths.home, `${agent}.jsonl`), "utf8")
      .split("\n")
      .filter(Boolean);
    const tidy = (line: string) =>
      JSON.parse(
        line.replaceAll(mac.paths.home, "/Users/owner").replaceAll(mac.paths.home.replaceAll("/", "-"), "-Users-owner"),
      );
    const byEvent = Object.fromEntries(
      inputs
        .reverse()
        .map(tidy)
        .map((input) => [input.hook_event_name, input]),
    );
    await Bun.write(join(import.meta.dir, `../../test/fixtures/${agent}-hooks.json`), JSON.stringify(byEvent, null, 2));
  }
  await model.server.stop(true);
}
