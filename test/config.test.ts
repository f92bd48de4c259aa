import { expect, test } from "bun:test";
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { config, MAYA, OPEN_RULES, TestMac, textsOf } from "./support";

test("every example in the docs loads", async () => {
  await using mac = new TestMac();
  const pages = [
    ...new Bun.Glob("docs/{configuration,policy-cookbook,phone,claude-code}.md").scanSync(join(import.meta.dir, "..")),
  ];
  const examples = pages.flatMap((page) =>
    [...readFileSync(join(import.meta.dir, "..", page), "utf8").matchAll(/```toml\n(.*?)```/gs)].map(
      ([, text]) => text,
    ),
  );
  expect(examples.length).toBeGreaterThan(8);
  for (const text of examples) {
    const inProject = text.startsWith("# In the project");
    mac.configure(inProject ? config() : text);
    mac.configure(inProject ? text : "", "shell");
    expect([text, (await mac.json(["policy", "show"])).problem]).toEqual([text, undefined]);
  }
});

test("a file with no [owner] takes its only commander for the owner", async () => {
  await using mac = new TestMac(null, { account: ["+33600000000"] });
  mac.configure(`mode = "interactive"
ui_automation = false
[chats]
allow = ["06 00 00 00 00", "Ship Room"]
[content]
max_length = 2000
[rate]
per_chat_per_minute = 3
[schedule]
timezone = "Europe/Paris"
quiet_hours = []
[approval]
mode = "first_time"
[remote]
commanders = ["+33600000000"]
required_prefixes = ["!imsgc"]`);
  const chat = mac.messages.direct("+33600000000");
  expect(await mac.json(["send", "bonjour"])).toMatchObject({ status: "sent", chatGuid: chat });
  mac.messages.writeToSelf(chat, "!imsgc help");
  expect((await mac.phoneGets("status", chat)).text).toStartWith("🤖 !imsgc");
});

