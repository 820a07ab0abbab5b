import { Environment } from '@marcbachmann/cel-js';
import type { JsonObject } from '../mcp/json.ts';
import type { User } from '../policy/types.ts';

function compile(name: string, source: string): (value: unknown) => unknown {
  const environment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false });
  environment.registerVariable(name, 'map');
  const { error } = environment.check(source);
  if (error) throw new Error(error.message.split('\n')[0]);
  const evaluate = environment.parse(source);
  return (value) => evaluate({ [name]: value });
}

/** Throws if `source` is no expression over `claims`. A missing claim means no roles, and a string one role. */
export function compileRoles(source: string): (claims: JsonObject) => string[] {
  const evaluate = compile('claims', source);
  return (claims) => {
    try {
      return [evaluate(claims)].flat().filter((role) => typeof role === 'string');
    } catch {
      return [];
    }
  };
}

/** Throws if `source` is no expression over `user`. The function gives JSON, and throws if the expression fails. */
export const compileOverUser = (source: string): ((user: User) => unknown) => compile('user', source);
