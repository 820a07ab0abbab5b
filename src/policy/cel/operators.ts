import { Optional, parse } from '@marcbachmann/cel-js';
import { ExpressionError } from './error.ts';
import { ARITHMETIC, compare, digitsOf, isNumeric, type Numeric } from './numbers.ts';
import { equal, isMap, keyOf, lookUp } from './values.ts';

interface Operator {
  /** The function that stands for it in a rewritten expression. */
  name: string;
  returns: 'bool' | 'dyn';
  apply(a: unknown, b: unknown): unknown;
}

/** CEL's operators, where they must know one kind of number, long integers, and lists and maps of mixed types. */
export const OPERATORS = {
  '==': { name: '_equal', returns: 'bool', apply: equal },
  '!=': { name: '_unequal', returns: 'bool', apply: (a, b) => !equal(a, b) },
  '<': { name: '_less', returns: 'bool', apply: numeric('<', (a, b) => compare(a, b) < 0) },
  '<=': { name: '_atMost', returns: 'bool', apply: numeric('<=', (a, b) => compare(a, b) <= 0) },
  '>': { name: '_greater', returns: 'bool', apply: numeric('>', (a, b) => compare(a, b) > 0) },
  '>=': { name: '_atLeast', returns: 'bool', apply: numeric('>=', (a, b) => compare(a, b) >= 0) },
  '+': { name: '_plus', returns: 'dyn', apply: joiningLists(numeric('+', ARITHMETIC['+'])) },
  '-': { name: '_minus', returns: 'dyn', apply: numeric('-', ARITHMETIC['-']) },
  '*': { name: '_times', returns: 'dyn', apply: numeric('*', ARITHMETIC['*']) },
  '/': { name: '_divide', returns: 'dyn', apply: numeric('/', ARITHMETIC['/']) },
  '%': { name: '_remainder', returns: 'dyn', apply: numeric('%', ARITHMETIC['%']) },
  in: { name: '_in', returns: 'bool', apply: isIn },
  '[]': { name: '_item', returns: 'dyn', apply: item },
  '[?]': { name: '_optionalItem', returns: 'dyn', apply: optionalItem },
} satisfies Record<string, Operator>;

/** Texts, timestamps and durations are left to the library. */
function numeric(operator: string, onNumbers: (a: Numeric, b: Numeric) => unknown): Operator['apply'] {
  const standard = parse(`a ${operator} b`);
  return (a, b) => (isNumeric(a) && isNumeric(b) ? onNumbers(a, b) : standard({ a, b }));
}

function joiningLists(plus: Operator['apply']): Operator['apply'] {
  return (a, b) => (Array.isArray(a) && Array.isArray(b) ? a.concat(b) : plus(a, b));
}

function isIn(value: unknown, collection: unknown): boolean {
  if (Array.isArray(collection)) return collection.some((member) => equal(value, member));
  if (isMap(collection)) return lookUp(collection, keyOf(value)) !== undefined;
  throw new ExpressionError('"in" needs a list or a map on its right');
}

function find(collection: unknown, key: unknown): unknown {
  if (isMap(collection)) return lookUp(collection, keyOf(key));
  if (Array.isArray(collection) && isNumeric(key)) return collection[Number(digitsOf(key))];
  throw new ExpressionError('[ ] needs a map and a key, or a list and a number');
}

function item(collection: unknown, key: unknown): unknown {
  if (collection instanceof Optional) return optionalItem(collection, key);
  const found = find(collection, key);
  if (found === undefined) throw new ExpressionError('no such key or index in [ ]');
  return found;
}

function optionalItem(collection: unknown, key: unknown): Optional {
  const present = collection instanceof Optional ? collection.orValue(null) : collection;
  return present === null ? Optional.none() : Optional.of(find(present, key));
}
