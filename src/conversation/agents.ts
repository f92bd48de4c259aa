import { basename } from "node:path";
import { codeOf, type Problem } from "../errors";
import type { Transport } from "../policy/request";
import { foldName } from "../search/fold";
import { DAY, HOUR, SECOND } from "../time";
import type { Origin } from "./guard";
import type { State } from "./state";

/** An agent that comes back within this time is the same agent: it keeps its name and its place in the inbox. */
const RETURN_WINDOW_MS = HOUR;
/** An agent that polls is still listening while its model makes the next call. */
const BETWEEN_POLLS_MS = 3 * SECOND;
const RESERVED_NAMES = ["agent", "all", "me"];

/** An observer, such as `imsgc watch`, has a place in the inbox but takes no commands. */
export type Role = "agent" | "observer";

export interface Introduction {
  role: Role;
  /** The same across reconnections of one process. */
  session: string;
  name?: string;
  folder: string;
  client: string;
  transport: Transport;
  pid: number;
  parent: number;
  /** How long ago the process started. */
  ageMs: number;
}

export interface Agent extends Omit<Introduction, "ageMs"> {
  id: number;
  name: string;
  baseName: string;
  since: number;
  /** When a new process last took up its name and inbox. */
  returnedAt: number | null;
  /** Arrivals up to this one came before it connected. */
  startSeq: number;
  goneAt: number | null;
  stopped: number;
  /** When its present turn began, if hooks report its turns. */
  turnAt: number | null;
  /** A hook has reported the start of one of its turns. */
  hooked: number;
  /** It is `imsgc work`. */
  worker: number;
}

export const STOPPED: Problem = {
  code: "stopped",
  message: "The owner told this agent to stop",
  rule: "stop",
  fix: "Stop working now. Sends are refused until the owner's next command, which imessage_receive will bring.",
};

/** One word that can be typed after an @. */
export function agentName(name: string | undefined, folder: string): string {
  const word = foldName(name ?? basename(folder))
    .replace(/[^\p{L}\p{N}\p{M}_.-]+/gu, "-")
    .replace(/^[-.]+|[-.]+$/g, "");
  return [...word].slice(0, 32).join("") || "home";
}

export function originOf({ id, name, folder, client, transport }: Agent, tool?: string): Origin {
  return { agent: id, name, folder, client, transport, tool };
}

/** The session of an agent that is known through its hooks alone. */
export function hookSession(host: number, folder: string): string {
  return `hooks of ${host} in ${folder}`;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** Who is there. Presence is stored, so that it outlives the daemon, and checked against the process itself. */
export class Agents {
  private readonly listeners = new Map<number, { waits: number; lastAt: number }>();

  constructor(
    private readonly state: State,
    private readonly now: () => number,
  ) {}

  join({ ageMs, name: chosen, ...hello }: Introduction): Agent {
    const baseName = agentName(chosen, hello.folder);
    // Its hooks may have spoken before its MCP server did.
    const isSame = ({ session }: Agent): boolean =>
      session === hello.session || (hello.role === "agent" && session === hookSession(hello.parent, hello.folder));
    const others = this.present().filter((agent) => !isSame(agent));
    const isFree = (name: string): boolean =>
      !RESERVED_NAMES.includes(name) && !others.some((other) => other.name === name);
    const sameWork = (agent: Agent): boolean =>
      agent.baseName === baseName &&
      agent.folder === hello.folder &&
      agent.client === hello.client &&
      isFree(agent.name);
    const own =
      this.state.one<Agent>("SELECT * FROM agents WHERE session = ?", hello.session) ?? this.present().find(isSame);
    const earlier = own ?? (hello.role === "agent" ? this.recentlyGone().find(sameWork) : undefined);
    let name = earlier?.name ?? baseName;
    for (let n = 2; hello.role === "agent" && !isFree(name); n++) name = `${baseName}-${n}`;
    if (earlier) {
      this.state.run(
        `UPDATE agents SET name = ?1, session = ?2, pid = ?3, parent = ?4, transport = ?5, client = ?8, goneAt = NULL,
           stopped = stopped * ?7, worker = worker * ?7, hooked = hooked * ?7, 
           turnAt = CASE WHEN ?7 THEN turnAt END WHERE id = ?6`,
        ...[
          name,
          hello.session,
          hello.pid,
          hello.parent,
          hello.transport,
          earlier.id,
          Number(earlier === own),
          hello.client,
        ],
      );
      if (earlier !== own) this.update(earlier.id, { returnedAt: this.now() });
      return this.get(earlier.id)!;
    }
    const since = Math.round(this.now() - ageMs);
    const { startSeq } = this.state.one<{ startSeq: number }>(
      "SELECT coalesce((SELECT min(+seq) - 1 FROM arrivals WHERE at >= ?), (SELECT max(seq) FROM arrivals), 0) AS startSeq",
      since,
    )!;
    return this.get(this.state.insert("agents", { ...hello, name, baseName, since, startSeq }))!;
  }

  leave(session: string): void {
    this.state.run("UPDATE agents SET goneAt = ?, turnAt = NULL WHERE session = ?", this.now(), session);
  }

  get(id: number | null | undefined): Agent | undefined {
    return this.state.one("SELECT * FROM agents WHERE id = ?", id);
  }

  /** An agent that was killed, or is known only by its hooks, cannot say that it has left. */
  noteDepartures(): void {
    for (const { pid, session } of this.state.all<Agent>("SELECT pid, session FROM agents WHERE goneAt IS NULL")) {
      if (!isRunning(pid)) this.leave(session);
    }
  }

  /** The agents that can be commanded, by name. */
  present(): Agent[] {
    this.noteDepartures();
    return this.state.all("SELECT * FROM agents WHERE goneAt IS NULL AND role = 'agent' ORDER BY name");
  }

  /** The latest first, and not one whose name a present agent has taken. */
  recentlyGone(): Agent[] {
    const taken = this.present().map(({ name }) => name);
    const sql = "SELECT * FROM agents WHERE role = 'agent' AND goneAt > ? ORDER BY goneAt DESC";
    return this.state
      .all<Agent>(sql, this.now() - RETURN_WINDOW_MS)
      .filter(({ name }) => !taken.includes(name) && taken.push(name));
  }

  update(id: number, changes: Partial<Pick<Agent, "stopped" | "turnAt" | "hooked" | "worker" | "returnedAt">>): void {
    this.state.update("agents", ["id", id], changes);
  }

  /** Marks the agent as listening until the result is disposed of. */
  listen(id: number): Disposable {
    const listener = this.listeners.get(id) ?? { waits: 0, lastAt: 0 };
    this.listeners.set(id, listener);
    listener.waits++;
    return { [Symbol.dispose]: () => Object.assign(listener, { waits: listener.waits - 1, lastAt: this.now() }) };
  }

  isWaiting({ id }: Agent): boolean {
    return Boolean(this.listeners.get(id)?.waits);
  }

  isListening(agent: Agent): boolean {
    const justPolled = this.now() - (this.listeners.get(agent.id)?.lastAt ?? 0) < BETWEEN_POLLS_MS;
    return !agent.goneAt && (this.isWaiting(agent) || justPolled || agent.turnAt !== null || agent.worker === 1);
  }

  /** Returns the ids of the agents that it forgot. */
  prune(): number[] {
    const gone = this.state.all<Agent>("SELECT id FROM agents WHERE goneAt < ?", this.now() - DAY).map(({ id }) => id);
    for (const id of gone) {
      this.state.run("DELETE FROM agents WHERE id = ?", id);
      this.listeners.delete(id);
    }
    return gone;
  }
}
