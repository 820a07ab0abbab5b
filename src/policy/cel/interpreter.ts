import type { ASTNode } from '@marcbachmann/cel-js';
import type { JsonObject } from '../../mcp/json.ts';
import { CostBudget, LoopPace, spend, withinBudget } from '../cost-budget.ts';
import { Halt } from '../evaluate.ts';
import type { FactRequest } from '../types.ts';
import { ExpressionError } from './error.ts';
import { type Overload, overloadsOf, truncate } from './functions.ts';
import { fromInteger, type Numeric } from './numbers.ts';
import { field, OPERATORS, optionalField } from './operators.ts';
import {
  asBinder,
  asFactCall,
  type Binder,
  childrenOf,
  DECLARED,
  isName,
  memberName,
  type Node,
  parseExpression,
  textOf,
} from './syntax.ts';
import { computedPattern, literalPattern } from './texts.ts';
import { asBoolean, isMap, KEY_COST, keyOf, keysOf, mapOf, Optional, Type, type TypeName, typeOf } from './values.ts';

// The library parses expressions and checks their types. They are run here, as a tree of closures, because the
// library's evaluator cannot count work, gather the facts that a loop needs, or have its functions replaced.

/** The values of the names in an expression. A fact with parameters is a function of its arguments. */
export interface Variables {
  get(name: string): unknown;
}

/** A compiled expression. It has a `constant` if its value is known when the policy loads. */
export type Program = ((variables: Variables) => unknown) & { constant?: unknown };

/** The names with a meaning of their own at this place: definitions, parameters and the variables of loops. */
export type Bindings = ReadonlyMap<string, Program>;

const NUMBER = new Type('number');
const TYPE_NAMES = new Map<string, unknown>([
  ...(['bool', 'string', 'bytes', 'list', 'map', 'type'] as const).map((name) => [name, new Type(name)] as const),
  ...['int', 'uint', 'double'].map((name) => [name, NUMBER] as const),
  ['null_type', new Type('null')],
  ['google', { protobuf: { Timestamp: new Type('timestamp'), Duration: new Type('duration') } }],
]);

/** What making and catching an error costs. */
const FAILURE_COST = 1000;
const NODE_COSTS: Partial<Record<ASTNode['op'], number>> = { call: 10, rcall: 10, list: 6, '.': 4, '.?': 5, '[]': 6 };

const constant = (value: unknown): Program => Object.assign(() => value, { constant: value });

export const variable =
  (name: string): Program =>
  (variables) => {
    const value = variables.get(name);
    if (value === undefined) throw new ExpressionError(`"${name}" is not known for this request`);
    return value;
  };

/** Compiles an expression that has passed the type checker. */
export function compileProgram(node: ASTNode, bindings: Bindings): Program {
  const compile = (child: ASTNode): Program => compileProgram(child, bindings);
  switch (node.op) {
    case 'value':
      return constant(literalOf(node));
    case 'id':
      return (
        bindings.get(node.args) ??
        (TYPE_NAMES.has(node.args) ? constant(TYPE_NAMES.get(node.args)) : variable(node.args))
      );
    case '.':
    case '.?':
    case '[]':
    case '[?]':
      return access(node.op, node.args[0], node.args[1], bindings);
    case 'call':
    case 'rcall':
      return call(node, bindings);
    case 'list': {
      const items = node.args.map(compile);
      return folded(items, (variables) => items.map((item) => item(variables)));
    }
    case 'map': {
      const entries = node.args.map(([key, value]) => [compile(key), compile(value)] as const);
      return folded(entries.flat(), (variables) =>
        mapLiteral(entries.map(([key, value]) => [keyOf(key(variables)), value(variables)])),
      );
    }
    case '?:': {
      const [condition, then, otherwise] = node.args.map(compile) as [Program, Program, Program];
      return (variables) => (asBoolean(condition(variables)) ? then(variables) : otherwise(variables));
    }
    case '!_': {
      const operand = compile(node.args);
      return (variables) => !asBoolean(operand(variables));
    }
    case '-_':
      return binary('-', constant(0), compile(node.args));
    case '&&':
    case '||':
      return logical(node.op === '||', operandsOf(node, node.op).map(compile));
    default:
      return binary(node.op, compile(node.args[0]), compile(node.args[1]));
  }
}

function literalOf({ args: value, input, start, end }: Node<'value'>): unknown {
  const plain = value?.valueOf() ?? null;
  if (!(plain instanceof Uint8Array)) return typeof plain === 'bigint' ? fromInteger(plain) : plain;
  // In bytes, the parser would take a letter such as "ÿ" for one byte, not for its UTF-8.
  const inUtf8 = Buffer.from(input.slice(start, end)).toString('latin1');
  return (parseExpression(inUtf8) as Node<'value'>).args;
}

