import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  visit,
} from 'yaml';
import type { z } from 'zod';
import { ExactNumber } from '../mcp/json.ts';
import { lineAt } from './lines.ts';
import type { Problem } from './problem.ts';
import { findTraps, startOf, type Trap } from './traps.ts';
import { type Fault, validate } from './validate.ts';

export interface YamlOptions {
  /** Applied to every string value before the schema. An Error that it throws becomes a problem at that value. */
  mapString?(text: string): string;
}

export interface YamlSource {
  /** A problem at the value that `path` leads to, or at the nearest one that exists. */
  problemAt(path: PropertyKey[], message: string, severity?: Problem['severity']): Problem;
  /** The value at `path` as it is written in the file. */
  textAt(path: PropertyKey[]): string;
}

export interface YamlReading<Value> extends YamlSource {
  /** Absent if there are problems. */
  value?: Value;
  /** What was read, before the schema. Absent if the text is not YAML. */
  data?: unknown;
  problems: Problem[];
}

const MAX_ALIAS_COUNT = 1000;

/**
 * Reads one YAML document and checks it against `schema`. It never throws, and reports at most one problem of YAML
 * per line. An integer too long for a double is read as an `ExactNumber`.
 */
export function readYaml<S extends z.ZodType>(
  fileText: string,
  file: string,
  schema: S,
  options: YamlOptions = {},
): YamlReading<z.output<S>> {
  const text = fileText.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    lineCounter,
    intAsBigInt: true,
    merge: true,
    prettyErrors: false,
    uniqueKeys: false,
    logLevel: 'error',
  });

  const problemAtOffset = ({ offset, message }: Trap, severity: Problem['severity'] = 'error'): Problem => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line, column: col, message, severity, excerpt: lineAt(text, offset) };
  };
  const offsetOf = (path: PropertyKey[], at: Fault['at']): number => {
    const node = locate(document, path, at);
    return node ? startOf(node) : 0;
  };
  const source: YamlSource = {
    problemAt: (path, message, severity) => problemAtOffset({ offset: offsetOf(path, 'value'), message }, severity),
    textAt: (path) => text.slice(...(locate(document, path, 'value')?.range ?? [0, 0]).slice(0, 2)).trim(),
  };

  const { data, traps } = readData(document, text, options);
  const trapped = new Map<number, Problem>();
  for (const problem of traps.map((trap) => problemAtOffset(trap))) {
    if (!trapped.has(problem.line)) trapped.set(problem.line, problem);
  }
  if (data === undefined) return { ...source, problems: [...trapped.values()] };

  const { value, faults } = validate(schema, data);
  const problems = faults
    .map(({ path, message, at }) => problemAtOffset({ offset: offsetOf(path, at), message }))
    .filter(({ line }) => !trapped.has(line))
    .concat(...trapped.values())
    .sort((a, b) => a.line - b.line || a.column - b.column);
  return { ...source, data, problems, value: problems.length === 0 ? value : undefined };
}

function readData(document: Document, text: string, options: YamlOptions): { data?: unknown; traps: Trap[] } {
  if (text.includes('\0')) return { traps: [{ offset: 0, message: 'This file is not UTF-8 text. Save it as UTF-8.' }] };
  let traps: Trap[] = [];
  try {
    traps = findTraps(document, text);
    if (document.errors.length > 0) return { traps };
    traps.push(...convertScalars(document, options));
    const data: unknown = document.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
    return data === null ? { traps: [{ offset: 0, message: 'This file is empty.' }] } : { data, traps };
  } catch (error) {
    return { traps: traps.length > 0 ? traps : [{ offset: 0, message: `${(error as Error).message}.` }] };
  }
}

function convertScalars(document: Document, { mapString }: YamlOptions): Trap[] {
  const traps: Trap[] = [];
  visit(document, {
    Scalar(place, scalar) {
      const { value } = scalar;
      if (place === 'key') {
        if (typeof value !== 'symbol') scalar.value = scalar.source;
      } else if (typeof value === 'bigint') {
        scalar.value = Number.isSafeInteger(Number(value)) ? Number(value) : new ExactNumber(String(value));
        // Left to itself, the library would call the value's toJSON, which rounds.
        scalar.toJSON = () => scalar.value;
      } else if (typeof value === 'string' && mapString) {
        try {
          scalar.value = mapString(value);
        } catch (error) {
          traps.push({ offset: startOf(scalar), message: (error as Error).message });
        }
      }
    },
  });
  return traps;
}

/** The node at `path`; where the path leads nowhere, the key of the last node on the way. */
function locate(document: Document, path: PropertyKey[], at: Fault['at']): Node | undefined {
  let value: unknown = document.contents;
  let key = value;
  for (const segment of path) {
    const parent = isAlias(value) ? value.resolve(document) : value;
    // One item may stand for a list of one.
    if (segment === 0 && !isSeq(parent)) continue;
    const pair = isMap(parent)
      ? parent.items.findLast((item) => isScalar(item.key) && item.key.source === String(segment))
      : undefined;
    value = isSeq(parent) ? parent.items[Number(segment)] : pair?.value;
    key = pair?.key ?? value ?? key;
    if (!value) break;
  }
  return [at === 'value' && value, key].find((node) => isNode(node));
}
