import { expect, test } from "bun:test";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { apply, registration, removal } from "../src/agents/registration";

test("adding the server to any JSON, in any layout, and taking it out again, keeps everything else", () => {
  const folder = mkdtempSync(join(tmpdir(), "imsgc-"));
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

      writeFileSync(file, whole(members(servers)));
      const imsgc = { command: "/bin/imsgc", args: ["mcp"] };
      expect(run(registration(app, "/bin/imsgc", false))).toEqual({
        ...others,
        mcpServers: { ...others.mcpServers, imsgc },
      });
      expect(withoutEmpty(run(removal(app)))).toEqual(others);
      writeFileSync(file, whole(members(servers).toSpliced(place, 0, '"imsgc":{}')));
      expect(withoutEmpty(run(removal(app)))).toEqual(others);
    },
  );
  try {
    fc.assert(property, { seed: 8, numRuns: 200 });
  } finally {
    rmSync(folder, { recursive: true });
  }
});
