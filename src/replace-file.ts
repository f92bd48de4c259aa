import * as fs from "node:fs";
import { dirname } from "node:path";
import { codeOf, ImsgcError } from "./errors";

function refusal(path: string, why: string, fix: string): ImsgcError {
  return new ImsgcError("file_unwritable", `${path} ${why}, and is left as it is`, { fix });
}

/** A rename would go round each of these. Returns the file that is there now, if any. */
export function checkReplaceable(path: string): fs.Stats | undefined {
  const old = fs.statSync(path, { throwIfNoEntry: false });
  if (!old && fs.lstatSync(path, { throwIfNoEntry: false }))
    throw refusal(path, "is a link to nothing", "Restore the file that it points to, or remove the link.");
  if (old && old.uid !== process.getuid!())
    throw refusal(path, "belongs to another user", "Run imsgc as that user, with no sudo, or make the change by hand.");
  if (old && !(old.mode & 0o200))
    throw refusal(path, "is read-only", "Run `chmod u+w` on it, or make the change by hand.");
  return old;
}

/**
 * Writes a file of the owner's whole or not at all. A link into a dotfiles repository stays a link. Without `mode`,
 * the file keeps its own, and a new one is private.
 */
export function replaceFile(path: string, text: string, mode?: number): void {
  const old = checkReplaceable(path);
  const target = old ? fs.realpathSync(path) : path;
  const draft = `${target}.imsgc-${process.pid}`;
  try {
    fs.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
    fs.chmodSync(draft, mode ?? (old?.mode ?? 0o600) & 0o777);
    fs.renameSync(draft, target);
  } catch (error) {
    if (fs.existsSync(draft)) fs.rmSync(draft);
    throw refusal(
      path,
      `cannot be written (${codeOf(error)})`,
      "Check that the disk has room and that its folder is yours.",
    );
  }
}
