export const MASKED_CODE = "[code hidden]";

// Four to eight digits, also as 123-456, 123 456 or G-123456, but not within a number, date, time, price or path.
const DIGITS = /(?<![\w+$€£#/]|\d[.,:-])(?:[A-Z]{1,3}-)?(?:\d{3,4}[- ]\d{3,4}|\d{4,8})(?![\w%/]|[.,:-]\d)/g;
const LETTERS_AND_DIGITS = /(?<=(?:code|otp|pin)(?: is:?|:) ?)(?=[a-z-]*\d)[a-z\d]{3,8}(?:-[a-z\d]{3,5})?\b/gi;

const SAYS_LOGIN = new RegExp(
  [
    "(verif\\w{0,12}|security|log.?in|sign.?in|auth\\w{0,12}|confirmation|access|activation|recovery|reset|temporary) (code|pin)",
    "one.?time (code|pass|pin)|\\b(otp|2fa|mfa|passcode|m?tan)\\b|two.(factor|step)",
    "\\byour (\\S+ ){0,3}(code|pin)( is|:)|\\bis your (\\S+ ){0,4}(code|pin)\\b|\\b(use|enter) .{0,25}to (verify|log.?in|sign.?in)",
    "(do not|don.t|never) share",
    "code de (v[ée]rif|s[ée]cu|conn|conf|valid)|votre code|c[óo]digo|codice|(bestätigungs|sicherheits|anmelde|verificatie)code",
    "(dein|ihr) (\\S+ )?code|код|验证码|驗證碼|校验码|動態密碼|認証(コード|番号)|確認コード|ワンタイム|인증\\s?(번호|코드)|رمز",
  ].join("|"),
  "i",
);
const SAYS_CODE = /code|\bpin\b|password/i;
// Programmers' and postal codes are not secrets.
const FOLLOWS_THE_WORD_CODE =
  /(?<!(?:exit|error|status|return|response|zip|post|postal|area|http) )\b(?:code|pin)(?: is)?:? ?$/i;

function hideMarked(text: string, marked: string[]): string {
  return marked.reduce((masked, code) => masked.replaceAll(code, MASKED_CODE), text);
}

/** Hides only what Messages marked or what plainly follows the word "code". A task about login code keeps its numbers. */
export function maskPlainCodes(text: string, marked: string[]): string {
  const rest = hideMarked(text, marked);
  return rest.replace(DIGITS, (digits, at: number) => {
    const named =
      FOLLOWS_THE_WORD_CODE.test(rest.slice(Math.max(0, at - 24), at)) ||
      rest.startsWith(" is your ", at + digits.length);
    return named ? MASKED_CODE : digits;
  });
}

/** Hides login codes: those that Messages marked, and every likely number in a text whose wording gives one away. */
export function maskOneTimeCodes(text: string, marked: string[], fromMachine: boolean): string {
  if (!/\d/.test(text)) return hideMarked(text, marked);
  if (!SAYS_LOGIN.test(text) && !(fromMachine && SAYS_CODE.test(text))) return maskPlainCodes(text, marked);
  return hideMarked(text, marked).replace(DIGITS, MASKED_CODE).replace(LETTERS_AND_DIGITS, MASKED_CODE);
}
