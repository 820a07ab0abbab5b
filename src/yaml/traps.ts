import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  type Node,
  type Pair,
  visit,
  type YAMLError,
} from 'yaml';
import { quote, quotedEntry } from './quote.ts';

/** A mistake at an offset of the source. */
export interface Trap {
  offset: number;
  message: string;
}

/** Keys whose value is a sentence, in which `#word` is more likely text than a comment. */
const PROSE_KEYS = new Set(['message', 'confirm', 'notYet', 'purpose', 'description', 'title']);

const SYNTAX_ADVICE: Partial<Record<YAMLError['code'], string>> = {
  MULTIPLE_DOCS: 'A file holds one YAML document. Remove this "---", or move what follows to a file of its own.',
  TAB_AS_INDENT: 'YAML does not allow a tab here. Indent with spaces.',
};

/** Syntax errors, and whatever YAML would read as something other than it looks, in the order to report them. */
export function findTraps(document: Document, text: string): Trap[] {
  const traps: Trap[] = [];
  const advise = (offset: number, keepComment?: boolean): string => {
    const entry = quotedEntry(lineAt(text, offset), offset - lineStart(text, offset), keepComment);
    return entry ? ` Put it in quotes: ${entry}` : '';
  };
  const report = (node: Node, message: string | undefined): void => {
    if (message) traps.push({ offset: startOf(node), message });
  };

  visit(document, {
    Alias: (_key, alias, ancestors) => report(alias, aliasTrap(alias, document, ancestors)),
    Value(_key, node) {
      if (!node.tag || node.tag === 'tag:yaml.org,2002:str') return;
      const offset = Math.max(0, text.lastIndexOf(node.tag.startsWith('!') ? node.tag : '!!', startOf(node)));
      traps.push({ offset, message: `YAML reads a leading "!" as a tag and drops it.${advise(offset)}` });
    },
    Pair(_key, pair, ancestors) {
      const { key, value } = pair;
      if (!isNode(key)) return;
      if (isScalar(key))
        report(
          key,
          keyTrap(pair, String(key.source), ancestors.at(-1), () => advise(startOf(key), true)),
        );
      else if (!isAlias(key)) report(key, `YAML reads a text that starts with "{{" as a map.${advise(startOf(key))}`);
      if (isScalar(key) && isNode(value) && cutsText(String(key.source), value, text)) {
        const advice = `${advise(startOf(value), true)} (or, for a comment, put a space after the "#")`;
        report(value, `YAML reads " #" as the start of a comment, which cuts this text short.${advice}`);
      }
    },
  });

  const syntax = document.errors.map(({ code, message, pos: [offset] }) => ({
    offset,
    message:
      SYNTAX_ADVICE[code] ??
      explainLine(lineAt(text, offset)) ??
      `${message}.${code === 'BAD_INDENT' ? '' : advise(offset)}`,
  }));
  // After a syntax error the parser guesses, so what it finds further on is noise.
  const firstError = syntax[0];
  if (!firstError) return traps;
  if (firstError.message === SYNTAX_ADVICE.TAB_AS_INDENT) return [firstError];
  const lineEnd = firstError.offset + restOfLine(text, firstError.offset).length;
  return [...traps.filter(({ offset }) => offset <= lineEnd), firstError];
}

export const startOf = (node: Node): number => node.range?.[0] ?? 0;

const lineStart = (text: string, offset: number): number => (offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1);

const lineAt = (text: string, offset: number): string => restOfLine(text, lineStart(text, offset));

/** The cause of a syntax error, where the parser names only its effect. */
function explainLine(line: string): string | undefined {
  if (line.startsWith('```')) return 'This is a Markdown fence, not YAML. Remove it, and the one at the end.';
  if (/^[\s-]*\u00a0|:\u00a0/.test(line))
    return 'YAML takes the no-break space in this line for text. Type an ordinary space instead.';
  const value = /[[{,]\s*(?:[\w-]+: +)?([^"'[{,]*\$\{[^}]*\}[^,\]}]*)/.exec(line)?.[1]?.trim();
  return (
    value && `Inside [ ] or { }, YAML reads the braces of a reference as its own. Put it in quotes: ${quote(value)}`
  );
}

export function restOfLine(text: string, offset: number): string {
  const end = text.indexOf('\n', offset);
  return text.slice(offset, end === -1 ? undefined : end);
}

function aliasTrap(alias: Alias, document: Document, ancestors: readonly unknown[]): string | undefined {
  const anchored = alias.resolve(document);
  if (!anchored) return `YAML reads a leading "*" as an alias. Put it in quotes: ${quote(`*${alias.source}`)}`;
  return ancestors.includes(anchored) ? `The alias *${alias.source} is inside what it stands for.` : undefined;
}

function keyTrap({ key, value }: Pair, name: string, map: unknown, advise: () => string): string | undefined {
  if (name === '__proto__') return '"__proto__" cannot be a key.';
  if (isMap(map) && firstKeys(map.items).get(name) !== key) {
    return `"${name}" is given twice, and only one would count. Keep one, or join them.`;
  }
  if (value === null) return `"${name}" has no value. If it is the rest of a text, the comma cut it off.${advise()}`;
  if (!isScalar(value) || value.source !== '' || value.type !== 'PLAIN' || value.tag) return undefined;
  return `"${name}" has no value. Give it one, or remove the key.${value.comment && PROSE_KEYS.has(name) ? advise() : ''}`;
}

const keysOfMaps = new WeakMap<Pair[], Map<string, unknown>>();

/** The first key node of each name. Kept, so that a large map is scanned once. */
function firstKeys(pairs: Pair[]): Map<string, unknown> {
  const keys =
    keysOfMaps.get(pairs) ??
    new Map(pairs.toReversed().map(({ key }) => [isScalar(key) ? String(key.source) : '', key]));
  keysOfMaps.set(pairs, keys);
  return keys;
}

function cutsText(key: string, value: Node, text: string): boolean {
  if (!isScalar(value) || value.type !== 'PLAIN' || !value.source) return false;
  const comment = /^\s+#(.*)/.exec(restOfLine(text, value.range?.[1] ?? 0))?.[1];
  if (comment === undefined) return false;
  const insideQuotes = value.source.split('"').length % 2 === 0 && comment.includes('"');
  return insideQuotes || /^\s*\{\{/.test(comment) || (PROSE_KEYS.has(key) && /^[^\s#]/.test(comment));
}