/** Computes a value once, now, if its parts are constant. What fails is left to fail when it is run. */
function folded(parts: Program[], program: Program): Program {
  if (parts.some((part) => part.constant === undefined)) return program;
  try {
    return constant(withinBudget(new CostBudget(), () => program(new Map())));
  } catch {
    return program;
  }
}

function mapLiteral(entries: [string, unknown][]): JsonObject {
  const map = mapOf(entries);
  if (keysOf(map).length < entries.length) throw new ExpressionError('a map has the same key twice');
  return map;
}

function binary(operator: keyof typeof OPERATORS, left: Program, right: Program): Program {
  const apply = OPERATORS[operator];
  return folded([left, right], (variables) => apply(left(variables), right(variables)));
}

function access(
  operator: '.' | '.?' | '[]' | '[?]',
  owner: ASTNode,
  key: ASTNode | string,
  bindings: Bindings,
): Program {
  const name = typeof key === 'string' ? key : textOf(key);
  if (name !== undefined && owner.op === 'id' && DECLARED.includes(owner.args)) {
    const member = variable(memberName(owner.args, name));
    return operator.includes('?') ? (variables) => new Optional(member(variables)) : member;
  }
  const from = compileProgram(owner, bindings);
  if (typeof key !== 'string') return binary(operator === '[]' ? '[]' : '[?]', from, compileProgram(key, bindings));
  const read = operator === '.' ? field : optionalField;
  return folded([from], (variables) => read(from(variables), key));
}

// Calls

function call(node: Node<'call' | 'rcall'>, bindings: Bindings): Program {
  const compile = (child: ASTNode): Program => compileProgram(child, bindings);
  const [binder, fact] = [asBinder(node), asFactCall(node)];
  if (binder) return binder.kind === 'bind' ? bind(binder, bindings) : loop(binder, bindings);
  if (fact) {
    const [read, args] = [variable(memberName('facts', fact.name)), fact.args.map(compile)];
    return (variables) => (read(variables) as (args: unknown[]) => unknown)(args.map((arg) => arg(variables)));
  }

  const [name] = node.args;
  const [first, second] = childrenOf(node);
  if (name === 'has' && first?.op === '.') {
    const optional = access('.?', first.args[0], first.args[1], bindings);
    return (variables) => (optional(variables) as Optional).value !== undefined;
  }
  if (first && isName(first, 'optional')) {
    const value = second && compile(second);
    return (variables) => new Optional(value?.(variables));
  }
  if (first && second && (name === 'or' || name === 'orValue')) return orElse(name, compile(first), compile(second));
  return invoke(name, node.op === 'rcall', childrenOf(node).map(compile));
}

/** Clients send `null` for an argument that they leave out, so it counts as absent. */
function orElse(name: 'or' | 'orValue', first: Program, fallback: Program): Program {
  return (variables) => {
    const optional = first(variables);
    if (!(optional instanceof Optional)) throw new ExpressionError(`${name}() needs an optional, such as args.?limit`);
    if (optional.value === undefined || optional.value === null) return fallback(variables);
    return name === 'or' ? optional : optional.value;
  };
}

const PARAMETER_TYPES: Record<string, TypeName> = { int: 'number', pattern: 'string', zone: 'string' };

function invoke(name: string, method: boolean, args: Program[]): Program {
  const overloads = overloadsOf(name, method, args.length).map((overload) => ({
    types: overload.parameters.map((type) => PARAMETER_TYPES[type] ?? type),
    apply: withConversions(overload, args),
  }));
  return folded(args, (variables) => {
    const values = args.map((arg) => arg(variables));
    for (const { types, apply } of overloads) {
      if (types.every((type, at) => type === 'dyn' || type === typeOf(values[at]))) return apply(...values);
    }
    const types = values.map(typeOf);
    const written = method ? `${types[0]}.${name}(${types.slice(1).join(', ')})` : `${name}(${types.join(', ')})`;
    throw new ExpressionError(`found no matching overload for '${written}'`);
  });
}

function withConversions({ parameters, apply }: Overload, args: Program[]): Overload['apply'] {
  const conversions = parameters.map((type, at): ((value: unknown) => unknown) | undefined => {
    if (type === 'int') return (value) => Number(JSON.stringify(truncate(value as Numeric)));
    if (type !== 'pattern') return undefined;
    const source = args[at]?.constant;
    if (typeof source !== 'string') return (value) => computedPattern(value as string);
    return () => literalPattern(source);
  });
  if (!conversions.some(Boolean)) return apply;
  return (...values) => apply(...values.map((value, at) => conversions[at]?.(value) ?? value));
}

// Failures. In CEL, `a || b` is true if one side is true, even if the other fails. `exists` treats its items alike.

