import { existsSync, realpathSync } from "node:fs";
import { ImsgcError, invalidInput } from "../errors";
import { servicePaths } from "../macos/service-paths";
import { type Paths, pathsIn } from "../paths";
import { endsWithin, SECOND } from "../time";
import { version } from "../version";
import {
  ALREADY_RUNNING,
  type ClientLine,
  checkSocketPath,
  type DaemonLine,
  type Hello,
  MAX_REQUEST_BYTES,
  PROTOCOL,
  tooLarge,
  Wire,
} from "./protocol";

const START_TIMEOUT_MS = 15 * SECOND;
const STOP_TIMEOUT_MS = 15 * SECOND;
/** Enough that a wait of hours outlives the restarts of a working day. */
const MAX_TRIES = 12;
const REMEMBERED_CANCELLATIONS = 64;
/** The daemon outlives its first client, so it gets none of that client's secrets. */
const DAEMON_ENVIRONMENT = ["HOME", "TZ", "TERM_PROGRAM", "__CFBundleIdentifier"];

type Identity = Pick<Hello, "role" | "name"> &
  Partial<Pick<Hello, "client" | "transport" | "folder" | "parent" | "terminal">>;

class ConnectionLost extends Error {}

function serialized(line: ClientLine): string {
  try {
    return JSON.stringify(line);
  } catch {
    throw invalidInput("The arguments are nested too deeply", "No tool takes more than a list of strings.");
  }
}

class Connection {
  private readonly waiting = new Map<string, PromiseWithResolvers<unknown>>();
  private wire!: Wire;
  readonly closed = Promise.withResolvers<void>();
  isOpen = true;
  onEvent: (event: DaemonLine) => void = () => {};

  /** Undefined if no daemon is listening. */
  static async open(path: string): Promise<Connection | undefined> {
    const connection = new Connection();
    const socket = await Bun.connect({
      unix: path,
      socket: {
        data: (_, chunk) => connection.receive(chunk),
        drain: () => connection.wire?.flush(),
        close: () => connection.lose(),
        error: () => connection.close(),
      },
    }).catch(() => undefined);
    if (socket) connection.wire = new Wire(socket, Number.POSITIVE_INFINITY);
    return socket && connection;
  }

  send(line: ClientLine): void {
    const text = serialized(line);
    if (Buffer.byteLength(text) > MAX_REQUEST_BYTES) throw tooLarge();
    this.wire.send(text);
  }

  async request(line: ClientLine): Promise<unknown> {
    if (!this.isOpen) throw new ConnectionLost();
    this.send(line);
    const reply = Promise.withResolvers();
    this.waiting.set(line.id, reply);
    return reply.promise;
  }

  close(): void {
    this.wire.close();
    this.lose();
  }

  private receive(chunk: Buffer): void {
    for (const line of this.wire.receive(chunk) as DaemonLine[]) {
      if ("event" in line) this.onEvent(line);
      else {
        if ("error" in line) this.waiting.get(line.id)?.reject(ImsgcError.from(line.error));
        else this.waiting.get(line.id)?.resolve(line.result);
        this.waiting.delete(line.id);
      }
    }
  }

  private lose(): void {
    this.isOpen = false;
    for (const reply of this.waiting.values()) reply.reject(new ConnectionLost());
    this.waiting.clear();
    this.closed.resolve();
  }
}

/** Every front end talks to the daemon through this. It starts one if none runs, and outlives its restarts. */
export class DaemonClient {
  private readonly session = crypto.randomUUID();
  private connection?: Promise<Connection>;
  private calls = 0;
  /** Calls whose results were thrown away. A new daemon hears of them too, in case the last one did not. */
  private abandoned: string[] = [];
  private ended = false;
  onEvent: (event: DaemonLine) => void = () => {};

  constructor(
    private readonly identity: Identity,
    private readonly paths: Paths = pathsIn(),
  ) {}

  newCallId(): string {
    return `${this.session}:${++this.calls}`;
  }

  tool<Result>(name: string, args: unknown, id = this.newCallId()): Promise<Result> {
    return this.request({ id, method: "tool", name, args });
  }

  control<Result>(name: string, args?: unknown, id = this.newCallId()): Promise<Result> {
    return this.request({ id, method: "control", name, args });
  }

  list<Result>(): Promise<Result> {
    return this.request({ id: this.newCallId(), method: "list" });
  }

  /** Ends a call, or if it has just ended, says that its result was thrown away. */
  cancel(id: string): void {
    this.abandoned = [...this.abandoned.slice(-REMEMBERED_CANCELLATIONS), id];
    this.connection?.then((connection) => connection.send({ id, method: "cancel" })).catch(() => {});
  }

  async connect(): Promise<Connection> {
    for (;;) {
      this.connection ??= this.establish().then((connection) => {
        for (const id of this.abandoned) connection.send({ id, method: "cancel" });
        return connection;
      });
      const attempt = this.connection;
      const forget = (): void => {
        if (this.connection === attempt) this.connection = undefined;
      };
      attempt.catch(forget);
      const connection = await attempt;
      if (connection.isOpen) return connection;
      forget();
    }
  }

  [Symbol.dispose](): void {
    this.ended = true;
    this.connection?.then((connection) => connection.close()).catch(() => {});
  }

