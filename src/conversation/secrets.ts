import type { Chat } from "../messages/directory";
import { COMMON_SECRETS, HIDDEN, mask, type Pattern, parsePattern } from "../policy/patterns";
import { masked } from "./compose";
import type { Access } from "./guard";

const NAMED_SECRET =
  /(\b(?:Bearer|Basic) +(?=[\w+/=.~-]{16})|(?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key)\w{0,20}["']?(?:=|: ?)["']?(?=[\w+/=.~-]{6})|--(?:token|password|api-key) +["']?)[\w+/=.~@!%^*-]+/gi;

const LOGIN_PASSWORD =
  /(:\/\/[^\s:@/]{1,100}:(?=[^\s@/]{1,200}@)|\s(?:-u|--user) +["']?[^\s:]{1,100}:|\bmysql\w{0,6}\b[^\n|;&]{0,200}? -p)[^\s@/"';&|`$()<>]+/g;

let common: Pattern[] | undefined;

/** For commands, edits and answers that imsgc passes on unasked: hides the usual secrets whatever the policy lists. */
export function withoutSecrets(access: Access, chat: Chat, text: string): string {
  common ??= COMMON_SECRETS.map((source) => parsePattern(source, { spend() {} }));
  // Done first, so that the host that a password is for stays in sight.
  const rest = text.replace(LOGIN_PASSWORD, "$1***");
  return mask(common, masked(access, chat, rest)).replace(NAMED_SECRET, `$1${HIDDEN}`);
}
