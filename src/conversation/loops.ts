/** Notices when an agent and another machine are keeping each other talking. */
import type { Problem } from "../errors";
import type { Chat } from "../messages/directory";
import { isShown, type Message } from "../messages/message";
import { loosely } from "../search/fold";
import { MINUTE } from "../time";
import type { Attempts } from "./attempts";
import { carriesMarker, isMarkedAsOurs } from "./compose";
import type { Scope } from "./scope";

const MECHANICAL_TURNS = 3;
/** For a machine that words each answer anew: no person keeps up this many without a minute's pause. */
const BREATHLESS_TURNS = 20;
const COOL_DOWN_MS = 10 * MINUTE;
/** People do say "ok" three times running. */
const SHORTEST_CANNED_TEXT = 20;

export function loopProblem(scope: Scope, attempts: Attempts, chat: Chat, now: number): Problem | undefined {
  const withOwner = scope.isOwner(chat);
  const rows = scope.store.rows(
    [chat],
    "older",
    { from: now - 3 * COOL_DOWN_MS, to: now + MINUTE },
    4 * BREATHLESS_TURNS,
  );
  const isOurs = (row: Message): boolean =>
    attempts.entryOf(row.guid) !== undefined || isMarkedAsOurs(scope, chat, row);
  const shown = rows.filter(isShown);
  // The other side's quick answers to our messages, newest first, for as long as nothing else was said.
  const answers: Message[] = [];
  for (const [index, row] of shown.entries()) {
    if (isOurs(row)) continue;
    const before = shown[index + 1];
    if (
      row.fromMe ||
      !before ||
      !isOurs(before) ||
      row.at - before.at > MINUTE ||
      row.sender !== (answers[0] ?? row).sender
    )
      break;
    answers.push(row);
  }
  const [last] = answers;
  if (!last || now - last.at > COOL_DOWN_MS) return undefined;
  const canned = (row: Message): boolean =>
    !withOwner && row.body.length >= SHORTEST_CANNED_TEXT && loosely(row.body) === loosely(last.body);
  const mechanical = (row: Message): boolean => row.automatic || canned(row) || carriesMarker(scope, row.body);
  const looping =
    (answers.length >= MECHANICAL_TURNS && answers.slice(0, MECHANICAL_TURNS).every(mechanical)) ||
    (answers.length >= BREATHLESS_TURNS && !withOwner);
  if (!looping) return undefined;
  return {
    code: "loop_detected",
    message: "The other side of this chat is answering like a machine",
    rule: "loop",
    fix: "Stop replying to it. Sending resumes when someone else writes there.",
  };
}
