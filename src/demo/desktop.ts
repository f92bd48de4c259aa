import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Paths } from "../paths";

export type WindowFault =
  | "accessibility denied"
  | "opens a draft"
  | "stays on the last chat"
  | "focus in search"
  | "chat changes before typing"
  | "chat changes while typing"
  | "app changes while typing"
  | "message arrives"
  | "no picker";

/** The simulated Mac's screen and shortcuts. Like the rest of its state, it is a file that every process shares. */
export interface Desktop {
  /** The bundle id of the app in front. */
  front: string;
  /** The GUID of the chat that Messages shows; none in a new-message draft. */
  chat?: string;
  /** What stands unsent in each chat's message field. */
  drafts: Record<string, string>;
  windowFault?: WindowFault;
  /** How long a link takes to open its chat, counted in the scripts' delays, and what is left of that. */
  opensInMs?: number;
  opening?: { chat?: string; leftMs: number };
  /** Whether a script's delay takes real time, as a benchmark needs. */
  realDelays?: boolean;
  shortcuts: string[];
  shortcutFault?: "fails after sending";
}

const pathOf = ({ home }: Paths): string => join(home, "simulated-desktop.json");

export function readDesktop(paths: Paths): Desktop {
  if (existsSync(pathOf(paths))) return JSON.parse(readFileSync(pathOf(paths), "utf8"));
  return { front: "com.apple.Terminal", drafts: {}, shortcuts: [] };
}

export function changeDesktop(paths: Paths, changes: Partial<Desktop>): void {
  const draft = `${pathOf(paths)}.${process.pid}`;
  writeFileSync(draft, JSON.stringify({ ...readDesktop(paths), ...changes }));
  renameSync(draft, pathOf(paths));
}
