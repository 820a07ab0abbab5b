import { revealHidden } from '../../gate/consents/hidden-characters.ts';

export const DRY_RUN = 'The policy has "enforce: false", so the gateway hides and refuses nothing yet.';

/** Joiners and spaces that scripts and emoji need. */
const ORDINARY = new Set(['U+00A0', 'U+200C', 'U+200D', 'U+3000', 'U+FE0F']);

const shown = (code: string): string =>
  ORDINARY.has(code) ? String.fromCodePoint(Number.parseInt(code.slice(2), 16)) : `<${code}>`;

/** On one line, with a code such as `<U+001B>` for each character that could steer a terminal or hide from a reader. */
export const printable = (text: string): string => revealHidden(text, shown).join('').replaceAll('\n', ' ');

export const toLines = (lines: string[]): string => lines.map(printable).join('\n');

export const indented = (lines: string[]): string[] => lines.map((line) => line && `  ${line}`);

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${count} ${count === 1 ? noun : plural}`;

export const userText = (roles: string[]): string => roles.join(' + ') || 'no role';

/** Text that Markdown shows as it is, also in a table's cell. */
export const markdownText = (text: string): string => text.replace(/[\\`*[\]<>|&~$@#]|\b_|_\b/g, '\\$&');

export const markdownTable = (heads: string[], rows: string[][]): string[] =>
  [heads, heads.map(() => '---'), ...rows.map((cells) => cells.map((cell) => markdownText(printable(cell))))].map(
    (cells) => `| ${cells.join(' | ')} |`,
  );
