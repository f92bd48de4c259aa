import { createHash, timingSafeEqual } from "node:crypto";
import type { ClientSection } from "../daemon/client-sections";
import { ImsgcError } from "../errors";

const TOKEN = /^[A-Za-z0-9._~+/-]+=*$/;
const VARIABLE = /^[A-Z_][A-Z0-9_]*$/;
const MAX_TOKEN_LENGTH = 4096;
const SHORTEST_SAFE_TOKEN = 16;

function digest(token: string): Buffer {
  return createHash("sha256").update(token).digest();
}

function cannotStart(message: string, fix: string): ImsgcError {
  return new ImsgcError("http_client_invalid", message, { fix });
}

/** The HTTP clients, by the digests of their tokens. A token is the only thing that gives a request an identity. */
export class Tokens {
  private readonly digests = new Map<string, Buffer>();
  readonly warnings: string[] = [];

  constructor(sections: ClientSection[], environment: Record<string, string | undefined>) {
    for (const { id, http, tokenEnv } of sections) {
      if (http) this.add(id, tokenEnv, environment);
      else if (tokenEnv) this.warnings.push(`[client.${id}] is not served, because it lacks transport = "http".`);
    }
    if (this.digests.size > 0) return;
    const fix = 'Add a [client.ID] section with transport = "http" and token_env to ~/.imessage-connector/config.toml.';
    throw cannotStart("The config has no HTTP client", fix);
  }

  get clients(): string[] {
    return [...this.digests.keys()];
  }

  /** Compares with every client's token, so that the time taken tells nothing about any. */
  clientOf(authorization: string | null): string | undefined {
    const offered = digest(/^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1] ?? "");
    return [...this.digests].filter(([, known]) => timingSafeEqual(known, offered))[0]?.[0];
  }

  private add(id: string, variable: string | undefined, environment: Record<string, string | undefined>): void {
    // A wrong value is not shown, since it may be the token itself.
    if (!variable || !VARIABLE.test(variable)) {
      const fix = 'Give the name of an environment variable in capitals, like token_env = "IMSGC_TOKEN".';
      throw cannotStart(`[client.${id}] needs \`token_env\`, the name of the variable that holds its token`, fix);
    }
    // `$(cat FILE)` keeps a carriage return, and a header cannot.
    const token = environment[variable]?.trim() ?? "";
    const fix = `Make one with: export ${variable}=$(openssl rand -hex 32)`;
    if (!token) throw cannotStart(`${variable}, the token of client ${id}, is not set`, fix);
    if (token.length > MAX_TOKEN_LENGTH || !TOKEN.test(token)) {
      throw cannotStart(
        `${variable} is over 4,096 characters, or has a space or other character that no token can`,
        fix,
      );
    }
    const twin = this.clientOf(`Bearer ${token}`);
    if (twin !== undefined) throw cannotStart(`Clients ${twin} and ${id} have the same token`, fix);
    if (token.length < SHORTEST_SAFE_TOKEN) this.warnings.push(`${variable} is short enough to guess. ${fix}`);
    this.digests.set(id, digest(token));
  }
}
