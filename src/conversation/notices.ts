import type { Chat } from "../messages/directory";
import { duration } from "../time";
import { fitted, lengthLimit, oneLine } from "./compose";
import type { Access } from "./guard";
import { plainText } from "./markdown";
import type { Submission } from "./post";

export const OUTCOMES = ["done", "input", "failed"] as const;
export type Outcome = (typeof OUTCOMES)[number];

const SIGNS: Record<Outcome, string> = { done: "✅", input: "❓", failed: "❌" };
const UNNAMED_TASK: Record<Outcome, string> = { done: "finished", input: "needs your input", failed: "failed" };
const TASK_LENGTH = 100;
const DETAIL_LENGTH = 400;

export interface Notice {
  outcome: Outcome;
  task: string;
  detail?: string;
  durationMs?: number;
  /** The detail is the answer to a command, so it is kept as long as the rules allow. */
  whole?: boolean;
}

/** Reads `✅ api: tests (2m 14s)`, with any detail below. */
export function noticeFor(
  access: Access,
  chat: Chat,
  { outcome, task, detail, durationMs, whole }: Notice,
): Submission {
  const origin = access.origin!;
  const fit = (text: string, limit: number): string =>
    fitted(access, chat, plainText(text.trim().replaceAll("\0", "")), limit);
  const what = oneLine(fit(task, 10 * TASK_LENGTH), TASK_LENGTH) || UNNAMED_TASK[outcome];
  const took = durationMs === undefined ? "" : ` (${duration(durationMs)})`;
  const lines = [
    `${SIGNS[outcome]} ${origin.name}: ${what}${took}`,
    fit(detail ?? "", whole ? lengthLimit(access, chat) : DETAIL_LENGTH),
  ];
  return { kind: "notice", origin, chat, text: lines.filter(Boolean).join("\n"), urgency: OUTCOMES.indexOf(outcome) };
}
