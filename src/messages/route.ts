/** The ways of handing something to Messages, and the order in which they are tried. */
import type { Problem } from "../errors";
import type { Chat } from "./directory";
import type { Store } from "./store";

export const ROUTE_NAMES = ["applescript", "shortcut", "accessibility", "bluebubbles"] as const;
export type RouteName = (typeof ROUTE_NAMES)[number];

export interface Reaction {
  /** One of `REACTIONS`. */
  name: string;
  /** The GUID of the message. */
  target: string;
  remove: boolean;
}

export type Part =
  | { kind: "text"; payload: string; replyTo?: string }
  /** The payload is the path of a file that Messages can read. */
  | { kind: "file"; payload: string; replyTo?: string }
  | { kind: "reaction"; reaction: Reaction };

export interface Parcel {
  chat: Chat;
  sms: boolean;
  part: Part;
  store: Store;
  /** What the rules have against driving the Messages window, and against the part leaving as SMS. */
  objections: { window?: Problem; sms?: Problem };
  /** Resolves when the part's row has appeared, or the time is up. */
  seen(waitMs: number, signal: AbortSignal): Promise<unknown>;
}

/** With `refused` and `unsuited`, certainly nothing was sent. An unsuited route is not set up, or not made for this. */
export type Handover =
  { outcome: "accepted" | "unknown"; copied?: true } | { outcome: "refused" | "unsuited"; problem: Problem };

export type Route = (parcel: Parcel) => Promise<Handover>;

export interface Sender {
  /** Call it before judging a letter. Throws if the chats may be out of date. */
  prepare(): Promise<void>;
  /** Where the copy of an outgoing file goes. */
  staging(): string;
  send: Route;
}

export function unsuited(message: string, fix: string): Handover {
  return { outcome: "unsuited", problem: { code: "send_unavailable", message, fix } };
}

/** The next route is tried only when the last certainly sent nothing. */
export async function sendByFirstAble(routes: Route[], parcel: Parcel): Promise<Handover> {
  const problems = { refused: [] as Problem[], unsuited: [] as Problem[] };
  for (const route of routes) {
    const handover = await route(parcel);
    if (!("problem" in handover)) return handover;
    problems[handover.outcome].push(handover.problem);
  }
  const [first = NO_ROUTE, ...others] = problems.refused.length ? problems.refused : problems.unsuited.slice(0, 1);
  const message = [first, ...others].map((problem) => problem.message).join(". ");
  const fix = [first, ...others].map((problem) => problem.fix).join(" Or: ");
  return { outcome: "refused", problem: { ...first, message, fix } };
}

const NO_ROUTE: Problem = {
  code: "send_unavailable",
  message: "No route in [backend] send can send this",
  fix: "Remove that setting, or list a route that is set up. `imsgc doctor` checks them.",
};
