import { type ASTNode, ParseError, type TypeCheckResult } from '@marcbachmann/cel-js';
import { ExactNumber, isObject } from '../../mcp/json.ts';
import { quote } from '../../yaml/quote.ts';
import { didYouMean } from '../../yaml/suggest.ts';
import { kindOfType, runtime } from '../cel/environments.ts';
import { inOurWords } from '../cel/error.ts';
import { findReads, type Read, readsAny } from '../cel/reads.ts';
import { rewrite } from '../cel/rewrite.ts';
import type { Kind } from '../cel/values.ts';
import type { Expression, Selector, Template } from '../model.ts';
import type { Context, Path } from './context.ts';
import { literalMistakes, misread } from './mistakes.ts';

/** What every expression about a call can read. */
export const SITUATION = ['user', 'step', 'state', 'userState', 'facts', 'conversation', 'now'];
export const ANY_TARGET = [...SITUATION, 'tool', 'args', 'uri'];

/** Stands in for an expression with mistakes. Its policy is never handed out. */
const PLACEHOLDER = runtime.parse('null');

export function namesFor({ tools, prompts, resources }: Selector): string[] {
  const named = tools.length + prompts.length > 0;
  if (named === resources.length > 0) return ANY_TARGET;
  return [...SITUATION, ...(named ? ['tool', 'args'] : ['uri'])];
}

/** Compiles a YAML value as an expression that may read `names` and must give a value of the `expected` kind. */
export function compileExpression(
  context: Context,
  value: unknown,
  path: Path,
  names: string[],
  expected: Kind = 'null',
): Expression {
  const source = sourceOf(value).trim();
  const failed = (mistakes: string[]): Expression => {
    for (const mistake of new Set(mistakes)) context.error(path, mistake);
    return { ...context.placeOf(path), source, ast: PLACEHOLDER.ast, reads: [], run: PLACEHOLDER };
  };
  if (Array.isArray(value) || isObject(value)) return failed([nestedValue(value, path)]);
  const ast = parse(source);
  if (ast instanceof ParseError) return failed([syntaxMistake(source, ast)]);

  const direct = findReads(ast);
  const mistakes = [
    ...direct.flatMap((read) => misread(context, read, names) ?? []),
    ...literalMistakes(context, ast, readsAny(direct, 'step')),
  ];
  if (mistakes.length > 0) return failed(mistakes);
  const mistyped = typeMistake(context, context.checker.check(rewrite(ast, 'check')), expected);
  if (mistyped) return failed([mistyped]);
  const run = parseRewritten(ast);
  if (run instanceof ParseError) return failed([`This expression is too large: ${run.summary}.`]);
  return {
    ...context.placeOf(path),
    source,
    ast,
    reads: [...direct, ...readsOfFacts(context, direct, path, names)],
    run,
  };
}

export const compileCondition = (
  context: Context,
  value: string | boolean | undefined,
  path: Path,
  names: string[],
): Expression | undefined => (value === undefined ? undefined : compileExpression(context, value, path, names, 'bool'));

export const compileArguments = (
  context: Context,
  args: Record<string, unknown>,
  path: Path,
  names: string[],
): Map<string, Expression> =>
  new Map(
    Object.entries(args).map(([name, value]) => [name, compileExpression(context, value, [...path, name], names)]),
  );

export function compileTemplate(context: Context, source: string, path: Path, names: string[]): Template {
  const parts: Template['parts'] = [];
  let rest = source;
  for (let open = rest.indexOf('{{'); open !== -1; open = rest.indexOf('{{')) {
    // The expression may itself hold "}}", in a map or a text.
    const ends = [...rest.matchAll(/\}(?=\})/g)].map(({ index }) => index).filter((index) => index > open);
    const close = ends.find((end) => !(parse(rest.slice(open + 2, end)) instanceof ParseError)) ?? ends[0];
    if (close === undefined) {
      context.error(path, 'A "{{" has no "}}" to close it.');
      break;
    }
    parts.push(rest.slice(0, open), compileExpression(context, rest.slice(open + 2, close), path, names));
    rest = rest.slice(close + 2);
  }
  return {
    source,
    parts: [...parts, rest],
    reads: parts.flatMap((part) => (typeof part === 'string' ? [] : part.reads)),
  };
}

function sourceOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(sourceOf).join(', ')}]`;
  if (isObject(value))
    return `{${Object.entries(value)
      .map(([key, item]) => `${JSON.stringify(key)}: ${sourceOf(item)}`)
      .join(', ')}}`;
  return value instanceof ExactNumber ? value.text : String(value);
}

function nestedValue(value: unknown, path: Path): string {
  const entry = `${String(path.at(-1))}: ${quote(sourceOf(value))}`;
  return `YAML reads this as a ${Array.isArray(value) ? 'list' : 'map'}, but it must be an expression. Put it in quotes: ${entry}`;
}

function parse(source: string): ASTNode | ParseError {
  try {
    return runtime.parse(source).ast;
  } catch (error) {
    return error as ParseError;
  }
}

function parseRewritten(ast: ASTNode): Expression['run'] | ParseError {
  try {
    return runtime.parse(rewrite(ast, 'run'));
  } catch (error) {
    return error as ParseError;
  }
}

function syntaxMistake(source: string, { summary, range }: ParseError): string {
  const rest = source.slice(range?.start ?? 0);
  const advice =
    /^(=(?!=)|and\b|or\b)|^not\b/.test(rest) || source.startsWith('not ') ? ' The operators are ==, &&, || and !.' : '';
  const braces = source.includes('{{') ? ' Write it without {{ }}, which is for texts.' : '';
  return `This is not a valid expression ${rest ? `at "${rest.slice(0, 20)}"` : 'at its end'}: ${summary}.${advice}${braces}`;
}

function typeMistake({ checker }: Context, { type = '', error }: TypeCheckResult, expected: Kind): string | undefined {
  if (error) {
    const called = error.code === 'no_matching_overload' && /(\w+)\(/.exec(error.summary)?.[1];
    const functions = called ? checker.getDefinitions().functions.map(({ name }) => name) : [];
    if (called && !functions.includes(called))
      return `Unknown function "${called}".${didYouMean(
        called,
        functions.map((name) => name.replace('_', '')),
      )}`;
    return `The types do not fit: ${inOurWords(error.summary)}.`;
  }
  const kind = kindOfType(type);
  if (kind === 'any' || kind === expected || (kind !== undefined && expected === 'null')) return undefined;
  const advice = type.startsWith('optional') ? ' Add .orValue(…) or .hasValue().' : '';
  const wanted = expected === 'bool' ? 'true or false' : expected === 'null' ? 'data' : `a ${expected}`;
  return `This must give ${wanted}, but its type is ${kind ?? type}.${advice}`;
}

function readsOfFacts(context: Context, direct: Read[], path: Path, names: string[]): Read[] {
  const facts = new Set(direct.flatMap(([name, fact]) => (name === 'facts' ? (fact ?? []) : [])));
  return [...facts].flatMap((fact) => {
    const reads = context.readsOfFact(fact, path);
    const [unknown] = reads.find(([name = '']) => !names.includes(name)) ?? [];
    if (unknown) context.error(path, `facts.${fact} reads "${unknown}", which is not known here.`);
    return reads;
  });
}
