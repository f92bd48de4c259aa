import { appendFileSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isWithin, type Paths } from "../paths";
import { MessagesApp, type RowOptions } from "./messages-app";
import { readSimulation } from "./simulation";

/** What left the simulated Mac. */
export interface Sent {
  chat: string;
  route: "chat" | "participant" | "shortcut" | "window" | "bluebubbles" | "private api";
  text?: string;
  file?: string;
  /** With a minus in front when it was taken back. */
  reaction?: string;
  /** The message that was reacted or replied to. */
  target?: string;
  at: number;
}

export function sentLog(paths: Paths): string {
  return join(paths.home, "sent.jsonl");
}

/** Messages sending, whichever route asked it to, with the faults that the simulation asks for. */
export class Sending implements Disposable {
  readonly app: MessagesApp;
  private readonly later: Promise<unknown>[] = [];

  constructor(private readonly paths: Paths) {
    this.app = new MessagesApp(paths);
  }

  /** Returns the row's GUID. */
  send(sent: Omit<Sent, "at">): string | undefined {
    const { app, paths } = this;
    const { chat, text = "", file, reaction, target } = sent;
    const { sendFault, account } = readSimulation(paths);
    const fault = sendFault === "automation denied" ? undefined : sendFault;
    if (fault === "no row") return undefined;
    // The sandbox lets Messages read little beyond its own folder.
    const unreadable = file && (fault === "upload fails" || !isWithin(file, dirname(paths.chatDb)));
    const error = fault === "not delivered" ? 22 : unreadable ? 25 : 0;
    const [body, columns] = reaction
      ? app.tapback(target!, reaction.replace("-", ""), reaction.startsWith("-"))
      : [text, { thread_originator_guid: target }];
    const options: RowOptions = { columns, files: file ? [{ name: basename(file), data: readFileSync(file) }] : [] };
    if (!error) appendFileSync(sentLog(paths), `${JSON.stringify({ ...sent, at: Date.now() })}\n`);
    if (!error && !fault && account.includes(app.findChat(chat)!.identifier))
      return app.writeToSelf(chat, body, options, true);
    const guid = app.write(chat, body, {
      ...options,
      joined: fault !== "late join",
      columns: { ...columns, is_sent: 0 },
    });
    if (fault === "late join") this.afterwards(60, () => app.join(guid, chat));
    if (fault !== "stays pending") this.afterwards(3, () => app.update(guid, error ? { error } : { is_sent: 1 }));
    return guid;
  }

  [Symbol.dispose](): void {
    void Promise.allSettled(this.later).then(() => this.app.db.close());
  }

  private afterwards(ms: number, work: () => void): void {
    this.later.push(Bun.sleep(ms).then(work));
  }
}