  /** A call is repeated under its own id, so the daemon can tell that it is the same call and act once. */
  private async request<Result>(line: ClientLine): Promise<Result> {
    for (let tries = 0; tries < MAX_TRIES && !this.ended; tries++) {
      try {
        const connection = await this.connect();
        if (this.abandoned.includes(line.id)) break;
        return (await connection.request(line)) as Result;
      } catch (error) {
        if (!(error instanceof ConnectionLost)) throw error;
      }
    }
    this.cancel(line.id);
    throw unavailable("The imsgc daemon keeps stopping. If this was a send, it may have gone");
  }

  private async establish(): Promise<Connection> {
    checkSocketPath(this.paths.socket);
    for (let replaced = false; ; replaced = true) {
      const connection = (await Connection.open(this.paths.socket)) ?? (await startDaemon(this.paths));
      connection.onEvent = (event) => this.onEvent(event);
      const { version: theirs, protocol } = await this.greet(connection, version);
      if (theirs === version) return connection;
      const older = Bun.semver.order(theirs, version) < 0;
      // launchd would only start the same old copy again.
      if (older && !replaced && !hasService(this.paths)) await stop(connection);
      else if (protocol === PROTOCOL) {
        await this.greet(connection, theirs);
        return connection;
      } else {
        connection.close();
        throw new ImsgcError("version_mismatch", `The running daemon is imsgc ${theirs}, and this is ${version}`, {
          fix: older ? "Run `imsgc service restart`." : "Restart this program so that it uses the newer imsgc.",
        });
      }
    }
  }

  /** A daemon serves only a client that greets it with the daemon's own version. */
  private async greet(connection: Connection, as: string): Promise<{ version: string; protocol?: number }> {
    try {
      const answer = await connection.request({ id: "hello", method: "hello", version: as, hello: this.hello() });
      return answer as { version: string };
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  private hello(): Hello {
    const {
      role,
      name,
      client = "default",
      transport = "stdio",
      parent = process.ppid,
      terminal = false,
    } = this.identity;
    const folder = realpathSync(this.identity.folder ?? process.cwd());
    return {
      role,
      name,
      client,
      transport,
      folder,
      terminal,
      parent,
      session: this.session,
      pid: process.pid,
      ageMs: performance.now(),
    };
  }
}

function unavailable(message: string): ImsgcError {
  return new ImsgcError("daemon_unavailable", message, {
    fix: "Run `imsgc daemon` in a terminal to see why. A sandboxed shell cannot reach it; use the MCP tools there.",
  });
}

/** This program, whether it runs compiled or from source. */
export function ownCommand(): string[] {
  return Bun.main.startsWith("/$bunfs/") ? [process.execPath] : [process.execPath, Bun.main];
}

export function hasService(paths: Paths): boolean {
  return existsSync(servicePaths(paths).plist);
}

/** A daemon that a client started would have that client's permissions, so with a service only launchd starts one. */
function startCommand(paths: Paths): string[] {
  if (hasService(paths)) return [...ownCommand(), "service", "start"];
  return [...ownCommand(), ...(existsSync(paths.simulation) ? ["demo", "--daemon"] : ["daemon"])];
}

/** Racing clients may each start a daemon. All but one find the lock taken and exit. */
async function startDaemon(paths: Paths): Promise<Connection> {
  const env = { ...Object.fromEntries(DAEMON_ENVIRONMENT.map((name) => [name, process.env[name]])), HOME: paths.home };
  let child: Bun.Subprocess | undefined;
  let spawnedAt = 0;
  for (const started = performance.now(); performance.now() - started < START_TIMEOUT_MS; ) {
    if (child?.exitCode && child.exitCode !== ALREADY_RUNNING) break;
    // The daemon that held the lock may have been one that was stopping.
    if (!child || ((child.exitCode !== null || child.signalCode) && performance.now() - spawnedAt > 300)) {
      // An upgrade can remove the binary of a client that is still running.
      if (!existsSync(process.execPath)) break;
      child = Bun.spawn(startCommand(paths), { cwd: "/", env, detached: true, stdio: ["ignore", "ignore", "ignore"] });
      child.unref();
      spawnedAt = performance.now();
    }
    await Bun.sleep(Math.min(50, 3 + (performance.now() - started) / 20));
    const connection = await Connection.open(paths.socket);
    if (connection) return connection;
  }
  if (!hasService(paths)) throw unavailable("The imsgc daemon did not start");
  throw new ImsgcError("service_unavailable", "The imsgc service did not start", {
    fix: "Run `imsgc service restart` in a terminal. A sandboxed shell cannot reach it; use the MCP tools there.",
  });
}

async function stop(connection: Connection): Promise<void> {
  connection.send({ id: "stop", method: "stop" });
  if (await endsWithin(STOP_TIMEOUT_MS, connection.closed.promise)) return;
  throw new ImsgcError("daemon_unavailable", "The imsgc daemon does not answer, and did not stop", {
    fix: "End the `imsgc daemon` process in Activity Monitor. Nothing that it had accepted is lost.",
  });
}

/** Resolves once the daemon has exited, to whether there was one. */
export async function stopDaemon(paths: Paths): Promise<boolean> {
  const connection = await Connection.open(paths.socket);
  if (connection) await stop(connection);
  return connection !== undefined;
}
