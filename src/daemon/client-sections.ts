import type { Problem } from "../errors";
import { transport } from "../policy/access-fields";
import { isHttpClient } from "../policy/clients";
import { valuesOf } from "../policy/policy";
import type { ControlContext } from "./control";

export interface ClientSection {
  id: string;
  stdio: boolean;
  http: boolean;
  tokenEnv?: string;
}

/** What a server needs to know before it starts. It names variables, and never sees their values. */
export function clientSections({ conversation }: ControlContext): { fault?: Problem; clients: ClientSection[] } {
  const rules = conversation.guard.layers.rulesFor();
  const clients = [...rules.clients].map(([id, tokenEnv]) => {
    const transports = valuesOf(rules.policy, transport, { caller: { client: id, transport: "stdio" } });
    return { id, tokenEnv, stdio: !transports.includes("http"), http: isHttpClient(rules, id) };
  });
  return { fault: rules.fault, clients };
}