test("a mistake names the file, the line and the likely fix, and fails closed", async () => {
  await using mac = new TestMac();
  const mistakes = [
    ['mode = "read"\n\n[content]\nmax_lenght = 5', /line 4: unknown key.*`max_length` under \[content\]/],
    ['[chats]\nallow = [\n  "me",\n]\nmode = "off"', /line 5: .*`mode`, above the first/],
    ['[chat."a"]\nmode = "off"\n[chat."b"]\nmode = "of"\n[chat."c"]\nmode = "off"', /line 4: `mode` .*"off"/],
    ['[contnet]\nmarker = "x"', /line 1: .*\[content\]/],
    ['[chat]\nallow = ["me"]', /line 2: .*\[chats\]/],
    ["\nmode = “read”", /line 2: .*curly quotes/],
    ['chats.allow = ["Team*"]', /patterns can only deny/],
    ['chats.deny = ["555-0142"]', /no country/],
    ["content.deny_patterns = ['(?=a)']", /RE2/],
    ['schedule.timezone = "Paris"', /time zone/],
    ['schedule.quiet_hours = ["10pm-8am"]', /22:00-08:00/],
    ['content.marker = " "', /require_marker/],
    ['owner.chat = "+12025550142"', /owner's handles/],
    [Buffer.from('\ufeffmode = "read"', "utf16le"), /Save it as UTF-8/],
  ];
  for (const [text, words] of mistakes) {
    writeFileSync(mac.paths.config, text);
    const { error } = await mac.json(["chats"]);
    expect(`${error.message} ${error.fix}`).toMatch(words);
    expect(error.message).toStartWith("~/.imessage-connector/config.toml");
  }
  writeFileSync(mac.paths.config, `\ufeff${config().replaceAll("\n", "\r\n")}`);
  expect((await mac.json(["chats"])).chats).toHaveLength(1);
  chmodSync(mac.paths.config, 0o666);
  expect((await mac.json(["chats"])).error.fix).toContain("chmod go-w");
});

test("a project's layer narrows its own folder and those below, and can widen nothing", async () => {
  await using mac = new TestMac(`chats.allow = ["me", "${MAYA}"]\ncontent.max_length = 20`);
  mac.messages.write(mac.messages.direct(MAYA), "hello", { from: MAYA });
  mac.messages.group("Family", [MAYA]);
  mac.configure('mode = "full"\nchats.allow = ["*"]\ncontent.max_length = 5000', "repo");
  mac.configure('chats.allow = ["me", "Family"]\ncontent = { max_length = 10, marker = "[ci] " }', "repo/service");
  const names = async (project) => (await mac.json(["chats"], { project })).chats.map(({ name }) => name).length;
  expect([await names("repo"), await names("repo/service/src")]).toEqual([2, 1]);
  const inService = { project: "repo/service/src" };
  expect((await mac.json(["send", "eleven long"], inService)).error).toMatchObject({
    rule: "content.max_length",
    layer: "~/code/repo/service/.imessage-connector/config.toml",
  });
  await mac.run(["send", "ten length"], inService);
  expect(mac.texts()).toEqual(["🤖 [ci] ten length"]);
  expect((await mac.run(["policy", "show"], inService)).stdout).toMatch(
    /content.max_length +10 +~\/code\/repo\/service/,
  );
});

test("a broken, costly or hostile project layer stops that project only", async () => {
  await using mac = new TestMac();
  const layers = {
    typo: "mdoe = 1",
    setting: `owner.handles = ["${MAYA}"]`,
    costly: "content.deny_patterns = ['a{900}b{900}']",
    huge: "#".repeat(300_000),
  };
  for (const [project, text] of Object.entries(layers)) mac.configure(text, project);
  mkdirSync(join(mac.folder("pipe"), ".imessage-connector"));
  await Bun.$`mkfifo ${mac.folder("pipe")}/.imessage-connector/config.toml`;
  const problems = {
    typo: /Did you mean `mode`/,
    setting: /is a setting/,
    costly: /limit on patterns/,
    huge: /256 KB/,
    pipe: /regular file/,
  };
  for (const [project, words] of Object.entries(problems))
    expect((await mac.run(["send", "hi"], { project })).stderr).toMatch(words);
  expect((await mac.json(["send", "hi"], { project: "fine" })).status).toBe("sent");
  expect(mac.sent()).toHaveLength(1);
});

test("a client's section governs that client, and an unknown client gets nothing", async () => {
  await using mac = new TestMac(
    `${OPEN_RULES}\nclient.reader.tools = ["imessage_history"]\nclient.default.content.max_length = 3`,
  );
  mac.text("hello");
  const reader = await mac.startAgent("api", ["--client", "reader"]);
  expect((await reader.client.listTools()).tools.map(({ name }) => name)).toEqual(["imessage_history"]);
  expect(textsOf(await reader.call("imessage_history"))).toEqual(["hello"]);
  expect((await reader.call("imessage_send", { message: "hi" })).error.rule).toBe("tools");
  expect((await mac.json(["send", "four"])).error.rule).toBe("content.max_length");
  expect((await mac.json(["send", "--client", "raeder", "hi"])).error.code).toBe("unknown_client");
});

test("`policy check` answers without sending, drafting or spending the rate", async () => {
  await using mac = new TestMac(`chats.allow = ["me", "${MAYA}"]\nrate.global_per_hour = 1`);
  mac.messages.direct(MAYA);
  const check = (...args) => mac.json(["policy", "check", ...args]);
  for (let n = 0; n < 2; n++) expect(await check("hello")).toMatchObject({ allowed: true, chatGuid: mac.me });
  expect(await check("--to", MAYA, "hello")).toMatchObject({ allowed: false, needsApproval: true });
  expect([mac.sent(), (await mac.json(["drafts"])).drafts]).toEqual([[], []]);
  await mac.run(["send", "hello"]);
  expect((await check("hello")).problem).toMatchObject({ rule: "rate.global_per_hour", retryAt: expect.any(String) });
});
