import { existsSync } from "node:fs";
import { DaemonClient, hasService } from "../daemon/client";
import { ImsgcError, invalidInput } from "../errors";
import { realSystem } from "../macos/system";
import { pathsIn } from "../paths";
import { Layers } from "../policy/layers";
import { permits } from "../policy/policy";
import { TomlDocument } from "../policy/toml-document";
import { replaceFile } from "../replace-file";
import type { Handler, Invocation } from "./command";
import { registerAgents, unregisterAgents } from "./init-agents";
import { blueBubblesTables, mailConfig, messagesConfig, READING, type Reading } from "./init-config";
import * as mac from "./init-mac";
import { Guide, withTilde } from "./init-prompts";
import { removeService } from "./service";
import { systemFor } from "./system";
import { isTerminal, print } from "./terminal";

const USUAL_SERVER = "http://127.0.0.1:1234";

interface Wishes {
  owners?: string[];
  reading?: Reading;
  folders?: string[];
  url?: string;
  mailOnly: boolean;
  blueBubbles: boolean;
}

export const init: Handler = async (invocation) => {
  const paths = pathsIn();
  const guide = new Guide(!invocation.flag("yes"));
  const wishes = wishesOf(invocation);
  if (guide.asks && !(isTerminal(0) && isTerminal(1))) {
    throw new ImsgcError("needs_terminal", "`imsgc init` asks questions, and there is no terminal", {
      fix: "Run it in a terminal, or add --yes, as in `imsgc init --yes --owner +12025550100`.",
    });
  }
  if (invocation.flag("undo")) {
    await unregisterAgents(guide, paths);
    if (!hasService(paths) || guide.agrees("Remove the service?")) await removeService(paths);
  } else {
    if (!guide.asks && !wishes.owners && !wishes.mailOnly && !existsSync(paths.config))
      throw invalidInput("With --yes, imsgc must be told who the owner is", "Add --owner, as in --owner +12025550100.");
    using daemon = new DaemonClient({ role: "command", name: "imsgc", terminal: guide.asks });
    await setUp({ guide, paths, system: await systemFor(paths), daemon }, wishes);
    if (!guide.left.length) print("\nimsgc is set up. `imsgc doctor` checks it at any time.");
  }
  if (guide.left.length) {
    guide.step("Left to do");
    for (const what of guide.left) print(`- ${what}`);
    print(`Then run \`imsgc init${invocation.flag("undo") ? " --undo" : ""}\` again.`);
  }
  return guide.failed ? 1 : 0;
};

function serverUrl(typed: string): string | undefined {
  try {
    new Layers(pathsIn(), realSystem).parseAsOwner(new TomlDocument("--url", blueBubblesTables(typed)));
  } catch {
    return undefined;
  }
  // The server's own examples put the password in the address, and it must not land in the config.
  return /[?@]/.test(typed) ? undefined : typed;
}

const URL_HINT = `Write it like ${USUAL_SERVER}, without the password. For another machine, use https or an SSH tunnel.`;

/** Everything is checked before anything is changed. */
function wishesOf({ list, text, flag }: Invocation): Wishes {
  const [mailOnly, blueBubbles] = [flag("mail-only"), flag("bluebubbles") || flag("url")];
  if (mailOnly && (blueBubbles || flag("owner") || flag("read")))
    throw invalidInput("--mail-only sets up no Messages", "Leave out --bluebubbles, --url, --owner and --read.");
  const owners = list("owner")?.map((typed) => mac.ownerAddress(typed) ?? "");
  if (owners?.includes("")) {
    throw invalidInput(
      "The owner must be a phone number with its country code, or an email",
      "For example: imsgc init --owner +12025550100",
    );
  }
  const reading = READING.find((one) => one === text("read"));
  if (flag("read") && !reading) throw invalidInput("--read is not one of its choices", "Give own, all or none.");
  if (flag("url") && !serverUrl(text("url")!))
    throw invalidInput("--url is not an address that imsgc can use", URL_HINT);
  return { owners, reading, folders: list("folder"), url: text("url"), mailOnly, blueBubbles };
}

