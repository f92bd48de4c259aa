import type { Check } from "../checks";
import { type Problem, problemOf } from "../errors";
import { runAppleScript } from "../macos/osascript";
import { Queries } from "../messages/bluebubbles/queries";
import { findShortcuts, SHORTCUT_NAME } from "../messages/shortcut-sender";
import { PROBE_SCRIPT } from "../messages/window-scripts";
import { accessibilityDenied, explainWindow } from "../messages/window-sender";
import { duration, SECOND, within } from "../time";
import type { Services } from "../tools/tool";

const PROBE_MS = 5 * SECOND;
/** A row dated further than this before its send is not taken for that send's. The header has whole seconds. */
const TOLERATED_SKEW_MS = 3 * SECOND;
const UNLISTED: Finding = { status: "skip", detail: "Not in [backend] send" };

type Finding = Omit<Check, "id">;

/** What `imsgc doctor` says about the routes other than AppleScript. It sends nothing and opens no window. */
export function routeChecks(services: Services): Promise<Check[]> {
  return Promise.all([
    bounded("shortcut", shortcut(services), "Open the Shortcuts app once, and answer any dialog."),
    bounded("accessibility", accessibility(services), "Answer the permission dialog on the Mac's screen."),
    bounded("bluebubbles", blueBubbles(services), "Check [bluebubbles] url, and that the Mac is awake and online."),
  ]);
}

async function bounded(id: string, probe: Promise<Finding>, fix: string): Promise<Check> {
  const finding = probe.catch((error) => failed(problemOf(error)));
  return {
    id,
    ...((await within(PROBE_MS, finding)) ?? { status: "fail", detail: `No answer in ${duration(PROBE_MS)}`, fix }),
  };
}

function failed({ message, fix }: Problem): Finding {
  return { status: "fail", detail: message, fix };
}

async function shortcut({ backend }: Services): Promise<Finding> {
  if (!backend.routeNames.includes("shortcut")) return UNLISTED;
  const ids = await findShortcuts(backend.system);
  if (!ids?.length) return { status: "skip", detail: `No shortcut called "${SHORTCUT_NAME}"; it is optional` };
  if (ids.length === 1)
    return { status: "ok", detail: "Installed. An agent with a shell can run it too, outside the policy" };
  return { status: "warn", detail: `Several shortcuts are called "${SHORTCUT_NAME}"`, fix: "Keep only one of them." };
}

async function accessibility({ backend, conversation }: Services): Promise<Finding> {
  const { guard } = conversation;
  if (!backend.routeNames.includes("accessibility")) return UNLISTED;
  if (guard.accessUnder(guard.access().rules).objection({ uiAutomation: true }))
    return { status: "skip", detail: "ui_automation is off" };
  const result = await runAppleScript(backend.system, PROBE_SCRIPT, [], PROBE_MS);
  if (result.outcome === "missing") return { status: "skip", detail: "This machine has no Messages window" };
  if (result.outcome !== "ok") return failed(explainWindow(result));
  if (result.output.trim() !== "true") return failed(accessibilityDenied());
  return { status: "ok", detail: "imsgc may use the Messages window" };
}

async function blueBubbles({ backend }: Services): Promise<Finding> {
  const { client, feed, routeNames } = backend;
  if (!client) return { status: "skip", detail: "No [bluebubbles] url is set" };
  if (!feed && !routeNames.includes("bluebubbles")) return UNLISTED;
  client.forgetInfo();
  const { version, privateApi, skewMs } = await client.info();
  await new Queries(client).topRowId();
  if (Math.abs(skewMs) > TOLERATED_SKEW_MS) {
    return {
      status: "warn",
      detail: `The server's clock is ${duration(Math.abs(skewMs))} off this machine's, so sends may be reported as unknown`,
      fix: "Let both machines set their time automatically.",
    };
  }
  const features = privateApi ? "with reactions and inline replies" : "without reactions or inline replies";
  return {
    status: "ok",
    detail: `Server ${version}, ${features}. An agent with a shell can read its password and use it outside the policy`,
  };
}
