/** The commands that the daemon answers itself, so that they work when a model is stuck. */
import { pause, resume } from "../policy/pause";
import { VERBS, type Verb, verbs } from "../policy/remote-fields";
import { duration, HOUR } from "../time";
import { plural } from "../units";
import { ANY_AGENT, type Command } from "./command-syntax";
import { ruleValues, shortened } from "./compose";
import type { Conversation } from "./conversation";
import { explainGate, prefixesFor } from "./gates";
import type { Arrival, Incoming } from "./inbox";
import { type Presence, presence } from "./presence";
import { withoutSecrets } from "./secrets";

const HELP: Record<Verb, string> = {
  do: "do TASK: give an agent work",
  status: "status: who is doing what",
  stop: "stop: halt an agent",
  pause: "pause: refuse everything",
  resume: "resume: end that pause",
  why: "why: why a text was ignored",
  help: "",
};
const MAX_GONE_SHOWN = 5;

type Answer = (conversation: Conversation, incoming: Incoming, command: Command) => string;

export const DAEMON_VERBS: Record<Exclude<Verb, "do" | "stop">, Answer> = {
  help(_, { access, chat }) {
    const allowed = VERBS.filter((verb) => ruleValues(access, verbs, chat).every((list) => list.includes(verb)));
    const lines = (Object.keys(HELP) as Verb[])
      .filter((verb) => allowed.includes(verb) && HELP[verb])
      .map((verb) => HELP[verb]);
    const name = chat.address ? "[@name]" : "@name";
    return [
      `${[...prefixesFor(access, chat), name].join(" ")} and then:`,
      ...lines,
      "Answer questions with 👍, 👎 or a reply.",
    ].join("\n");
  },

  status(conversation, { access, chat }, { mention }) {
    const isPrivate = access.scope.isOwner(chat);
    const all = presence(conversation, isPrivate);
    const present = all.filter(({ state }) => state !== "gone");
    const named = mention && mention !== ANY_AGENT && mention !== "all";
    const shown = named
      ? all.filter(({ name }) => name === mention)
      : chat.address
        ? all.slice(0, present.length + MAX_GONE_SHOWN)
        : present;
    // Projects, tasks and other agents are the owner's business.
    if (!chat.address && shown.length > 1) return "Several agents are running, so name one.";
    const fit = (text: string): string => shortened(withoutSecrets(access, chat, text), 60);
    const lines = shown.map((agent) => (isPrivate ? describe(agent, fit) : `${agent.name}: ${agent.state}`));
    if (lines.length === 0) lines.push(named ? "No agent has that name." : "No agent is running.");
    if (conversation.guard.access().pause) lines.unshift("⏸ Paused.");
    const agentless = isPrivate && !named ? conversation.questions.where("status = 'open' AND agent IS NULL") : [];
    lines.push(...agentless.map(({ code, gist }) => `❓ ${code}: ${fit(gist ?? "")}`));
    const held = isPrivate ? conversation.outbox.count("held") : 0;
    return [...lines, ...(held ? [`${plural(held, "message")} held.`] : [])].join("\n");
  },

  why({ state, inbox, guard }, { access, chat }) {
    const prefixes = prefixesFor(access, chat);
    const ago = (at: number): string => `${duration(guard.now() - at)} ago`;
    const here = state.one<Arrival>(
      "SELECT * FROM arrivals WHERE chat = ? AND gate IS NOT NULL ORDER BY seq DESC LIMIT 1",
      inbox.chatDigest(chat.key),
    );
    const lines = here?.gate
      ? [`A text here ${ago(here.at)} was not a command: ${explainGate(here.gate, prefixes)}. (gate: ${here.gate})`]
      : [];
    const elsewhere = state.meta("last_rejection");
    const { gate, at, key } = elsewhere ? JSON.parse(elsewhere) : { at: 0, gate: undefined, key: undefined };
    // Agents can read this chat, so the other one is not named; the audit on the Mac names it.
    if (access.scope.isOwner(chat) && guard.now() - at < 24 * HOUR && key !== inbox.chatDigest(chat.key)) {
      lines.push(`A command in another chat ${ago(at)} was refused: ${explainGate(gate, prefixes)}. (gate: ${gate})`);
    }
    return lines.join("\n") || "Nothing has been refused lately.";
  },

  pause({ paths }, { access, chat }) {
    pause(paths, "phone");
    return `⏸ Paused: agents can neither read nor send. “${[...prefixesFor(access, chat), "resume"].join(" ")}” lifts it.`;
  },

  resume({ paths, guard }) {
    if (guard.access().pause !== "phone") return "imsgc is not paused.";
    resume(paths);
    return "▶️ Resumed.";
  },
};

function describe({ name, project, state, task, queued, questions }: Presence, fit: (text: string) => string): string {
  return [
    `${name}${project === name ? "" : ` (${project})`}: ${state}${queued ? `, ${queued} queued` : ""}`,
    ...(task ? [`  ▸ ${fit(task)}`] : []),
    ...questions.map(({ code, gist }) => `  ❓ ${code}: ${fit(gist ?? "")}`),
  ].join("\n");
}
