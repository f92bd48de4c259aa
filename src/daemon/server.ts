import { rmSync, statSync } from "node:fs";
import { startedByLaunchd } from "../macos/service-paths";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { MINUTE, SECOND } from "../time";
import type { Services } from "../tools/tool";
import { type ClientLine, MAX_REQUEST_BYTES, Wire } from "./protocol";
import { Session } from "./session";
import { wire } from "./wiring";

/** File events wake the daemon sooner; this is for when they get lost. */
const BEAT_MS = 500;
/** How often each client's project files are looked at while it makes no call. */
const REVIEW_MS = 3 * SECOND;
const IDLE_EXIT_MS = 10 * MINUTE;
const FINISH_SEND_MS = 5 * SECOND;

export class Server {
  private readonly done = Promise.withResolvers<void>();
  readonly stopped = this.done.promise;
  private readonly sessions = new Set<Session>();
  private readonly socketInode: number;
  private wired?: Services;
  private stopping = false;
  private lastNeeded: number;
  private reviewed = { at: 0, rules: undefined as unknown };

  constructor(
    private readonly paths: Paths,
    private readonly system: System,
  ) {
    this.lastNeeded = system.now();
    rmSync(paths.socket, { force: true });
    Bun.listen<Session>({
      unix: paths.socket,
      socket: {
        open: (socket) => {
          socket.data = new Session(
            new Wire(socket, MAX_REQUEST_BYTES),
            () => this.services(),
            () => void this.stop(),
          );
          this.sessions.add(socket.data);
        },
        data: ({ data: session }, chunk) => {
          // While stopping, a call goes unanswered, and its client repeats it to the next daemon.
          for (const line of session.wire.receive(chunk))
            if (!this.stopping) void session.handle(Object(line) as ClientLine);
        },
        drain: (socket) => socket.data.wire.flush(),
        close: ({ data: session }) => {
          this.sessions.delete(session);
          this.lastNeeded = system.now();
          session.end(!this.stopping);
        },
        error: (socket) => void socket.end(),
      },
    });
    this.socketInode = statSync(paths.socket).ino;
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void this.stop());
    setInterval(() => this.beat(), BEAT_MS);
    this.beat();
  }

  private services(): Services {
    this.wired ??= wire(this.paths, this.system);
    return this.wired;
  }

  private beat(): void {
    if (this.stopping) return;
    const now = this.system.now();
    const due = Math.abs(now - this.reviewed.at) > REVIEW_MS;
    if (due) this.reviewed.at = now;
    // With its socket gone, no client could reach this daemon, and none could start another.
    if (due && statSync(this.paths.socket, { throwIfNoEntry: false })?.ino !== this.socketInode)
      return void this.stop();
    try {
      const { conversation } = this.services();
      const rules = conversation.tick();
      if (due || rules !== this.reviewed.rules) for (const session of this.sessions) session.reviewRules();
      this.reviewed.rules = rules;
      if (due && (conversation.isHolding() || conversation.agents.present().length > 0)) this.lastNeeded = now;
    } catch {
      // Each call reports the same fault, with its fix.
    }
    if (this.sessions.size === 0 && now - this.lastNeeded > IDLE_EXIT_MS && !startedByLaunchd()) void this.stop();
  }

  /** Lets a send that is under way finish. The sockets close when the process exits, after the lock is free. */
  private async stop(): Promise<void> {
    if (this.stopping) return;
    this.stopping = true;
    try {
      const { courier, bell, store, state } = this.wired!.conversation;
      courier.finishUp();
      const beat = setInterval(() => this.wired!.conversation.tick(), 50);
      await bell.until(() => !courier.isBusy || undefined, FINISH_SEND_MS);
      clearInterval(beat);
      store.db.close();
      state.db.close();
    } catch {
      // Nothing was open.
    }
    if (statSync(this.paths.socket, { throwIfNoEntry: false })?.ino === this.socketInode) rmSync(this.paths.socket);
    this.done.resolve();
  }
}
