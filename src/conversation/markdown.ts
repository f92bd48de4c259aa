const FENCE = /^ {0,3}(```|~~~)[\w+#. -]*\r?$/;
const TABLE_RULE = /^\s*\|( *:?-+:? *\|)+\s*$/;
const TABLE_ROW = /^\s*\|(.+)\|\s*$/;
// One pass, so that nothing inside a code span is touched.
const INLINE =
  /(?<!`)`([^`]+)`(?!`)|(?<![\w\]])!?\[([^[\]]{1,200})\]\(((?:https?|mailto):[^\s()]+)\)|(?<![\w*/])(\*\*|~~)([^\s*~/](?:[^*~]{0,300}[^\s*~/])?)\4(?![\w*/])/g;

function inline(text: string): string {
  return text.replace(INLINE, (_, code?: string, label?: string, url?: string, mark?: string, inner?: string) => {
    if (url) return label === url ? url : `${label} (${url})`;
    return code ?? (mark === "~~" ? `(not: ${inline(inner!)})` : inline(inner!));
  });
}

/**
 * Markdown as it reads on a phone. Only marks that can mean nothing else are taken out, and all other text is kept
 * to the character: a full parser would eat the stars in `a*b*c` and the underscores in `__init__`.
 */
export function plainText(markdown: string): string {
  const lines = markdown.split("\n");
  const kept: string[] = [];
  let [inCode, inTable] = [false, false];
  for (const [index, line] of lines.entries()) {
    inTable = TABLE_ROW.test(line) && (inTable || TABLE_RULE.test(lines[index + 1] ?? ""));
    if (FENCE.test(line)) inCode = !inCode;
    else if (inCode) kept.push(line);
    else if (!inTable) {
      const isTitle = index === 0 && lines[1]?.trim() === "";
      kept.push(inline(line.replace(isTitle ? /^#{1,6} +/ : /^#{2,6} +/, "").replace(/^(\s*)\* (?=\S)/, "$1• ")));
    } else if (!TABLE_RULE.test(line)) {
      kept.push(
        inline(TABLE_ROW.exec(line)![1]!)
          .split("|")
          .map((cell) => cell.trim())
          .join(" · "),
      );
    }
  }
  return kept.join("\n");
}
