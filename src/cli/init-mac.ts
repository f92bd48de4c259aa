/** The steps of `imsgc init` that wait on macOS or on the phone. */
import { isPersonal, parseAddress } from "../addresses";
import type { Receipt } from "../conversation/post";
import { type DaemonClient, hasService, stopDaemon } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { ImsgcError } from "../errors";
import { hasLaunchd } from "../macos/launchd";
import { openDiskAccessPane } from "../macos/probes";
import { SERVICE_NAME, servicePaths } from "../macos/service-paths";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { MINUTE, SECOND } from "../time";
import { type Guide, withTilde } from "./init-prompts";
import { installService, serviceIsCurrent } from "./service-install";
import { paint, print, safeLine } from "./terminal";

const PATIENCE_MS = 5 * MINUTE;
const RESTART_EVERY_MS = 3 * SECOND;
const POLL_MS = 100;

export interface Setup {
  guide: Guide;
  paths: Paths;
  system: System;
  daemon: DaemonClient;
}

export async function setUpService({ guide, paths, system }: Setup): Promise<void> {
  guide.step("Service");
  if (!(await hasLaunchd(system))) return print("There is no launchd here, so the first call starts the daemon.");
  if (!(await serviceIsCurrent(paths, system))) {
    print("With a service, macOS grants access to imsgc alone, and not to every command in your terminal.");
    if (!guide.agrees("Install the service?")) return;
    await installService(paths, system);
  }
  guide.done(`The service runs from ${withTilde(servicePaths(paths).binary)}.`);
}

/** Resolves to whether the daemon can now read Messages. */
export async function waitForDiskAccess({ guide, paths, system, daemon }: Setup, mailOnly: boolean): Promise<boolean> {
  const look = async () => (await daemon.control<Controls["init access"]>("init access")).problem;
  let problem = await look();
  if (problem?.code === "disk_access_denied" && guide.asks && hasService(paths)) {
    guide.step("Full Disk Access");
    await openDiskAccessPane(system, servicePaths(paths).binary);
    print(`System Settings and Finder have opened. Drag ${SERVICE_NAME} from Finder into the list, and turn it on.`);
    print("Waiting for that. Ctrl-C stops, and `imsgc init` carries on later.");
    const deadline = system.now() + PATIENCE_MS;
    for (let started = system.now(); problem?.code === "disk_access_denied" && system.now() < deadline; ) {
      await Bun.sleep(POLL_MS);
      // A process that was refused can stay refused until it starts again.
      if (system.now() - started > RESTART_EVERY_MS) {
        await stopDaemon(paths);
        started = system.now();
      }
      problem = await look();
    }
  }
  if (!problem) guide.done(hasService(paths) ? "The service has Full Disk Access." : "imsgc can read Messages.");
  else if (!mailOnly || problem.code === "disk_access_denied")
    guide.leave(withTilde(`${problem.message}. ${problem.fix}`));
  return !problem;
}

export function ownerAddress(typed: string): string | undefined {
  const address = parseAddress(typed);
  return address && isPersonal(address) ? address : undefined;
}

export function askOwner(guide: Guide): string {
  const hint = "Write a number with its country code, like +12025550100, or an email.";
  return guide.ask("Your iPhone's number or email:", "", ownerAddress, hint);
}

/** Finds the address that the owner's texts really come from, which is often not the one they would name. */
export async function pair({ guide, system, daemon }: Setup): Promise<string> {
  const told = new Set<string>();
  const tell = (words: string): void => {
    if (!told.has(words)) print(words);
    told.add(words);
  };
  for (const deadline = system.now() + PATIENCE_MS; system.now() < deadline; await Bun.sleep(POLL_MS)) {
    const { code, found, misplaced } = await daemon.control<Controls["init pair"]>("init pair");
    tell(`From your iPhone, text "${paint("bold", code)}" to this Mac's Apple Account (to yourself, if you share it).`);
    if (misplaced === "group") tell("The code came in a group. Send it in a one-to-one chat.");
    if (misplaced === "sms") tell("The code came as SMS, which can be forged. Send it as an iMessage (a blue bubble).");
    if (!found) continue;
    // A code that was texted to a friend by mistake looks the same as one texted to oneself.
    const question = `The code ${found.fromMe ? "went to" : "came from"} ${safeLine(found.address)}.`;
    if (guide.agrees(`${question} Is that you? It will command your agents.`, "n")) return found.address;
    return askOwner(guide);
  }
  print("The code has not come. Check that Messages on this Mac is signed in, or give the address yourself.");
  return askOwner(guide);
}

/** Resolves to whether AppleScript can send. */
export async function raiseAutomation({ guide, daemon }: Setup): Promise<boolean> {
  guide.step("Automation");
  print("If macOS asks whether imsgc may control Messages, click Allow.");
  const { status, detail, fix } = await daemon.control<Controls["init automation"]>("init automation");
  if (status === "ok") guide.done(`${detail}.`);
  else guide.leave(`${detail}. ${fix ?? "It can send only through a BlueBubbles server."}`);
  return status === "ok";
}

export async function sendFirstText({ guide, daemon }: Setup): Promise<void> {
  guide.step("A first text");
  if (!guide.agrees("Send one to your phone now?")) return;
  const notice = { outcome: "done", task: "set-up", detail: "Your agents can reach you here." };
  const receipt = await daemon.tool<Receipt>("imessage_notify", notice);
  if (receipt.error) throw ImsgcError.from(receipt.error);
  if (receipt.status === "held") return print("It is held by your policy for now, and will go by itself.");
  if (receipt.status === "unknown") return guide.leave("Messages did not confirm the first text. Look for it there.");
  guide.done(receipt.status === "sent" ? "Sent." : "Messages is sending it.");
  if (guide.agrees("Did your phone buzz?")) return;
  print(`An iPhone often stays silent for texts from its own Apple Account. To get alerts, sign Messages on this Mac
in to a second Apple Account, and text that account once from your phone. Your config stays as it is.
If the Mac already has its own, check Focus and the chat's Hide Alerts switch.`);
}
