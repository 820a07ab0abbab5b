import {
  type Alias,
  type Document,
  isCollection,
  isMap,
  isNode,
  isScalar,
  type Node,
  type Pair,
  type Scalar,
  visit,
  type YAMLError,
} from 'yaml';
import { lineAt, restOfLine } from './lines.ts';
import { adviseQuotes, quote } from './quote.ts';

/** A mistake at an offset of the source. */
export interface Trap {
  offset: number;
  message: string;
}

/** Keys whose value is a sentence, in which `#word` is more likely text than a comment. */
const PROSE_KEYS = new Set(['message', 'confirm', 'notYet', 'purpose', 'description', 'title']);

const REFERENCE_IN_FLOW = /[[{,]\s*(?:[\w-]+: +)?([^"'[{,]*\$\{[^}]*\}[^,\]}]*)/;

export const startOf = (node: Node): number => node.range?.[0] ?? 0;

/** The first syntax error, and whatever YAML would read as something other than it looks, in the order to report them. */
export function findTraps(document: Document, text: string): Trap[] {
  const [error] = document.errors;
  if (!error) return findMisreadings(document, text);
  const [offset] = error.pos;
  const cause = causeOf(error, lineAt(text, offset));
  if (cause) return [{ offset, message: cause }];
  // After a syntax error the parser guesses, so what it finds further on is noise.
  const lineEnd = offset + restOfLine(text, offset).length;
  const message = `${error.message}.${error.code === 'BAD_INDENT' ? '' : adviseQuotes(text, offset)}`;
  return [...findMisreadings(document, text).filter((trap) => trap.offset <= lineEnd), { offset, message }];
}

/** The cause of a syntax error, where the parser names only its effect. */
function causeOf({ code }: YAMLError, line: string): string | undefined {
  if (code === 'MULTIPLE_DOCS')
    return 'A file holds one YAML document. Remove this "---", or give what follows its own file.';
  if (code === 'TAB_AS_INDENT') return 'YAML does not allow a tab here. Indent with spaces.';
  if (line.startsWith('```')) return 'This is a Markdown fence, not YAML. Remove it, and the one at the end.';
  if (/^[\s-]*\u00a0|:\u00a0/.test(line)) return 'YAML takes the no-break space here for text. Type an ordinary space.';
  const value = REFERENCE_IN_FLOW.exec(line)?.[1]?.trim();
  return value && `Inside [ ] or { }, YAML takes these braces for its own. Put it in quotes: ${quote(value)}`;
}

function findMisreadings(document: Document, text: string): Trap[] {
  const traps: Trap[] = [];
  const report = (node: Node, message: string | undefined): void => {
    if (message) traps.push({ offset: startOf(node), message });
  };
  visit(document, {
    Alias: (_key, alias, ancestors) => report(alias, aliasTrap(alias, document, ancestors)),
    Value(_key, node) {
      if (!node.tag || node.tag === 'tag:yaml.org,2002:str') return;
      const offset = Math.max(0, text.lastIndexOf(node.tag.startsWith('!') ? node.tag : '!!', startOf(node)));
      traps.push({ offset, message: `YAML reads a leading "!" as a tag and drops it.${adviseQuotes(text, offset)}` });
    },
    Pair(_key, { key, value }, ancestors) {
      if (isCollection(key)) {
        report(key, `YAML reads a text that starts with "{{" as a map.${adviseQuotes(text, startOf(key))}`);
      }
      if (!isScalar(key)) return;
      report(key, keyTrap(key, value, ancestors.at(-1), text));
      if (isNode(value) && cutsText(String(key.source), value, text)) {
        const advice = `${adviseQuotes(text, startOf(value), true)} (or, for a comment, put a space after the "#")`;
        report(value, `YAML reads " #" as the start of a comment, which cuts this text short.${advice}`);
      }
    },
  });
  return traps;
}

function aliasTrap(alias: Alias, document: Document, ancestors: readonly unknown[]): string | undefined {
  const anchored = alias.resolve(document);
  if (!anchored) return `YAML reads a leading "*" as an alias. Put it in quotes: ${quote(`*${alias.source}`)}`;
  return ancestors.includes(anchored) ? `The alias *${alias.source} is inside what it stands for.` : undefined;
}

function keyTrap(key: Scalar, value: unknown, map: unknown, text: string): string | undefined {
  const name = String(key.source);
  const advise = (): string => adviseQuotes(text, startOf(key), true);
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
