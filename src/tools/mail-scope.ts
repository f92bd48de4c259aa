/** Which folders and messages a call is about, and whether its caller may have them. */
import type { Access } from "../conversation/guard";
import { invalidInput, type Problem } from "../errors";
import { type Folder, withoutGmailContainer } from "../mail/folders";
import { type FolderAddress, parseFolderLocator } from "../mail/locator";
import type { Source } from "../mail/source";
import { foldName } from "../search/fold";

export interface MailTarget {
  mail: { source: Source; folders: Folder[]; bodies: boolean };
}

export function requireMail(access: Access, folders: Folder[], bodies: boolean): void {
  access.require({ capability: "mail", mail: { body: bodies } });
  for (const { names } of new Set(folders)) access.require({ capability: "mail", mail: { folder: names } });
}

export function permittedFolders(access: Access, source: Source): Folder[] {
  return source.folders.all.filter(({ names }) => !access.objection({ capability: "mail", mail: { folder: names } }));
}

export function foldersAt(source: Source, addresses: FolderAddress[]): Folder[] {
  return addresses.map((address) => source.folders.at(address));
}

/** A locator, or a name with or without its account. A name is looked for only among the permitted folders. */
export function foldersMeant(access: Access, source: Source, reference?: string): Folder[] {
  if (reference === undefined) return permittedFolders(access, source);
  const address = parseFolderLocator(reference);
  if (address) return foldersAt(source, [address]);
  const named = permittedFolders(access, source).filter(({ accountName, path }) =>
    [path, withoutGmailContainer(path) ?? path]
      .flatMap((segments) => [segments, [accountName, ...segments]])
      .some((segments) => foldName(segments.join("/")) === foldName(reference)),
  );
  if (named.length > 0) return named;
  throw invalidInput(
    "`folder` is neither a folder's locator nor the name of an allowed folder",
    "Use one that list_folders or `imsgc mail folders` gives, or leave it out to search them all.",
  );
}

const CONTRACT_CODES: Record<string, string> = {
  invalid_input: "INVALID_INPUT",
  audit_unavailable: "INTERNAL_ERROR",
  state_unavailable: "INTERNAL_ERROR",
  internal_error: "INTERNAL_ERROR",
};

/** Callers of icloud-mcp know a few codes only. Every other one of imsgc's is a rule, a pause or a broken config. */
export function inContractCodes(problem: Problem): Problem {
  const { code } = problem;
  return { ...problem, code: /^[A-Z]/.test(code) ? code : (CONTRACT_CODES[code] ?? "ACCESS_DENIED") };
}
