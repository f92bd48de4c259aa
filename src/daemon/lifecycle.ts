import { Database } from "bun:sqlite";
import { chmodSync, mkdirSync } from "node:fs";
import { codeOf } from "../errors";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { ALREADY_RUNNING, checkSocketPath } from "./protocol";

/** Runs until stopped or idle, and returns the exit status. */
export async function runDaemon(paths: Paths, system: System, log: (line: string) => void): Promise<number> {
  checkSocketPath(paths.socket);
  process.umask(0o077);
  mkdirSync(paths.folder, { recursive: true });
  chmodSync(paths.folder, 0o700);
  // SQLite's file lock dies with its process, so unlike a pid file it is never stale.
  using lock = new Database(paths.daemonLock, { create: true });
  try {
    lock.run("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE");
  } catch (error) {
    if (!codeOf(error).startsWith("SQLITE_BUSY")) throw error;
    log("A daemon is already running. `imsgc service stop` ends it.");
    return ALREADY_RUNNING;
  }
  // Only the winner of the lock pays for loading the rest.
  const { Server } = await import("./server");
  const server = new Server(paths, system);
  log(`Listening on ${paths.socket}`);
  await server.stopped;
  return 0;
}
