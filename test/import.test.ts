import { expect, test } from "bun:test";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { folderLocator } from "../src/mail/locator";
import { TomlEditor } from "../src/policy/toml-editor";
import { MAIL_TOOLS, MailMac } from "./mail-support";
import { config, OWNER, OWNER_EMAIL, TestMac } from "./support";

const PASSWORD = "pa$s#w0rd";
const ENV = `# bridge\nexport BLUEBUBBLES_URL=http://127.0.0.1:1234/\nBLUEBUBBLES_API_KEY='${PASSWORD}'\nBLUEBUBBLES_SELF_HANDLE="+1 (202) 555-0199"\n`;

function save(mac, name, content) {
  const path = join(mac.folder("shell"), name);
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content, null, 2));
  return path;
}

const configOf = (mac) => readFileSync(mac.paths.config, "utf8");
const stdioClient = (id, more) => ({
  id,
  transport: "stdio",
  tools: MAIL_TOOLS,
  mailScope: "*",
  allowBodies: true,
  ...more,
});

function furnish(mac) {
  for (const folder of ["iCloud/INBOX", "iCloud/INBOX/Inner", "Work/INBOX", "On My Mac/Old"])
    mac.deliver(folder, { text: "word" });
  const clients = [
    stdioClient("default"),
    stdioClient("chat.gpt", { tools: MAIL_TOOLS.slice(0, 3), mailScope: { folders: [mac.locator("iCloud/INBOX")] } }),
    stdioClient("web", { transport: "http", bearerTokenEnv: "WEB_TOKEN", allowBodies: false }),
  ];
  return save(mac, "policy.json", { version: 1, clients });
}

/** What a client can in fact do. */
async function reach(mac, client) {
  const as = client ? ["--client", client] : [];
  const [{ folders = [] }, bodies, chats] = await Promise.all([
    mac.json(["mail", "folders", ...as]),
    mac.json(["mail", "search", "--field", "body", ...as]),
    mac.json(["chats", ...as]),
  ]);
  return { folders: folders.map(({ fullName }) => fullName), bodies: !bodies.error, messages: !chats.error };
}

test.concurrent("an icloud-mcp policy gives its clients what they had, and nobody else anything", async () => {
  await using mac = new MailMac(null);
  const { stdout, status } = await mac.run(["import", furnish(mac), "--yes"]);
  expect(status).toBe(0);
  expect(stdout).toMatch(/mcp --client icloud-default\n.*mcp --client chat\.gpt\n.*mcp --http .*WEB_TOKEN/);
  const everyAccount = ["iCloud/INBOX", "iCloud/INBOX/Inner", "Work/INBOX"];
  expect(await reach(mac, "icloud-default")).toEqual({ folders: everyAccount, bodies: true, messages: false });
  expect(await reach(mac, "chat.gpt")).toEqual({ folders: ["iCloud/INBOX"], bodies: false, messages: false });
  for (const client of [undefined, "web"])
    expect(await reach(mac, client)).toEqual({ folders: [], bodies: false, messages: false });
  expect(parse(configOf(mac)).client.web).toMatchObject({ transport: "http", token_env: "WEB_TOKEN" });
  expect(statSync(mac.paths.config).mode & 0o777).toBe(0o600);
});

