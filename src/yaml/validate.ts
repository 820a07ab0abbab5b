import { z } from 'zod';
import { didYouMean } from './suggest.ts';

type Issue = z.core.$ZodIssue;

/** What a schema found wrong at a path. `at` says whether the key or its value is to blame. */
export interface Fault {
  path: PropertyKey[];
  message: string;
  at: 'key' | 'value';
}

const KINDS: Record<string, string> = {
  string: 'a text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  tuple: 'a list',
  object: 'a map',
  record: 'a map',
};

/** The keys that an object does know, by the issue's list of those that it does not. */
const knownKeys = new WeakMap<string[], string[]>();

/** Checks data against a schema, and words what is wrong for the author of a YAML file. */
export function validate<S extends z.ZodType>(schema: S, data: unknown): { value?: z.output<S>; faults: Fault[] } {
  const parsed = schema.safeParse(data, { error: word, reportInput: true });
  return parsed.success ? { value: parsed.data, faults: [] } : { faults: faultsOf(parsed.error.issues, []) };
}

function word(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys':
      if (issue.inst instanceof z.ZodObject) knownKeys.set(issue.keys, Object.keys(issue.inst.shape));
      return undefined;
    case 'invalid_type': {
      const scalar = typeof issue.input === 'number' || typeof issue.input === 'boolean';
      const advice = scalar && issue.expected === 'string' ? ' Put it in quotes.' : '';
      return `Expected ${KINDS[issue.expected] ?? issue.expected}.${advice}`;
    }
    case 'invalid_value': {
      const values = issue.values.map(String);
      return `Expected ${values.join(' or ')}.${typeof issue.input === 'string' ? didYouMean(issue.input, values) : ''}`;
    }
    case 'too_small':
      return issue.minimum === 1 && ['array', 'string'].includes(issue.origin) ? 'This cannot be empty.' : undefined;
    default:
      return undefined;
  }
}

function faultsOf(issues: Issue[], base: PropertyKey[]): Fault[] {
  return issues.flatMap((issue): Fault[] => {
    const path = [...base, ...issue.path];
    if (issue.code === 'unrecognized_keys')
      return issue.keys.map((key) => unknownKey(path, key, knownKeys.get(issue.keys)));
    if (issue.code === 'invalid_key') return faultsOf(issue.issues, path).map((fault) => ({ ...fault, at: 'key' }));
    if (issue.code !== 'custom' && issue.input === undefined && path.length > 0) {
      const advice = /^(Expected|Invalid)/.test(issue.message) ? '' : ` ${issue.message}`;
      return [{ path, message: `"${String(path.at(-1))}" is missing.${advice}`, at: 'key' }];
    }
    if (issue.code === 'invalid_union' && issue.errors.length > 0) return unionFaults(issue, path);
    return [{ path, message: issue.message, at: 'value' }];
  });
}

function unknownKey(path: PropertyKey[], key: string, known: string[] = []): Fault {
  const advice = didYouMean(key, known) || (known.length > 0 ? ` The keys here are ${known.join(', ')}.` : '');
  return { path: [...path, key], message: `Unknown key "${key}".${advice}`, at: 'key' };
}

/** Speaks of the alternative that the author seems to have meant. */
function unionFaults({ errors, message }: z.core.$ZodIssueInvalidUnion, path: PropertyKey[]): Fault[] {
  const [meant] = errors
    .filter((issues) => !issues.some(isOtherKind))
    .map((issues) => faultsOf(issues, path))
    .sort((a, b) => a.length - b.length);
  if (meant) return meant;
  const kinds = new Set(errors.flatMap(expectedKinds));
  return [
    { path, message: message === 'Invalid input' ? `Expected ${[...kinds].join(' or ')}.` : message, at: 'value' },
  ];
}

function isOtherKind(issue: Issue): boolean {
  if (issue.path.length > 0) return false;
  if (issue.code === 'invalid_union')
    return issue.errors.length > 0 && issue.errors.every((issues) => issues.some(isOtherKind));
  return issue.code === 'invalid_type' || issue.code === 'invalid_value';
}

function expectedKinds(issues: Issue[]): string[] {
  return issues.filter(isOtherKind).flatMap((issue) => {
    if (issue.code === 'invalid_union') return issue.errors.flatMap(expectedKinds);
    if (issue.code === 'invalid_value') return issue.values.map(String);
    return issue.code === 'invalid_type' ? [KINDS[issue.expected] ?? issue.expected] : [];
  });
}
