import {
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { DaemonClient, ownCommand, stopDaemon } from "../daemon/client";
import { ImsgcError } from "../errors";
import { hasLaunchd, launchAgent, startJob, unloadJob } from "../macos/launchd";
import { servicePaths } from "../macos/service-paths";
import { isDeveloperId, removeLocalIdentity, signerOf, signLocally } from "../macos/signing";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { SECOND } from "../time";
import { version } from "../version";
import { say } from "./terminal";

const STOP_MS = 10 * SECOND;

export function textOf(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

function originStamp(): string {
  const { size, mtimeMs } = statSync(process.execPath);
  return `${version} ${size} ${mtimeMs}\n`;
}

/** Whether the service is all there and is a copy of this very binary. */
export async function serviceIsCurrent(paths: Paths, system: System): Promise<boolean> {
  return textOf(servicePaths(paths).plist) === launchAgent(paths) && (await copyIsCurrent(paths, system));
}

async function copyIsCurrent(paths: Paths, system: System): Promise<boolean> {
  const { origin, binary } = servicePaths(paths);
  return textOf(origin) === originStamp() && (await signerOf(system, binary)) !== undefined;
}

/** Installs, upgrades or repairs, and restarts. The old daemon serves until the new copy is signed and has run. */
export async function installService(paths: Paths, system: System): Promise<void> {
  if (!(await hasLaunchd(system))) {
    throw new ImsgcError("no_launchd", "The service needs macOS's launchd, which this machine lacks", {
      fix: "None is needed here: the first call starts the daemon. To keep it running, supervise `imsgc daemon`.",
    });
  }
  if (ownCommand().length > 1) {
    throw new ImsgcError("not_compiled", "The service must be a compiled imsgc, and this one runs from source", {
      fix: "Run `scripts/build`, then this command with dist/imsgc.",
    });
  }
  if (!(await copyIsCurrent(paths, system))) await replaceCopy(paths, system);
  const { plist } = servicePaths(paths);
  const changed = textOf(plist) !== launchAgent(paths);
  if (changed) {
    mkdirSync(dirname(plist), { recursive: true });
    writeFileSync(plist, launchAgent(paths), { mode: 0o644 });
    await unloadJob(system);
  }
  // launchd kills a daemon that does not stop when asked.
  const force = setTimeout(() => void unloadJob(system), STOP_MS);
  await stopDaemon(paths);
  clearTimeout(force);
  await startJob(paths, system);
  using daemon = new DaemonClient({ role: "command" }, paths);
  await daemon.connect();
}

async function replaceCopy(paths: Paths, system: System): Promise<void> {
  const { folder, binary, origin } = servicePaths(paths);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const scratch = mkdtempSync(join(folder, "new-"));
  const staged = join(scratch, "imsgc");
  try {
    copyFileSync(process.execPath, staged, constants.COPYFILE_FICLONE);
    chmodSync(staged, 0o700);
    if (!isDeveloperId(await signerOf(system, staged))) {
      say('Signing the service. When the keychain asks, click "Allow", not "Always Allow".');
      await signLocally(system, staged);
    }
    const [before, after] = await Promise.all([signerOf(system, binary), signerOf(system, staged)]);
    const trial = Bun.spawnSync([staged, "--version"], { timeout: 30 * SECOND });
    if (!after || trial.stdout.toString().trim() !== version) {
      throw new ImsgcError("signing_failed", "The signed copy of imsgc does not run", {
        fix: "Install imsgc again. If it still fails, report it as a bug. The service is as it was.",
      });
    }
    renameSync(staged, binary);
    writeFileSync(origin, originStamp(), { mode: 0o600 });
    if (before && before !== after) say("The signer has changed, so macOS needs the grants again: run `imsgc init`.");
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** Resolves to what was removed. The config, the audit and whatever waits in state.db all stay. */
export async function uninstallService(paths: Paths, system: System): Promise<string[]> {
  if (!(await hasLaunchd(system))) return [];
  const { plist, folder } = servicePaths(paths);
  const present = [existsSync(plist) && "the LaunchAgent", existsSync(folder) && "its copy of imsgc"];
  // The plist goes first, or a waiting client would load it again.
  rmSync(plist, { force: true });
  await unloadJob(system);
  rmSync(folder, { recursive: true, force: true });
  return [...present, (await removeLocalIdentity(system)) && "its certificate"].filter((what) => what !== false);
}
