/** Writes the blobs that Messages keeps beside a message: typedstreams and keyed archives. */
import bplist from "bplist-creator";

type Attributes = { [name: string]: string | number | Attributes };

export interface Span {
  text: string;
  attributes?: Attributes;
}

const [NEW, NIL, END] = [0x84, 0x85, 0x86];

class TypedStreamWriter {
  readonly bytes: number[] = [4, 11, ...Buffer.from("streamtyped"), 0x81, 0xe8, 0x03];
  private readonly strings = new Map<string, number>();
  private readonly shared = new Map<string, number>();
  private objectCount = 0;

  integer(value: number): void {
    if (value >= -110 && value < 0x80) this.bytes.push(value & 0xff);
    else if (Math.abs(value) < 0x8000) this.bytes.push(0x81, value & 0xff, (value >> 8) & 0xff);
    else this.bytes.push(0x82, value & 0xff, (value >> 8) & 0xff, (value >> 16) & 0xff, (value >> 24) & 0xff);
  }

  sharedString(text: string): void {
    const index = this.strings.get(text);
    if (index !== undefined) return this.integer(index - 110);
    this.strings.set(text, this.strings.size);
    this.bytes.push(NEW);
    this.raw(text);
  }

  object(classes: string[], contents: () => void): void {
    this.sharedString("@");
    this.bytes.push(NEW);
    this.objectCount++;
    this.classChain([...classes, "NSObject"]);
    contents();
    this.bytes.push(END);
  }

  value(value: Attributes[string]): void {
    if (typeof value === "string") {
      this.object(["NSString"], () => {
        this.sharedString("+");
        this.raw(value);
      });
    } else if (typeof value === "number") {
      this.object(["NSNumber", "NSValue"], () => {
        this.sharedString("*");
        if (this.introduce("*i")) this.sharedString("i");
        this.sharedString("i");
        this.integer(value);
      });
    } else {
      this.object(["NSDictionary"], () => {
        this.sharedString("i");
        this.integer(Object.keys(value).length);
        for (const item of Object.entries(value).flat()) this.value(item);
      });
    }
  }

  private raw(text: string): void {
    const utf8 = Buffer.from(text);
    this.integer(utf8.length);
    for (const byte of utf8) this.bytes.push(byte);
  }

  /** Writes a reference to something already written, or else opens it and returns true. */
  private introduce(name: string): boolean {
    const index = this.shared.get(name);
    if (index !== undefined) this.integer(index - 110);
    else {
      this.shared.set(name, this.objectCount++);
      this.bytes.push(NEW);
    }
    return index === undefined;
  }

  private classChain([name, ...supers]: string[]): void {
    if (!name) this.bytes.push(NIL);
    else if (this.introduce(name)) {
      this.sharedString(name);
      this.integer(name === "NSString" ? 1 : 0);
      this.classChain(supers);
    }
  }
}

export function attributedBody(spans: Span[]): Buffer {
  const writer = new TypedStreamWriter();
  writer.object(["NSAttributedString"], () => {
    writer.value(spans.map(({ text }) => text).join(""));
    for (const [index, { text, attributes }] of spans.entries()) {
      writer.sharedString("iI");
      writer.integer(index + 1);
      writer.integer(text.length);
      writer.value({ __kIMMessagePartAttributeName: 0, ...attributes });
    }
  });
  return Buffer.from(writer.bytes);
}

export function plist(value: object): Buffer {
  return bplist(value as Parameters<typeof bplist>[0]);
}

export function keyedArchive(root: object): Buffer {
  const objects: unknown[] = ["$null"];
  const store = (value: unknown): { UID: number } => {
    const UID = objects.push(null) - 1;
    if (value instanceof URL) objects[UID] = { "NS.base": { UID: 0 }, "NS.relative": store(value.href) };
    else if (typeof value !== "object") objects[UID] = value;
    else objects[UID] = { "NS.keys": Object.keys(value!).map(store), "NS.objects": Object.values(value!).map(store) };
    return { UID };
  };
  return plist({ $archiver: "NSKeyedArchiver", $top: { root: store(root) }, $objects: objects });
}