const factsNeededBy = (error: unknown): FactRequest[] | undefined =>
  error instanceof Halt && error.obstacle.kind === 'needs' ? error.obstacle.facts : undefined;

const operandsOf = (node: ASTNode, operator: '&&' | '||'): ASTNode[] =>
  node.op === operator ? node.args.flatMap((side) => operandsOf(side, operator)) : [node];

/** Facts are asked for from left to right, one operand at a time, so that one can guard the reading of the next. */
function logical(decisive: boolean, operands: Program[]): Program {
  return (variables) => {
    let failure: unknown;
    for (const operand of operands) {
      try {
        if (asBoolean(operand(variables)) === decisive) return decisive;
      } catch (error) {
        spend(FAILURE_COST);
        // A fact that is yet to be read may still decide.
        if (!failure || (factsNeededBy(error) && !factsNeededBy(failure))) failure = error;
      }
    }
    if (failure) throw failure;
    return !decisive;
  };
}

// Loops

/** Holds a bound name's value. An expression cannot call itself, so one for each name is enough. */
interface Slot {
  value?: unknown;
}

function withSlots(bindings: Bindings, names: string[], slots: Slot[]): Bindings {
  const inner = new Map(bindings);
  for (const [at, slot] of slots.slice(-names.length).entries()) inner.set(names[at] ?? '', () => slot.value);
  return inner;
}

function bind({ names, source, body }: Binder, bindings: Bindings): Program {
  const slot: Slot = {};
  const [value, rest] = [compileProgram(source, bindings), compileProgram(body, withSlots(bindings, names, [slot]))];
  return (variables) => {
    slot.value = value(variables);
    try {
      return rest(variables);
    } finally {
      slot.value = undefined;
    }
  };
}

/** What one pass through a loop's body costs, apart from what its functions and inner loops pay for themselves. */
function costOf(node: ASTNode | undefined): number {
  if (!node) return 0;
  const binder = asBinder(node);
  if (binder && binder.kind !== 'bind') return 10 + costOf(binder.source);
  const own = node.op === 'map' ? KEY_COST : (NODE_COSTS[node.op] ?? 1);
  return childrenOf(node).reduce((sum, child) => sum + costOf(child), own);
}

function loop({ kind, names, source, filter, body }: Binder, bindings: Bindings): Program {
  const [keySlot, itemSlot]: [Slot, Slot] = [{}, {}];
  const inner = withSlots(bindings, names, [keySlot, itemSlot]);
  const [range, compute] = [compileProgram(source, bindings), compileProgram(body, inner)];
  const keeps = filter && compileProgram(filter, inner);
  const decisive = kind === 'all' ? false : kind === 'exists' ? true : undefined;
  const cost =
    costOf(body) + costOf(filter) + (decisive === undefined ? 3 : 0) + (kind === 'transformMap' ? KEY_COST : 0);

  return (variables) => {
    const collection = range(variables);
    const keys = isMap(collection) ? keysOf(collection) : undefined;
    const items = keys ?? collection;
    if (!Array.isArray(items)) throw new ExpressionError(`a loop needs a list or a map, not a ${typeOf(collection)}`);
    const results: unknown[] = [];
    let failure: unknown;
    /** The facts of all items are asked for together, to be read side by side. */
    let needed: Map<string, FactRequest> | undefined;
    // A search is expected to end early, so its pace says little.
    const pace = kind === 'exists' ? undefined : new LoopPace();
    try {
      for (let at = 0; at < items.length; at++) {
        spend(cost);
        pace?.check(items.length - at);
        keySlot.value = keys ? items[at] : at;
        itemSlot.value = keys && names.length === 2 ? (collection as JsonObject)[items[at]] : items[at];
        try {
          if (keeps && !asBoolean(keeps(variables))) continue;
          const value = compute(variables);
          if (value === decisive) return decisive;
          if (kind === 'map') results.push(value);
          else if (kind === 'transformMap') results.push([keyOf(keySlot.value), value]);
          else if (asBoolean(value) && decisive === undefined) results.push(items[at]);
        } catch (error) {
          spend(FAILURE_COST);
          const facts = factsNeededBy(error);
          if (!facts && decisive === undefined) throw error;
          if (facts) needed ??= new Map();
          else failure ??= error;
          for (const fact of facts ?? []) needed?.set(fact.key, fact);
        }
      }
    } finally {
      keySlot.value = itemSlot.value = undefined;
    }
    if (needed) throw new Halt({ kind: 'needs', facts: [...needed.values()] });
    if (failure) throw failure;
    if (decisive !== undefined) return !decisive;
    if (kind === 'existsOne') return results.length === 1;
    return kind === 'transformMap' ? mapOf(results as [string, unknown][]) : results;
  };
}
