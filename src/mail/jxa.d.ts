/** The script's text, when it is imported as text. */
declare const source: string;
export default source;

/** Answers one JSON request, given Mail's scripting object. */
export function answer(mail: unknown, json: string): string;
