import type { z } from "zod";
import type { Region } from "../addresses";
import type { Objection, Request } from "./request";

/** One layer's value for a field. */
export interface Clause<Value = unknown> {
  value: Value;
  layer: string;
  /** Equal for equal values from the same layer; clauses are kept sorted by it. */
  id: string;
}

/** What the rest of its file says about how to read a value. */
export interface ParseContext {
  region?: Region;
  timezone: string;
  home: string;
  /** Relative paths start here. */
  folder: string;
  /** In a sealed file, paths are already real. Following them again would let a new link move them. */
  frozen?: boolean;
  /** Counts what a pattern costs to run, and throws when the layer has spent too much. */
  spend(cost: number): void;
}

/** A value has the right type but cannot be meant. */
export class BadValue extends Error {
  constructor(
    message: string,
    readonly fix: string,
  ) {
    super(message);
  }
}

export interface Field<Value = unknown, Raw = unknown> {
  key: string;
  schema: z.ZodType<Raw>;
  /** A value to show someone who wrote a wrong one. */
  example: string;
  /** Used when the owner's file leaves the key out. */
  fallback?: Raw;
  parse(raw: Raw, context: ParseContext): Value;
  meet(a: Clause<NoInfer<Value>>[], b: Clause<NoInfer<Value>>[]): Clause<NoInfer<Value>>[];
  check(value: Value, request: Request): Objection | undefined;
  explain(value: NoInfer<Value>): string;
  /** The value as a seal stores it, where that must not depend on anything the agent can change. */
  freeze?(value: Value, guidsNamed: (name: string) => string[]): Raw;
}

export function field<Value, Raw>(declaration: Field<Value, Raw>): Field<Value, Raw> {
  return declaration;
}

/** Every layer's value must hold. Lists are never merged by spelling, so they combine by what they match. */
export function all<T extends { id: string }>(a: T[], b: T[]): T[] {
  const unique = new Map([...a, ...b].map((item) => [item.id, item]));
  return [...unique.values()].sort((x, y) => (x.id < y.id ? -1 : 1));
}

/** The lowest value holds, and implies the rest. */
export function lowest<Value>(rank: (value: Value) => number): Field<Value>["meet"] {
  return (a, b) => {
    const clauses = all(a, b);
    const least = Math.min(...clauses.map(({ value }) => rank(value)));
    return clauses.filter(({ value }) => rank(value) === least);
  };
}

export function listed(items: { text: string }[] | string[]): string {
  return items.map((item) => (typeof item === "string" ? item : item.text)).join(", ") || "none";
}

export const ASK_THE_OWNER = "Do not retry. Only the owner can change this rule.";

export function refuseUnless(permitted: boolean, reason: string, fix = ASK_THE_OWNER): Objection | undefined {
  return permitted ? undefined : { reason, fix };
}
