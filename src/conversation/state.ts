import { Database, type SQLQueryBindings } from "bun:sqlite";
import { codeOf, ImsgcError } from "../errors";

/** Entry N brings a file from version N to N + 1. A released entry never changes. */
const MIGRATIONS = [
  `CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE audit_links (name TEXT PRIMARY KEY, n INTEGER NOT NULL, hash TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE pins (kind TEXT, name TEXT, chat TEXT, PRIMARY KEY (kind, name, chat)) WITHOUT ROWID;
   CREATE TABLE rosters (chat TEXT PRIMARY KEY, members TEXT NOT NULL, approved INTEGER NOT NULL) WITHOUT ROWID;
   CREATE TABLE agents (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, baseName TEXT NOT NULL,
     role TEXT NOT NULL, folder TEXT NOT NULL, client TEXT NOT NULL, transport TEXT NOT NULL, session TEXT NOT NULL,
     pid INTEGER NOT NULL, parent INTEGER NOT NULL, since INTEGER NOT NULL, returnedAt INTEGER, startSeq INTEGER NOT NULL, goneAt INTEGER,
     stopped INTEGER NOT NULL DEFAULT 0, turnAt INTEGER, hooked INTEGER NOT NULL DEFAULT 0,
     worker INTEGER NOT NULL DEFAULT 0);
   CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, status TEXT NOT NULL, origin TEXT,
     chat TEXT NOT NULL, chatGuid TEXT NOT NULL, letter TEXT, digest TEXT NOT NULL, wording TEXT, call TEXT, idempotencyKey TEXT,
     token TEXT UNIQUE, approved INTEGER NOT NULL DEFAULT 0, returned INTEGER NOT NULL DEFAULT 0,
     createdAt INTEGER NOT NULL, dueAt INTEGER, startedAt INTEGER, parts INTEGER, problem TEXT);
   CREATE INDEX outbox_status ON outbox (status);
   CREATE INDEX outbox_started ON outbox (startedAt);
   CREATE INDEX outbox_created ON outbox (createdAt);
   CREATE INDEX outbox_digest ON outbox (digest);
   CREATE INDEX outbox_call ON outbox (call);
   CREATE INDEX outbox_key ON outbox (idempotencyKey);
   CREATE TABLE attempts (id INTEGER PRIMARY KEY, entry INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
     chat TEXT NOT NULL, content TEXT NOT NULL, pieces TEXT NOT NULL, at INTEGER NOT NULL, status TEXT NOT NULL,
     guid TEXT, echo TEXT, error INTEGER);
   CREATE INDEX attempts_entry ON attempts (entry);
   CREATE INDEX attempts_at ON attempts (at);
   CREATE INDEX attempts_guid ON attempts (guid);
   CREATE INDEX attempts_echo ON attempts (echo);
   CREATE TABLE unsettled (guid TEXT PRIMARY KEY, since INTEGER NOT NULL);
   CREATE TABLE arrivals (seq INTEGER PRIMARY KEY AUTOINCREMENT, guid TEXT NOT NULL UNIQUE, at INTEGER NOT NULL,
     kind TEXT NOT NULL, chat TEXT, content TEXT, fromMe INTEGER, unpaired INTEGER, gate TEXT, agent INTEGER);
   CREATE INDEX arrivals_at ON arrivals (at);
   CREATE INDEX arrivals_content ON arrivals (content, at);
   CREATE INDEX arrivals_chat ON arrivals (chat, seq);
   CREATE TABLE deliveries (agent INTEGER REFERENCES agents ON DELETE CASCADE,
     seq INTEGER REFERENCES arrivals ON DELETE CASCADE, call TEXT NOT NULL, PRIMARY KEY (seq, agent)) WITHOUT ROWID;
   CREATE INDEX deliveries_call ON deliveries (call);
   CREATE TABLE instructions (guid TEXT PRIMARY KEY, verb TEXT NOT NULL, chat TEXT NOT NULL, at INTEGER NOT NULL,
     parts TEXT NOT NULL, status TEXT NOT NULL, agent INTEGER, readyAt INTEGER NOT NULL,
     told INTEGER NOT NULL DEFAULT 0, call TEXT, takenAt INTEGER, answered INTEGER NOT NULL DEFAULT 0,
     expiresAt INTEGER NOT NULL, unconfirmed INTEGER NOT NULL DEFAULT 0);
   CREATE INDEX instructions_status ON instructions (status);
   CREATE INDEX instructions_agent ON instructions (agent, takenAt);
   CREATE TABLE questions (code TEXT PRIMARY KEY, kind TEXT NOT NULL, agent INTEGER, asker TEXT NOT NULL,
     chat TEXT NOT NULL, entry INTEGER, digest TEXT, subject TEXT, gist TEXT, options TEXT, status TEXT NOT NULL,
     createdAt INTEGER NOT NULL, deadline INTEGER, closedAt INTEGER, answer TEXT, collectedAt INTEGER, call TEXT);
   CREATE INDEX questions_status ON questions (status);
   CREATE INDEX questions_entry ON questions (entry);`,
];

