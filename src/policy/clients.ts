import { transport } from "./access-fields";
import type { Rules } from "./layers";

/**
 * Whether the client's own section says `transport = "http"`. Silence is not enough, as it is for other keys. Pass the
 * rules of no folder: a project's file must not open the way, and nor may the owner's under a seal.
 */
export function isHttpClient({ sealed, policy }: Rules, client: string): boolean {
  return (sealed ?? policy).sections.some(
    ({ when, policy: own }) =>
      "client" in when &&
      when.client === client &&
      own.clauses.get(transport.key)?.some(({ value }) => value === "http"),
  );
}
