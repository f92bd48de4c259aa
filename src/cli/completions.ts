/** Completion scripts, written from the command table. */
import { invalidInput } from "../errors";
import type { Handler, Option } from "./command";
import { COMMANDS } from "./commands";
import { print } from "./terminal";

type Choice = [word: string, meaning: string];

/** What can follow some words. */
interface Place {
  after: string;
  words: Choice[];
  options: [name: string, Option][];
}

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
/** The words of a value or a usage that is written like `done|failed|input`. */
const choicesIn = (text = ""): string[] => (text.includes("|") ? text.split("|") : []);

function places(): Place[] {
  const names = Object.keys(COMMANDS);
  const next = (after: string): Choice[] => {
    const depth = after ? after.split(" ").length : 0;
    const below = names.filter((name) => !after || name.startsWith(`${after} `));
    return [...Map.groupBy(below, (name) => name.split(" ")[depth]!)].map(([word, group]) => [
      word,
      group.length > 1 ? group.map((name) => name.split(" ").at(-1)).join(", ") : COMMANDS[group[0]!]!.summary,
    ]);
  };
  const prefixes = new Set(["", ...names.flatMap((name) => [name.split(" ")[0]!, name])]);
  return [...prefixes].map((after) => ({
    after,
    words: [...next(after), ...choicesIn(COMMANDS[after]?.usage).map((word): Choice => [word, word])],
    options: Object.entries({ ...COMMANDS[after]?.options, help: { help: "Show help" } }).filter(
      ([, { help }]) => help,
    ),
  }));
}

/** The arms of a `case` on the words typed so far. A longer command comes before the group that holds it. */
function arms(offer: (choices: Choice[]) => string, files: string): string {
  const lines = places()
    .reverse()
    .flatMap(({ after, words, options }) => {
      const typed = quoted(after && `${after} `);
      const flags = options.map(([name, { help }]): Choice => [`--${name}`, help!]);
      const values = options.flatMap(([name, { value }]) => {
        const action = value === "PATH" ? files : offer(choicesIn(value).map((word) => [word, word]));
        return value ? `${typed}*'--${name} ') ${action} ;;` : [];
      });
      const first = words.length ? [`${typed}) ${offer([...words, ...flags])} ;;`] : [];
      const rest = COMMANDS[after]?.usage?.includes("FILE") ? `${offer(flags)}; ${files}` : offer(flags);
      return [...values, ...first, ...(after ? [`${typed}*) ${rest} ;;`] : [])];
    });
  return lines.map((line) => `    ${line}`).join("\n");
}

function bash(): string {
  const offer = (choices: Choice[]): string => `choices=${quoted(choices.map(([word]) => word).join(" "))}`;
  return `_imsgc() {
  local typed= choices= files= i current=\${COMP_WORDS[COMP_CWORD]}
  for ((i = 1; i < COMP_CWORD; i++)); do typed="$typed\${COMP_WORDS[i]} "; done
  case $typed in
${arms(offer, "files=1")}
  esac
  COMPREPLY=($(compgen -W "$choices" -- "$current"))
  if [ -n "$files" ] && [ "\${current#-}" = "$current" ]; then COMPREPLY=(); fi
}
complete -o default -F _imsgc imsgc`;
}

function zsh(): string {
  const offer = (choices: Choice[]): string =>
    `choices=(${choices.map(([word, meaning]) => quoted(word === meaning ? word : `${word}:${meaning}`)).join(" ")})`;
  return `#compdef imsgc
_imsgc() {
  local typed= i
  local -a choices
  for ((i = 2; i < CURRENT; i++)); do typed="$typed\${words[i]} "; done
  case $typed in
${arms(offer, "_files")}
  esac
  _describe imsgc choices
}
if [[ $funcstack[1] == _imsgc ]]; then _imsgc "$@"; else compdef _imsgc imsgc; fi`;
}

function fish(): string {
  const lines = places().flatMap(({ after, words, options }) => {
    const when = (pattern: string): string => `complete -c imsgc -n "__imsgc_after '${pattern}'"`;
    const typed = `imsgc ${after}`.trim();
    const flags = options.map(([name, { value, help }]) => {
      const takes = value === "PATH" ? " -rF" : value ? ` -xa ${quoted(choicesIn(value).join(" "))}` : "";
      return `${when(`${typed} ${after && "*"}`)} -l ${name}${takes} -d ${quoted(help!)}`;
    });
    const files = COMMANDS[after]?.usage?.includes("FILE") ? [`${when(`${typed} *`)} -F`] : [];
    return [
      ...words.map(([word, meaning]) => `${when(`${typed} `)} -a ${word} -d ${quoted(meaning)}`),
      ...flags,
      ...files,
    ];
  });
  return `function __imsgc_after
    string match -q -- $argv[1] (string join ' ' -- imsgc (commandline -opc)[2..-1] '')
end
complete -c imsgc -f
${lines.join("\n")}`;
}

export const completions: Handler = async ({ words }) => {
  const script = new Map(Object.entries({ bash, zsh, fish })).get(words[0]!);
  if (!script) throw invalidInput("imsgc has no completions for that shell", "Name bash, zsh or fish.");
  return void print(script());
};
