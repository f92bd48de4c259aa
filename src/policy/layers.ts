import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { ImsgcError, type Problem, problemOf, reasonOf } from "../errors";
import type { System } from "../macos/system";
import { abbreviateHome, FOLDER_NAME, type Paths } from "../paths";
import { type Layer, type LayerOptions, parseLayer } from "./layer";
import { meet, OPEN, type Policy } from "./policy";
import { lockdown, lockPath, readSealed } from "./seal";
import { NO_SETTINGS, type Settings } from "./settings";
import { TomlDocument } from "./toml-document";
import { readTrustedText, stampOf } from "./trusted-file";

const BUILT_IN_LIMITS = `
content.max_length = 10000
rate = { per_chat_per_minute = 600, global_per_hour = 3600 }`;
const MAX_OWNER_COST = 50_000;
/** For all of a folder's project files together. A repository is not trusted with the daemon's time. */
const MAX_PROJECT_COST = 1000;
const MAX_CACHED_FOLDERS = 256;

/** Everything that governs one folder, as of now. The same object until one of its files changes. */
export interface Rules {
  /** While this is set, nothing is permitted. */
  fault?: Problem;
  policy: Policy;
  settings: Settings;
  clients: Layer["clients"];
  timezone: string;
  sealed?: Policy;
}

const NOT_CONFIGURED = {
  code: "not_configured",
  message: "imsgc is off, because ~/.imessage-connector/config.toml does not exist",
  fix: "The owner sets it up by running `imsgc init` in a terminal.",
};

export class Layers {
  private base?: { stamp: string; rules: Rules };
  private readonly byFolder = new Map<string, { base: Rules; stamp: string; rules: Rules }>();

  constructor(
    private readonly paths: Paths,
    private readonly system: System,
  ) {}

  /** With no folder, the rules that the daemon itself acts under. */
  rulesFor(folder?: string): Rules {
    const base = this.baseRules();
    if (folder === undefined || base.fault) return base;
    const files = projectFiles(folder).map((path) => ({ path, stamp: stampOf(path) }));
    const stamp = files.map((file) => file.stamp).join();
    const known = this.byFolder.get(folder);
    if (known?.base === base && known.stamp === stamp) return known.rules;
    const rules = orFault(base, () =>
      this.withProjects(
        base,
        files.filter((file) => file.stamp).map(({ path }) => path),
      ),
    );
    if (this.byFolder.size >= MAX_CACHED_FOLDERS) this.byFolder.clear();
    this.byFolder.set(folder, { base, stamp, rules });
    return rules;
  }

  /** Also true in lockdown. */
  hasSeal(): boolean {
    return Boolean(stampOf(lockPath(this.system)) || stampOf(this.paths.sealed));
  }

  /** The owner's file by itself, as a seal would freeze it. */
  ownersFile(): { document: TomlDocument; layer: Layer } {
    if (!stampOf(this.paths.config)) throw ImsgcError.from(NOT_CONFIGURED);
    const document = this.read(this.paths.config);
    // An editor empties a file for a moment as it saves, and that must not pass for a policy with no owner.
    if (document.isBlank)
      throw document.error([], "the file is empty", "Remove it and run `imsgc init`, or give it an [owner].");
    return { document, layer: this.parseAsOwner(document) };
  }

  parseAsOwner(document: TomlDocument): Layer {
    return parseLayer(document, this.options());
  }

  parseSealed(text: string): Layer {
    return parseLayer(new TomlDocument("sealed", text), { ...this.options(), frozen: true });
  }

  private baseRules(): Rules {
    const stamp = [this.paths.config, this.paths.sealed, lockPath(this.system)].map(stampOf).join() + systemZone();
    if (this.base?.stamp !== stamp) {
      const nothing = { policy: OPEN, settings: NO_SETTINGS, clients: new Map(), timezone: systemZone() };
      this.base = { stamp, rules: orFault(nothing, () => this.loadBase()) };
    }
    return this.base.rules;
  }

  private loadBase(): Rules {
    const sealed = this.sealedLayer();
    const { layer: owner } = this.ownersFile();
    const builtIn = parseLayer(new TomlDocument("built-in", BUILT_IN_LIMITS), { ...this.options(), owner: false });
    // Settings say who the owner is and where messages go, so the sealed ones win.
    const { settings, clients, timezone } = sealed ?? owner;
    const policy = meet(meet(builtIn.policy, owner.policy), sealed?.policy ?? OPEN);
    return { policy, settings, clients, timezone, sealed: sealed?.policy };
  }

  private sealedLayer(): Layer | undefined {
    const bytes = readSealed(this.paths, this.system);
    try {
      return bytes && this.parseSealed(bytes.toString());
    } catch (error) {
      throw lockdown(reasonOf(error));
    }
  }

  private withProjects(base: Rules, files: string[]): Rules {
    const ownFolder = realpathSync(this.paths.folder);
    let { policy } = base;
    let maxCost = MAX_PROJECT_COST;
    for (const path of files) {
      const folder = dirname(dirname(path));
      if (join(folder, FOLDER_NAME) === ownFolder || path === this.paths.config) continue;
      const { region } = base.settings;
      const layer = parseLayer(this.read(path), {
        ...this.options(),
        owner: false,
        maxCost,
        folder,
        region,
        timezone: base.timezone,
      });
      maxCost -= layer.cost;
      policy = meet(policy, layer.policy);
    }
    return policy === base.policy ? base : { ...base, policy };
  }

  private options(): LayerOptions {
    const { home } = this.paths;
    return { owner: true, maxCost: MAX_OWNER_COST, home, folder: home, timezone: systemZone() };
  }

  private read(path: string): TomlDocument {
    const name = abbreviateHome(path, this.paths.home);
    return new TomlDocument(name, readTrustedText(path, name));
  }
}

function systemZone(): string {
  return Temporal.Now.timeZoneId();
}

function projectFiles(folder: string): string[] {
  const parent = dirname(folder);
  return [...(parent === folder ? [] : projectFiles(parent)), join(folder, FOLDER_NAME, "config.toml")];
}

function orFault(fallback: Rules, load: () => Rules): Rules {
  try {
    return load();
  } catch (error) {
    return { ...fallback, fault: problemOf(error) };
  }
}
