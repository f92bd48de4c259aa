/** Arguments choose what to run: history sizes, "policy" or "phone". SEED picks other histories. */
import { join } from "node:path";
import { benchPhone } from "./phone";
import { benchPolicy } from "./policy";
import { benchReading } from "./reading";

const binary = join(import.meta.dir, "../../dist/imsgc");
const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 1e6));
const chosen = process.argv.slice(2);
const suites: Record<string, (binary: string) => Promise<void>> = { policy: benchPolicy, phone: benchPhone };

for (const part of chosen.length ? chosen : ["10000", "1000000", ...Object.keys(suites)]) {
  if (suites[part]) await suites[part](binary);
  else if (Number(part) >= 1000) await benchReading(binary, Number(part), seed);
  else throw new Error(`Give a number of messages from 1000 up, or one of: ${Object.keys(suites).join(", ")}`);
}
