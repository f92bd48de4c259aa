/** Arguments choose what to run: a suite, or a history as SIZE or SIZE:SHAPE. SEED repeats a run. */
import { join } from "node:path";
import { SHAPES } from "./history";
import { benchPhone } from "./phone";
import { benchPolicy } from "./policy";
import { benchReading } from "./reading";

const binary = join(import.meta.dir, "../../dist/imsgc");
const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 1e6));
const script = (name: string) => async () =>
  void (await Bun.$`${process.execPath} ${join(import.meta.dir, `${name}.ts`)}`);
const SUITES: Record<string, (binary: string) => Promise<void>> = {
  policy: benchPolicy,
  phone: benchPhone,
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
  const [size, shape = "usual"] = part.split(":");
  if (SUITES[part]) await SUITES[part](binary);
  else if (Number(size) >= 10_000 && SHAPES[shape]) await benchReading(binary, Number(size), shape, seed);
  else
    throw new Error(
      `Give a suite (${Object.keys(SUITES)}), or a size from 10000 up with an optional shape (${Object.keys(SHAPES)})`,
    );
}
// A peer leaves handles open.
process.exit(0);