// The default of 20 would compile most statements again on every use.
Database.MAX_QUERY_CACHE_SIZE = 500;

type Param = SQLQueryBindings | undefined;

/** state.db: what the daemon must remember. It holds a body only while that waits to be sent or answered. */
export class State {
  readonly db: Database;
  private readonly key: Buffer;
  private holdsErasedText = false;

  constructor(path: string) {
    this.db = open(path);
    if (!this.meta("digest_key")) this.setMeta("digest_key", crypto.getRandomValues(Buffer.alloc(32)).toString("hex"));
    this.key = Buffer.from(this.meta("digest_key")!, "hex");
  }

  all<Row>(sql: string, ...params: Param[]): Row[] {
    return this.db.query<Row, SQLQueryBindings[]>(sql).all(...(params as SQLQueryBindings[]));
  }

  one<Row>(sql: string, ...params: Param[]): Row | undefined {
    return this.all<Row>(sql, ...params)[0];
  }

  run(sql: string, ...params: Param[]): { changes: number; id: number } {
    const { changes, lastInsertRowid } = this.db.query(sql).run(...(params as SQLQueryBindings[]));
    return { changes, id: Number(lastInsertRowid) };
  }

  insert(table: string, row: Record<string, Param>): number {
    const columns = Object.keys(row).filter((column) => row[column] !== undefined);
    const sql = `INSERT INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`;
    return this.run(sql, ...columns.map((column) => row[column])).id;
  }

  /** `key` is the column and value that pick the row. */
  update(table: string, key: [string, Param], changes: Record<string, Param>): void {
    const assignments = Object.keys(changes).map((column) => `${column} = ?`);
    this.run(`UPDATE ${table} SET ${assignments} WHERE ${key[0]} = ?`, ...Object.values(changes), key[1]);
  }

  transaction<T>(work: () => T): T {
    return this.db.transaction(work)();
  }

  /** A transaction that survives a power cut, for what must be on disk before a message leaves. */
  durably<T>(work: () => T): T {
    this.db.run("PRAGMA synchronous = FULL");
    try {
      return this.transaction(work);
    } finally {
      this.db.run("PRAGMA synchronous = NORMAL");
    }
  }

  meta(name: string): string | undefined {
    return this.one<{ value: string }>("SELECT value FROM meta WHERE name = ?", name)?.value;
  }

  setMeta(name: string, value: string): void {
    this.run("REPLACE INTO meta (name, value) VALUES (?, ?)", name, value);
  }

  /** Keyed, so that an audit line by itself cannot confirm a guess at a body. */
  digest(text: string): string {
    return new Bun.CryptoHasher("sha256", this.key).update(text).digest("hex").slice(0, 32);
  }

  textErased(): void {
    this.holdsErasedText = true;
  }

  /** Erased text lingers in the write-ahead log until this empties it. */
  scrub(): void {
    if (this.holdsErasedText) this.db.run("PRAGMA wal_checkpoint(TRUNCATE)");
    this.holdsErasedText = false;
  }
}

function open(path: string): Database {
  const db = new Database(path, { create: true });
  try {
    db.run("PRAGMA busy_timeout = 1000");
    const version = db.query<{ user_version: number }, []>("PRAGMA user_version").get()!.user_version;
    if (version > MIGRATIONS.length) {
      throw new ImsgcError("state_too_new", `${path} was written by a newer imsgc`, {
        fix: "Upgrade imsgc. The file has not been changed.",
      });
    }
    db.run(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON",
    );
    // SQLite opens a file that it cannot write without a word, and the connection then stays read-only.
    db.run(`PRAGMA user_version = ${version}`);
    for (let next = version; next < MIGRATIONS.length; next++) {
      db.transaction(() => db.run(`${MIGRATIONS[next]} PRAGMA user_version = ${next + 1}`))();
    }
    return db;
  } catch (error) {
    db.close();
    if (codeOf(error).startsWith("SQLITE_READONLY")) {
      throw new ImsgcError("state_unavailable", `${path} is read-only`, {
        fix: `Run \`chmod u+w ${path}*\`, check that you own it, and try again.`,
      });
    }
    if (!/^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error))) throw error;
    throw new ImsgcError("state_damaged", `${path} is damaged`, {
      fix: "Move it aside and try again. Drafts, held notices and name pins are lost with it; no command is run again.",
    });
  }
}
