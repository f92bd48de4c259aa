import { readdirSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../paths";

/** Where a mailbox's files are, spelled as on disk. */
export interface MailboxPlace {
  accountFolder: string;
  segments: string[];
}

function mailboxFolder(root: string, { accountFolder, segments }: MailboxPlace): string {
  return join(root, accountFolder, ...segments.map((segment) => `${segment}.mbox`));
}

/** A message's path within a store, without its ending: the thousands of its id are folders, in reverse. */
export function stemWithin(store: string, id: number): string {
  const shard = id < 1000 ? [] : [...String(Math.floor(id / 1000))].reverse();
  return [store, "Data", ...shard, "Messages", id].join("/");
}

/** The folders, usually one, in which a mailbox keeps its messages. */
export function storesOf(root: string, place: MailboxPlace): string[] {
  const folder = mailboxFolder(root, place);
  // The mail server chooses folders' names.
  if (!isWithin(folder, root) || place.segments.some((segment) => segment.includes("../"))) return [];
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => entry.isDirectory() && !entry.name.endsWith(".mbox"))
      .map(({ name }) => join(folder, name));
  } catch {
    return [];
  }
}
