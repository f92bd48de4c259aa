import type { Check } from "../checks";
import { type Automation, probeAutomation } from "../macos/probes";
import { howToAllowAutomation } from "../macos/service-paths";
import { SECOND } from "../time";
import type { Services } from "../tools/tool";

const PROBE_MS = 4 * SECOND;

export function automationFinding(automation: Automation): Check {
  const findings: Record<Automation, Omit<Check, "id">> = {
    granted: { status: "ok", detail: "macOS lets imsgc control Messages" },
    absent: { status: "skip", detail: "This machine has no AppleScript" },
    denied: {
      status: "fail",
      detail: "macOS does not let imsgc control Messages",
      fix: howToAllowAutomation("Messages"),
    },
    unanswered: {
      status: "fail",
      detail: "Messages did not answer. Most likely a dialog on the Mac's screen is asking for permission",
      fix: "Click Allow in that dialog. If there is none, quit Messages, open it again, and run `imsgc doctor`.",
    },
    unreachable: {
      status: "fail",
      detail: "Messages is not running, or a sandbox keeps imsgc from it",
      fix: "Log in on the Mac's screen, open Messages, and run `imsgc service restart` outside any sandbox.",
    },
  };
  return { id: "automation", ...findings[automation] };
}

export async function automationChecks({ conversation: { guard }, backend, system }: Services): Promise<Check[]> {
  const { rules } = guard.access();
  const unused =
    guard.accessUnder(rules).objection({ capability: "notify" }) || !backend.routeNames.includes("applescript");
  // The probe can raise a dialog, which nobody should meet for a route that they do not use.
  if (unused) return [{ id: "automation", status: "skip", detail: "Nothing is set to send through AppleScript" }];
  return [automationFinding(await probeAutomation(system, PROBE_MS))];
}

/** Whether a text could reach the owner, given what was found of the routes and of the owner's chat. */
export function sendCheck({ conversation: { guard } }: Services, routes: Check[], owner?: Check): Check {
  const access = guard.access();
  if (access.objection({ capability: "notify" })) {
    const detail = access.halt ? "Everything is refused for now" : "The policy allows no sending";
    return { id: "send", status: "skip", detail };
  }
  const working = routes.filter(({ status }) => status === "ok").map(({ id }) => id);
  if (working.length === 0) {
    const doubtful = routes.find(({ status }) => status === "warn");
    if (doubtful) return { id: "send", status: "warn", detail: "No route is sure to work", fix: doubtful.fix };
    const fix =
      routes.find(({ status }) => status === "fail")?.fix ??
      "Run imsgc on a Mac, or send through a BlueBubbles server: `imsgc init --bluebubbles`.";
    return { id: "send", status: "fail", detail: "No route can send", fix };
  }
  if (owner?.status === "fail")
    return { id: "send", status: "fail", detail: "There is no chat to send notices to", fix: owner.fix };
  return { id: "send", status: "ok", detail: `Ready (${working.join(", ")}). Nothing was sent` };
}
