import { type FolderAddress, folderLocator } from "./locator";

/** On My Mac has an id on disk and none in scripts, so both routes call it this. */
export const LOCAL_ACCOUNT = "local";
/** In `mail.folders`: every folder of every account, which leaves out On My Mac. */
export const ALL_ACCOUNTS = "@accounts";
const GMAIL_CONTAINERS = ["[Gmail]", "[Google Mail]"];

export interface Folder extends FolderAddress {
  accountName: string;
  locator: string;
  /** "iCloud/Receipts/2026". */
  fullName: string;
  /** Everything that a policy may call it. */
  names: string[];
}

function spelled({ account, path }: FolderAddress, form: "NFC" | "NFD"): FolderAddress {
  return { account, path: path.map((segment) => segment.normalize(form)) };
}

/** Mail stores names decomposed, and people type them composed. */
export function canonicalLocator(address: FolderAddress): string {
  return folderLocator(spelled(address, "NFC"));
}

/** Mail's scripts may present `[Gmail]/All Mail` as plain `All Mail`. */
export function withoutGmailContainer(path: string[]): string[] | undefined {
  return path.length > 1 && GMAIL_CONTAINERS.includes(path[0]!) ? path.slice(1) : undefined;
}

export class FolderList {
  /** By account and name. */
  readonly all: Folder[];
  private readonly byLocator = new Map<string, Folder>();

  constructor(
    addresses: FolderAddress[],
    private readonly accountNames: Map<string, string>,
  ) {
    for (const address of addresses) this.byLocator.set(canonicalLocator(address), this.describe(address));
    const sortKey = ({ fullName }: Folder): string => fullName.toLowerCase();
    this.all = [...this.byLocator.values()].sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
    for (const folder of this.all) {
      const path = withoutGmailContainer(folder.path);
      const alias = path && this.describe({ account: folder.account, path });
      if (!alias || this.byLocator.has(alias.locator)) continue;
      folder.names.push(...alias.names);
      this.byLocator.set(alias.locator, folder);
    }
  }

  /** A folder that does not exist is described too, so that the policy's answer does not tell whether it does. */
  at(address: FolderAddress): Folder {
    return this.byLocator.get(canonicalLocator(address)) ?? this.describe(address);
  }

  exists(folder: Folder): boolean {
    return this.byLocator.has(folder.locator);
  }

  private describe(address: FolderAddress): Folder {
    const { account, path } = spelled(address, "NFC");
    const isLocal = account === LOCAL_ACCOUNT;
    const accountName = isLocal ? "On My Mac" : this.accountNames.get(account) || account;
    const locator = folderLocator({ account, path });
    const fullName = [accountName, ...path].join("/");
    const names = [fullName, locator, folderLocator(spelled(address, "NFD")), ...(isLocal ? [] : [ALL_ACCOUNTS])];
    return { account, accountName, path, locator, fullName, names };
  }
}
