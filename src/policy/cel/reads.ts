import type { ASTNode } from '@marcbachmann/cel-js';
import { textOf } from './rewrite.ts';

/**
 * Something that an expression reads: a name, then keys, as `['args', 'items', 'price']`. Lists add nothing to a path,
 * and a key that is computed is `ANY_KEY`.
 */
export type Read = string[];

export const ANY_KEY = '*';

const CEL_NAMES = new Set('cel optional google bool int uint double string bytes list map type null_type'.split(' '));
const LOOPS = new Set(['all', 'exists', 'exists_one', 'filter', 'map']);
/** Keeps a long chain of computed keys from doubling the paths at each link. */
const MAX_ALIASES = 64;

/** What the variables of enclosing loops may stand for. */
type Bindings = ReadonlyMap<string, Read[]>;

export function childrenOf(node: ASTNode): ASTNode[] {
  if (node.op === 'value' || node.op === 'id') return [];
  return [node.args].flat(3).filter((part): part is ASTNode => typeof part !== 'string');
}

/** The name that a loop or `cel.bind` introduces. */
export function boundName(node: ASTNode): string | undefined {
  if (node.op !== 'rcall' || !(LOOPS.has(node.args[0]) || node.args[0] === 'bind')) return undefined;
  const [variable] = node.args[2];
  return variable?.op === 'id' ? variable.args : undefined;
}

/** Everything that an expression may read, followed through loop variables, `orValue`, branches and the like. */
export function findReads(root: ASTNode): Read[] {
  const reads = new Map<string, Read>();

  /** Notes what a node's value may be as read, and returns it. */
  function use(node: ASTNode, bindings: Bindings): Read[] {
    const paths = trace(node, bindings).slice(0, MAX_ALIASES);
    for (const path of paths) reads.set(JSON.stringify(path), path);
    return paths;
  }

  function select(owner: ASTNode, key: ASTNode | string, bindings: Bindings): Read[] {
    const owners = trace(owner, bindings).slice(0, MAX_ALIASES);
    const name = typeof key === 'string' ? key : textOf(key);
    if (name !== undefined) return owners.map((path) => [...path, name]);
    use(key as ASTNode, bindings);
    return owners.flatMap((path) => [path, [...path, ANY_KEY]]);
  }

  function trace(node: ASTNode, bindings: Bindings): Read[] {
    if (node.op === 'id') return bindings.get(node.args) ?? (CEL_NAMES.has(node.args) ? [] : [[node.args]]);
    if (node.op === '.' || node.op === '.?' || node.op === '[]' || node.op === '[?]')
      return select(node.args[0], node.args[1], bindings);
    const key = node.op === 'in' ? textOf(node.args[0]) : undefined;
    if (node.op === 'in' && key !== undefined)
      return use(node.args[1], bindings).map((path) =>
        path[0] === 'args' || path[0] === 'headers' ? [...path, key] : path,
      );

    const variable = boundName(node);
    if (node.op !== 'rcall' || variable === undefined) return childrenOf(node).flatMap((child) => use(child, bindings));
    const [method, receiver, [, ...rest]] = node.args;
    const [source = receiver, ...bodies] = method === 'bind' ? rest : [receiver, ...rest];
    const items = use(source, bindings);
    const results = bodies.map((body) => use(body, new Map(bindings).set(variable, items)));
    return method === 'filter' ? items : (results.at(-1) ?? []);
  }

  use(root, new Map());
  return [...reads.values()];
}

export const readsAny = (reads: Read[], ...names: string[]): boolean =>
  reads.some(([name = '']) => names.includes(name));

export const readsOf = (...items: ({ reads: Read[] } | undefined)[]): Read[] =>
  items.flatMap((item) => item?.reads ?? []);
