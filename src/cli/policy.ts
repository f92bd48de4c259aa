import type { Explained } from "../policy/policy";
import type { Handler } from "./command";
import { callControl, report } from "./daemon-access";
import { paint, printProblem, safeLine, table } from "./terminal";
import { letterOf } from "./writing";

export function ruleTable(rules: Explained[], withLayers: boolean): string {
  const sections = [...Map.groupBy(rules, ({ when }) => when)].map(([when, group]) => {
    const rows = group.map(({ key, value, layer }) => [
      `${when ? "  " : ""}${key}`,
      safeLine(value),
      paint("dim", withLayers ? safeLine(layer) : ""),
    ]);
    return `${when ? `${paint("bold", `For ${safeLine(when)}:`)}\n` : ""}${table(rows)}`;
  });
  return sections.join("\n\n");
}

export const show: Handler = async (invocation) => {
  const result = await callControl(invocation, "policy");
  const { problem, paused, sealed, owner, rules, pins } = result;
  const pinned = pins.map(({ name, chats }) =>
    safeLine(
      `"${name}" ${chats.length ? `means ${chats.map((key) => `any;${key}`).join(", ")}` : "allows nothing: no chat has that name, several do, or another rule hides it"}`,
    ),
  );
  const heading = `Owner: ${owner.join(", ") || "not set"}. ${sealed ? "Sealed" : "Not sealed"}.${paused ? " Paused." : ""} A request must pass every line.`;
  report(invocation, result, () =>
    problem ? "" : [heading, ruleTable(rules, true), pinned.join("\n")].filter(Boolean).join("\n\n"),
  );
  if (problem) printProblem(problem);
  return problem ? 1 : 0;
};

export const check: Handler = async (invocation) => {
  const words = invocation.words.length || invocation.flag("file") ? invocation.words : ["x"];
  const result = await callControl(invocation, "check", await letterOf({ ...invocation, words }));
  const { allowed, needsApproval, chatGuid, problem } = result;
  const to = safeLine(chatGuid ?? "");
  report(invocation, result, () =>
    allowed
      ? `Yes: this could be sent to ${to} now.`
      : needsApproval
        ? `Only with approval: ${problem?.message}.`
        : "No.",
  );
  if (problem && !needsApproval) printProblem(problem);
  return allowed ? 0 : 1;
};
