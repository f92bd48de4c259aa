import { type BigIntStats, closeSync, constants, fstatSync, openSync, readFileSync, statSync } from "node:fs";
import { codeOf, ImsgcError } from "../errors";
import { configError } from "./toml-document";

export const MAX_CONFIG_BYTES = 256 << 10;
const TIMESTAMP_GRAIN_MS = 25;

/** Empty if there is no file; otherwise different after any change to it. */
export function stampOf(path: string): string {
  let stat: BigIntStats | undefined;
  try {
    stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    return codeOf(error) === "ENOTDIR" ? "" : codeOf(error);
  }
  if (!stat) return "";
  // Two writes within one tick of the file clock look alike, so a file that has just changed is always read again.
  const unsettled = Math.abs(Date.now() - Number(stat.ctimeMs)) < TIMESTAMP_GRAIN_MS;
  return `${stat.ino}:${stat.size}:${stat.ctimeNs}${unsettled ? performance.now() : ""}`;
}

/** The bytes of a file that only `owners` can write. `name` is how errors refer to it. */
export function readTrusted(path: string, name: string, owners: number[]): Buffer {
  const refuse = (problem: string, fix: string): ImsgcError => configError(name, undefined, problem, fix);
  let descriptor: number | undefined;
  try {
    // Without O_NONBLOCK, a named pipe in a repository would hang the daemon.
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stat = fstatSync(descriptor);
    if (!stat.isFile()) throw refuse("not a regular file", "Replace it with a text file.");
    if (stat.size > MAX_CONFIG_BYTES) throw refuse("larger than 256 KB", "Shorten it.");
    if (!owners.includes(stat.uid)) throw refuse("owned by another user", "Make it yours with `chown`, or remove it.");
    if (stat.mode & 0o022) throw refuse("other users can write to it", `Run \`chmod go-w ${name}\`.`);
    return readFileSync(descriptor);
  } catch (error) {
    throw error instanceof ImsgcError ? error : refuse(`cannot be read (${codeOf(error)})`, "Check its permissions.");
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** The text of a file that only this user or root can write. */
export function readTrustedText(path: string, name: string): string {
  const bytes = readTrusted(path, name, [process.getuid!(), 0]);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw configError(name, undefined, "not UTF-8 text", "Save it as UTF-8.");
  }
}
