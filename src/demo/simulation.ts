import { readFileSync, renameSync, writeFileSync } from "node:fs";
import type { Paths } from "../paths";
import type { SetupSimulation } from "./setup-programs";

/** The rows that one message to yourself can leave. */
export const SELF_CHAT_SHAPES = ["twins", "twins reversed", "empty twin", "outgoing only", "incoming only"] as const;

export type SendFault =
  | "automation denied"
  | "consent dialog"
  | "chat id missing"
  | "timeout after sending"
  | "timeout before sending"
  | "no row"
  | "not delivered"
  | "upload fails"
  | "stays pending"
  | "late join"
  | "slow";

/** The state of the simulated Mac. It lives in the file that marks its home, so every process there shares it. */
export interface Simulation extends SetupSimulation {
  macos: number;
  /** The addresses of the Apple Account that the Mac is signed in to. */
  account: string[];
  selfChat: (typeof SELF_CHAT_SHAPES)[number];
  clockOffsetMs: number;
  sendFault?: SendFault;
  /** `live file` is SQLite refusing a database that can still be copied. */
  diskAccess?: "denied" | "live file refused";
  sudoFails?: boolean;
  atKeyboard?: boolean;
}

export function readSimulation(paths: Paths): Simulation {
  return JSON.parse(readFileSync(paths.simulation, "utf8"));
}

export function writeSimulation(paths: Paths, simulation: Simulation): void {
  const draft = `${paths.simulation}.${process.pid}`;
  writeFileSync(draft, JSON.stringify(simulation));
  renameSync(draft, paths.simulation);
}
