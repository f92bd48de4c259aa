import type { z } from "zod";
import { runAppleScript, type ScriptResult } from "../macos/osascript";
import type { System } from "../macos/system";
import { SECOND } from "../time";
import source from "./jxa.js" with { type: "text" };
import { mailError } from "./source";

export const MAIL_SCRIPT = source.replace(/^export /gm, "");
export const MAX_OUTPUT_BYTES = 3_100_000;
const TIMEOUT_MS = 15 * SECOND;
const MAX_WAITING = 4;
const [NOT_AUTHORIZED, EVENT_TIMED_OUT] = [-1743, -1712];
export const GRANT_DISK_ACCESS = "Give imsgc Full Disk Access, so that it reads Mail's files; `imsgc doctor` says how.";

/** Runs the script for one request at a time, because Mail answers on the thread that draws its window. */
export class ScriptRunner {
  private queue: Promise<unknown> = Promise.resolve();
  private waiting = 0;

  constructor(private readonly system: System) {}

  async ask<Answer>(request: object, shape: z.ZodType<Answer>): Promise<Answer> {
    if (this.waiting >= MAX_WAITING) {
      throw mailError("EXECUTION_FAILED", "Mail is busy with other requests", "Make one call at a time.");
    }
    this.waiting++;
    const args = [JSON.stringify(request)];
    const turn = this.queue.then(() => runAppleScript(this.system, MAIL_SCRIPT, args, TIMEOUT_MS, "JavaScript"));
    this.queue = turn.finally(() => this.waiting--).catch(() => {});
    const output = outputOf(await turn);
    try {
      return shape.parse(JSON.parse(output));
    } catch {
      throw mailError("MALFORMED_RESPONSE", "Mail's answer could not be understood", GRANT_DISK_ACCESS);
    }
  }
}

function outputOf(result: ScriptResult): string {
  if (result.outcome === "missing") {
    throw mailError(
      "UNSUPPORTED_OPERATION",
      "There is no Apple Mail to ask",
      "Run imsgc on the Mac that has the mail.",
    );
  }
  if (result.outcome === "ok") {
    if (Buffer.byteLength(result.output) <= MAX_OUTPUT_BYTES) return result.output;
    throw mailError("OUTPUT_LIMIT_EXCEEDED", "Mail's answer is over 3 MB", "Ask for fewer messages.");
  }
  const { number } = result;
  if (number === NOT_AUTHORIZED) {
    const fix = "Turn on Mail in System Settings > Privacy & Security > Automation, under the app that starts imsgc.";
    throw mailError("EXECUTION_FAILED", "macOS does not let imsgc ask Mail", fix);
  }
  if (number === undefined || number === EVENT_TIMED_OUT) {
    throw mailError(
      "EXECUTION_TIMEOUT",
      "Mail did not answer in time",
      "Answer any dialog on the Mac, or ask for less.",
    );
  }
  throw mailError("EXECUTION_FAILED", `Mail reported error ${number}`, "Check that Mail opens, and try again.");
}
