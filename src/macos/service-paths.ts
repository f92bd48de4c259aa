import { basename, join } from "node:path";
import type { Paths } from "../paths";

export const SERVICE_LABEL = "imsgc.daemon";
/** How the copy appears in System Settings. */
export const SERVICE_NAME = "imsgc-service";
export const SERVICE_VARIABLE = "IMSGC_SERVICE";

export function servicePaths({ home, folder }: Paths) {
  const own = join(folder, "service");
  return {
    plist: join(home, "Library/LaunchAgents", `${SERVICE_LABEL}.plist`),
    folder: own,
    /** macOS records a grant by this path, so it is the same in every release. */
    binary: join(own, SERVICE_NAME),
    /** Says which binary the copy was made from. */
    origin: join(own, "origin"),
  };
}

export function startedByLaunchd(): boolean {
  return process.env[SERVICE_VARIABLE] === "1";
}

/** By the file's own name, since HOME can be set to anything. Under another name it has no grant. */
export function isServiceCopy(): boolean {
  return basename(process.execPath).toLowerCase() === SERVICE_NAME;
}

/** macOS checks the responsible process: the service's binary, or else the app that started imsgc. */
export function responsibleProgram(): string {
  if (startedByLaunchd()) return `${SERVICE_NAME} (in ~/.imessage-connector/service)`;
  const { __CFBundleIdentifier: bundle, TERM_PROGRAM: terminal } = process.env;
  const app = terminal?.replace(/^Apple_|\.app$/g, "") ?? bundle;
  return app ? `${app} (the app that started imsgc)` : "the app that started imsgc (your terminal or editor)";
}

export function howToAllowAutomation(app: "Messages" | "System Events"): string {
  return `In System Settings > Privacy & Security > Automation, turn on ${app} under ${responsibleProgram()}.`;
}
