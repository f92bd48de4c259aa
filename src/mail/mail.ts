import type { Database } from "bun:sqlite";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { codeOf, isBusy, isDenied } from "../errors";
import type { System } from "../macos/system";
import { accountNames } from "./account-names";
import { EnvelopeIndex } from "./envelope-index";
import { type FileReader, FileSource } from "./file-source";
import { ScriptRunner } from "./script-runner";
import { ScriptSource } from "./script-source";
import { type MaskCodes, mailError, type Source } from "./source";

export const MAIL_FOLDER = "Library/Mail";
export const ENVELOPE_INDEX = "MailData/Envelope Index";
export const ACCOUNTS = "Library/Accounts/Accounts4.sqlite";

/** Another program's database, which may be replaced while it is open. */
export interface DatabaseFile {
  connection(): Database;
  /** Changes with every commit. */
  version(): string;
  close(): void;
}

export interface MailParts {
  home: string;
  system: System;
  openDatabase(path: string): DatabaseFile;
  files: FileReader;
  maskCodes: MaskCodes;
  bodyBudgetBytes?: number;
}

export type FileAccess = "readable" | "absent" | "denied" | "busy" | "unreadable";

/** Apple Mail, read-only, by the best route that works at the moment. */
export class Mail {
  private readonly fromFiles: FileSource;
  private readonly fromScripts: ScriptSource;
  private store?: { root: string; file: DatabaseFile; db?: Database; version?: string };

  constructor(private readonly parts: MailParts) {
    const { system, maskCodes, files, bodyBudgetBytes } = parts;
    this.fromScripts = new ScriptSource(new ScriptRunner(system), maskCodes, () => system.now());
    this.fromFiles = new FileSource(files, (claims) => this.fromScripts.bodies(claims, true), bodyBudgetBytes);
  }

  /** Reads the names of the folders, and nothing of any message. */
  async open(): Promise<Source> {
    const access = this.probe();
    if (access === "readable") return this.fromFiles;
    if (access === "absent") {
      const fix = "Open Mail on this Mac and add an account. To try imsgc without a Mac, run `imsgc demo`.";
      throw mailError("UNSUPPORTED_OPERATION", "Apple Mail has no mail here", fix);
    }
    if (access === "busy") throw mailError("EXECUTION_FAILED", "Mail has locked its index", "Try again in a moment.");
    await this.fromScripts.listFolders();
    return this.fromScripts;
  }

  /** Whether Mail's files can be read now. It never starts Mail. */
  probe(): FileAccess {
    try {
      const root = newestStore(join(this.parts.home, MAIL_FOLDER));
      if (!root) return "absent";
      this.refresh(root);
      return "readable";
    } catch (error) {
      this.store?.file.close();
      this.store = undefined;
      if (codeOf(error) === "ENOENT") return "absent";
      if (isBusy(error)) return "busy";
      return isDenied(error) ? "denied" : "unreadable";
    }
  }

  private refresh(root: string): void {
    if (this.store?.root !== root) {
      this.store?.file.close();
      this.store = { root, file: this.parts.openDatabase(join(root, ENVELOPE_INDEX)) };
    }
    const { store } = this;
    const version = store.file.version();
    if (version === store.version) return;
    store.db = store.file.connection();
    // Work that is under way outlives a reopening, so it asks for the connection each time.
    const connection = (): Database => this.store?.db ?? store.db!;
    this.fromFiles.index = new EnvelopeIndex(connection, root, this.accountNames(), this.parts.maskCodes);
    store.version = version;
  }

  private accountNames(): Map<string, string> {
    const file = this.parts.openDatabase(join(this.parts.home, ACCOUNTS));
    try {
      return accountNames(file.connection());
    } catch (error) {
      // A passing lock must not rename every folder until Mail's next commit.
      if (isBusy(error)) throw error;
      return new Map();
    } finally {
      file.close();
    }
  }
}

/** An upgrade of macOS can leave the older stores behind. */
function newestStore(folder: string): string | undefined {
  return readdirSync(folder)
    .filter((name) => /^V\d+$/.test(name))
    .sort((a, b) => Number(b.slice(1)) - Number(a.slice(1)))
    .map((name) => join(folder, name))
    .find((root) => existsSync(join(root, ENVELOPE_INDEX)));
}
