import type { Database } from "bun:sqlite";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../errors";
import type { System } from "../macos/system";
import { SECOND } from "../time";

const BUSY_WAIT_MS = 250;
const COPY_ATTEMPTS = 3;
const SNAPSHOT_IDLE_MS = 30 * SECOND;

function fileStamp(path: string): string {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stat ? `${stat.ino}:${stat.size}:${stat.mtimeNs}` : "";
}

/** Changes whenever a database or its write-ahead log does. */
export function databaseStamp(path: string): string {
  return `${fileStamp(path)}|${fileStamp(`${path}-wal`)}`;
}

/**
 * Another program's SQLite file, opened read-only. When SQLite refuses the live file, a private copy stands in for
 * it; that copy lies outside macOS's protection, so it is removed as soon as nobody reads it.
 */
export class ForeignDatabase {
  private open?: { db: Database; identity: string; snapshot?: string };
  private lastRead = 0;
  private opened = 0;
  private needsSnapshot = false;

  constructor(
    private readonly path: string,
    private readonly snapshots: string,
    private readonly system: System,
  ) {}

  /** A new object whenever the file, or its log, has been replaced. */
  connection(): Database {
    if (this.open && this.open.identity !== this.identity(this.open.snapshot !== undefined)) this.close();
    this.open ??= this.connect();
    return this.open.db;
  }

  get isOpen(): boolean {
    return this.open !== undefined;
  }

  /** Changes with every commit by another program. Reading it makes no new snapshot. */
  version(): string {
    if (this.needsSnapshot) return this.identity(true);
    const dataVersion = this.connection().query("PRAGMA data_version").values();
    return this.needsSnapshot ? this.open!.identity : `${this.opened}:${dataVersion}`;
  }

  markRead(): void {
    if (this.needsSnapshot) this.lastRead = this.system.now();
  }

  dropIdleSnapshot(): void {
    if (this.open?.snapshot && this.system.now() - this.lastRead >= SNAPSHOT_IDLE_MS) this.close();
  }

  close(): void {
    this.open?.db.close();
    if (this.open?.snapshot) rmSync(this.open.snapshot, { recursive: true, force: true });
    this.open = undefined;
  }

  private identity(ofContents: boolean): string {
    if (ofContents) return databaseStamp(this.path);
    const inode = (suffix: string): number => statSync(this.path + suffix, { throwIfNoEntry: false })?.ino ?? 0;
    return `${statSync(this.path).ino}:${inode("-wal")}:${inode("-shm")}`;
  }

  private connect(): NonNullable<ForeignDatabase["open"]> {
    statSync(this.path);
    this.lastRead = this.system.now();
    this.opened++;
    this.needsSnapshot = false;
    try {
      return { db: this.probe(this.path), identity: this.identity(false) };
    } catch (error) {
      if (!/^SQLITE_(CANTOPEN|AUTH|PERM|READONLY)/.test(codeOf(error))) throw error;
      const open = this.connectToSnapshot();
      this.needsSnapshot = true;
      return open;
    }
  }

  private probe(path: string): Database {
    const db = this.system.openDatabase(path);
    try {
      db.run(`PRAGMA busy_timeout = ${BUSY_WAIT_MS}`);
      db.query("SELECT count(*) FROM sqlite_master").get();
      return db;
    } catch (error) {
      db.close();
      throw error;
    }
  }

  private connectToSnapshot(): NonNullable<ForeignDatabase["open"]> {
    mkdirSync(this.snapshots, { recursive: true, mode: 0o700 });
    const snapshot = mkdtempSync(join(this.snapshots, "db-"));
    const copy = join(snapshot, "copy.db");
    try {
      for (let attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        const identity = this.identity(true);
        rmSync(`${copy}-wal`, { force: true });
        for (const suffix of existsSync(`${this.path}-wal`) ? ["", "-wal"] : [""]) {
          this.system.copyFile(this.path + suffix, copy + suffix);
          chmodSync(copy + suffix, 0o600);
        }
        // A write between the two copies would tear them.
        if (identity === this.identity(true)) return { db: this.probe(copy), identity, snapshot };
      }
      throw Object.assign(new Error("it changed while it was being copied"), { code: "SQLITE_BUSY" });
    } catch (error) {
      rmSync(snapshot, { recursive: true, force: true });
      throw error;
    }
  }
}
