/** icloud-mcp's names for folders and messages. Anyone can write one, so a locator proves nothing. */

const FOLDER = "icloud-mail-v1.folder.";
const MESSAGE = "icloud-mail-v1.message.";
export const MAX_LOCATOR_LENGTH = 2048;
const MAX_PART_LENGTH = 512;

export interface FolderAddress {
  account: string;
  path: string[];
}

export interface MessageAddress extends FolderAddress {
  id: string;
}

function encode(prefix: string, parts: unknown[]): string {
  return prefix + Buffer.from(JSON.stringify(parts)).toString("base64url");
}

export function folderLocator({ account, path }: FolderAddress): string {
  return encode(FOLDER, [account, path]);
}

export function messageLocator({ account, path }: FolderAddress, id: number): string {
  return encode(MESSAGE, [account, path, String(id)]);
}

function isPart(value: unknown): value is string {
  return typeof value === "string" && value.length > 0 && value.length <= MAX_PART_LENGTH && !value.includes("\0");
}

function decode(prefix: string, locator: string, length: number): MessageAddress | undefined {
  if (!locator.startsWith(prefix) || locator.length > MAX_LOCATOR_LENGTH) return undefined;
  const payload = locator.slice(prefix.length);
  const bytes = Buffer.from(payload, "base64url");
  if (bytes.toString("base64url") !== payload) return undefined;
  try {
    const parts: unknown = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
    if (!Array.isArray(parts) || parts.length !== length) return undefined;
    const [account, path, id] = parts;
    const wellFormed = Array.isArray(path) && path.length > 0 && [account, ...path, ...parts.slice(2)].every(isPart);
    return wellFormed ? { account, path, id } : undefined;
  } catch {
    return undefined;
  }
}

export function parseFolderLocator(locator: string): FolderAddress | undefined {
  return decode(FOLDER, locator, 2);
}

export function parseMessageLocator(locator: string): MessageAddress | undefined {
  return decode(MESSAGE, locator, 3);
}
