/** Reads `attributedBody`: an NSAttributedString in NeXT's typedstream format. */

export interface Run {
  /** In UTF-16 units, as JavaScript counts. */
  start: number;
  length: number;
  attributes: Record<string, unknown>;
}

export interface AttributedText {
  text: string;
  runs: Run[];
  /** The stream is cut short or malformed, and `text` is as much as could be read. */
  damaged: boolean;
}

const Tag = { Int16: 0x81, Int32: 0x82, Real: 0x83, New: 0x84, Nil: 0x85, End: 0x86, Int64: 0x87 } as const;
const FIRST_REFERENCE = -110;
const MAX_DEPTH = 32;
const HEADER = Buffer.from("\x04\x0bstreamtyped", "latin1");

class Reader {
  private at = 0;
  private depth = 0;
  private readonly strings: string[] = [];
  private readonly objects: unknown[] = [];
  /** The first raw string is the message's text; kept so that a damaged stream still gives it. */
  firstText?: { start: number; end: number };

  constructor(private readonly bytes: Buffer) {}

  root(): AttributedText {
    if (HEADER.compare(this.bytes, 0, HEADER.length) !== 0) throw new Error("not a typedstream");
    this.at = HEADER.length;
    this.integer(true);
    const values: unknown[] = [];
    this.group(values);
    if (!(values[0] instanceof Attributed)) throw new Error("not an attributed string");
    return values[0];
  }

  private byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw new Error("cut short");
    return byte;
  }

  private skip(length: number): number {
    if (this.at + length > this.bytes.length) throw new Error("cut short");
    this.at += length;
    return this.at - length;
  }

  private integer(signed: boolean, head = this.byte()): number {
    if (head === Tag.Int64) return Number(this.bytes.readBigInt64LE(this.skip(8)));
    if (head === Tag.Int16 || head === Tag.Int32) {
      const size = head === Tag.Int16 ? 2 : 4;
      return signed ? this.bytes.readIntLE(this.skip(size), size) : this.bytes.readUIntLE(this.skip(size), size);
    }
    if (head >= 0x80 && head <= 0x91) throw new Error("a tag where a number belongs");
    return signed && head > 0x7f ? head - 0x100 : head;
  }

  private length(): number {
    const length = this.integer(false);
    if (length < 0) throw new Error("negative length");
    return length;
  }

  private reference<T>(table: T[], head: number): T {
    const index = this.integer(true, head) - FIRST_REFERENCE;
    if (index < 0 || index >= table.length) throw new Error("dangling reference");
    return table[index]!;
  }

  private sharedString(): string {
    const head = this.byte();
    if (head === Tag.Nil) return "";
    if (head !== Tag.New) return this.reference(this.strings, head);
    const length = this.length();
    // Most are one-letter types, for which a call into the runtime costs more than all else.
    const text =
      length === 1 ? String.fromCharCode(this.byte()) : this.bytes.toString("latin1", this.skip(length), this.at);
    this.strings.push(text);
    return text;
  }

  private className(): string {
    let name: string | undefined;
    let head = this.byte();
    for (; head === Tag.New; head = this.byte()) {
      const next = this.sharedString();
      this.integer(true);
      this.objects.push(next);
      name ??= next;
    }
    const known = head === Tag.Nil ? "" : this.reference(this.objects, head);
    return name ?? (typeof known === "string" ? known : "");
  }

  /** Objects and C strings share one table, and take their number before their contents are read. */
  private shared(read: () => unknown): unknown {
    const head = this.byte();
    if (head === Tag.Nil) return null;
    if (head !== Tag.New) return this.reference(this.objects, head);
    // A reference to an object that is still being read gets this null, which breaks any cycle.
    const index = this.objects.push(null) - 1;
    this.objects[index] = read();
    return this.objects[index];
  }

  private object(): unknown {
    if (++this.depth > MAX_DEPTH) throw new Error("nested too deeply");
    const name = this.className();
    const values: unknown[] = [];
    while (this.bytes[this.at] !== Tag.End) this.group(values);
    this.at++;
    this.depth--;
    return build(name, values);
  }

  private group(values: unknown[]): void {
    const types = this.sharedString();
    const size = types[0] === "[" ? /^\[(\d+)[cC]\]$/.exec(types)?.[1] : undefined;
    if (size) values.push(this.bytes.subarray(this.skip(Number(size)), this.at));
    else for (const type of types.length > 2 ? types.replace(/\{[^=]*=|\}/g, "") : types) values.push(this.value(type));
  }

  private value(type: string): unknown {
    if (type === "@") return this.shared(() => this.object());
    if (type === "*") return this.shared(() => this.sharedString());
    if (type === "#") return this.className();
    if (type === "+") {
      const length = this.length();
      this.firstText ??= { start: this.at, end: this.at + length };
      return this.bytes.toString("utf8", this.skip(length), this.at);
    }
    if ("silq".includes(type)) return this.integer(true);
    if ("SILQ".includes(type)) return this.integer(false);
    if ("cCB".includes(type)) return this.byte();
    if (type !== "f" && type !== "d") throw new Error("unknown type");
    const head = this.byte();
    if (head !== Tag.Real) return this.integer(true, head);
    return type === "f" ? this.bytes.readFloatLE(this.skip(4)) : this.bytes.readDoubleLE(this.skip(8));
  }
}

