import type { Database, SQLQueryBindings } from "bun:sqlite";
import { type FSWatcher, watch } from "node:fs";
import { codeOf, ImsgcError, isBusy, isDenied, reasonOf } from "../errors";
import { responsibleProgram, startedByLaunchd } from "../macos/service-paths";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { ForeignDatabase } from "./foreign-database";

// A file event comes with the first write of a transaction, a moment before its commit is visible.
const FOLLOW_UP_MS = [0, 1, 2, 4, 8, 16, 32, 64];

/** Ends a comparison whose first parameter is a JSON array, so that one statement serves a list of any length. */
export const IN_LIST = "IN (SELECT value FROM json_each(?1))";
/** A column that `has` knows where joins are numbered in the order they were written. */
export const JOIN_ORDER = "chat_message_join.rowid";

/** A database in chat.db's layout. It is all that reading needs of a backend. */
export interface ChatDb {
  /** Grows with every change that `refresh` finds; caches of this database key on it. */
  readonly revision: number;
  /** Changes when rows have appeared or changed far below the newest. */
  readonly backfills: number;
  /** Looks for commits since the last look, and returns the revision. */
  refresh(): number;
  all<Row>(sql: string, ...params: SQLQueryBindings[]): Row[];
  values<Row extends unknown[]>(sql: string, ...params: SQLQueryBindings[]): Row[];
  /** Whether this release of macOS has `table.column`. */
  has(column: string): boolean;
  /** A new object whenever the schema may have changed, for caching SQL that was built with `has`. */
  schema(): object;
  close(): void;
}

/** This Mac's own database: queries whose failures name their fix, and word of each change. */
export class LocalChatDb implements ChatDb {
  private readonly file: ForeignDatabase;
  private db?: Database;
  private probed?: Database;
  private columns = new Set<string>();
  private watcher?: FSWatcher;
  private followUp?: Timer;
  private seenVersion?: string;
  private announced = 0;
  revision = 0;
  readonly backfills = 0;
  onFileEvent: () => void = () => {};

  constructor(
    private readonly paths: Paths,
    system: System,
  ) {
    this.file = new ForeignDatabase(paths.chatDb, paths.snapshots, system);
  }

  refresh(): number {
    return this.explained(() => {
      this.file.dropIdleSnapshot();
      const version = this.file.version();
      if (version !== this.seenVersion) {
        this.seenVersion = version;
        this.revision++;
        this.db = undefined;
      }
      return this.revision;
    });
  }

  all<Row>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return this.explained(() =>
      this.connection()
        .query<Row, SQLQueryBindings[]>(sql)
        .all(...params),
    );
  }

  values<Row extends unknown[]>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return this.explained(
      () =>
        this.connection()
          .query(sql)
          .values(...params) as Row[],
    );
  }

  has(column: string): boolean {
    this.explained(() => this.connection());
    return this.columns.has(column);
  }

  schema(): object {
    this.explained(() => this.connection());
    return this.columns;
  }

  close(): void {
    clearTimeout(this.followUp);
    this.watcher?.close();
    this.file.close();
    this.db = this.probed = this.seenVersion = undefined;
  }

  private connection(): Database {
    this.file.markRead();
    if (this.db && this.file.isOpen) return this.db;
    const db = this.file.connection();
    if (db !== this.probed) {
      const tables = ["message", "chat", "attachment", "recoverable_message_part"];
      const columnsOf = (table: string): string[] =>
        db
          .query<{ name: string }, []>(`PRAGMA table_info(${table})`)
          .all()
          .map(({ name }) => `${table}.${name}`);
      this.columns = new Set([...tables.flatMap(columnsOf), JOIN_ORDER]);
      this.probed = db;
      this.watchLog();
    }
    this.db = db;
    return db;
  }

  /** File events only wake the poll early: they get lost, and a watch dies with the file it follows. */
  private watchLog(): void {
    this.watcher?.close();
    const look = (step: number): void => {
      if (this.hasNews()) this.onFileEvent();
      if (step < FOLLOW_UP_MS.length) this.followUp = setTimeout(look, FOLLOW_UP_MS[step], step + 1).unref();
    };
    try {
      this.watcher = watch(`${this.paths.chatDb}-wal`, { persistent: false }, () => {
        clearTimeout(this.followUp);
        look(0);
      }).on("error", () => {});
    } catch {
      this.watcher = undefined;
    }
  }

  /** A commit brings several file events and looks, and only one need wake the daemon. */
  private hasNews(): boolean {
    const announced = this.announced;
    try {
      this.announced = this.refresh();
    } catch {
      return true;
    }
    return this.announced !== announced;
  }

  private explained<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      if (error instanceof ImsgcError) throw error;
      // The next call starts afresh, so a repaired file or a new permission is noticed.
      this.close();
      throw explain(error, this.paths.chatDb);
    }
  }
}

function explain(error: unknown, path: string): ImsgcError {
  if (codeOf(error) === "ENOENT") {
    return new ImsgcError("database_missing", `There is no Messages database at ${path}`, {
      fix: "Open Messages on this Mac and sign in, or set [bluebubbles] url. To try imsgc without a Mac, run `imsgc demo`.",
    });
  }
  if (isDenied(error)) {
    const grant = `${responsibleProgram()} in System Settings > Privacy & Security > Full Disk Access`;
    return new ImsgcError("disk_access_denied", "macOS refused access to the Messages database", {
      fix: startedByLaunchd()
        ? `Turn on ${grant}, and run \`imsgc service stop\`.`
        : `Run \`imsgc init\`, so that the access goes to imsgc alone. Or give it to every agent's shell too: turn on ${grant}, restart it, and run \`imsgc service stop\`.`,
    });
  }
  if (isBusy(error)) {
    return new ImsgcError("database_locked", "Another program has locked the Messages database", {
      fix: "Try again in a few seconds. If it lasts, close any backup or database tool that has chat.db open.",
    });
  }
  return new ImsgcError("database_unreadable", `${path} is damaged or is not a Messages database: ${reasonOf(error)}`, {
    fix: "Open Messages so that it can repair the file. If this is a copy, copy it again together with chat.db-wal.",
  });
}
