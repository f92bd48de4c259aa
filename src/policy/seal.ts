import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { ImsgcError, reasonOf } from "../errors";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { MINUTE } from "../time";
import type { Layer } from "./layer";
import { FIELDS, type Policy } from "./policy";
import { type Table, type TomlDocument, valueAt } from "./toml-document";
import { readTrusted, stampOf } from "./trusted-file";

export const SUDO = "/usr/bin/sudo";
const SEAL_FORMAT = "imsgc-seal-1";
// One call, so that the password is asked once. `sudo -k` leaves no ticket for an agent in the same terminal.
const WRITE_LOCK = 'umask 022 && /bin/mkdir -p "$1" && /bin/cat > "$2.new" && /bin/mv "$2.new" "$2"';

/** Named by uid and kept outside the home folder, so that no other HOME avoids it. */
export function lockPath(system: System): string {
  return join(system.locks.folder, `${process.getuid!()}.lock`);
}

function lockFor(sealed: Uint8Array | string): string {
  return `${SEAL_FORMAT} ${Bun.SHA256.hash(sealed, "hex")}\n`;
}

export function lockdown(why: string): ImsgcError {
  return new ImsgcError("lockdown", `imsgc is in lockdown: ${why}`, {
    rule: "seal",
    fix: "Do not retry. The owner must check the policy, then run `imsgc seal` or `imsgc unseal` in a terminal.",
  });
}

/** The sealed file's bytes once they match the lock, or undefined if there is no seal. */
export function readSealed(paths: Paths, system: System): Buffer | undefined {
  const [hasLock, hasFile] = [stampOf(lockPath(system)), stampOf(paths.sealed)];
  if (!hasLock && !hasFile) return undefined;
  if (!hasLock) throw lockdown("there is a sealed policy with no lock");
  if (!hasFile) throw lockdown("the sealed policy is missing");
  let lock: string;
  let sealed: Buffer;
  try {
    lock = readTrusted(lockPath(system), lockPath(system), [system.locks.uid]).toString();
    sealed = readTrusted(paths.sealed, "policy.sealed.toml", [process.getuid!(), 0]);
  } catch (error) {
    throw lockdown(reasonOf(error));
  }
  if (!lock.startsWith(`${SEAL_FORMAT} `)) throw lockdown("the lock is damaged, or is from a newer imsgc");
  if (lock !== lockFor(sealed)) throw lockdown("the sealed policy has changed since it was sealed");
  return sealed;
}

/** The owner's file with nothing left to resolve: defaults written out, names as GUIDs, paths and zone fixed. */
export function sealedText(document: TomlDocument, layer: Layer, guidsNamed: (name: string) => string[]): string {
  const root: Table = structuredClone(document.root);
  const set = (table: Table, key: string, value: unknown): void => {
    const [name, group] = key.split(".").reverse() as [string, string?];
    if (group) table[group] = { ...(table[group] as Table), [name]: value };
    else table[name] = value;
  };
  const freeze = (table: Table, policy: Policy): void => {
    for (const field of FIELDS) {
      const [clause] = policy.clauses.get(field.key) ?? [];
      if (!clause) continue;
      set(
        table,
        field.key,
        field.freeze?.(clause.value, guidsNamed) ?? valueAt(table, field.key.split(".")) ?? field.fallback,
      );
    }
    for (const { when, policy: inner } of policy.sections) {
      freeze(valueAt(table, "chat" in when ? ["chat", when.chat.text] : ["client", when.client]) as Table, inner);
    }
  };
  freeze(root, layer.policy);
  set(root, "schedule.timezone", layer.timezone);
  set(root, "owner.handles", layer.settings.ownerHandles);
  return `# Written by \`imsgc seal\`. Any change to this file locks imsgc down.\n${stringify(root)}`;
}

async function asRoot(system: System, args: string[], stdin?: string): Promise<void> {
  const result = await system.run(SUDO, ["-k", ...args], { stdin, timeoutMs: 5 * MINUTE }).catch(() => undefined);
  if (result?.exitCode === 0) return;
  const why = result ? result.stderr.trim().split("\n").at(-1) : `${SUDO} is not installed`;
  throw new ImsgcError("sudo_failed", `The lock belongs to root, and sudo failed: ${why}`, {
    fix: "Run it again from an administrator's account and enter the password. Nothing has changed.",
  });
}

/** The lock goes first: a failed sudo then changes nothing, and a crash in between is lockdown. */
export async function seal(text: string, paths: Paths, system: System): Promise<void> {
  const draft = `${paths.sealed}.new`;
  rmSync(draft, { force: true });
  writeFileSync(draft, text, { mode: 0o600, flag: "wx", flush: true });
  try {
    await asRoot(system, ["/bin/sh", "-c", WRITE_LOCK, "sh", system.locks.folder, lockPath(system)], lockFor(text));
    renameSync(draft, paths.sealed);
  } finally {
    rmSync(draft, { force: true });
  }
}

export async function unseal(paths: Paths, system: System): Promise<void> {
  if (stampOf(lockPath(system))) await asRoot(system, ["/bin/rm", "-f", lockPath(system)]);
  rmSync(paths.sealed, { force: true });
}
