import { existsSync } from "node:fs";
import { stopDaemon } from "../daemon/client";
import { ImsgcError } from "../errors";
import { startJob } from "../macos/launchd";
import { SERVICE_NAME, servicePaths } from "../macos/service-paths";
import { abbreviateHome, type Paths, pathsIn } from "../paths";
import { version } from "../version";
import type { Handler } from "./command";
import { installService, uninstallService } from "./service-install";
import { systemFor } from "./system";
import { print } from "./terminal";

export const install: Handler = async () => {
  const paths = pathsIn();
  await installService(paths, await systemFor(paths));
  print(`The service runs imsgc ${version} from ${abbreviateHome(servicePaths(paths).binary, paths.home)}.`);
  return void print("That file needs Full Disk Access. `imsgc init` walks you through it; `imsgc doctor` checks it.");
};

export const start: Handler = async () => {
  const paths = pathsIn();
  if (!existsSync(servicePaths(paths).plist))
    throw new ImsgcError("no_service", "No service is installed", { fix: "Run `imsgc service install`." });
  await startJob(paths, await systemFor(paths));
  return void print("Asked launchd to start the service.");
};

export const restart: Handler = async () => {
  const paths = pathsIn();
  if (!existsSync(servicePaths(paths).plist)) {
    const stopped = (await stopDaemon(paths)) ? "Stopped the daemon. " : "";
    return void print(`${stopped}No service is installed, so the next call starts a daemon.`);
  }
  await installService(paths, await systemFor(paths));
  return void print(`Restarted the service, with imsgc ${version}.`);
};

export async function removeService(paths: Paths): Promise<undefined> {
  const removed = await uninstallService(paths, await systemFor(paths));
  if (removed.length === 0) return void print("No service is installed.");
  print(`Removed ${new Intl.ListFormat("en-GB").format(removed)}.`);
  print(`Your config and audit stay in ${abbreviateHome(paths.folder, paths.home)}.`);
  print(`To drop the grant too, remove ${SERVICE_NAME} in System Settings > Privacy & Security > Full Disk Access.`);
}

export const uninstall: Handler = () => removeService(pathsIn());
