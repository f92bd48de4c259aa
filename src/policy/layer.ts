/** Reads one file into a policy. */
import type { z } from "zod";
import { chatsAllow, chatsRead } from "./access-fields";
import { BadValue, type Clause, type Field, type ParseContext } from "./field";
import { FIELDS, meet, OPEN, type Policy, type Section } from "./policy";
import { checkZone } from "./quiet-hours";
import { parseSelector } from "./selectors";
import { NO_SETTINGS, type RawSettings, resolveSettings, SETTINGS, type Settings } from "./settings";
import { isTable, likelyKey, type Table, type TomlDocument, valueAt } from "./toml-document";

export interface Layer {
  policy: Policy;
  settings: Settings;
  /** The clients that it has a section for, each with the variable that holds its token. */
  clients: Map<string, string | undefined>;
  timezone: string;
  /** What its patterns and lists cost to check. */
  cost: number;
}

export interface LayerOptions extends Omit<ParseContext, "spend"> {
  /** Only the owner's file, and its sealed copy, hold settings and get the safe defaults. */
  owner: boolean;
  maxCost: number;
}

const MAX_SECTION_DEPTH = 3;
const TIMEZONE = "schedule.timezone";
const FIELD_BY_KEY = new Map(FIELDS.map((field) => [field.key, field]));
const KEYS = [...FIELD_BY_KEY.keys(), TIMEZONE, ...Object.keys(SETTINGS)];
const TABLES = new Set(KEYS.filter((key) => key.includes(".")).map((key) => key.split(".")[0]!));

export function parseLayer(document: TomlDocument, options: LayerOptions): Layer {
  return new LayerParser(document, options).parse();
}

class LayerParser {
  private readonly clients = new Map<string, string | undefined>();
  private cost = 0;

  constructor(
    private readonly document: TomlDocument,
    private readonly options: LayerOptions,
  ) {}

  parse(): Layer {
    const { root } = this.document;
    const settings = this.options.owner ? this.settings() : NO_SETTINGS;
    const context: ParseContext = {
      ...this.options,
      region: settings.region ?? this.options.region,
      spend: (cost) => {
        this.cost += cost;
        if (this.cost <= this.options.maxCost) return;
        throw new BadValue(
          "goes over the limit on patterns and rules",
          "Use fewer or simpler ones; a long repeat like {500} costs most.",
        );
      },
    };
    const written = this.section(root, [], context);
    const policy = this.options.owner ? meet(written, this.defaults(written, { ...context, spend() {} })) : written;
    return { policy, settings, clients: this.clients, timezone: this.timezone(root, [], context), cost: this.cost };
  }

  private settings(): Settings {
    const { root } = this.document;
    const raw: Table = {};
    for (const [key, { schema, example }] of Object.entries(SETTINGS)) {
      const value = valueAt(root, key.split("."));
      if (value !== undefined) raw[key] = this.at(key.split("."), () => typed<unknown>(schema, example, value));
    }
    const commanders = valueAt(root, ["remote", "commanders"]);
    return resolveSettings(raw as RawSettings, commanders, (key, read) => this.at(key.split("."), read));
  }

  private defaults(written: Policy, context: ParseContext): Policy {
    const absent = FIELDS.filter(({ key, fallback }) => fallback !== undefined && !written.clauses.has(key));
    const clauses = new Map(absent.map((field) => [field.key, [clause(field, field.fallback, "default", context)]]));
    return { clauses: written.clauses.has(chatsRead.key) ? clauses : readingAsAllowed(clauses), sections: [] };
  }

  private timezone(table: Table, path: string[], context: ParseContext): string {
    const zone = valueAt(table, TIMEZONE.split("."));
    return zone === undefined
      ? context.timezone
      : this.at([...path, "schedule", "timezone"], () => checkZone(String(zone)));
  }

