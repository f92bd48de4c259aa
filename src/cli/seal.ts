import { pathsIn } from "../paths";
import { Layers } from "../policy/layers";
import { explain } from "../policy/policy";
import * as seals from "../policy/seal";
import type { Handler } from "./command";
import { recordEvent } from "./control";
import { callControl } from "./daemon-access";
import { ruleTable } from "./policy";
import { systemFor } from "./system";
import { confirm, print, requireTerminal, safeLine, say, table } from "./terminal";

export const seal: Handler = async (invocation) => {
  requireTerminal("seal");
  const paths = pathsIn();
  const system = await systemFor(paths);
  const { text, names } = await callControl(invocation, "seal preview");
  // What is shown is read back from the very text that gets sealed.
  const { policy, settings } = new Layers(paths, system).parseSealed(text);
  const shown = Object.entries({ ...settings.raw, "owner.handles": settings.ownerHandles }).map(([key, value]) => [
    key,
    safeLine(String(value)),
  ]);
  const named = Object.entries(names).map(([guid, name]) => safeLine(`${guid} is "${name}"`));
  print([table(shown), ruleTable(explain(policy), false), named.join("\n")].filter(Boolean).join("\n\n"));
  if (!confirm("\nSeal this? Until it is unsealed, the config can only narrow it. sudo will ask for your password.")) {
    say("Not sealed.");
    return 1;
  }
  await seals.seal(text, paths, system);
  print(`Sealed. The lock is ${seals.lockPath(system)}.`);
  return recordEvent(invocation, "seal");
};

export const unseal: Handler = async (invocation) => {
  requireTerminal("unseal");
  const paths = pathsIn();
  const system = await systemFor(paths);
  if (!new Layers(paths, system).hasSeal()) return void print("There is no seal.");
  if (!confirm("Remove the seal? config.toml alone will then govern, so check it first.")) {
    say("Still sealed.");
    return 1;
  }
  await seals.unseal(paths, system);
  print("Unsealed.");
  return recordEvent(invocation, "unseal");
};
