import { isObject, type JsonObject } from '../../mcp/json.ts';
import { validate } from '../../yaml/validate.ts';
import { type PolicySource, policySchema } from '../schema.ts';

const MAX_ROUNDS = 5;

/** What is left of a policy without the parts that the schema refused, so that their errors hide no others. Changes `data`. */
export function salvage(data: unknown): PolicySource | undefined {
  if (!isObject(data)) return undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    data.upstreams ??= [];
    const { value, faults } = validate(policySchema, data);
    if (value) return value;
    for (const { path, at } of faults) drop(data, path, at === 'value');
  }
  return undefined;
}

/** Removes the innermost key on the path. A rule, step or the like is emptied instead, to keep its place and name. */
function drop(data: JsonObject, path: PropertyKey[], keepEntry: boolean): void {
  const key = String(path.at(-1));
  const parent = path
    .slice(0, -1)
    .reduce<unknown>((owner, segment) => (owner as JsonObject | undefined)?.[String(segment)], data);
  if (typeof parent !== 'object' || parent === null || path.length === 0) return;
  const owner = parent as JsonObject;
  if (
    keepEntry &&
    path.length === 2 &&
    (Array.isArray(parent) ? path[0] !== 'upstreams' : path[0] === 'steps' || path[0] === 'facts')
  )
    owner[key] = {};
  else if (Array.isArray(parent) || !Object.hasOwn(owner, key)) drop(data, path.slice(0, -1), false);
  else delete owner[key];
}
