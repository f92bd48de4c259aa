/** The long form. Arguments: the number of kills, then the seconds of load. SEED repeats a run. */
import { SEED as seed } from "../../scripts/benchmark/measure";
import { soakCrashes } from "./crashes";
import { soakLoad } from "./load";

const [kills = 1000, seconds = 600] = process.argv.slice(2).map(Number);
console.log(`Seed ${seed}`);
if (kills) console.log(await soakCrashes({ kills, seed }));
if (seconds) {
  const load = await soakLoad({ agents: 32, seconds, seed });
  console.log(load);
  if (load.p99Ms > 50) throw new Error("The 99th percentile of reads is over 50 ms");
  const { halfway, end } = load;
  if (Number.parseInt(end.memory, 10) > 1.15 * Number.parseInt(halfway.memory, 10) || end.files > halfway.files + 5)
    throw new Error("Memory or open files grew in the second half");
}
