import { z } from "zod";
import { codeOf, ImsgcError, type Problem } from "../../errors";
import { MINUTE, SECOND } from "../../time";

const TIMEOUT_MS = 30 * SECOND;
const MAX_REPLY_BYTES = 64 << 20;
/** The server asks a time server on every request for its details. */
const INFO_LIFETIME_MS = MINUTE;

export interface ServerSettings {
  url: string;
  /** Read for each request, so that a corrected file applies at once. */
  password(): string;
}

export interface ServerInfo {
  version: string;
  macos: number;
  privateApi: boolean;
  /** How far the server's clock is ahead of this machine's. */
  skewMs: number;
}

export interface RequestOptions {
  /** JSON, or a form. Without one the request is a GET. */
  body?: object;
  signal?: AbortSignal;
}

const infoSchema = z.object({
  server_version: z.string().regex(/^[\w.-]{1,30}$/),
  os_version: z.string(),
  private_api: z.boolean().nullish(),
  helper_connected: z.boolean().nullish(),
});

/** One BlueBubbles server. Every URL holds the password and its errors quote messages, so neither is ever passed on. */
export class Client {
  private known?: { at: number; info: ServerInfo };
  private skewMs = 0;

  constructor(
    readonly settings: ServerSettings,
    private readonly now: () => number,
  ) {}

  async info(): Promise<ServerInfo> {
    if (this.known && Math.abs(this.now() - this.known.at) < INFO_LIFETIME_MS) return this.known.info;
    const { data } = await this.call("server/info", infoSchema);
    const info = {
      version: data.server_version,
      macos: Number.parseInt(data.os_version, 10),
      privateApi: Boolean(data.private_api && data.helper_connected),
      skewMs: this.skewMs,
    };
    this.known = { at: this.now(), info };
    return info;
  }

  forgetInfo(): void {
    this.known = undefined;
  }

  /** `total` counts every match, also beyond this page. */
  async call<T>(path: string, schema: z.ZodType<T>, options?: RequestOptions): Promise<{ data: T; total: number }> {
    const reply = parseJson(await this.bytes(path, options));
    const parsed = schema.safeParse(reply.data);
    if (!parsed.success) throw ImsgcError.from(NOT_BLUEBUBBLES);
    return { data: parsed.data, total: Number(reply.metadata?.total) };
  }

  async bytes(path: string, { body, signal = AbortSignal.timeout(TIMEOUT_MS) }: RequestOptions = {}): Promise<Buffer> {
    const { url, password } = this.settings;
    const query = `${path.includes("?") ? "&" : "?"}password=${encodeURIComponent(password())}`;
    const isJson = body && !(body instanceof FormData);
    try {
      const response = await fetch(`${url}/api/v1/${path}${query}`, {
        method: body ? "POST" : "GET",
        body: isJson ? JSON.stringify(body) : body,
        headers: isJson ? { "content-type": "application/json" } : {},
        signal,
        // A redirect or a proxy would be handed the password.
        redirect: "manual",
        proxy: false,
        // BUN_CONFIG_VERBOSE_FETCH would print it.
        verbose: false,
        tls: { rejectUnauthorized: true },
        // On a reused connection, a request that is cut off can be repeated unasked.
        keepalive: !body || path.endsWith("/query"),
      });
      this.skewMs = Date.parse(response.headers.get("date") ?? "") - this.now() || 0;
      const bytes = await readWithinLimit(response);
      if (response.status === 200) return bytes;
      throw ImsgcError.from(explainStatus(response.status, String(parseJson(bytes).error?.message ?? "")));
    } catch (error) {
      if (error instanceof ImsgcError) throw error;
      throw ImsgcError.from(explainNetwork(codeOf(error)));
    }
  }
}

async function readWithinLimit(response: Response): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw ImsgcError.from(TOO_LARGE);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function parseJson(bytes: Buffer): { data?: unknown; metadata?: { total?: unknown }; error?: { message?: unknown } } {
  try {
    return Object(JSON.parse(bytes.toString()));
  } catch {
    return {};
  }
}

function explainNetwork(code: string): Problem {
  if (/^(ConnectionRefused|ECONNREFUSED|ENOTFOUND|FailedToOpenSocket)$/.test(code)) {
    return {
      code: "bluebubbles_unreachable",
      message: "Nothing answers at the BlueBubbles server's address",
      fix: "Start BlueBubbles on the Mac and keep the Mac awake, or correct the host and port in [bluebubbles] url.",
    };
  }
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return {
      code: "bluebubbles_unreachable",
      message: "No trusted HTTPS connection could be made to the BlueBubbles server",
      fix: "Use the https address that the server shows, with a certificate that is not self-signed, or an SSH tunnel.",
    };
  }
  return {
    code: "bluebubbles_silent",
    message: "The BlueBubbles server did not answer in time, or hung up",
    fix: "Check that the Mac is awake and online. If it is, restart BlueBubbles there.",
  };
}

function explainStatus(status: number, words: string): Problem {
  if (status === 401) {
    return {
      code: "bluebubbles_password",
      message: "The BlueBubbles server refused the password",
      fix: "Put the password from the server's settings in ~/.imessage-connector/bluebubbles.password.",
    };
  }
  if (/is not (enabled|connected)/.test(words) && !words.includes("osascript")) return NO_PRIVATE_API;
  if (!words && status < 500) return NOT_BLUEBUBBLES;
  if (status === 404) {
    return {
      code: "chat_unavailable",
      message: "The BlueBubbles server does not know that chat",
      fix: "Check that its Mac is signed in to the same Apple Account, and open the conversation there once.",
    };
  }
  return {
    code: status === 400 && !words.includes("already queued") ? "bluebubbles_rejected" : "bluebubbles_failed",
    message: `The BlueBubbles server answered with an error (HTTP ${status})`,
    fix: "The server's log has the cause. imsgc is written for server 1.9; restart or update it.",
  };
}

export const NO_PRIVATE_API: Problem = {
  code: "private_api_missing",
  message: "macOS offers programs no way to react, and the BlueBubbles server's Private API is off or not connected",
  fix: "Send a short message instead. If the Private API is meant to be on, restart BlueBubbles.",
};
export const NOT_BLUEBUBBLES: Problem = {
  code: "bluebubbles_unrecognised",
  message: "What answers at [bluebubbles] url is not a BlueBubbles 1.9 server",
  fix: "Give the address that the server shows, with no path. Redirects are not followed.",
};
const TOO_LARGE: Problem = {
  code: "bluebubbles_too_large",
  message: "The BlueBubbles server's answer is over 64 MB",
  fix: "If it is an attachment, open it in Messages.",
};
