import { expect, test } from "bun:test";
import { REFERENCE, reference } from "../scripts/reference-page";
import { COMMANDS } from "../src/cli/commands";
import { TestMac } from "./support";

test("docs/reference.md is what scripts/reference writes", async () => {
  expect(await Bun.file(REFERENCE).text()).toBe(reference());
});

// biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are shell scripts
const COMPLETE = {
  bash: 'eval "$1"; COMP_WORDS=($2); [[ $2 == *" " ]] && COMP_WORDS+=(""); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _imsgc; printf "%s\\n" "${COMPREPLY[@]}"',
  zsh: 'compdef() {}; _describe() { print -l -- ${(M)${choices%%:*}:#$words[-1]*} }; eval "$1"; words=("${(@s: :)2}"); CURRENT=$#words; _imsgc',
  fish: "echo $argv[2] | source; complete -C $argv[3] | cut -f1",
};

// biome-ignore-end lint/suspicious/noTemplateCurlyInString: see above

for (const [shell, driver] of Object.entries(COMPLETE)) {
  test.if(Boolean(Bun.which(shell)))(`${shell} completes commands, options and choices`, async () => {
    await using mac = new TestMac(null);
    const { stdout: script } = await mac.run(["completions", shell]);
    const offered = (line) => {
      const { stdout } = Bun.spawnSync([shell, "-c", driver, shell, script, line], {
        env: mac.env,
        cwd: mac.folder("empty"),
      });
      return stdout.toString().split("\n").filter(Boolean).sort();
    };
    expect(offered("imsgc ")).toEqual(expect.arrayContaining(Object.keys(COMMANDS).map((name) => name.split(" ")[0])));
    expect(offered("imsgc service st")).toEqual(["start", "stop"]);
    expect(offered("imsgc init --yes --mai")).toEqual(["--mail-only"]);
    expect(offered("imsgc init --read ")).toEqual(["all", "none", "own"]);
    expect(offered("imsgc policy check --fil")).toEqual(["--file"]);
    expect(offered("imsgc demo --d")).toEqual([]);
  });
}
