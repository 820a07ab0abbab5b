import { posix } from 'node:path';
import { parse } from '@marcbachmann/cel-js';
import { compileRegex } from '../regex.ts';
import { ExpressionError } from './error.ts';
import { ARITHMETIC, isNumeric, type Numeric, toDecimal } from './numbers.ts';
import { type CelMap, entriesOf, keyOf, mapOf, toText } from './values.ts';

const TIMESTAMP = 'google.protobuf.Timestamp';
const DURATION = 'google.protobuf.Duration';
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/;
const DURATION_TEXT = /^[+-]?(\d{1,15}(\.\d{1,9})?(ns|us|ms|s|m|h|d)){1,7}$/;
const standardDuration = parse('duration(text)');
const standardType = parse('type(value)');

/** What policies add to CEL, by signature. A name with `_` replaces the library's function, which cannot be overridden. */
export const FUNCTIONS: Record<string, (...args: never[]) => unknown> = {
  'within(string, string): bool': within,
  'host(string): string': host,
  'map.put(dyn, dyn): map': (map: CelMap, key: unknown, value: unknown) =>
    mapOf([...entriesOf(map), [keyOf(key), value]]),
  'map.remove(dyn): map': (map: CelMap, key: unknown) =>
    mapOf(entriesOf(map).filter(([other]) => other !== keyOf(key))),
  'list.last(double): list': (list: unknown[], count: number) => list.slice(Math.max(0, list.length - count)),
  'list.sum(): dyn': sum,
  'string._matches(string): bool': matches,
  '_matches(string, string): bool': matches,
  [`_duration(string): ${DURATION}`]: duration,
  [`_timestamp(dyn): ${TIMESTAMP}`]: timestamp,
  [`string(${TIMESTAMP}): string`]: toText,
  [`string(${DURATION}): string`]: toText,
  'string(ExactNumber): string': toText,
  'double(ExactNumber): double': (value: Numeric) => toDecimal(value).toNumber(),
  'int(ExactNumber): int': (value: Numeric) => BigInt(toDecimal(value).round(0, 0).toFixed()),
  '_type(dyn): type': (value: unknown) => standardType({ value: isNumeric(value) ? 0 : value }),
};

function within(path: string, folder: string): boolean {
  return withFinalSlash(path).startsWith(withFinalSlash(folder));
}

function withFinalSlash(path: string): string {
  if (!posix.isAbsolute(path) || /\0|\\\.\.|\.\.\\/.test(path))
    throw new ExpressionError('within() needs absolute paths');
  return posix.normalize(`${path}/`);
}

function host(url: string): string {
  // Parsers disagree on where the host ends if these come before the path.
  const plain = /^[a-z][a-z\d+.-]*:\/\/[^\\\s/?#]+([/?#]|$)/i.test(url) && URL.canParse(url);
  if (!plain) throw new ExpressionError('host() needs a URL with a host');
  return new URL(url).hostname.toLowerCase().replace(/\.$/, '');
}

function sum(list: unknown[]): Numeric {
  if (!list.every(isNumeric)) throw new ExpressionError('sum() needs a list of numbers');
  return list.reduce(ARITHMETIC['+'], 0);
}

function matches(text: string, pattern: string): boolean {
  return compileRegex(pattern).test(text);
}

export function duration(text: string): unknown {
  if (!DURATION_TEXT.test(text)) throw new ExpressionError('duration() needs a text such as "15m", "2h30m" or "7d"');
  return standardDuration({ text: text.replace(/([\d.]+)d/g, (_whole, days) => `${(days * 24).toFixed(9)}h`) });
}

/** From RFC 3339, or from seconds since 1970. */
export function timestamp(value: unknown): Date {
  if (value instanceof Date) return value;
  const time = isTimestampText(value)
    ? new Date(value)
    : new Date(isNumeric(value) ? toDecimal(value).toNumber() * 1000 : Number.NaN);
  if (Number.isNaN(time.getTime()))
    throw new ExpressionError('timestamp() needs a text such as "2030-01-31T12:00:00Z", or seconds');
  return time;
}

export const isTimestampText = (value: unknown): value is string => typeof value === 'string' && RFC_3339.test(value);
