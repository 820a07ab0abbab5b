import type { ASTNode } from '@marcbachmann/cel-js';
import { didYouMean } from '../../yaml/suggest.ts';
import { RECORDS } from '../cel/environments.ts';
import { duration, timestamp } from '../cel/functions.ts';
import { ANY_KEY, boundName, childrenOf, type Read } from '../cel/reads.ts';
import { DECLARED, textOf } from '../cel/rewrite.ts';
import { LIFETIMES, unknownStep } from '../memory.ts';
import { compileRegex } from '../regex.ts';
import type { Context } from './context.ts';

const WHERE_KNOWN = new Map([
  ['result', 'is known only in "after" effects and in the "value" of a fact'],
  ['approver', 'is known only in the "require" of "approve"'],
  ['args', 'is known only for a tool or a prompt'],
  ['tool', 'is known only for a tool or a prompt'],
  ['uri', 'is known only for a resource'],
  ['meta', 'is known only in "conversation"'],
  ['headers', 'is known only in "conversation"'],
]);

const ANNOTATIONS = ['title', 'readOnlyHint', 'destructiveHint', 'idempotentHint', 'openWorldHint'];

/** What is wrong with reading this, where `names` are known. */
export function misread(context: Context, [name = '', member, key]: Read, names: string[]): string | undefined {
  if (!names.includes(name)) return unknownName(context, name, names);
  if (name === 'step' && context.declared.steps.length === 0) return 'This policy has no steps, so there is no "step".';
  if (name === 'facts' && (member === undefined || member === ANY_KEY))
    return 'Name the fact, as in facts.doorIsClosed.';
  const members = membersOf(context, name);
  if (members && member !== undefined && member !== ANY_KEY && !members.includes(member))
    return unknownMember(context, name, member, members);
  const meant = name === 'tool' && key !== undefined && !ANNOTATIONS.includes(key) && didYouMean(key, ANNOTATIONS);
  return meant ? `Unknown annotation "${key}".${meant}` : undefined;
}

function membersOf({ declared, factNames }: Context, name: string): string[] | undefined {
  if (name === 'state' || name === 'userState') return [...declared[name].keys()];
  return name === 'facts' ? factNames : RECORDS[name] && Object.keys(RECORDS[name]);
}

/** Points to where a member of this name is declared. */
function declaredAs(context: Context, member: string): string {
  const owner = DECLARED.find((name) => membersOf(context, name)?.includes(member));
  return owner ? ` Did you mean "${owner}.${member}"?` : '';
}

function unknownName(context: Context, name: string, names: string[]): string {
  if (WHERE_KNOWN.has(name) && names.includes('state')) return `"${name}" ${WHERE_KNOWN.get(name)}.`;
  if (WHERE_KNOWN.has(name) || DECLARED.includes(name)) return `"${name}" is not known here, only ${names.join(', ')}.`;
  const advice = declaredAs(context, name) || didYouMean(name, names);
  return `Unknown name "${name}".${advice || ` A text needs quotes of its own, as in '"${name}"'. The names here are ${names.join(', ')}.`}`;
}

export function unknownMember(context: Context, name: string, member: string, members: string[]): string {
  const kind = name === 'facts' ? 'fact' : LIFETIMES.some((lifetime) => lifetime === name) ? 'variable' : 'field';
  const otherwise = kind === 'field' ? ` The fields are ${members.join(', ')}.` : ` Declare it under "${name}".`;
  return `Unknown ${kind} "${name}.${member}".${didYouMean(member, members) || (kind !== 'field' && declaredAs(context, member)) || otherwise}`;
}

/** Mistakes in literals and names that types do not show, anywhere in an expression. */
export function literalMistakes(context: Context, node: ASTNode, readsStep: boolean): string[] {
  const bound = boundName(node) ?? '';
  return [
    DECLARED.includes(bound) ? `"${bound}" cannot name a loop's variable. Choose another name.` : undefined,
    badArgument(node),
    ...(readsStep ? stepsComparedIn(node).map((step) => unknownStep(context.declared, step)) : []),
    ...childrenOf(node).flatMap((child) => literalMistakes(context, child, readsStep)),
  ].filter((mistake) => mistake !== undefined);
}

function stepsComparedIn(node: ASTNode): string[] {
  if (node.op !== '==' && node.op !== '!=' && node.op !== 'in') return [];
  if (!node.args.some((side) => side.op === 'id' && side.args === 'step')) return [];
  return node.args.flatMap((side) => (side.op === 'list' ? side.args : [side])).flatMap((item) => textOf(item) ?? []);
}

const PARSERS = new Map<string, (text: string) => unknown>([
  ['matches', compileRegex],
  ['duration', duration],
  ['timestamp', timestamp],
]);

function badArgument(node: ASTNode): string | undefined {
  if (node.op !== 'call' && node.op !== 'rcall') return undefined;
  const text = textOf(childrenOf(node).at(-1));
  try {
    if (text !== undefined) PARSERS.get(node.args[0])?.(text);
    return undefined;
  } catch (error) {
    return `${(error as Error).message}.`;
  }
}
