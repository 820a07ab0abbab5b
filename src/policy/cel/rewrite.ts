import type { ASTNode } from '@marcbachmann/cel-js';
import { OPERATORS } from './operators.ts';

/** Names whose members are declared in the policy, and looked up one by one. */
export const DECLARED = ['state', 'userState', 'facts'];

const REPLACED = new Set(['matches', 'duration', 'timestamp', 'type']);
const RETURNS_INTEGER = /^(size|int|uint|indexOf|lastIndexOf|at|get[A-Z]\w+)$/;
const FIRST_INTEGER_PARAMETER = new Map([
  ['substring', 0],
  ['at', 0],
  ['indexOf', 1],
  ['lastIndexOf', 1],
  ['split', 1],
]);

/** The variable that stands for `state.cartItems` and the like when an expression runs. */
export const memberName = (root: string, member: string): string => `${root}__${member}`;

/**
 * Writes an expression again in the CEL that the library knows, where every number is a double. To `check` its types,
 * operators stay operators. To `run` it, they become calls of `OPERATORS`.
 */
export function rewrite(root: ASTNode, purpose: 'check' | 'run'): string {
  const running = purpose === 'run';
  const list = (nodes: ASTNode[]): string => nodes.map(print).join(', ');

  function print(node: ASTNode): string {
    switch (node.op) {
      case 'value':
        return literal(node);
      case 'id':
        return node.args === 'int' || node.args === 'uint' ? 'double' : node.args;
      case '.':
      case '.?':
      case '[]':
      case '[?]':
        return access(node);
      case 'call':
        return call('', ...node.args);
      case 'rcall':
        return call(`${print(node.args[1])}.`, node.args[0], node.args[2]);
      case 'list':
        return `[${list(node.args)}]`;
      case 'map':
        return running
          ? `_map([${node.args.map((entry) => `[${list(entry)}]`)}])`
          : `{${node.args.map((entry) => entry.map(print).join(': '))}}`;
      case '?:':
        return `(${print(node.args[0])} ? ${print(node.args[1])} : ${print(node.args[2])})`;
      case '!_':
        return `(!${print(node.args)})`;
      case '-_':
        return running ? `${OPERATORS['-'].name}(0.0, ${print(node.args)})` : `(-${print(node.args)})`;
      case '&&':
      case '||':
        return `(${chain(node, node.op)})`;
      default:
        return running
          ? `${OPERATORS[node.op].name}(${list(node.args)})`
          : `(${node.args.map(print).join(` ${node.op} `)})`;
    }
  }

  /** Without inner brackets, which would count against the parser's depth. */
  function chain(node: ASTNode, operator: '&&' | '||'): string {
    return node.op === operator ? node.args.map((side) => chain(side, operator)).join(` ${operator} `) : print(node);
  }

  function access({ op, args: [owner, key] }: Extract<ASTNode, { op: '.' | '.?' | '[]' | '[?]' }>): string {
    const name = typeof key === 'string' ? key : textOf(key);
    if (running && name !== undefined && owner.op === 'id' && DECLARED.includes(owner.args)) {
      return op.includes('?') ? `optional.of(${memberName(owner.args, name)})` : memberName(owner.args, name);
    }
    if (typeof key === 'string') return `${print(owner)}${op}${key}`;
    const optional = op === '[?]';
    if (running) return `${OPERATORS[optional ? '[?]' : '[]'].name}(${list([owner, key])})`;
    return `${print(owner)}[${optional ? '?' : ''}dyn(${print(key)})]`;
  }

  function call(receiver: string, name: string, args: ASTNode[]): string {
    const [first] = args;
    if (!receiver && name === 'has' && args.length === 1 && first?.op === '.')
      return `${access({ ...first, op: '.?' })}.hasValue()`;
    const integersFrom = FIRST_INTEGER_PARAMETER.get(name) ?? args.length;
    const printed = args.map((arg, at) => (at < integersFrom ? print(arg) : `int(${print(arg)})`));
    const text = `${receiver}${REPLACED.has(name) ? '_' : ''}${name}(${printed.join(', ')})`;
    return RETURNS_INTEGER.test(name) ? `_number(${text})` : text;
  }

  return print(root);
}

function literal({ args: value, input, start, end }: Extract<ASTNode, { op: 'value' }>): string {
  if (value === null) return 'dyn(null)';
  const plain = value.valueOf();
  if (typeof plain !== 'bigint') return input.slice(start, end);
  return Number.isSafeInteger(Number(plain)) ? `${plain}.0` : `_number("${plain}")`;
}

/** The text of a node that is a string literal. */
export const textOf = (node: ASTNode | undefined): string | undefined =>
  node?.op === 'value' && typeof node.args === 'string' ? node.args : undefined;