test.concurrent("an existing config keeps its comments, and its clients keep their reach", async () => {
  const rules =
    '# mine\n[mail]\nfolders = [\n  "Work/INBOX", # job\n] # few\n\n[client.codex] # agent\nmode = "read"\n[client.wide]\nmail = { folders = ["*"], allow_bodies = true }';
  await using mac = new MailMac(rules);
  const file = furnish(mac);
  const reaches = () => Promise.all([undefined, "codex", "wide"].map((client) => reach(mac, client)));
  const before = await reaches();
  const preview = await mac.run(["import", file]);
  expect(preview).toMatchObject({ status: 1, stderr: expect.stringContaining("--yes") });
  expect(preview.stdout).toContain("+ [client.icloud-default]");
  expect((await mac.onTerminal(["import", file], "n")).status).toBe(1);
  expect(configOf(mac)).toBe(config(rules));
  expect((await mac.onTerminal(["import", file], "y")).status).toBe(0);
  expect(await reaches()).toEqual(before);
  expect(before[0]).toEqual({ folders: ["Work/INBOX"], bodies: false, messages: true });
  expect((await reach(mac, "icloud-default")).folders).toHaveLength(3);
  expect(configOf(mac).match(/#.*/g)).toEqual(["# mine", "# job", "# few", "# agent"]);
  expect((await mac.run(["import", file])).stdout).toContain("already has all of this");
});

test.concurrent("a bridge's .env sets the server, the owner and a password that is never shown", async () => {
  await using mac = new TestMac("# mine");
  const passwordFile = join(mac.paths.folder, "bluebubbles.password");
  const file = save(mac, ".env", `\ufeff${ENV.replaceAll("\n", "\r\n")}`);
  const preview = await mac.run(["import", file]);
  expect(existsSync(passwordFile)).toBe(false);
  const done = await mac.run(["import", file, "--yes"]);
  expect(JSON.stringify([preview, done]) + configOf(mac)).not.toContain("w0rd");
  expect(done.stdout).not.toContain("allow_plain_http");
  expect(parse(configOf(mac))).toEqual({
    owner: { handles: [OWNER, OWNER_EMAIL, "+12025550199"] },
    bluebubbles: { url: "http://127.0.0.1:1234" },
  });
  expect([readFileSync(passwordFile, "utf8"), statSync(passwordFile).mode & 0o777]).toEqual([PASSWORD, 0o600]);

  mac.configure(`remote.commanders = ["${OWNER}"]`);
  const far = ["import", save(mac, "far.env", ENV.replace("127.0.0.1", "mac.example.com")), "--yes"];
  expect(await mac.run(far)).toMatchObject({ status: 1, stderr: expect.stringContaining("`allow_plain_http = true`") });
  expect(configOf(mac)).not.toContain("bluebubbles");
  mac.configure(`${configOf(mac)}\n[bluebubbles]\nallow_plain_http = true`);
  expect((await mac.run(far)).status).toBe(0);
  expect(parse(configOf(mac)).bluebubbles.url).toBe("http://mac.example.com:1234");
  expect(parse(configOf(mac)).owner.handles).toEqual([OWNER, "+12025550199"]);
});

test.concurrent("one server's password is never left for another to get", async () => {
  await using mac = new TestMac("");
  const passwordFile = join(mac.paths.folder, "bluebubbles.password");
  const take = (env) => mac.run(["import", save(mac, ".env", env), "--yes"]);
  const serve = () => Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("{}", { status: 401 }) });
  using first = serve();
  using second = serve();
  await take(`BLUEBUBBLES_URL=${first.url}\nBLUEBUBBLES_API_KEY=it's first # mine`);
  const before = configOf(mac);
  expect((await take(`BLUEBUBBLES_URL=${second.url}`)).stderr).toContain("would get the old one's");
  await mac.onTerminal(["seal"]);
  expect((await take(`BLUEBUBBLES_URL=${second.url}\nBLUEBUBBLES_API_KEY=second`)).stderr).toContain("imsgc unseal");
  expect([configOf(mac), readFileSync(passwordFile, "utf8")]).toEqual([before, "it's first"]);
});

test.concurrent("an import stops at its limits, and never leaves a config too large to be read", async () => {
  await using mac = new TestMac(null);
  const take = (content) => mac.run(["import", save(mac, "policy.json", content), "--yes"]);
  const policy = (count, more) =>
    JSON.stringify({ version: 1, clients: Array.from({ length: count }, (_, n) => stdioClient(`c${n}`, more)) });
  const folders = Array.from({ length: 3000 }, (_, n) => folderLocator({ account: "A", path: [`Folder ${n}`] }));
  expect((await take(policy(1, { mailScope: { folders } }))).stderr).toContain("would grow past 256 KB");
  expect((await take(policy(101))).stderr).toContain("more than 100 clients");
  expect((await take(policy(100).padEnd((256 << 10) + 1))).stderr).toContain("at most 256 KB");
  expect(existsSync(mac.paths.config)).toBe(false);
  mac.configure("");
  const neighbour = `${mac.paths.config}.new`;
  writeFileSync(neighbour, "mine");
  expect((await take(policy(100).padEnd(256 << 10))).status).toBe(0);
  expect(parse(configOf(mac)).client).toMatchObject({ default: { mode: "off" }, c99: { mode: "read" } });
  expect(readFileSync(neighbour, "utf8")).toBe("mine");
});

