import { expect, test } from "bun:test";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import { SetupMac, YES } from "./setup-support";
import { BINARY, MAYA, OWNER, STRANGER } from "./support";

const DESKTOP = "Library/Application Support/Claude/claude_desktop_config.json";
const THEIR_HOOK = { matcher: "Bash", hooks: [{ type: "command", command: "say done" }] };
const THEIR_FILES = {
  ".claude.json": '{"big":12345678901234567890,"mcpServers":{"other":{"command":"x"}}}',
  ".claude/settings.json": `${JSON.stringify({ model: "opus", hooks: { Stop: [THEIR_HOOK] } }, null, "\t")}\n`,
  ".codex/config.toml": '# mine\r\nmodel = "o3"\r\n\r\n[mcp_servers.other]\r\ncommand = "x" # why\r\n',
  ".codex/hooks.json": "{}\n",
  [DESKTOP]: '\ufeff{\r\n  "preferences": { "a": [1, 2] }\r\n}\r\n',
  ".cursor/mcp.json": '{\n    "mcpServers": {\n        "other": {},\n    },\n}',
  ".gemini/settings.json": '{\n  // the look\n  "theme": "Dracula" // dark\n}\n',
};
const rulesOf = (mac) => parse(mac.read(".imessage-connector/config.toml"));
const CODE = /text "(imsgc \d{6})" to/;

test("a person gets from nothing to a first text, and the doctor agrees", async () => {
  await using mac = new SetupMac(null, { diskAccess: "denied" });
  mac.addContact("Maya Chen", [MAYA]);
  mac.write(".claude/settings.json", "{}");
  const { status, output } = await mac.converse(
    ["init"],
    [
      [/Install the service\?/, ""],
      [/Waiting for that/, () => mac.set({ diskAccess: undefined })],
      [CODE, ([, code]) => mac.text(`I${code.slice(1)}.`)],
      [/\+12025550100\. Is that you/, "y"],
      [/Choose/, "7"],
      [/Type 1, 2 or 3/, "2"],
      [/\+ hooks.*hooks\.Stop[\s\S]*like this\?/, ""],
      [/Send one/, ""],
      [/buzz/, "n"],
    ],
  );
  expect(status).toBe(0);
  expect(output).toContain("second Apple Account");
  expect(mac.read("var/opened")).toMatch(/Privacy_AllFiles\n-R .*imsgc-service/);
  expect(rulesOf(mac)).toMatchObject({ owner: { handles: [OWNER] }, chats: { allow: ["me"], read: ["*"] } });
  expect(mac.texts()).toEqual([expect.stringContaining("Your agents can reach you")]);
  expect((await mac.run(["doctor"])).stdout).toEndWith("All is well.\n");
});

test("only the fresh code, in a one-to-one iMessage chat, and a yes, make an owner", async () => {
  await using mac = new SetupMac(null, { launchd: "absent" });
  const { messages } = mac;
  let code = "";
  const { output } = await mac.converse(
    ["init", "--read", "none"],
    [
      [
        CODE,
        (match) => {
          code = match[1];
          messages.write(messages.direct(STRANGER), `is it ${code}?`, { from: STRANGER });
          messages.write(messages.group("Team", [MAYA, STRANGER]), code, { from: MAYA });
        },
      ],
      [
        /in a group/,
        () => messages.write(messages.direct(STRANGER), code, { from: STRANGER, columns: { service: "SMS" } }),
      ],
      [/as SMS/, () => messages.write(messages.direct(MAYA), code)],
      [/went to \+12025550142\. Is that you/, ""],
      [/number or email/, "(202) 555"],
      [/country code/, "+1 (202) 555-0100"],
      [/Send one/, "n"],
    ],
  );
  expect(output).not.toContain(STRANGER);
  expect(rulesOf(mac)).toMatchObject({ mode: "notify", owner: { handles: [OWNER] } });
  expect(mac.sent()).toEqual([]);
});

