import { createHash, randomUUID } from "node:crypto";
import { constants, realpathSync, rmSync } from "node:fs";
import { type FileHandle, mkdir, open } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { ImsgcError } from "../errors";
import { expandHome, isWithin, type Paths } from "../paths";

export const MAX_FILES = 10;
const MAX_FILE_BYTES = 100 << 20;

export interface OutgoingFile {
  /** With every link followed. */
  path: string;
  name: string;
}

export interface PinnedFile extends OutgoingFile {
  bytes: number;
  sha256: string;
}

function refused(file: OutgoingFile, why: string, fix: string): ImsgcError {
  return new ImsgcError("file_refused", `${file.name} ${why}`, { fix });
}

/** Never fails, so that the policy speaks first and nothing is learnt about files outside the roots. */
export function locateFile(path: string, folder: string, home: string): OutgoingFile {
  const real = (candidate: string): string => {
    try {
      return realpathSync(candidate);
    } catch {
      return dirname(candidate) === candidate ? candidate : join(real(dirname(candidate)), basename(candidate));
    }
  };
  const found = real(resolve(folder, expandHome(path, home)));
  return { path: found, name: basename(found) };
}

/** The daemon can read more than the agent can, so no root opens up the stores that it guards. */
function isPrivate(path: string, paths: Paths): boolean {
  const within = (folder: string): boolean =>
    isWithin(path.toLowerCase(), locateFile(folder, paths.home, "").path.toLowerCase());
  return (
    within(paths.folder) ||
    (within("Library") && !within("Library/Mobile Documents") && !within("Library/CloudStorage"))
  );
}

/** Reads the file once, hashing it and passing each chunk on. */
async function readPinned(file: OutgoingFile, paths: Paths, copy?: FileHandle): Promise<PinnedFile> {
  if (isPrivate(file.path, paths))
    throw refused(file, "is in a private folder", "Files in ~/Library and imsgc's own are never sent.");
  const source = await open(file.path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(() => {
    throw refused(
      file,
      "does not exist or cannot be read",
      "Check the path. A relative one starts in the project folder.",
    );
  });
  try {
    const stat = await source.stat();
    if (!stat.isFile()) throw refused(file, "is not a regular file", "Send a file; zip a folder first.");
    if (stat.nlink > 1) throw refused(file, "is a hard link, so where it comes from is unknown", "Send a copy of it.");
    if (stat.size === 0 || stat.size > MAX_FILE_BYTES)
      throw refused(file, "is empty or over 100 MB", "Messages cannot send it.");
    // A folder on the way could have been swapped for a link since the policy saw the path.
    const again = await Bun.file(file.path).stat();
    if (realpathSync(file.path) !== file.path || again.ino !== stat.ino) throw changed(file);
    const hash = createHash("sha256");
    for await (const chunk of source.createReadStream({ autoClose: false, end: stat.size - 1 })) {
      hash.update(chunk);
      await copy?.writeFile(chunk);
    }
    return { ...file, bytes: stat.size, sha256: hash.digest("hex") };
  } finally {
    await source.close();
  }
}

function changed(file: OutgoingFile): ImsgcError {
  return new ImsgcError("file_changed", `${file.name} has changed since the send was asked for, so nothing was sent`, {
    fix: "Send it again.",
  });
}

export function pinFiles(files: OutgoingFile[], paths: Paths): Promise<PinnedFile[]> {
  return Promise.all(files.map((file) => readPinned(file, paths)));
}

/** Messages is sandboxed and reads a file itself, so it gets copies in its own folder: all of them, or none. */
export async function stageFiles(files: PinnedFile[], paths: Paths): Promise<string[]> {
  const staged: string[] = [];
  try {
    for (const file of files) {
      const path = join(paths.staging, randomUUID(), file.name);
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      staged.push(path);
      await using copy = await open(path, "wx", 0o600);
      if ((await readPinned(file, paths, copy)).sha256 !== file.sha256) throw changed(file);
    }
    return staged;
  } catch (error) {
    discardStaged(staged);
    throw error;
  }
}

export function discardStaged(staged: string[]): void {
  for (const path of staged) rmSync(dirname(path), { recursive: true, force: true });
}
