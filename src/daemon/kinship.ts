/** An agent is one coding agent together with its MCP server and hooks. Their parent process ties them together. */
import { type Agent, type Agents, hookSession } from "../conversation/agents";
import { ProcessTable } from "../macos/processes";
import type { System } from "../macos/system";
import { isWithin } from "../paths";
import type { Hello } from "./protocol";

const REMEMBERED_SESSIONS = 500;
const agentBySession = new Map<string, number>();

function workerAbove(agents: Agents, table: ProcessTable, pid: number): Agent | undefined {
  const lineage = table.lineage(pid).map((one) => one.pid);
  return agents.present().find((agent) => agent.worker && lineage.includes(agent.pid));
}

/** The `imsgc work` whose task started this process, if one did. */
export async function findWorker(agents: Agents, system: System, { parent }: Hello): Promise<Agent | undefined> {
  const anyBusy = agents.present().some(({ worker, turnAt }) => worker && turnAt);
  return anyBusy ? workerAbove(agents, await ProcessTable.read(system), parent) : undefined;
}

/** The agent that a hook speaks for. One with no MCP server becomes an agent through its hooks alone. */
export async function findHookedAgent(agents: Agents, system: System, hello: Hello, session: string): Promise<Agent> {
  const known = agents.get(agentBySession.get(session));
  if (known && agents.present().some(({ id }) => id === known.id)) return known;
  const nearby = (): Agent[] =>
    agents
      .present()
      .filter(({ folder }) => isWithin(hello.folder, folder))
      .sort((a, b) => b.folder.length - a.folder.length);
  let agent = nearby().find(({ parent, worker }) => parent === hello.parent && !worker);
  if (!agent) {
    const table = await ProcessTable.read(system);
    const host = table.hostOf(hello.parent);
    const { folder, client, transport, name } = hello;
    // A hook that has outlived its agent belongs to process 1, which never ends.
    const pid = host > 1 ? host : hello.pid;
    agent =
      workerAbove(agents, table, hello.parent) ??
      nearby().find(({ parent, worker }) => !worker && table.hostOf(parent) === host) ??
      agents.join({
        role: "agent",
        session: hookSession(host, folder),
        name,
        folder,
        client,
        transport,
        pid,
        parent: host,
        ageMs: 0,
      });
  }
  if (agentBySession.size >= REMEMBERED_SESSIONS) agentBySession.clear();
  if (session) agentBySession.set(session, agent.id);
  return agent;
}