test("an owner whose chat is under another address is told that address, unless there is a seal", async () => {
  await using mac = new SetupMac(null, { launchd: "absent" });
  mac.configure('owner.handles = ["someone@example.com"]');
  const steps = [
    [CODE, ([, code]) => mac.text(code)],
    [/Is that you/, "y"],
  ];
  expect((await mac.converse(["init"], steps)).output).toContain(`Add "${OWNER}" to \`handles\``);
  await mac.onTerminal(["seal"]);
  expect((await mac.converse(["init"], [])).output).not.toMatch(CODE);
  const { DaemonClient } = await import("../src/daemon/client");
  using daemon = new DaemonClient({ role: "command", terminal: true }, mac.paths);
  expect(await daemon.control("init pair").catch(({ problem }) => problem.code)).toBe("sealed");
});

test("every agent is registered once, and undoing restores its files byte for byte", async () => {
  await using mac = new SetupMac();
  for (const [name, text] of Object.entries(THEIR_FILES)) mac.write(name, text);
  const snapshot = () => Object.fromEntries(Object.keys(THEIR_FILES).map((name) => [name, mac.read(name)]));
  expect(await mac.run(YES)).toMatchObject({ status: 0, stderr: "" });

  const server = { command: BINARY, args: ["mcp"] };
  for (const name of [".claude.json", DESKTOP, ".cursor/mcp.json", ".gemini/settings.json"])
    expect(Bun.JSONC.parse(mac.read(name)).mcpServers.imsgc).toMatchObject(server);
  expect(parse(mac.read(".codex/config.toml")).mcp_servers).toMatchObject({ other: { command: "x" }, imsgc: server });
  const events = ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "SessionEnd"];
  const each = (names, hook) => Object.fromEntries(names.map((name) => [name, [{ hooks: [hook] }]]));
  const claude = each([...events, "Notification", "StopFailure"], {
    type: "command",
    command: BINARY,
    args: ["hook", "claude"],
  });
  expect(JSON.parse(mac.read(".claude/settings.json")).hooks).toEqual({
    ...claude,
    Stop: [THEIR_HOOK, ...claude.Stop],
  });
  expect(JSON.parse(mac.read(".codex/hooks.json")).hooks).toEqual(
    each(events, { type: "command", command: `${BINARY} hook codex` }),
  );
  expect(mac.read(".codex/config.toml") + mac.read(DESKTOP)).not.toMatch(/[^\r]\n/);

  const [registered, { pid }] = [snapshot(), await mac.json(["status"])];
  expect((await mac.run(["init", "--yes"])).stdout).toContain("Codex already has imsgc");
  expect([snapshot(), (await mac.json(["status"])).pid, mac.texts().length]).toEqual([registered, pid, 1]);

  expect((await mac.run(["init", "--undo", "--yes"])).status).toBe(0);
  expect(snapshot()).toEqual(THEIR_FILES);
  expect([mac.plist, mac.copy, mac.paths.config].map(existsSync)).toEqual([false, false, true]);
});

test("after a move to Homebrew the agents get its link, and keep the options that the owner added", async () => {
  await using mac = new SetupMac("", { launchd: "absent" });
  const cellar = join(mac.paths.home, "my brew's/Cellar/imsgc/0.1.0/bin/imsgc");
  const link = join(mac.paths.home, "my brew's/bin/imsgc");
  for (const path of [cellar, link]) mkdirSync(dirname(path), { recursive: true });
  copyFileSync(BINARY, cellar);
  symlinkSync(cellar, link);
  const theirs = '\n# next\n[tui]\ntheme = "x"\n';
  const ours = (path) =>
    `[mcp_servers.imsgc]\ncommand = "${path}"\nargs = [\n  "mcp", "--name", "x",\n]\n\n[mcp_servers.imsgc.env]\nA = "b"\n`;
  mac.write(".codex/config.toml", ours("/old/imsgc") + theirs);
  mac.write(
    ".codex/hooks.json",
    JSON.stringify({
      hooks: { Stop: [{ hooks: [{ command: "/old/imsgc hook codex", timeout: 5 }, ...THEIR_HOOK.hooks] }] },
    }),
  );
  const dotfile = mac.write("dotfiles/mcp.json", "{}");
  chmodSync(dotfile, 0o640);
  mkdirSync(join(mac.paths.home, ".cursor"));
  symlinkSync(dotfile, join(mac.paths.home, ".cursor/mcp.json"));

  expect((await mac.runAs(link, ["init", "--yes"])).status).toBe(0);
  expect(mac.read(".codex/config.toml")).toBe(ours(link) + theirs);
  const [hook] = JSON.parse(mac.read(".codex/hooks.json")).hooks.Stop[0].hooks;
  expect(hook.timeout).toBe(5);
  expect(Bun.spawnSync(["sh", "-c", `printf '%s|' ${hook.command}`]).stdout.toString()).toBe(`${link}|hook|codex|`);
  expect(mac.read("dotfiles/mcp.json")).toContain(link);
  expect([
    lstatSync(join(mac.paths.home, ".cursor/mcp.json")).isSymbolicLink(),
    statSync(dotfile).mode & 0o777,
  ]).toEqual([true, 0o640]);

  await mac.runAs(link, ["init", "--undo", "--yes"]);
  expect(mac.read(".codex/config.toml")).toBe(theirs);
  expect(JSON.parse(mac.read(".codex/hooks.json"))).toEqual({ hooks: { Stop: [{ hooks: THEIR_HOOK.hooks }] } });
});