async function setUp(setup: mac.Setup, wishes: Wishes): Promise<void> {
  const { guide, paths, system, daemon } = setup;
  const layers = new Layers(paths, system);
  const isNew = !existsSync(paths.config);
  const known = layers.rulesFor();
  if (!isNew && known.fault) throw ImsgcError.from(known.fault);
  const remote = wishes.blueBubbles || known.settings.raw["backend.read"] === "bluebubbles";
  const allows = (capability: "mail" | "notify"): boolean =>
    permits(layers.rulesFor().policy, { now: system.now(), capability });
  const ownerless = !isNew && known.settings.ownerHandles.length === 0;
  const mailOnly = wishes.mailOnly || ownerless;

  let readable = remote;
  if (!remote) {
    await guide.attempt(() => mac.setUpService(setup));
    readable = (await guide.attempt(() => mac.waitForDiskAccess(setup, mailOnly))) ?? false;
  }
  const canPair = guide.asks && readable && !remote && !layers.hasSeal();
  const url = wishes.blueBubbles ? await askServer(setup, wishes, known.settings.raw["bluebubbles.url"]) : undefined;
  if (isNew) {
    const text = mailOnly ? mailConfig(askFolders(guide, wishes)) : await askMessages(setup, wishes, canPair, url);
    layers.parseAsOwner(new TomlDocument("the new config", text));
    if (existsSync(paths.config))
      throw invalidInput("A config was written meanwhile, and is left as it is", "Run `imsgc init` again.");
    replaceFile(paths.config, text);
    guide.done(`Wrote ${withTilde(paths.config)}. Its comments say how to allow more.`);
  } else {
    guide.step("Config");
    guide.done(`${withTilde(paths.config)} already exists, and is left as it is.`);
    const missing = wishes.owners?.filter((owner) => !known.settings.ownerHandles.includes(owner)) ?? [];
    if (missing.length) guide.leave(addOwner(`"${missing.join('", "')}"`));
    else if (ownerless && !wishes.mailOnly && !allows("mail") && allows("notify")) guide.leave(addOwner("your number"));
    if (wishes.reading || wishes.folders) print("--read and --folder shape only a new config. Edit this one instead.");
    if (url && url !== known.settings.raw["bluebubbles.url"])
      guide.leave(`Put this in the config:\n${blueBubblesTables(url).trimEnd()}`);
  }

  const { settings } = layers.rulesFor();
  const texts = !mailOnly && allows("notify");
  const scripted = texts && settings.raw["backend.send"]?.includes("applescript") !== false;
  if (scripted && readable) await guide.attempt(() => mac.raiseAutomation(setup));
  if (texts && readable && !guide.left.length) {
    const { defaultChat, problem } = await daemon.tool<Ping>("imessage_ping", {});
    if (problem?.code === "chat_not_found" && canPair && !isNew) {
      guide.step("Your phone");
      print("Messages has no chat with the owner in your config.");
      const address = await mac.pair(setup);
      if (!settings.ownerHandles.includes(address)) guide.leave(addOwner(`"${address}"`));
    } else if (!defaultChat && problem) guide.leave(`${problem.message}. ${problem.fix}`);
  }
  const canText = texts && readable && !guide.left.length;
  await registerAgents(guide, paths, texts);
  // A provisioning script that runs this again must not text the owner again.
  if (canText && (isNew || guide.asks)) await guide.attempt(() => mac.sendFirstText(setup));
}

interface Ping {
  defaultChat: string | null;
  problem?: ImsgcError["problem"];
}

function addOwner(what: string): string {
  return `Add ${what} to \`handles\` under [owner] in the config.`;
}

async function askMessages(setup: mac.Setup, wishes: Wishes, canPair: boolean, url?: string): Promise<string> {
  const { guide } = setup;
  if (!wishes.owners) guide.step("Your phone");
  const owners = wishes.owners ?? [canPair ? await mac.pair(setup) : mac.askOwner(guide)];
  guide.step("Config");
  if (!wishes.reading && guide.asks) {
    print(`Agents will write only to you. What may they read?
  1  Your own chat, so that you can answer them and give commands
  2  Every chat
  3  Nothing: they only send you notices`);
  }
  const reading = wishes.reading ?? guide.ask("Choose", "1", (typed) => READING[Number(typed) - 1], "Type 1, 2 or 3.");
  return messagesConfig(owners, reading, wishes.folders ?? [], url);
}

function askFolders(guide: Guide, { folders }: Wishes): string[] {
  guide.step("Config");
  const split = (typed: string): string[] => typed.split(/\s*,\s*/).filter(Boolean);
  const question = "Which folders may agents search? Write them like iCloud/INBOX, with commas between, or * for all:";
  const chosen = folders ?? guide.ask(question, "", split, "");
  if (!chosen.length) guide.leave("Name folders under [mail] in the config. `imsgc mail folders --all` lists them.");
  return chosen;
}

/** Stores the password, and returns the server's address. */
async function askServer({ guide, paths }: mac.Setup, wishes: Wishes, knownUrl?: string): Promise<string> {
  guide.step("BlueBubbles");
  const url = wishes.url ?? guide.ask("The server's address:", knownUrl ?? USUAL_SERVER, serverUrl, URL_HINT);
  // The daemon would send this server's password to the one that the config still names.
  if (knownUrl && new URL(knownUrl).origin !== new URL(url).origin) return url;
  const file = paths.password;
  const question = existsSync(file) ? "Its password (Return keeps the one stored):" : "Its password:";
  const typed = guide.asks ? guide.secret(question) : isTerminal(0) ? "" : await Bun.stdin.text();
  if (/[\p{Cc}\ufffd]/u.test(typed.trim()))
    throw invalidInput("The password is not one line of UTF-8 text", "Give the password, and nothing else.");
  if (typed.trim()) replaceFile(file, `${typed.trim()}\n`, 0o600);
  if (existsSync(file)) guide.done(`The password is in ${withTilde(file)}.`);
  else guide.leave(`Put the server's password in ${withTilde(file)}, and \`chmod 600\` it.`);
  return url;
}
