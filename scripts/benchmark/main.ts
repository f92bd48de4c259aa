/** Arguments choose what to run: SUITE, SUITE:SIZE, or a history as SIZE or SIZE:SHAPE. SEED repeats a run. */

import { join } from "node:path";
import { benchCommands } from "./commands";
import { SHAPES } from "./history";
import { SEED as seed } from "./measure";
import { benchPhone } from "./phone";
import { benchPolicy } from "./policy";
import { benchReading } from "./reading";

const binary = join(import.meta.dir, "../../dist/imsgc");
const script = (name: string) => async (_: string, size?: string) =>
  void (await Bun.$`${process.execPath} ${join(import.meta.dir, `${name}.ts`)} ${size ? [size] : []}`);
const SUITES: Record<string, (binary: string, size?: string) => Promise<void>> = {
  policy: benchPolicy,
  phone: benchPhone,
  commands: benchCommands,
  routes: script("routes"),
  setup: script("setup"),
  mail: script("mail"),
  bluebubbles: script("bluebubbles"),
};
const HISTORIES = [
  "10000",
  "1000000",
  "3000000",
  "1000000:one-huge-chat",
  "1000000:many-chats",
  "100000:long-texts",
  "1000000:cjk",
];
const chosen = process.argv.slice(2);

for (const part of chosen.length ? chosen : [...HISTORIES, ...Object.keys(SUITES)]) {
  const [name = "", detail] = part.split(":");
  if (SUITES[name]) await SUITES[name](binary, detail);
  else if (Number(name) >= 10_000 && SHAPES[detail ?? "usual"])
    await benchReading(binary, Number(name), detail ?? "usual", seed);
  else
    throw new Error(
      `Give a suite (${Object.keys(SUITES)}), or a size from 10000 up with an optional shape (${Object.keys(SHAPES)})`,
    );
}
// A peer leaves handles open.
process.exit(0);