class Attributed implements AttributedText {
  readonly text: string;
  readonly runs: Run[] = [];
  readonly damaged = false;

  constructor(values: unknown[]) {
    if (typeof values[0] !== "string") throw new Error("no text");
    this.text = values[0];
    const dictionaries = new Map<unknown, Run["attributes"]>();
    for (let i = 1, start = 0; i < values.length; ) {
      const number = values[i++];
      const length = Number(values[i++]);
      // A dictionary follows only the first use of its number.
      if (!dictionaries.has(number)) dictionaries.set(number, Object(values[i++]));
      this.runs.push({ start, length, attributes: dictionaries.get(number)! });
      start += length;
    }
  }
}

function build(className: string, values: unknown[]): unknown {
  switch (className) {
    case "NSAttributedString":
    case "NSMutableAttributedString":
      return new Attributed(values);
    case "NSDictionary":
    case "NSMutableDictionary": {
      const entries: Record<string, unknown> = Object.create(null);
      for (let i = 1; i + 1 < values.length; i += 2) {
        const key = values[i];
        if (typeof key === "string") entries[key] = values[i + 1];
      }
      return entries;
    }
    case "NSArray":
    case "NSMutableArray":
      return values.slice(1);
    default:
      // Strings, numbers, data and URLs all end with the value that matters.
      return values.at(-1);
  }
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function decodeAttributedBody(body: Uint8Array): AttributedText {
  const bytes = asBuffer(body);
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return { text: bytes.toString("utf16le", 2), runs: [], damaged: false };
  const reader = new Reader(bytes);
  try {
    return reader.root();
  } catch {
    const span = reader.firstText;
    return { text: span ? bytes.toString("utf8", span.start, span.end) : "", runs: [], damaged: true };
  }
}

/**
 * Finds the text of many bodies without reading their runs. Nearly all bodies open with one of a few sequences of
 * class names, so each opening that the parser has read is remembered, and a body that repeats it skips the parser.
 */
export class TextLocator {
  private static readonly MAX_OPENINGS = 8;
  private readonly openings: Uint8Array[] = [];
  start = 0;
  end = 0;

  /** Sets `start` and `end` to the UTF-8 bytes of the text. False means: decode the whole body. */
  locate(body: Uint8Array): boolean {
    for (const opening of this.openings) if (this.follows(opening, body)) return true;
    const reader = new Reader(asBuffer(body));
    try {
      reader.root();
    } catch {
      return false;
    }
    const { start, end } = reader.firstText ?? { start: 0, end: 0 };
    if (end > start && end - start < 0x80 && this.openings.length < TextLocator.MAX_OPENINGS) {
      this.openings.push(body.slice(0, start - 1));
    }
    this.start = start;
    this.end = end;
    return true;
  }

  private follows(opening: Uint8Array, body: Uint8Array): boolean {
    const at = opening.length;
    for (let i = at - 1; i >= 0; i--) if (body[i] !== opening[i]) return false;
    const head = body[at] ?? 0x80;
    if (head >= 0x80 && head !== Tag.Int16) return false;
    this.start = at + (head === Tag.Int16 ? 3 : 1);
    this.end = this.start + (head === Tag.Int16 ? body[at + 1]! | (body[at + 2]! << 8) : head);
    return this.end <= body.length;
  }
}
