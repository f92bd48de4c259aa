/** Lets go of what quiet hours, a rate or a pause held back. */
import { DAY } from "../time";
import { lengthLimit, masked } from "./compose";
import type { Conversation } from "./conversation";
import type { Entry, Envelope } from "./outbox";

const LONGEST_HOLD_MS = 7 * DAY;
const EXPIRED = { code: "expired", message: "It was held for a week", fix: "Send it again if it still matters." };

/** Each entry is judged again under its own origin's rules, as they are now. `all` also takes those not yet due. */
export function releaseHeld(conversation: Conversation, all: boolean): void {
  const { outbox, clearance, courier, guard, state } = conversation;
  const held = outbox.withStatus("held");
  if (!all && !held.some((entry) => entry.dueAt! <= guard.now())) return;
  const free = held.filter((entry) => {
    const { problem } =
      guard.now() - entry.createdAt > LONGEST_HOLD_MS ? { problem: EXPIRED } : clearance.judge(entry as Envelope);
    if (problem && !courier.holdIfTemporary(entry, problem)) courier.conclude(entry, "failed", problem);
    return !problem;
  });
  state.transaction(() => {
    const notices = free.filter(({ kind }) => kind === "notice");
    const alone = notices.length > 1 ? free.filter(({ kind }) => kind !== "notice") : free;
    if (notices.length > 1) fileDigest(conversation, notices);
    for (const { id } of alone) outbox.wait(id, "queued");
  });
  courier.wake();
}

/** One message for all the notices, failures first. What does not fit is counted. */
function fileDigest({ outbox, courier, guard }: Conversation, notices: Entry[]): void {
  const sorted = notices.toSorted((a, b) => (b.letter!.urgency ?? 0) - (a.letter!.urgency ?? 0));
  const first = sorted[0] as Envelope;
  const chat = { key: first.chat };
  const accesses = sorted.map(({ origin }) => guard.access(origin));
  const limit = Math.min(...accesses.map((access) => lengthLimit(access, chat)));
  const whole = sorted.map(({ letter }, index) => masked(accesses[index]!, chat, letter!.text));
  const size = (lines: string[]): number => [...lines.join("\n")].length;
  const lines = size(whole) <= limit ? whole : whole.map((text) => text.split("\n")[0]!);
  const more = (shown: number): string[] => (shown < lines.length ? [`and ${lines.length - shown} more`] : []);
  let shown = lines.length;
  while (shown > 1 && size([...lines.slice(0, shown), ...more(shown)]) > limit) shown--;
  const text = [...lines.slice(0, shown), ...more(shown)].join("\n");
  outbox.add({ ...first, letter: { ...first.letter, text } }, { status: "queued" });
  for (const notice of notices) courier.conclude(notice, "merged");
}
