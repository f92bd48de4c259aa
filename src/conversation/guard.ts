import type { Entry } from "../audit/chain";
import type { AuditLog } from "../audit/log";
import { ImsgcError, type Problem, unknownClientError } from "../errors";
import type { Chat } from "../messages/directory";
import type { Store } from "../messages/store";
import type { Paths } from "../paths";
import type { Layers, Rules } from "../policy/layers";
import { currentPause, PAUSED, type Pause } from "../policy/pause";
import { decide } from "../policy/policy";
import type { Refusal, Request, Transport } from "../policy/request";
import { isoDate } from "../time";
import { Scope } from "./scope";
import type { State } from "./state";

const DEFAULT_CLIENT = "default";

/** Who is asking. It is stored with whatever waits, so that the same rules can judge it again later. */
export interface Origin {
  name: string;
  folder: string;
  client: string;
  transport: Transport;
  /** Absent for a one-off command in a shell. */
  agent?: number;
  /** It runs inside a task of `imsgc work`, and speaks as that agent but takes none of its commands. */
  guest?: true;
  tool?: string;
}

export type Asked = Omit<Request, "now" | "caller" | "chat"> & { chat?: Pick<Chat, "key"> };

/** The one way to the rules: every request gets an `Access` here, and every decision is recorded here. */
export class Guard {
  private readonly scopes = new WeakMap<Rules, Map<string, Scope>>();

  constructor(
    readonly layers: Layers,
    private readonly store: Store,
    private readonly state: State,
    readonly audit: AuditLog,
    private readonly paths: Paths,
    readonly now: () => number,
  ) {}

  /** The rules as of now. Get a new one after any wait. With no origin, the daemon acts for itself. */
  access(origin?: Origin): Access {
    return new Access(this, this.layers.rulesFor(origin?.folder), currentPause(this.paths), origin);
  }

  /** Under these rules, and as if there were no pause. */
  accessUnder(rules: Rules, origin?: Origin): Access {
    return new Access(this, rules, undefined, origin);
  }

  scope(rules: Rules, origin?: Origin): Scope {
    const directory = this.store.refresh(rules.settings.region);
    const known = this.scopes.get(rules) ?? new Map<string, Scope>();
    const caller = origin && { client: origin.client, transport: origin.transport };
    const id = caller ? `${caller.transport} ${caller.client}` : "";
    if (known.get(id)?.directory !== directory) {
      this.scopes.set(rules, known.set(id, new Scope(rules, directory, this.store, this.state, caller)));
    }
    return known.get(id)!;
  }
}

export class Access {
  /** While this is set, nothing is permitted. */
  readonly halt?: Problem;
  private ownScope?: Scope;

  constructor(
    private readonly guard: Guard,
    readonly rules: Rules,
    readonly pause: Pause | undefined,
    readonly origin?: Origin,
  ) {
    this.halt = (pause && PAUSED) ?? rules.fault ?? unknownClient(rules, origin);
  }

  /** Opens chat.db, so ask for it only once the capability is known to be permitted. */
  get scope(): Scope {
    this.ownScope ??= this.guard.scope(this.rules, this.origin);
    return this.ownScope;
  }

  /** A pause from the phone must leave the phone a way to see it and lift it. */
  despitePhonePause(): Access {
    return this.pause === "phone" ? this.guard.accessUnder(this.rules, this.origin) : this;
  }

  /** Why this is not permitted, or undefined if it is. */
  objection({ chat, ...asked }: Asked): Problem | undefined {
    if (this.halt) return this.halt;
    const request = { ...asked, now: this.guard.now(), caller: this.origin, chat: chat && this.scope.facts(chat.key) };
    const decision = decide(this.rules.policy, request);
    return decision.allowed ? undefined : problemFrom(decision);
  }

  require(asked: Asked): void {
    const problem = this.objection(asked);
    if (problem) throw ImsgcError.from(problem);
  }

  /** For a caller outside the registry, which would otherwise write the refusal's line. */
  requireOrRecord(asked: Asked): void {
    const problem = this.objection(asked);
    if (!problem) return;
    this.record({}, problem);
    throw ImsgcError.from(problem);
  }

  /** Writes the audit line for a decision, or throws: no line, no action. */
  record(entry: Partial<Entry>, refusal?: Problem, options?: { sync: boolean }): void {
    const { name, client, tool } = this.origin ?? {};
    this.guard.audit.append(
      {
        agent: name,
        client: client === DEFAULT_CLIENT ? undefined : client,
        tool: tool ?? "daemon",
        result: refusal ? "refused" : "allowed",
        rule: refusal && (refusal.rule ?? refusal.code),
        layer: refusal?.layer,
        ...entry,
      },
      options,
    );
  }
}

function problemFrom({ reason, fix, rule, layer, retryAt }: Refusal): Problem {
  const message = `${reason} (rule ${rule}, from ${layer})`;
  return {
    code: "policy_denied",
    message,
    fix,
    rule,
    layer,
    retryAt: retryAt === undefined ? undefined : isoDate(retryAt),
  };
}

/** A mistyped client would otherwise escape its section. */
function unknownClient(rules: Rules, origin?: Origin): Problem | undefined {
  if (!origin || origin.client === DEFAULT_CLIENT || rules.clients.has(origin.client)) return undefined;
  return unknownClientError(origin.client).problem;
}
