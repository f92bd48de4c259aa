import { ImsgcError, problemOf } from "../errors";
import { abbreviateHome, pathsIn } from "../paths";
import { paint, print, safe, say } from "./terminal";

/** One run of `imsgc init`: its questions, and what it leaves undone. */
export class Guide {
  readonly left: string[] = [];
  failed = false;

  constructor(readonly asks: boolean) {}

  step(title: string): void {
    print(`\n${paint("bold", title)}`);
  }

  done(what: string): void {
    print(`${paint("green", "✓")} ${what}`);
  }

  leave(what: string): void {
    this.left.push(what);
  }

  /** One step's failure does not hold up the others. */
  async attempt<T>(work: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      const { code, message, fix } = problemOf(error);
      if (code === "cancelled") throw error;
      this.failed = true;
      say(`${paint("red", "✗")} ${withTilde(safe(message))}.`);
      this.leave(withTilde(safe(`${message}. ${fix}`)));
    }
  }

  /** Asks until `read` accepts the answer. With no questions, or on Return, `usual` is the answer. */
  ask<T>(question: string, usual: string, read: (typed: string) => T | undefined, hint: string): T {
    for (;;) {
      const typed = this.asks ? prompt(question, usual) : usual;
      if (typed === null) throw cancelled();
      const answer = read(typed.trim());
      if (answer !== undefined) return answer;
      if (!this.asks) throw cancelled();
      say(hint);
    }
  }

  agrees(question: string, usual: "y" | "n" = "y"): boolean {
    const read = (typed: string) => (/^(y|yes|n|no)$/i.test(typed) ? /^y/i.test(typed) : undefined);
    return this.ask(`${question} (y/n)`, usual, read, "Type y or n.");
  }

  secret(question: string): string {
    const echo = (setting: string): unknown => Bun.spawnSync(["/bin/stty", setting], { stdin: "inherit" });
    echo("-echo");
    const typed = prompt(question);
    echo("echo");
    print("");
    return typed ?? "";
  }
}

function cancelled(): ImsgcError {
  return new ImsgcError("cancelled", "Set-up was stopped", { fix: "`imsgc init` carries on from here." });
}

export function withTilde(text: string): string {
  const { home } = pathsIn();
  return home === "/" ? text : text.replaceAll(`${home}/`, `${abbreviateHome(home, home)}/`);
}