test("a file that cannot be edited safely, or a change that is declined, is left as it is", async () => {
  await using mac = new SetupMac("", { launchd: "absent" });
  const files = {
    ".claude.json": '{\n"a": 1\n"b": 2}',
    ".codex/config.toml": 'key = "sk-secret"\nkey = "sk-secret"\n',
    ".cursor/mcp.json": '{"mcpServers": []}',
    ".gemini/settings.json": "{}",
  };
  for (const [name, text] of Object.entries(files)) mac.write(name, text);
  writeFileSync(mac.write(DESKTOP, ""), Buffer.from('{"a":"\xe9"}', "latin1"));
  const { status, output } = await mac.converse(
    ["init"],
    [
      [/Cursor's settings like this/, "y"],
      [/Gemini CLI's settings like this/, "n"],
      [/Send one/, "n"],
    ],
  );
  expect(status).toBe(1);
  for (const words of [
    "~/.claude.json cannot be edited: line 3",
    "line 2 is not valid TOML",
    "not UTF-8",
    "`mcpServers` is not an object",
  ])
    expect(output).toContain(words);
  expect(output).not.toContain("sk-secret");
  for (const [name, text] of Object.entries(files)) expect(mac.read(name)).toBe(text);
});

test("a read-only file, a link to nothing and a file past the size limit are left as they are", async () => {
  await using mac = new SetupMac("", { launchd: "absent" });
  chmodSync(mac.write(".cursor/mcp.json", "{}"), 0o444);
  const link = join(dirname(mac.write(".gemini/other", "")), "settings.json");
  symlinkSync("/nowhere/settings.json", link);
  truncateSync(mac.write(".codex/config.toml", ""), (64 << 20) + 1);
  mac.write(DESKTOP, '{"mcpServers":{"imsgc":{}}}'.padEnd(64 << 20));
  const { status, stdout } = await mac.run(["init", "--yes"]);
  for (const words of ["mcp.json is read-only", "is a link to nothing", "at most 64 MB", "Desktop already has"])
    expect(stdout).toContain(words);
  expect([status, mac.read(".cursor/mcp.json"), lstatSync(link).isSymbolicLink()]).toEqual([1, "{}", true]);
  rmSync(join(mac.paths.home, DESKTOP));
  expect((await mac.run(["init", "--undo", "--yes"])).stdout).toEndWith("Then run `imsgc init --undo` again.\n");
});

test("a hook that the owner has changed keeps its client and its shell words, and is never doubled", async () => {
  await using mac = new SetupMac("", { launchd: "absent" });
  const settings = (program) => ({
    Stop: [{ hooks: [{ command: program, args: ["hook", "claude", "--client", "work"] }] }],
    PreToolUse: [{ hooks: [{ command: `${program} hook claude --client work` }] }],
    Notification: [{ hooks: [{ command: "say hi; imsgc hook claude" }] }],
    SessionEnd: [{ hooks: [{ command: "imsgc hook claude 2>>log && say bye" }] }],
  });
  mac.write(".claude/settings.json", JSON.stringify({ hooks: settings("/old/imsgc") }));
  const hooks = () => JSON.parse(mac.read(".claude/settings.json")).hooks;
  await mac.run(["init", "--yes"]);
  expect(hooks()).toMatchObject(settings(BINARY));
  await mac.run(["init", "--undo", "--yes"]);
  const { Notification, SessionEnd } = settings();
  expect(hooks()).toEqual({ Notification, SessionEnd });
});

test("with --yes and no grant, the config is written and the grant is left to do", async () => {
  await using mac = new SetupMac(null, { diskAccess: "denied" });
  const { status, stdout } = await mac.run(YES);
  expect(status).toBe(0);
  expect(stdout).toMatch(/Left to do\n.*imsgc-service.*Full Disk Access/);
  expect([statSync(mac.paths.config).mode & 0o777, mac.sent()]).toEqual([0o600, []]);
});

test("--mail-only allows no chat, sets no hook and never scripts Messages", async () => {
  await using mac = new SetupMac(null, { sendFault: "automation denied" });
  mac.write(".claude/settings.json", "{}");
  const { stdout } = await mac.run(["init", "--yes", "--mail-only", "--folder", 'iCloud/"Bills"']);
  expect(stdout).toContain("imsgc is set up");
  expect(rulesOf(mac)).toEqual({
    mode: "read",
    chats: { allow: [] },
    mail: { folders: ['iCloud/"Bills"'], allow_bodies: false },
  });
  expect([mac.read(".claude/settings.json"), mac.read(".claude.json")]).toEqual([
    "{}",
    expect.stringContaining(BINARY),
  ]);
});

test("--bluebubbles keeps the password private and off the screen, and installs no service", async () => {
  await using mac = new SetupMac();
  const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("{}", { status: 401 }) });
  const url = server.url.origin;
  const running = mac.run([...YES, "--bluebubbles", "--url", url], { stdin: "hunter2\r\n" });
  const { stdout, stderr } = await running.finally(() => server.stop());
  expect(stdout + stderr + mac.read(".imessage-connector/config.toml")).not.toContain("hunter2");
  expect(rulesOf(mac)).toMatchObject({ backend: { read: "bluebubbles" }, bluebubbles: { url } });
  expect(mac.read(".imessage-connector/bluebubbles.password")).toBe("hunter2\n");
  expect([statSync(join(mac.paths.folder, "bluebubbles.password")).mode & 0o777, existsSync(mac.plist)]).toEqual([
    0o600,
    false,
  ]);

  const again = (address, stdin) => mac.run(["init", "--yes", "--url", address], { stdin });
  expect((await again(url, "echo next\necho last\n")).stderr).toContain("not one line");
  expect((await again(url.replace("127.0.0.1", "localhost"), "another")).stdout).toContain("Put this in the config");
  expect(mac.read(".imessage-connector/bluebubbles.password")).toBe("hunter2\n");
});

