import { existsSync } from "node:fs";
import { realSystem, type System } from "../macos/system";
import type { Paths } from "../paths";

/** In a demo's home folder, the seal's lock, launchd and the keychain are the simulated Mac's. */
export async function systemFor(paths: Paths): Promise<System> {
  return existsSync(paths.simulation) ? (await import("../demo/system")).simulatedSystem(paths) : realSystem;
}
