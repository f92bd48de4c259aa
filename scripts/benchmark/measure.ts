import { existsSync, readFileSync } from "node:fs";

export const SEED = Number(process.env.SEED ?? Math.floor(Math.random() * 1e6));
export const guids = (items: { guid: string }[]): string[] => items.map(({ guid }) => guid);

export interface Timing {
  median: number;
  worst: number;
}

export function summarize(samples: number[]): Timing {
  const sorted = samples.toSorted((a, b) => a - b);
  return { median: sorted[sorted.length >> 1]!, worst: sorted[Math.floor(sorted.length * 0.99)]! };
}

/** Times `runs` calls, after as many again to warm up. Each call gets its own number, to vary its input. */
export async function time(runs: number, work: (run: number) => unknown, warmUp = runs): Promise<Timing> {
  const samples: number[] = [];
  for (let run = 0; run < warmUp + runs; run++) {
    const started = performance.now();
    await work(run);
    if (run >= warmUp) samples.push(performance.now() - started);
  }
  return summarize(samples);
}

const ms = (value: number): string => `${value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)} ms`;

export function heading(title: string): void {
  console.log(
    `\n${title}\n\n| Work | Median | p99 | Baseline (ratio) | Peer (ratio) |\n| --- | --- | --- | --- | --- |`,
  );
}

export function row(work: string, ours: Timing, baseline?: Timing, peer?: Timing): void {
  const beside = (other?: Timing): string => {
    const ratio = (other?.median ?? 0) / ours.median;
    return other ? `${ms(other.median)} (${ratio.toFixed(ratio < 0.1 ? 2 : ratio < 10 ? 1 : 0)}×)` : "";
  };
  console.log(`| ${work} | ${ms(ours.median)} | ${ms(ours.worst)} | ${beside(baseline)} | ${beside(peer)} |`);
}

export function figure(work: string, value: string): void {
  console.log(`| ${work} | ${value} | | | |`);
}

export function residentMb(pid: number): string {
  return `${Math.round(Number(Bun.spawnSync(["ps", "-o", "rss=", "-p", String(pid)]).stdout.toString()) / 1024)} MB`;
}

/** The private part leaves out the program's own file, which all imsgc processes share. */
export function memoryOf(pid: number): string {
  const status = existsSync(`/proc/${pid}/status`) ? readFileSync(`/proc/${pid}/status`, "utf8") : "";
  const kilobytes = /RssAnon:\s*(\d+)/.exec(status)?.[1];
  return kilobytes ? `${residentMb(pid)}, ${Math.round(Number(kilobytes) / 1024)} MB private` : residentMb(pid);
}

/** A wrong answer is not worth timing. */
export function verify(what: string, actual: unknown, expected: unknown): void {
  if (!Bun.deepEquals(actual, expected))
    throw new Error(`${what}: got ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
}
