import { isObject, type JsonObject, stringifyJson } from '../mcp/json.ts';
import { didYouMean } from '../yaml/suggest.ts';
import { ExpressionError } from './cel/error.ts';
import { isTimestampText, timestamp } from './cel/functions.ts';
import { equal, fromJson, kindOf, lookUp, mapOf, toJson } from './cel/values.ts';
import type { Declarations, Lifetime, Variable } from './model.ts';
import { decode, encode } from './stored.ts';
import type { Memory } from './types.ts';

export const LIFETIMES: Lifetime[] = ['state', 'userState'];

/** The stored step, or the first if none is stored or it no longer exists. `undefined` in a policy without steps. */
export function currentStep({ steps }: Declarations, { step }: Memory): string | undefined {
  return step !== undefined && steps.some(({ name }) => name === step) ? step : steps[0]?.name;
}

export const unknownStep = ({ steps }: Declarations, step: string): string | undefined =>
  steps.some(({ name }) => name === step)
    ? undefined
    : `Unknown step "${step}".${didYouMean(
        step,
        steps.map(({ name }) => name),
      )}`;

const fits = ({ kind }: Variable, value: unknown): boolean => kind === 'null' || kind === kindOf(value);

const storedValue = ({ lifetime, name }: Variable, memory: Memory): unknown => lookUp(memory[lifetime] ?? {}, name);

/** A variable's value as expressions read it: the initial one, unless one of the declared type is stored. */
export function valueIn(variable: Variable, memory: Memory): unknown {
  const value = decode(storedValue(variable, memory));
  return value !== undefined && fits(variable, value) ? value : variable.initial;
}

/** `memory` with a new value; the same object if it holds that value already. Throws if the type is not the declared one. */
export function withValue(memory: Memory, variable: Variable, value: unknown): Memory {
  const { lifetime, name, kind } = variable;
  if (!fits(variable, value)) throw new ExpressionError(`${lifetime}.${name} holds a ${kind}, not a ${kindOf(value)}`);
  const [stored, before] = [encode(value), storedValue(variable, memory)];
  const same = typeof stored === 'object' ? stringifyJson(stored) === stringifyJson(before) : stored === before;
  return same ? memory : { ...memory, [lifetime]: { ...memory[lifetime], [name]: stored } };
}

/** The step and every declared variable in plain JSON, for operators. Timestamps are RFC 3339 texts. */
export function readMemory(
  policy: Declarations,
  memory: Memory,
): { step?: string; state: JsonObject; userState: JsonObject } {
  const read = (lifetime: Lifetime): JsonObject =>
    Object.fromEntries([...policy[lifetime]].map(([name, variable]) => [name, toJson(valueIn(variable, memory))]));
  return { step: currentStep(policy, memory), state: read('state'), userState: read('userState') };
}

/**
 * An operator's change, in the form that `readMemory` gives. In a value that changes, a text in RFC 3339 is a timestamp,
 * unless the variable is declared as a text. Throws on an unknown step or variable, or a value of the wrong type.
 */
export function editMemory(
  policy: Declarations,
  memory: Memory,
  edit: { step?: string; state?: JsonObject; userState?: JsonObject },
): Memory {
  const mistake = edit.step !== undefined && unknownStep(policy, edit.step);
  if (mistake) throw new Error(mistake);
  let edited = edit.step === undefined ? memory : { ...memory, step: edit.step };
  for (const lifetime of LIFETIMES) {
    for (const [name, json] of Object.entries(edit[lifetime] ?? {})) {
      const variable = policy[lifetime].get(name);
      if (!variable)
        throw new Error(`Unknown variable "${lifetime}.${name}".${didYouMean(name, policy[lifetime].keys())}`);
      const current = valueIn(variable, memory);
      const unchanged = equal(fromJson(toJson(current)), fromJson(json));
      edited = withValue(
        edited,
        variable,
        unchanged ? current : variable.kind === 'string' ? json : withTimestamps(json),
      );
    }
  }
  return edited;
}

function withTimestamps(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(withTimestamps);
  if (isObject(json)) return mapOf(Object.entries(json).map(([key, item]) => [key, withTimestamps(item)]));
  return isTimestampText(json) ? timestamp(json) : json;
}