  private section(table: Table, path: string[], outer: ParseContext): Policy {
    const context = { ...outer, timezone: this.timezone(table, path, outer) };
    const clauses = new Map<string, Clause[]>();
    const sections: Section[] = [];
    for (const [parts, value] of entries(table)) {
      const key = parts.join(".");
      const where = [...path, ...parts];
      const field = parts.some((part) => part.includes(".")) ? undefined : FIELD_BY_KEY.get(key);
      if (field) {
        const read = (): Clause =>
          clause(field, typed(field.schema, field.example, value), this.document.name, context);
        clauses.set(key, [this.at(where, read)]);
      } else if (key === "chat" || key === "client") sections.push(...this.sections(key, value, where, context));
      else if (key === "token_env" && this.options.owner && path.length === 2 && path[0] === "client") {
        if (typeof value !== "string")
          throw this.document.error(where, "`token_env` must be text", "Name an environment variable.");
        this.clients.set(path[1]!, value);
      } else if (
        parts.length < 2 ||
        (key !== TIMEZONE && !(Object.hasOwn(SETTINGS, key) && this.options.owner && !path.length))
      ) {
        throw this.misplaced(key, where);
      }
    }
    return meet({ clauses: readingAsAllowed(clauses), sections }, OPEN);
  }

  private sections(kind: "chat" | "client", value: unknown, path: string[], context: ParseContext): Section[] {
    const example = kind === "chat" ? '[chat."Ship Room"]; lists of chats go under [chats]' : "[client.codex]";
    if (path.length > 2 * MAX_SECTION_DEPTH) {
      throw this.document.error(path, `sections are nested more than ${MAX_SECTION_DEPTH} deep`, "Move this one up.");
    }
    if (!isTable(value))
      throw this.document.error(path, `\`${kind}\` needs a name`, `Write a section like ${example}.`);
    return Object.entries(value).map(([name, table]) => {
      const where = [...path, name];
      if (!isTable(table))
        throw this.document.error(where, `[${kind}] needs a name`, `Write a section like ${example}.`);
      if (kind === "client" && path.length === 1) this.clients.set(name, undefined);
      const when = this.at(where, () => {
        context.spend(1);
        return kind === "chat" ? { chat: parseSelector(name, context.region) } : { client: name };
      });
      const id = JSON.stringify([this.document.name, context.region, context.timezone, context.folder, where, table]);
      return { id, when, policy: this.section(table, where, context) };
    });
  }

  private misplaced(key: string, path: string[]): Error {
    if (Object.hasOwn(SETTINGS, key) || key === "token_env") {
      const place = key === "token_env" ? "a [client.…] section" : "the top level";
      return this.document.error(
        path,
        `\`${key}\` is a setting, not a rule`,
        `Move it to ${place} of ~/.imessage-connector/config.toml.`,
      );
    }
    if (TABLES.has(key))
      return this.document.error(path, `\`${key}\` is a table`, `Write [${key}] with its keys below it.`);
    const [name, table] = (likelyKey(key, [...KEYS, ...TABLES, "chat", "client"]) ?? "").split(".").reverse();
    const hint = table
      ? `\`${name}\` under [${table}]`
      : FIELD_BY_KEY.has(name!)
        ? `\`${name}\`, above the first [table]`
        : `[${name}]`;
    const fix = name ? `Did you mean ${hint}?` : "Remove it; docs/configuration.md lists every key.";
    return this.document.error(path, `unknown key \`${key.slice(0, 60)}\``, fix);
  }

  private at<T>(path: string[], read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw error instanceof BadValue
        ? this.document.error(path, `\`${path.at(-1)}\` ${error.message}`, error.fix)
        : error;
    }
  }
}

/** A section's keys, with those of its known tables spelled out. */
function entries(table: Table): [string[], unknown][] {
  return Object.entries(table).flatMap(([key, value]): [string[], unknown][] =>
    TABLES.has(key) && isTable(value)
      ? Object.entries(value).map(([name, inner]) => [[key, name], inner])
      : [[[key], value]],
  );
}

function typed<Raw>(schema: z.ZodType<Raw>, example: string, value: unknown): Raw {
  const result = schema.safeParse(value);
  if (!result.success) throw new BadValue("has a value that is not allowed", `Write it like ${example}.`);
  return result.data;
}

function clause(field: Field, raw: unknown, layer: string, context: ParseContext): Clause {
  if (Array.isArray(raw)) context.spend(raw.length);
  const id = JSON.stringify([layer, raw, context.region, context.timezone, context.folder]);
  return { value: field.parse(raw, context), layer, id };
}

/** Within one layer, what may be written to may be read, unless `read` says otherwise. */
function readingAsAllowed(clauses: Map<string, Clause[]>): Map<string, Clause[]> {
  const allowed = clauses.get(chatsAllow.key);
  return allowed && !clauses.has(chatsRead.key) ? clauses.set(chatsRead.key, allowed) : clauses;
}