test.concurrent("a file that cannot be imported is named with its fault, and changes nothing", async () => {
  const rules = 'mail.folders = ["Work/INBOX"]\nclient.taken.mail.folders = ["*/INBOX"]';
  await using mac = new TestMac(rules);
  const policy = (...clients) => ({ version: 1, clients });
  const cases = [
    ["{ // comment\n}", "not valid JSON"],
    [policy(stdioClient("a", { allowBodies: undefined })), "`clients[0].allowBodies`"],
    [policy(stdioClient("a", { denyFolders: [] })), "denyFolders"],
    [policy(stdioClient("a", { mailScope: { folders: ["*"] } })), "clients[0].mailScope"],
    [policy(stdioClient("a", { transport: "http" })), "is needed for http"],
    [policy(stdioClient("a"), stdioClient("a")), "two clients are called a"],
    [policy(stdioClient("taken")), "already has another [client.taken]"],
    [policy(stdioClient("a")), "[client.taken] names folders that [mail] does not"],
    [`BLUEBUBBLES_API_KEY=${PASSWORD}`, "does not set BLUEBUBBLES_URL"],
    [ENV.replace("1234/", "1234/?password=w0rd"), "must be only a scheme, a host and a port"],
    [ENV.replace("+1 (202) 555-0199", "Maya"), "not an email, or a phone number"],
    ...["pa#w0rd", "pa$w0rd", '"pa\\nw0rd"', "“w0rd”", '"w0rd'].map((written) => [
      ENV.replace(/'.*'/, () => written),
      "straight single quotes",
    ]),
    [Buffer.from(ENV, "utf16le").toString(), "not UTF-8"],
  ];
  for (const [content, fault] of cases) {
    const { status, stdout, stderr } = await mac.run(["import", save(mac, "file", content), "--yes"]);
    expect([status, stderr]).toEqual([1, expect.stringContaining(fault)]);
    expect(stdout + stderr).not.toContain("w0rd");
  }
  expect((await mac.run(["import", "absent.json"])).stderr).toContain("does not exist");
  expect(configOf(mac)).toBe(config(rules));
});

test.each([
  ['[mail] # a\nfolders = ["A"] # b', '[mail] # a\nfolders = ["A", "B"] # b\nallow_bodies = true\n'],
  ['mail.folders = ["A"]\r\n[x]\r\n', 'mail.folders = ["A", "B"]\r\nmail.allow_bodies = true\r\n[x]\r\n'],
  ['mail = { folders = ["A"] } # a\n', 'mail = { folders = ["A", "B"], allow_bodies = true } # a\n'],
  [
    "[mail]\nallow_bodies = false # a\nfolders = [\n  'A' # b\n]\n",
    "[mail]\nallow_bodies = true # a\nfolders = [\n  'A', # b\n  \"B\"\n]\n",
  ],
  ['mail.folders = [ # a\n  "*", # b\n]\n', '# a\n# b\nmail.folders = ["A", "B"]\nmail.allow_bodies = true\n'],
  ['x = """\n[mail]\n"""\n', 'x = """\n[mail]\n"""\n\n[mail]\nfolders = ["A", "B"]\nallow_bodies = true\n'],
])("the editor changes only what it must in %j", (before, after) => {
  const editor = new TomlEditor(before);
  editor.set(["mail", "folders"], ["A", "B"]);
  editor.set(["mail", "allow_bodies"], true);
  expect(editor.text).toBe(after);
});
