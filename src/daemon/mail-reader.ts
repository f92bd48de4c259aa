import { parseLetter, readEmlx } from "../mail/emlx";
import { BODIES_ON_A_SHELF, type FileReader, type MessageFile } from "../mail/file-source";
import { type BodyText, mailError } from "../mail/source";
import type { Loaded } from "../mail/text-index";
import { SECOND } from "../time";
import { bodyOf } from "./mail-letters";
import type { Job } from "./mail-worker";

/** A file up to this size is parsed sooner than a thread starts. */
const SMALL_FILE_BYTES = 64 << 10;
const JOB_MS = 10 * SECOND;
const IDLE_MS = 2 * SECOND;
const TOO_SLOW = Symbol("too slow");
/** The build names the worker as a second entry point, which lands beside the first. */
const WORKER = Bun.main.startsWith("/$bunfs/")
  ? "./daemon/mail-worker.ts"
  : new URL("./mail-worker.ts", import.meta.url).href;

/** Does one job at a time, in a thread that ends, and frees its memory, when there is none. */
class Thread {
  private worker?: Worker;
  private queue: Promise<unknown> = Promise.resolve();
  private timer?: Timer;

  do<Result>(job: Job): Promise<Result | typeof TOO_SLOW> {
    const turn = this.queue.then(() => this.start<Result>(job));
    this.queue = turn.catch(() => {});
    return turn;
  }

  private start<Result>(job: Job): Promise<Result | typeof TOO_SLOW> {
    const { promise, resolve, reject } = Promise.withResolvers<Result | typeof TOO_SLOW>();
    this.worker ??= new Worker(WORKER, { smol: true });
    this.endAfter(JOB_MS, () => resolve(TOO_SLOW));
    this.worker.onmessage = ({ data }) => {
      this.endAfter(IDLE_MS);
      resolve(data);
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
      this.worker?.terminate();
      this.worker = undefined;
      then?.();
    }, ms);
  }
}

export class ThreadedReader implements FileReader {
  private readonly indexing = new Thread();
  private readonly reading = new Thread();

  async body(stems: string[]): Promise<BodyText | undefined> {
    try {
      const start = readEmlx(stems, SMALL_FILE_BYTES);
      if (!start?.cut) return start && (await bodyOf(start));
    } catch {
      return undefined;
    }
    const body = await this.reading.do<BodyText | undefined>({ stems });
    return body === TOO_SLOW ? undefined : (body ?? undefined);
  }

  async messageId(stems: string[]): Promise<string | undefined> {
    try {
      const start = readEmlx(stems, SMALL_FILE_BYTES)?.message;
      const headers = start?.subarray(0, /\n\r?\n|$/.exec(start.toString("latin1"))!.index + 1);
      return headers && (await parseLetter({ message: headers, cut: true })).messageId;
    } catch {
      return undefined;
    }
  }

  async shelve(files: MessageFile[]): Promise<Loaded> {
    const loaded = await this.indexing.do<Loaded>({ files, shelfSize: BODIES_ON_A_SHELF });
    if (loaded !== TOO_SLOW) {
      // A buffer crosses threads as plain bytes.
      for (const { block } of loaded.shelves) block.text = Buffer.from(block.text.buffer, block.text.byteOffset);
      return loaded;
    }
    if (files.length === 1) return { shelves: [], cut: [] };
    // Halving finds the message that is too slow, and keeps the others.
    const middle = files.length >> 1;
    const [newer, older] = [await this.shelve(files.slice(0, middle)), await this.shelve(files.slice(middle))];
    return { shelves: [...newer.shelves, ...older.shelves], cut: [...newer.cut, ...older.cut] };
  }
}
