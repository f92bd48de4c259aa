import { apply, type Change, contentOf, type Edit, registration, removal } from "../agents/registration";
import { type AgentApp, agentsIn, lastingPath } from "../agents/registration-targets";
import { ownCommand } from "../daemon/client";
import type { Paths } from "../paths";
import { type Guide, withTilde } from "./init-prompts";
import { paint, print, safe, safeLine } from "./terminal";

/** One line for each value, since the same hook goes under several events. */
function describe(edits: Edit[]): string[] {
  return [...Map.groupBy(edits, ({ value }) => JSON.stringify(value))].map(([value, same]) => {
    const { path } = same[0]!;
    const keys = safeLine(same.map((edit) => edit.path.slice(0, 2).join(".")).join(", "));
    if (value === undefined) return paint("red", `  - ${path[0] === "hooks" ? "imsgc's entry in " : ""}${keys}`);
    const isUpdate = path.at(-1) === "command";
    return paint("green", `  ${isUpdate ? `~ the command of ${keys}` : `+ ${keys}`}\n      ${safe(value)}`);
  });
}

/** Shows an app's changes, and makes them if the person agrees. */
function offer(guide: Guide, { name }: AgentApp, changes: Change[]): "made" | "declined" | "none" {
  const due = changes
    .map((change) => ({ change, edits: change.edits(contentOf(change.file)) }))
    .filter(({ edits }) => edits.length);
  if (due.length === 0) return "none";
  for (const { change, edits } of due) print([`${name}: ${withTilde(change.file)}`, ...describe(edits)].join("\n"));
  if (!guide.agrees(`Change ${name}'s settings like this?`)) return "declined";
  for (const { change } of due) apply(change);
  return "made";
}

export async function registerAgents(guide: Guide, { home }: Paths, withHooks: boolean): Promise<void> {
  guide.step("Agents");
  if (ownCommand().length > 1) return guide.leave("Run `scripts/build`, then `dist/imsgc init`, to add it to agents.");
  const imsgc = lastingPath();
  const apps = agentsIn(home);
  if (apps.length === 0) print(`No agent was found. Run this again once you have one, or give yours \`${imsgc} mcp\`.`);
  for (const app of apps) {
    const outcome = await guide.attempt(() => offer(guide, app, registration(app, imsgc, withHooks)));
    if (outcome === "made") guide.done(`Added to ${app.name}. ${withHooks ? app.afterwards : "Restart it."}`);
    if (outcome === "none") guide.done(`${app.name} already has imsgc.`);
  }
}

export async function unregisterAgents(guide: Guide, { home }: Paths): Promise<void> {
  for (const app of agentsIn(home)) {
    const outcome = await guide.attempt(() => offer(guide, app, removal(app)));
    if (outcome === "made") guide.done(`Removed from ${app.name}.`);
    if (outcome === "none") guide.done(`${app.name} does not have imsgc.`);
  }
}
