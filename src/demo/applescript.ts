/**
 * Runs the small part of AppleScript that imsgc uses. Any other line fails to compile, as a slip in a script would
 * on a Mac, and so does an application's term outside its `tell` block.
 */

export class ScriptError extends Error {
  constructor(
    message: string,
    readonly number: number,
  ) {
    super(message);
  }
}

type Value = unknown;
/** A phrase, and what it does with the values of the expressions that its groups capture. */
// biome-ignore lint/suspicious/noExplicitAny: AppleScript's values have no static type
export type Phrase = [RegExp, (...values: any[]) => Value];

/** The words that one application adds to the language. */
export interface Dictionary {
  terms?: Phrase[];
  commands?: Phrase[];
}

type Step = () => Promise<Value>;
type Form = [RegExp, (...parts: string[]) => Step];

class Returned {
  constructor(readonly value: Value) {}
}

const RESERVED = /^(text|file|chat|account|participant|service|id|name|item|result|message|target|kind|number|error)$/i;

/** `additions` are valid everywhere, and each of `applications` inside its `tell` block. Returns what is printed. */
export async function runScript(
  source: string,
  argv: string[],
  additions: Dictionary,
  applications: Record<string, Dictionary>,
): Promise<string> {
  const lines = source
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const variables = new Map<string, Value>();
  const syntaxError = (line = "end of script"): ScriptError => new ScriptError(`syntax error near ${line}`, -2741);

  function match(text: string, forms: Form[]): Step {
    for (const [pattern, build] of forms) {
      const found = pattern.exec(text);
      if (found) return build(...found.slice(1));
    }
    throw syntaxError(text);
  }

  function phrases(kind: keyof Dictionary, told: Dictionary): Form[] {
    return [...(additions[kind] ?? []), ...(told[kind] ?? [])].map(([pattern, act]) => [
      pattern,
      (...parts) => {
        const operands = parts.map((part) => expression(part, told));
        return async () => act(...(await Promise.all(operands.map((operand) => operand()))));
      },
    ]);
  }

  function expression(text: string, told: Dictionary): Step {
    const item = (n: string) => async () => {
      if (Number(n) > argv.length) throw new ScriptError(`Can't get item ${n}.`, -1728);
      return argv[Number(n) - 1];
    };
    const variable = (name: string) => async () => {
      if (!variables.has(name)) throw new ScriptError(`The variable ${name} is not defined.`, -2753);
      return variables.get(name);
    };
    return match(text, [
      [/^item (\d+) of argv$/, item],
      [/^("[^"]*"|true|[\d.]+)$/, (literal) => async () => JSON.parse(literal)],
      [/^missing value$/, () => async () => undefined],
      [/^(iMessage|SMS|RCS)$/, (constant) => async () => constant],
      ...phrases("terms", told),
      [/^\((.+)\)$/, (inner) => expression(inner, told)],
      [/^(\w+)$/, variable],
    ]);
  }

  function statement(line: string, told: Dictionary): Step {
    const assign = (name: string, value: string): Step => {
      if (RESERVED.test(name)) throw syntaxError(line);
      const evaluate = expression(value, told);
      return async () => variables.set(name, await evaluate());
    };
    const conditional = (left: string, test: string, right: string, then: string): Step => {
      const [one, other, step] = [expression(left, told), expression(right, told), statement(then, told)];
      // Text is compared without regard to case.
      const folded = (value: Value): Value => (typeof value === "string" ? value.toLowerCase() : value);
      return async () => (folded(await one()) === folded(await other())) === (test === "is") && step();
    };
    const guarded = (): Step => {
      const [attempt, recover] = [block("on error", told), block("end try", told)];
      return () => attempt().catch((error) => (error instanceof ScriptError ? recover() : Promise.reject(error)));
    };
    const returning = (value: string): Step => {
      const evaluate = expression(value, told);
      return async () => Promise.reject(new Returned(await evaluate()));
    };
    return match(line, [
      [/^set (\w+) to (.+)$/, assign],
      [/^if (\w+|\(.+?\)) (is not|is) (.+?) then (.+)$/, conditional],
      [/^tell application "(.+)"$/, (name) => block("end tell", applications[name] ?? {})],
      [/^try$/, guarded],
      [/^return (.+)$/, returning],
      [
        /^error "([^"]*)" number (-?\d+)$/,
        (words, number) => () => Promise.reject(new ScriptError(words, Number(number))),
      ],
      ...phrases("commands", told),
    ]);
  }

  function block(end: string, told: Dictionary): Step {
    const steps: Step[] = [];
    for (let line = lines.shift(); line !== end; line = lines.shift()) {
      if (line === undefined) throw syntaxError();
      steps.push(statement(line, told));
    }
    return async () => {
      for (const step of steps) await step();
    };
  }

  if (lines.shift() !== "on run argv") throw syntaxError("the first line");
  const handler = block("end run", {});
  if (lines.length) throw syntaxError(lines[0]);
  return handler().then(
    () => "",
    (thrown) => (thrown instanceof Returned ? `${thrown.value}\n` : Promise.reject(thrown)),
  );
}
