/** Reads `!imsgc [@agent] verb rest` as an iPhone types it. */
import { VERBS, type Verb } from "../policy/remote-fields";
import { fold } from "../search/fold";

/** Mentions whichever agent is the only one there. */
export const ANY_AGENT = "agent";

/** Anything longer matches no prefix, name, verb or option, so the rest need not be looked at. */
const LONGEST_WORD = 300;

export interface Command {
  /** The required prefixes that it starts with. */
  words: string[];
  mention?: string;
  verb: Verb;
  text: string;
  /** Everything after the prefixes. */
  unprefixed: string;
}

/** Without the punctuation that a keyboard or a habit puts after a word. */
export function bareWord(word: string): string {
  return fold(word.slice(0, LONGEST_WORD)).replace(/(?<=.)[.,:;!?…]+$/u, "");
}

/** Undoes smart punctuation, which would break quotes and flags in a shell command. */
function asTyped(text: string): string {
  return text
    .replace(/[“”]/g, '"')
    .replace(/[‘’]/g, "'")
    .replace(/(?<=^|\s)[—–](?=[a-z])/gi, "--")
    .replace(/[\u00a0\u202f]/g, " ")
    .trim();
}

/** `names` are the agents that a bare word can mean; with an @, any word is a mention. */
export function parseCommand(message: string, prefixes: string[], names: string[], inGroup: boolean): Command {
  // A keyboard's punctuation key adds a space, which turns "!imsgc" into "! imsgc".
  let rest = message.replace(/^[\s\p{Cf}]+/u, "").replace(/^([^\p{L}\p{N}\s])\s+(?=\p{L})/u, "$1");
  const peek = (skip = 0): string => bareWord(rest.split(/\s+/, skip + 1)[skip] ?? "");
  const drop = (): void => {
    rest = rest.replace(/^\S+\s*/, "");
  };
  const words: string[] = [];
  let mention: string | undefined;
  for (;;) {
    rest = rest.replace(/^@\s+/, "@");
    const word = peek();
    const whole = fold(/^\S*/.exec(rest)![0]);
    const prefix = prefixes.find((one) => !words.includes(one) && (one === word || one === whole));
    // Outside a group a bare name could be the task's first word, unless a verb or punctuation follows it.
    const named = names.includes(word) && !isVerb(word) && (inGroup || /[,:]$/.test(whole) || isVerb(peek(1)));
    if (prefix) words.push(prefix);
    else if (!mention && (named || /^@[\p{L}\p{N}_][^/@]*$/u.test(word))) mention = word.replace(/^@/, "");
    else break;
    drop();
  }
  const unprefixed = rest;
  const first = peek();
  const verb = isVerb(first) ? first : rest || words.length === 0 ? "do" : "help";
  if (verb === first) drop();
  const after = peek();
  if (
    !mention &&
    (verb === "do"
      ? names.some((name) => after === `@${name}`)
      : /^@./.test(after) || names.includes(after) || after === "all")
  ) {
    mention = after.replace(/^@/, "");
    drop();
  }
  const last = mention ? undefined : /\s@(\S+)\s*$/.exec(rest);
  if (last && [...names, ANY_AGENT].includes(bareWord(last[1]!)) && inGroup) {
    mention = bareWord(last[1]!);
    rest = rest.slice(0, last.index);
  }
  return { words, mention, verb, text: asTyped(rest), unprefixed };
}

function isVerb(word: string): word is Verb {
  return (VERBS as readonly string[]).includes(word);
}
