import { evaluate } from '@marcbachmann/cel-js';
import { ExactNumber, isObject, type JsonObject, stringifyJson } from '../../mcp/json.ts';
import { ExpressionError } from './error.ts';
import { compare, digitsOf, isNumeric } from './numbers.ts';

/**
 * A map as expressions see it. The library tells types by `value.constructor`, so data with a key of that name is held
 * in a `Map`; all other data stays the object that it was.
 */
export type CelMap = JsonObject | Map<string, unknown>;

export type Kind = 'null' | 'bool' | 'number' | 'string' | 'list' | 'map' | 'timestamp' | 'duration';

/** The library does not export this class. */
export const Duration: { new (): { valueOf(): number }; fromMilliseconds(ms: number): unknown } =
  evaluate('duration("0s")').constructor;

export const isMap = (value: unknown): value is CelMap =>
  value instanceof Map || (isObject(value) && (value.constructor === Object || value.constructor === undefined));

export const entriesOf = (map: CelMap): [string, unknown][] => (map instanceof Map ? [...map] : Object.entries(map));

export const mapOf = (entries: [string, unknown][]): CelMap =>
  entries.some(([key]) => key === 'constructor') ? new Map(entries) : Object.fromEntries(entries);

export function lookUp(map: CelMap, key: string): unknown {
  if (map instanceof Map) return map.get(key);
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

/** As in JSON, a key is a text, so `1` and `"1"` are the same key. */
export function keyOf(value: unknown): string {
  if (typeof value === 'string' || typeof value === 'boolean') return String(value);
  if (isNumeric(value)) return digitsOf(value);
  throw new ExpressionError(`a ${kindOf(value)} cannot be the key of a map`);
}

export function kindOf(value: unknown): Kind {
  if (value === null) return 'null';
  if (typeof value === 'string') return 'string';
  if (typeof value === 'boolean') return 'bool';
  if (isNumeric(value)) return 'number';
  if (Array.isArray(value)) return 'list';
  if (isMap(value)) return 'map';
  if (value instanceof Date) return 'timestamp';
  if (value instanceof Duration) return 'duration';
  throw new ExpressionError('bytes, types and optionals are not data; use string() or orValue()');
}

/** JSON as expressions read it. Nothing is copied unless it holds a key named `constructor`. */
export const fromJson = (json: unknown): unknown => (namesConstructor(json) ? rebuild(json) : json);

function namesConstructor(json: unknown): boolean {
  if (Array.isArray(json)) return json.some(namesConstructor);
  if (!isObject(json)) return false;
  for (const key in json) if (key === 'constructor' || namesConstructor(json[key])) return true;
  return false;
}

function rebuild(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(rebuild);
  return isObject(json) ? mapOf(Object.entries(json).map(([key, item]) => [key, rebuild(item)])) : json;
}

/** Plain JSON, with timestamps and durations as the texts that `timestamp()` and `duration()` read. */
export function toJson(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toJson);
  if (isMap(value)) return Object.fromEntries(entriesOf(value).map(([key, item]) => [key, toJson(item)]));
  if (value instanceof Date) return value.toISOString();
  if (typeof value === 'number' && !Number.isFinite(value)) throw new ExpressionError('a number is not finite');
  return kindOf(value) === 'duration' ? `${Number(value) / 1000}s` : value;
}

export function toText(value: unknown): string {
  const json = toJson(value);
  return typeof json === 'string' ? json : stringifyJson(json);
}

export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (a instanceof ExactNumber || b instanceof ExactNumber) return isNumeric(a) && isNumeric(b) && compare(a, b) === 0;
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return false;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, at) => equal(item, b[at]));
  if (isMap(a) && isMap(b)) {
    const entries = entriesOf(a);
    return entries.length === entriesOf(b).length && entries.every(([key, item]) => equal(item, lookUp(b, key)));
  }
  if (a.constructor !== b.constructor) return false;
  return a instanceof Date || a instanceof Duration ? Number(a) === Number(b) : evaluate('a == b', { a, b });
}
