import type { FileReader, MessageFile } from "../mail/file-source";
import { type BodyText, mailError } from "../mail/source";
import type { Loaded } from "../mail/text-store";
import { MINUTE, SECOND } from "../time";
import type { Job } from "./mail-worker";

const JOB_MS = 10 * SECOND;
const IDLE_MS = MINUTE;
/** scripts/compile names the worker as a second entry point, which keeps its path from src/. */
const WORKER = Bun.main.startsWith("/$bunfs/")
  ? "./daemon/mail-worker.ts"
  : new URL("./mail-worker.ts", import.meta.url).href;

/** Gives one job at a time to a thread, which ends, and frees its memory, when a job takes too long or none comes. */
export class ThreadedReader implements FileReader {
  private worker?: Worker;
  private queue: Promise<unknown> = Promise.resolve();
  private timer?: Timer;

  body(stems: string[]): Promise<BodyText | undefined> {
    return this.do({ read: "body", stems });
  }

  messageId(stems: string[]): Promise<string | undefined> {
    return this.do({ read: "messageId", stems });
  }

  async shelve(files: MessageFile[]): Promise<Loaded> {
    const loaded = await this.do<Loaded>({ read: "shelves", files });
    // A buffer crosses threads as plain bytes.
    for (const { block } of loaded?.shelves ?? [])
      block.text = Buffer.from(block.text.buffer, block.text.byteOffset, block.text.length);
    if (loaded || files.length === 1) return loaded ?? { shelves: [], cut: [files[0]!.id] };
    // Halving finds the message that is too slow, and keeps the others.
    const middle = files.length >> 1;
    const [newer, older] = [await this.shelve(files.slice(0, middle)), await this.shelve(files.slice(middle))];
    return { shelves: [...newer.shelves, ...older.shelves], cut: [...newer.cut, ...older.cut] };
  }

  /** Undefined if it took too long. */
  private do<Result>(job: Job): Promise<Result | undefined> {
    const turn = this.queue.then(() => this.start<Result>(job));
    this.queue = turn.catch(() => {});
    return turn;
  }

  private start<Result>(job: Job): Promise<Result | undefined> {
    const { promise, resolve, reject } = Promise.withResolvers<Result | undefined>();
    this.worker ??= new Worker(WORKER, { smol: true });
    this.endAfter(JOB_MS, () => resolve(undefined));
    this.worker.onmessage = ({ data }) => {
      this.endAfter(IDLE_MS);
      resolve(data ?? undefined);
    };
    this.worker.onerror = () => {
      const fix = "Try again. If it happens again, report it as a bug.";
      this.endAfter(0, () => reject(mailError("EXECUTION_FAILED", "The thread that reads mail failed", fix)));
    };
    this.worker.postMessage(job);
    return promise;
  }

  private endAfter(ms: number, then?: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (this.worker) this.worker.onmessage = null;
      this.worker?.terminate();
      this.worker = undefined;
      then?.();
    }, ms);
  }
}
