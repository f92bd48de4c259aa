/** What a caller is told. The code is for programs, the words for people; neither holds message text or a secret. */
export interface Problem {
  code: string;
  message: string;
  fix: string;
  rule?: string;
  layer?: string;
  retryAt?: string;
  candidates?: { guid: string; name: string }[];
}

export class ImsgcError extends Error {
  readonly problem: Problem;

  constructor(code: string, message: string, details: Omit<Problem, "code" | "message">) {
    super(message);
    this.problem = { code, message, ...details };
  }

  static from({ code, message, ...details }: Problem): ImsgcError {
    return new ImsgcError(code, message, details);
  }
}

export function invalidInput(message: string, fix: string): ImsgcError {
  return new ImsgcError("invalid_input", message, { fix });
}

export function needsTerminal(what: string): ImsgcError {
  return new ImsgcError("needs_terminal", `\`imsgc ${what}\` needs a person at a terminal`, {
    fix: "The owner runs it in a terminal window, with no pipe or redirection.",
  });
}

export function unknownClientError(id: string): ImsgcError {
  return new ImsgcError("unknown_client", `The config has no client called "${id}"`, {
    fix: `Correct --client, or add [client.${id}] to ~/.imessage-connector/config.toml.`,
  });
}

/** The `code` of a system or SQLite error, such as ENOENT or SQLITE_BUSY. */
export function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code ?? "");
}

/** How macOS's privacy protection, or a file's mode, shows through the file system and through SQLite. */
export function isDenied(error: unknown): boolean {
  return /^(EPERM|EACCES|SQLITE_(AUTH|PERM|CANTOPEN))/.test(codeOf(error));
}

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|LOCKED)/.test(codeOf(error));
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function problemOf(error: unknown): Problem {
  if (error instanceof ImsgcError) return error.problem;
  if (/^(SQLITE_|ENOSPC|EROFS|EACCES)/.test(codeOf(error))) {
    return {
      code: "state_unavailable",
      message: `imsgc cannot use its own files: ${reasonOf(error)}`,
      fix: "Check that the disk has room and that you own ~/.imessage-connector, then run `imsgc service stop`.",
    };
  }
  return {
    code: "internal_error",
    message: `imsgc failed unexpectedly: ${reasonOf(error)}`,
    fix: "Run `imsgc service stop` and try again. If it happens again, report it as a bug.",
  };
}
