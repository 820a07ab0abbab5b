/** Characters that show as nothing or as a plain space, or that reorder the text around them. Not newline, tab or space. */
const HIDDEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

const codeOf = (character: string): string =>
  `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;

/** The text in parts, with what `show` makes of a code such as `U+202E` in place of each hidden character. */
export const revealHidden = <T>(text: string, show: (code: string) => T): (string | T)[] =>
  text.split(HIDDEN).map((part, place) => (place % 2 === 0 ? part : show(codeOf(part))));
