import { ImsgcError } from "../errors";
import type { Paths } from "../paths";
import { SECOND } from "../time";
import { SERVICE_LABEL, SERVICE_NAME, SERVICE_VARIABLE, servicePaths } from "./service-paths";
import type { RunResult, System } from "./system";

export const LAUNCHCTL = "/bin/launchctl";
/** A job that was just unloaded cannot be loaded again at once. */
const LOAD_TRIES = 4;
const domain = (): string => `gui/${process.getuid!()}`;
const target = (): string => `${domain()}/${SERVICE_LABEL}`;

function launchctl(system: System, ...args: string[]): Promise<RunResult> {
  return system.run(LAUNCHCTL, args, { timeoutMs: 10 * SECOND });
}

export function hasLaunchd(system: System): Promise<boolean> {
  return launchctl(system, "version").then(
    () => true,
    () => false,
  );
}

/** The binary comes first, with no shell round it, or macOS would look for the grant elsewhere. */
export function launchAgent(paths: Paths): string {
  const string = (text: string): string => `<string>${Bun.escapeHTML(text)}</string>`;
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>${string(SERVICE_LABEL)}
  <key>ProgramArguments</key>
  <array>${string(servicePaths(paths).binary)}${string("daemon")}</array>
  <key>EnvironmentVariables</key>
  <dict>
    <key>HOME</key>${string(paths.home)}
    <key>${SERVICE_VARIABLE}</key>${string("1")}
  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key>
  <dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>1</integer>
  <key>ProcessType</key>${string("Interactive")}
</dict>
</plist>
`;
}

/** Does nothing to a daemon that is running. Of two racing callers one fails to load it, and both then start it. */
export async function startJob(paths: Paths, system: System): Promise<void> {
  let why = "no answer";
  for (let tries = 0; tries < LOAD_TRIES; tries++) {
    if ((await launchctl(system, "kickstart", target())).exitCode === 0) return;
    const { exitCode, stderr } = await launchctl(system, "bootstrap", domain(), servicePaths(paths).plist);
    if (exitCode === 0) continue;
    why = stderr.trim().split("\n")[0] || why;
    await Bun.sleep(200);
  }
  throw new ImsgcError("service_unavailable", `launchd did not start the imsgc service (${why})`, {
    fix:
      `Log in on the Mac's screen, turn on ${SERVICE_NAME} in System Settings > General > Login Items, ` +
      "and run `imsgc service restart`.",
  });
}

/** Fails harmlessly when the job is not loaded. */
export async function unloadJob(system: System): Promise<void> {
  await launchctl(system, "bootout", target());
}
