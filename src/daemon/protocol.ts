/** What clients and the daemon say on the socket: one JSON object a line. */
import type { Socket } from "bun";
import type { Introduction } from "../conversation/agents";
import { ImsgcError, type Problem } from "../errors";

/** Releases with the same number serve each other's clients. Raise it when a line or a result changes shape. */
export const PROTOCOL = 1;
export const MAX_REQUEST_BYTES = 1 << 20;
const MAX_SOCKET_PATH_BYTES = 103;
/** The exit status of a daemon that found another one running. */
export const ALREADY_RUNNING = 3;

export interface Hello extends Omit<Introduction, "role"> {
  /** A one-off command is no agent and has no place in the inbox. */
  role: Introduction["role"] | "command";
  terminal: boolean;
}

/** `hello`, its answer and `stop` keep this shape in every release, so that any two versions can part cleanly. */
export type ClientLine =
  | { id: string; method: "hello"; version: string; hello: Hello }
  | { id: string; method: "stop" }
  | { id: string; method: "cancel" }
  | { id: string; method: "list" }
  | { id: string; method: "tool" | "control"; name: string; args: unknown };

export type DaemonLine = { id: string; result: unknown } | { id: string; error: Problem } | { event: "tools_changed" };

export function checkSocketPath(path: string): void {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return;
  throw new ImsgcError(
    "home_too_long",
    `${path} is longer than the ${MAX_SOCKET_PATH_BYTES} bytes that a socket's path can hold`,
    {
      fix: "Use a home folder with a shorter path.",
    },
  );
}

export function tooLarge(): ImsgcError {
  return new ImsgcError("request_too_large", "The request is over 1 MB", {
    fix: "Send less. Long content can go as a file.",
  });
}

/** Splits a socket's bytes into lines, and queues what the socket cannot take yet. */
export class Wire {
  private incoming: Buffer[] = [];
  private incomingBytes = 0;
  private readonly outgoing: Buffer[] = [];
  backlog = 0;

  constructor(
    private readonly socket: Socket<unknown>,
    private readonly maxLineBytes: number,
  ) {}

  /** Throws on a line that is too long or is not JSON. */
  receive(chunk: Buffer): unknown[] {
    const lines: unknown[] = [];
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; start = end + 1, end = chunk.indexOf(10, start)) {
      const last = chunk.subarray(start, end);
      lines.push(JSON.parse((this.incoming.length ? Buffer.concat([...this.incoming, last]) : last).toString()));
      this.incoming = [];
      this.incomingBytes = 0;
    }
    if (start < chunk.length) this.incoming.push(Buffer.from(chunk.subarray(start)));
    this.incomingBytes += chunk.length - start;
    if (this.incomingBytes > this.maxLineBytes) throw tooLarge();
    return lines;
  }

  send(line: string): void {
    const bytes = Buffer.from(`${line}\n`);
    this.backlog += bytes.length;
    if (this.outgoing.push(bytes) === 1) this.flush();
  }

  flush(): void {
    for (let [next] = this.outgoing; next; [next] = this.outgoing) {
      const written = Math.max(0, this.socket.write(next));
      this.backlog -= written;
      if (written < next.length) {
        this.outgoing[0] = next.subarray(written);
        return;
      }
      this.outgoing.shift();
    }
  }

  close(): void {
    this.socket.end();
  }
}
