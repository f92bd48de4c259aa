import type { Socket } from "socket.io-client";
import { SECOND } from "../../time";
import type { ServerSettings } from "./client";

const RETRY_MS = 15 * SECOND;
const WAKING = ["connect", "new-message", "updated-message", "message-send-error", "chat-read-status-changed"];

/** The server's events get lost and doubled, so they only say when to look. Nothing is ever sent on this socket. */
export class Events {
  private socket?: Socket;
  private triedAt?: number;
  private closed = false;

  constructor(
    private readonly settings: ServerSettings,
    private readonly wake: () => void,
    private readonly now: () => number,
  ) {}

  /** Call it when the server has just answered, so that an outage costs no attempts. */
  async keepConnected(): Promise<void> {
    if (this.socket?.active || Math.abs(this.now() - (this.triedAt ?? 0)) < RETRY_MS) return;
    this.triedAt = this.now();
    // With this variable set, the library prints its URL, which holds the password.
    delete process.env.DEBUG;
    const { io } = await import("socket.io-client");
    if (this.closed) return;
    const socket = io(new URL(this.settings.url).origin, {
      // The server decodes it twice.
      query: { password: encodeURIComponent(this.settings.password()) },
      transports: ["websocket"],
      reconnection: false,
      forceNew: true,
    });
    for (const event of WAKING) socket.on(event, this.wake);
    for (const event of ["disconnect", "connect_error"]) socket.on(event, () => socket.close());
    this.socket = socket;
  }

  close(): void {
    this.closed = true;
    this.socket?.close();
  }
}
