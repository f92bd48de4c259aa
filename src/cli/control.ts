import type { Controls } from "../daemon/controls";
import { abbreviateHome, pathsIn } from "../paths";
import * as pauseFile from "../policy/pause";
import { plural, size } from "../units";
import type { Handler, Invocation } from "./command";
import { callControl, report } from "./daemon-access";
import {
  confirm,
  paint,
  print,
  printProblem,
  requireTerminal,
  safe,
  safeLine,
  say,
  shortDate,
  table,
} from "./terminal";
import { reportReceipt } from "./writing";

/** The act has happened; a daemon that cannot write it down does not undo it. */
export async function recordEvent(invocation: Invocation, event: string): Promise<undefined> {
  await callControl(invocation, "record", { event }).catch(() => say("The audit could not record this."));
}

export const status: Handler = async (invocation) => {
  const result = await callControl(invocation, "status");
  const { version, pid, modes, sealed, paused, agents, problem } = result;
  const counts = [
    result.drafts && `${plural(result.drafts, "draft")} to approve (\`imsgc drafts\`)`,
    result.held && `${plural(result.held, "message")} held`,
    result.questions && `${plural(result.questions, "question")} open`,
    result.failedToday &&
      `${plural(result.failedToday, "send")} failed or unconfirmed in the last day (\`imsgc audit\`)`,
  ];
  const rows = agents.map(({ name, state, folder, task, queued }) =>
    [
      `  ${name}`,
      queued ? `${state}, ${queued} queued` : state,
      abbreviateHome(folder, pathsIn().home),
      task ?? "",
    ].map(safe),
  );
  const policy = [
    `mode ${modes.join(" and ") || "off"}`,
    sealed ? "sealed" : "not sealed",
    paused && `paused from the ${paused === "mac" ? "Mac" : "phone"}`,
  ];
  report(invocation, result, () =>
    [
      `imsgc ${version} (daemon ${pid}): ${policy.filter(Boolean).join(", ")}`,
      ...counts,
      agents.length ? `Agents:\n${table(rows)}` : "No agent is running.",
    ]
      .filter(Boolean)
      .join("\n"),
  );
  if (problem && !invocation.flag("json")) printProblem(problem);
  return 0;
};

export const pause: Handler = async (invocation) => {
  pauseFile.pause(pathsIn(), "mac");
  print("Paused: everything is refused until `imsgc resume`.");
  return recordEvent(invocation, "pause");
};

export const resume: Handler = async (invocation) => {
  requireTerminal("resume");
  if (!pauseFile.currentPause(pathsIn())) return void print("imsgc is not paused.");
  pauseFile.resume(pathsIn());
  print("Resumed.");
  return recordEvent(invocation, "resume");
};

function describeDraft({
  token,
  agent,
  chatName,
  chatGuid,
  members,
  text,
  files,
  expiresAt,
}: Controls["drafts"][number]): string {
  return [
    `${paint("bold", token)}  from ${agent}, until ${shortDate(expiresAt)}`,
    `  To: ${safeLine(`${chatName ?? chatGuid} (${members.join(", ")})`)}`,
    ...files.map(({ path, bytes }) => `  File: ${safeLine(path)} (${size(bytes)})`),
    ...(text ? [safe(text).replace(/^/gm, "  > ")] : []),
  ].join("\n");
}

export const drafts: Handler = async (invocation) => {
  const waiting = await callControl(invocation, "drafts");
  report(invocation, { drafts: waiting }, () => waiting.map(describeDraft).join("\n\n"));
  if (!invocation.flag("json"))
    say(
      waiting.length ? "\nUse `imsgc approve TOKEN` or `imsgc reject TOKEN`." : "No draft that you may see is waiting.",
    );
  return 0;
};

export const approve: Handler = async (invocation) => {
  requireTerminal("approve");
  const token = invocation.words[0]!.trim().toLowerCase();
  const draft = (await callControl(invocation, "drafts")).find((one) => one.token === token);
  const { sealed } = await callControl(invocation, "status");
  // Without a draft, or under a seal, the daemon says what is wrong.
  if (draft && !sealed) {
    print(describeDraft(draft));
    if (!invocation.flag("yes") && !confirm("Send it?")) {
      say("Not sent. The draft still waits.");
      return 1;
    }
  }
  return reportReceipt(invocation, await callControl(invocation, "approve", { token }));
};

export const reject: Handler = async (invocation) => {
  await callControl(invocation, "reject", { token: invocation.words[0] });
  return void print("Rejected. Nothing was sent.");
};
