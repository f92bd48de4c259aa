import { ImsgcError } from "../errors";

export function cancelled(): ImsgcError {
  return new ImsgcError("cancelled", "The call was cancelled", { fix: "Call again if you still need it." });
}

/** Whether new rows in the chat with this key matter to a wait. */
type Interest = (chat: string) => boolean;

/** Wakes every wait when anything has changed. Each then looks for itself, so none can miss its event. */
export class Bell {
  private readonly waiters = new Map<() => void, Interest | undefined>();
  private readonly rung = new Set<() => void>();

  constructor(private readonly now: () => number) {}

  get hasWaiters(): boolean {
    return this.waiters.size > 0;
  }

  /** `chats` says that all that changed is new rows in these chats, which most waits can sleep through. */
  ring(chats?: string[]): void {
    const waking = this.rung.size > 0;
    for (const [wake, cares] of this.waiters) if (!chats || !cares || chats.some(cares)) this.rung.add(wake);
    if (!waking) this.wakeNext();
  }

  /** One at a time, so that a message for many agents holds up no other call until all have it. */
  private wakeNext(): void {
    const [wake] = this.rung;
    wake?.();
    if (this.rung.size > 0) setImmediate(() => this.wakeNext());
  }

  /** The first value that `look` gives, or undefined once the time is up. */
  async until<T>(
    look: () => T | undefined,
    waitMs: number,
    signal?: AbortSignal,
    cares?: Interest,
  ): Promise<T | undefined> {
    const [deadline, started] = [this.now() + waitMs, performance.now()];
    for (;;) {
      if (signal?.aborted) throw cancelled();
      const found = look();
      // The second clock ends the wait even if the first is set back.
      const left = Math.min(deadline - this.now(), started + waitMs - performance.now());
      if (found !== undefined || left <= 0) return found;
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          this.waiters.delete(wake);
          this.rung.delete(wake);
          signal?.removeEventListener("abort", wake);
          resolve();
        };
        const timer = setTimeout(wake, left);
        signal?.addEventListener("abort", wake);
        this.waiters.set(wake, cares);
      });
    }
  }
}
