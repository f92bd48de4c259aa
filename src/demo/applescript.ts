/**
 * Runs the small part of AppleScript that imsgc uses. Any other line fails to compile, as a slip in a script would
 * on a Mac, and so does a Messages term outside its `tell` block.
 */

export class ScriptError extends Error {
  constructor(
    message: string,
    readonly number: number,
  ) {
    super(message);
  }
}

export interface Alias {
  path: string;
}

export interface ScriptableMessages<Target> {
  chat(id: string): Promise<Target>;
  participant(address: string, service: string): Promise<Target>;
  alias(path: string): Alias;
  send(payload: string | Alias, target: Target): Promise<void>;
}

type Step = () => Promise<unknown>;

const RESERVED = /^(text|file|chat|account|participant|service|id|name|item|result|message|target|kind|number|error)$/i;

export async function runScript<Target>(
  source: string,
  argv: string[],
  messages: ScriptableMessages<Target>,
): Promise<void> {
  const lines = source
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const variables = new Map<string, unknown>();
  const syntaxError = (line = "end of script"): ScriptError => new ScriptError(`syntax error near ${line}`, -2741);
  const read = <T>(name: string): T => {
    if (!variables.has(name)) throw new ScriptError(`The variable ${name} is not defined.`, -2753);
    return variables.get(name) as T;
  };

  function match<T>(text: string, forms: [RegExp, (...parts: string[]) => T][]): T {
    for (const [pattern, build] of forms) {
      const found = pattern.exec(text);
      if (found) return build(...found.slice(1));
    }
    throw syntaxError(text);
  }

  function expression(text: string, inMessages: boolean): Step {
    const item = (n: string) => async () => {
      if (Number(n) > argv.length) throw new ScriptError(`Can't get item ${n}.`, -1728);
      return argv[Number(n) - 1];
    };
    const terms: [RegExp, (...parts: string[]) => Step][] = [
      [/^chat id (\w+)$/, (id) => () => messages.chat(read(id))],
      [
        /^participant (\w+) of \(first account whose service type is (iMessage|SMS|RCS)\)$/,
        (address, service) => () => messages.participant(read(address), service),
      ],
    ];
    return match(text, [
      [/^item (\d+) of argv$/, item],
      [/^\(POSIX file (\w+)\) as alias$/, (path) => async () => messages.alias(read(path))],
      ...(inMessages ? terms : []),
    ]);
  }

  function statement(line: string, inMessages: boolean): Step {
    const assign = (name: string, value: string): Step => {
      if (RESERVED.test(name)) throw syntaxError(line);
      const evaluate = expression(value, inMessages);
      return async () => variables.set(name, await evaluate());
    };
    const conditional = (name: string, wanted: string, then: string): Step => {
      const step = statement(then, inMessages);
      return async () => read<string>(name).toLowerCase() === wanted.toLowerCase() && step();
    };
    const guarded = (): Step => {
      const [attempt, recover] = [block("on error", inMessages), block("end try", inMessages)];
      return () => attempt().catch((error) => (error instanceof ScriptError ? recover() : Promise.reject(error)));
    };
    const commands: [RegExp, (...parts: string[]) => Step][] = [
      [/^get id of (\w+)$/, (name) => async () => read(name)],
      [/^send (\w+) to (\w+)$/, (payload, target) => () => messages.send(read(payload), read(target))],
    ];
    return match(line, [
      [/^set (\w+) to (.+)$/, assign],
      [/^if (\w+) is "(\w+)" then (.+)$/, conditional],
      [/^tell application "Messages"$/, () => block("end tell", true)],
      [/^try$/, guarded],
      [
        /^error "([^"]*)" number (-?\d+)$/,
        (words, number) => () => Promise.reject(new ScriptError(words, Number(number))),
      ],
      ...(inMessages ? commands : []),
    ]);
  }

  function block(end: string, inMessages: boolean): Step {
    const steps: Step[] = [];
    for (let line = lines.shift(); line !== end; line = lines.shift()) {
      if (line === undefined) throw syntaxError();
      steps.push(statement(line, inMessages));
    }
    return async () => {
      for (const step of steps) await step();
    };
  }

  if (lines.shift() !== "on run argv") throw syntaxError("the first line");
  const handler = block("end run", false);
  if (lines.length) throw syntaxError(lines[0]);
  await handler();
}