test("a config with no owner is not called set up, and one written during the questions is kept", async () => {
  await using mac = new SetupMac(null, { launchd: "absent" });
  const theirs = 'mode = "interactive"';
  const { output } = await mac.converse(
    ["init", "--owner", OWNER],
    [
      [/Choose/, () => mac.configure(theirs)],
      [/.*/, "1"],
    ],
  );
  expect([output, mac.read(".imessage-connector/config.toml")]).toEqual([expect.stringContaining("meanwhile"), theirs]);
  expect((await mac.run(["init", "--yes"])).stdout).toContain("Add your number to `handles`");
});

test("bad options are refused before anything is changed", async () => {
  await using mac = new SetupMac();
  const cases = [
    [["init"], "no terminal"],
    [["init", "--yes"], "--owner"],
    [["init", "--yes", "--owner", "2025550100"], "country code"],
    [[...YES, "--read", "some"], "own, all or none"],
    [[...YES, "--mail-only"], "Leave out"],
    [[...YES, "--url", "http://bluebubbles.invalid/?password=x"], "without the password"],
  ];
  for (const [args, words] of cases)
    expect(await mac.run(args)).toMatchObject({ status: 1, stderr: expect.stringContaining(words) });
  expect([mac.paths.folder, mac.plist].map(existsSync)).toEqual([false, false]);
});
