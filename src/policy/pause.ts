import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { codeOf, type Problem } from "../errors";
import type { Paths } from "../paths";

export type Pause = "phone" | "mac";

const FROM_PHONE = "set from the phone\n";

/** Anything of that name is a pause, even a folder or a broken link. */
export function currentPause(paths: Paths): Pause | undefined {
  const stat = lstatSync(paths.pause, { throwIfNoEntry: false });
  if (!stat) return undefined;
  return stat.isFile() && stat.size === FROM_PHONE.length && readFileSync(paths.pause, "utf8") === FROM_PHONE
    ? "phone"
    : "mac";
}

/** A pause from the Mac replaces one from the phone, so that the phone cannot lift it; never the reverse. */
export function pause(paths: Paths, from: Pause): void {
  mkdirSync(paths.folder, { recursive: true, mode: 0o700 });
  const flag = from === "mac" && currentPause(paths) === "phone" ? "w" : "wx";
  try {
    writeFileSync(paths.pause, from === "phone" ? FROM_PHONE : "", { mode: 0o600, flag });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

export function resume(paths: Paths): void {
  rmSync(paths.pause, { force: true, recursive: true });
}

export const PAUSED: Problem = {
  code: "paused",
  message: "imsgc is paused",
  rule: "pause",
  fix: "Do not retry. The owner lifts the pause with `imsgc resume` in a terminal.",
};
