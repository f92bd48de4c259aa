import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { parse } from "smol-toml";
import { apply, registration, removal } from "../src/agents/registration";

const folder = mkdtempSync(join(tmpdir(), "imsgc-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** The file's text with the server added, and with it taken out again. */
function addAndRemove(name, table, text) {
  const app = { servers: { file: join(folder, name), table } };
  writeFileSync(app.servers.file, text);
  return [registration(app, "/bin/imsgc", false), removal(app)].map(([change]) => {
    apply(change);
    return readFileSync(app.servers.file, "utf8");
  });
}

test.each([
  '{\n  "mcpServers": {\n    // "old": { "command": "x" }\n  }\n}\n',
  '{\n  "mcpServers": {\n    "other": {}, // mine\n  }\n}\n',
  '{\r\n  "theme": "x" // mine\r\n}\r\n',
])("comments stay on their lines in %j", (text) => {
  const [added, removed] = addAndRemove("mcp.json", "mcpServers", text);
  expect([added.includes(/.*\/\/.*/.exec(text)[0].replace('"x" //', '"x", //')), removed]).toEqual([true, text]);
});

test("adding the server to any TOML and taking it out again gives back the same text", () => {
  const pieces = fc.shuffledSubarray([
    '# [mcp_servers.imsgc] "\n',
    "\n",
    'a = """\n[mcp_servers.imsgc]\ncommand = "x" \\""" ""\n"""\n',
    "b = '''\n# '' [\n'''\n",
    'c = [\n  ["]"], # ]\n  { "=" = 1.0 },\n]\n',
    "d = 1979-05-27 07:32:00Z # then\n",
    "e = 9007199254740993\n",
    '[ mcp_servers . "other" ]\n',
    "[[skills]]\n",
    '[projects."/a=b#c"]\n',
  ]);
  const property = fc.property(pieces, fc.constantFrom("\n", "\r\n"), (lines, newline) => {
    const text = `model = 'x'\n${lines.join("")}`.replaceAll("\n", newline);
    const [added, removed] = addAndRemove("config.toml", "mcp_servers", text);
    expect(parse(added, { integersAsBigInt: true }).mcp_servers.imsgc.command).toBe("/bin/imsgc");
    expect([added.startsWith(text), removed]).toEqual([true, text]);
  });
  fc.assert(property, { seed: 8, numRuns: 60 });
  const inline = 'mcp_servers = { other = { command = "x" } } # mine\n';
  expect(addAndRemove("config.toml", "mcp_servers", inline)).toEqual([expect.stringContaining("/bin/imsgc"), inline]);
});

test("adding the server to any JSON, in any layout, and taking it out again, keeps everything else", () => {
  const file = join(folder, "mcp.json");
  const app = { servers: { file, table: "mcpServers" } };
  const table = fc.dictionary(fc.stringMatching(/^[a-h" ]{1,4}$/), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 });
  const gap = fc.constantFrom("", " ", "\n  ", "\r\n\t", " /* a, b */ ", " // c, }\n");
  const property = fc.property(
    table,
    table,
    fc.nat(3),
    fc.array(gap, { minLength: 7 }),
    fc.boolean(),
    (top, servers, place, gaps, comma) => {
      let used = 0;
      const spaced = (text) => gaps[used++ % gaps.length] + text + gaps[used++ % gaps.length];
      const object = (members) =>
        `{${members.map(spaced).join(",")}${comma && members.length ? "," : ""}${spaced("")}}`;
      const members = (values) =>
        Object.entries(values).map(([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`);
      const whole = (inner) => object(members(top).toSpliced(place, 0, `"mcpServers":${object(inner)}`));
      const others = Bun.JSONC.parse(whole(members(servers)));
      const run = (changes) => changes.forEach(apply) ?? Bun.JSONC.parse(readFileSync(file, "utf8"));
      const withoutEmpty = ({ mcpServers, ...rest }) => ({ ...rest, mcpServers: mcpServers ?? {} });

      const comments = () => readFileSync(file, "utf8").match(/\/\* a, b \*\/|\/\/ c, \}/g);
      writeFileSync(file, whole(members(servers)));
      const written = comments();
      const imsgc = { command: "/bin/imsgc", args: ["mcp"] };
      expect(run(registration(app, "/bin/imsgc", false))).toEqual({
        ...others,
        mcpServers: { ...others.mcpServers, imsgc },
      });
      expect(withoutEmpty(run(removal(app)))).toEqual(others);
      expect(comments()).toEqual(written);
      writeFileSync(file, whole(members(servers).toSpliced(place, 0, '"imsgc":{}')));
      expect(withoutEmpty(run(removal(app)))).toEqual(others);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 200 });
});
