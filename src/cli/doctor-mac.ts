/** The checks of imsgc's own files and of this Mac. They work with no daemon. */
import { existsSync } from "node:fs";
import type { Check } from "../checks";
import { hasService } from "../daemon/client";
import type { Problem } from "../errors";
import { hasLaunchd, launchAgent } from "../macos/launchd";
import { shellCanReadMessages } from "../macos/probes";
import { servicePaths } from "../macos/service-paths";
import { isDeveloperId, signerOf } from "../macos/signing";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import type { Layers } from "../policy/layers";
import { currentPause } from "../policy/pause";
import { permits } from "../policy/policy";
import { textOf } from "./service-install";

export function policyChecks(paths: Paths, layers: Layers): Check[] {
  const { fault, policy } = layers.rulesFor(process.cwd());
  if (fault?.code === "lockdown") return [{ id: "seal", status: "fail", detail: fault.message, fix: fault.fix }];
  const allowsSomething = (["read", "notify"] as const).some((capability) => permits(policy, { now: 0, capability }));
  const config: Check = fault
    ? configFailure(fault, layers.rulesFor().fault !== undefined)
    : currentPause(paths)
      ? {
          id: "config",
          status: "warn",
          detail: "imsgc is paused, so it refuses everything",
          fix: "Run `imsgc resume`.",
        }
      : allowsSomething
        ? { id: "config", status: "ok", detail: "The policy for this folder is valid" }
        : { id: "config", status: "warn", detail: "`mode` allows nothing here", fix: "See `imsgc policy show`." };
  return [config, sealCheck(layers.hasSeal(), paths)];
}

/** The error can quote a chat's name, and a project's path names the project. */
function configFailure({ message, fix, layer = "" }: Problem, inOwnersFile: boolean): Check {
  const placed = inOwnersFile ? message : message.replace(layer, "A project's .imessage-connector/config.toml");
  const detail = placed.replace(/".*"/g, '"…"').replace(/`(?!imsgc )[^`]*[^\w.`][^`]*`/g, "`…`");
  const quotes = /"/.test(message) || detail !== placed || !inOwnersFile;
  return {
    id: "config",
    status: "fail",
    detail,
    fix: quotes ? "`imsgc policy show` gives the details and the fix." : fix,
  };
}

function sealCheck(sealed: boolean, paths: Paths): Check {
  if (!sealed)
    return { id: "seal", status: "skip", detail: "Not sealed. `imsgc seal` stops agents widening the policy" };
  if (!existsSync(paths.password)) return { id: "seal", status: "ok", detail: "The sealed policy matches its lock" };
  return {
    id: "seal",
    status: "warn",
    detail: "Sealed, but an agent with a shell can read the BlueBubbles password and go round imsgc",
    fix: "Deny your agents' shells ~/.imessage-connector in their sandbox settings.",
  };
}

export async function serviceCheck(paths: Paths, system: System, layers: Layers): Promise<Check> {
  const { plist, binary } = servicePaths(paths);
  if (!(await hasLaunchd(system))) return { id: "service", status: "skip", detail: "This machine has no launchd" };
  if (!hasService(paths)) {
    if (layers.rulesFor().settings.raw["backend.read"] === "bluebubbles")
      return { id: "service", status: "skip", detail: "BlueBubbles needs no service" };
    const detail = "No service is installed, so the daemon has the permissions of whichever app starts it";
    return { id: "service", status: "warn", detail, fix: "Run `imsgc init`." };
  }
  const broken = (detail: string): Check => ({
    id: "service",
    status: "fail",
    detail,
    fix: "Run `imsgc service restart`.",
  });
  if (!existsSync(binary)) return broken("The service's copy of imsgc is missing");
  const signer = await signerOf(system, binary);
  if (!signer) return broken("The service's signature is broken or ad hoc, so macOS will not honour its grants");
  if (textOf(plist) !== launchAgent(paths))
    return { ...broken("The LaunchAgent is not the one that this imsgc writes"), status: "warn" };
  const detail = `Installed, and signed with ${isDeveloperId(signer) ? "a Developer ID" : "this Mac's own certificate"}`;
  return { id: "service", status: "ok", detail };
}

export async function terminalCheck(paths: Paths, system: System): Promise<Check> {
  if (!(await shellCanReadMessages(paths, system)))
    return { id: "terminal", status: "ok", detail: "Commands run here cannot read Messages themselves" };
  const fix = (await hasLaunchd(system))
    ? "With the service installed, turn off this terminal or editor in System Settings > Privacy & Security > Full Disk Access."
    : "Deny your agents' shells ~/Library/Messages in their sandbox settings.";
  return {
    id: "terminal",
    status: "warn",
    detail: "Any command run here can read chat.db, and so go round the policy",
    fix,
  };
}
