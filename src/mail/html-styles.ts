/** Enough of CSS to tell whether a person would see an element's text. */

type Declarations = Map<string, string>;
export type Attributes = Record<string, string>;

/** What an element's children inherit. All but `removed` can be undone further in. */
export interface Look {
  removed: boolean;
  invisible: boolean;
  fontPixels: number;
  colour?: string;
  /** Undefined when it cannot be known, as over a picture. */
  background?: string;
}

const NEVER_SHOWN = new Set(["script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist"]);
const SMALLEST_LEGIBLE_PIXELS = 3;
const OFF_SCREEN_PIXELS = -500;
const PIXELS_PER_UNIT: Record<string, number> = { pt: 4 / 3, pc: 16, rem: 16, in: 96, cm: 38, mm: 3.8, vw: 8, vh: 8 };
const IMPORTANT = "!";
const MATTERS =
  /^(display|visibility|opacity|font(-size)?|color|background(-image)?|overflow(-y)?|(max-)?(height|width)|(margin-)?(left|top)|text-indent|clip|transform)$/;
const COMMENT_OR_STYLE = /<!--[\s\S]*?(?:-->|$)|<style\b([^<>]*)>([\s\S]*?)(?:<\/style|$)/gi;

function withoutComments(css: string): string {
  return css.replace(/\/\*[\s\S]*?(?:\*\/|$)/g, "");
}

/** An `!important` value is also kept under a key of its own, which ordinary values cannot overwrite. */
function declare(css: string, into: Declarations): Declarations {
  const plain = withoutComments(css).replace(/\\([\da-f]{1,6})\s?|\\/gi, (_, hex?: string) =>
    hex ? String.fromCharCode(Number.parseInt(hex, 16)) : "",
  );
  for (const declaration of plain.toLowerCase().split(";")) {
    const colon = declaration.indexOf(":");
    if (colon < 0) continue;
    const name = declaration.slice(0, colon).trim().replace("background-color", "background");
    const [value, priority] = declaration.slice(colon + 1).split("!");
    if (MATTERS.test(name)) into.set(priority ? IMPORTANT + name : name, value!.trim().slice(0, 100));
  }
  return into;
}

/** NaN for a keyword. */
function pixels(length: string | undefined, em = 16): number {
  const [, amount, unit = ""] = /^([-+]?[\d.]+)([a-z%]*)/.exec(length ?? "") ?? [];
  return Number(amount) * (unit === "em" ? em : unit === "%" ? em / 100 : (PIXELS_PER_UNIT[unit] ?? 1));
}

function colourOf(value: string): string | undefined {
  const colour = Bun.color(value, "{rgba}");
  return colour ? (colour.a < 0.05 ? "transparent" : `${colour.r},${colour.g},${colour.b}`) : undefined;
}

export function isLegible({ removed, invisible, fontPixels, colour, background }: Look): boolean {
  const blendsIn = colour === "transparent" || (colour !== undefined && colour === background);
  return !removed && !invisible && !blendsIn && fontPixels >= SMALLEST_LEGIBLE_PIXELS;
}

export class StyleSheet {
  private readonly rules = new Map<string, Declarations>();
  /** A rule that is not understood may paint any background. */
  private knowsBackgrounds = true;

  /** Takes the rules for a tag, class or id. Those for another medium, screen size or mail program are passed over. */
  constructor(html: string) {
    for (const [, attributes, css] of html.matchAll(COMMENT_OR_STYLE)) {
      if (!css || /media\s*=\s*["']?print/i.test(attributes!)) continue;
      let depth = 0;
      let selectors = "";
      for (const [, text, brace] of withoutComments(css.replace(/<!--|-->/g, "")).matchAll(/([^{}]*)([{}]|$)/g)) {
        if (brace === "{" && depth++ === 0) selectors = text!.split(";").at(-1)!;
        if (brace === "}" && depth > 0 && --depth === 0 && !selectors.includes("@")) this.add(selectors, text!);
      }
    }
  }

  get page(): Look {
    const background = this.knowsBackgrounds ? colourOf("white") : undefined;
    return { removed: false, invisible: false, fontPixels: 16, background };
  }

  lookOf(tag: string, attributes: Attributes, parent: Look): Look {
    if (parent.removed) return parent;
    if (NEVER_SHOWN.has(tag) || "hidden" in attributes) return { ...parent, removed: true };
    const style = this.styleOf(tag, attributes);
    if (style.size === 0) return parent;
    const get = (name: string): string | undefined => style.get(IMPORTANT + name) ?? style.get(name);
    const font = get("font-size") ?? /(?:^|\s)(0(?![\d.])|[\d.]+[a-z%]+)/.exec(get("font") ?? "")?.[1];
    const size = pixels(font, parent.fontPixels);
    const [colour, paint, visibility] = [get("color"), get("background-image") ?? get("background"), get("visibility")];
    const painted = paint === undefined || paint === "none" ? "transparent" : colourOf(paint);
    return {
      removed: isRemoved(get),
      invisible: visibility ? /hidden|collapse/.test(visibility) : parent.invisible,
      fontPixels: Number.isNaN(size) ? (font && font !== "inherit" ? 16 : parent.fontPixels) : size,
      colour: colour && colour !== "inherit" ? colourOf(colour) : parent.colour,
      background: painted === "transparent" ? parent.background : this.knowsBackgrounds ? painted : undefined,
    };
  }

  private add(selectors: string, css: string): void {
    const declared = declare(css, new Map());
    const paints = css.includes("background");
    for (const selector of selectors.toLowerCase().split(",")) {
      const key = selector.trim();
      if (/^[\w-]*(?:[.#][\w-]+)?$/.test(key))
        this.rules.set(key, new Map([...(this.rules.get(key) ?? []), ...declared]));
      else if (paints) this.knowsBackgrounds = false;
    }
  }

  private styleOf(tag: string, { style, id, class: classes, color, bgcolor, background }: Attributes): Declarations {
    const declared: Declarations = new Map();
    if (color) declared.set("color", color);
    if (background || bgcolor) declared.set("background", background ? "url()" : bgcolor!);
    if (tag === "a") declared.set("color", "blue");
    if (this.rules.size > 0) {
      const marks = [...(classes?.split(/\s+/).map((name) => `.${name}`) ?? []), `#${id}`];
      for (const selector of [tag, ...marks.flatMap((mark) => [mark, tag + mark])]) {
        for (const [name, value] of this.rules.get(selector.toLowerCase()) ?? []) declared.set(name, value);
      }
    }
    return style ? declare(style, declared) : declared;
  }
}

function isRemoved(get: (name: string) => string | undefined): boolean {
  const some = (names: string[], most: number): boolean => names.some((name) => pixels(get(name)) <= most);
  const clipped = /hidden|clip/.test(get("overflow") ?? get("overflow-y") ?? "");
  return (
    get("display") === "none" ||
    pixels(get("opacity"), 1) < 0.05 ||
    (clipped && some(["height", "max-height", "width", "max-width"], 1)) ||
    some(["left", "top", "text-indent", "margin-left", "margin-top"], OFF_SCREEN_PIXELS) ||
    /^rect\([01]\D/.test(get("clip") ?? "") ||
    /scale[xy]?\(0[,)]/.test(get("transform") ?? "")
  );
}
