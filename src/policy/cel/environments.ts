import { Environment, type ObjectSchema } from '@marcbachmann/cel-js';
import { ExactNumber } from '../../mcp/json.ts';
import { FUNCTIONS } from './functions.ts';
import { fromInteger } from './numbers.ts';
import { OPERATORS } from './operators.ts';
import { type Kind, keyOf, mapOf } from './values.ts';

const CEL_TYPES: Record<Kind, string> = {
  null: 'dyn',
  bool: 'bool',
  number: 'double',
  string: 'string',
  list: 'list',
  map: 'map',
  timestamp: 'google.protobuf.Timestamp',
  duration: 'google.protobuf.Duration',
};

const PERSON = { id: 'string', roles: 'list<string>', scopes: 'list<string>', claims: 'map<string, dyn>' };

/** The names that have the same fields in every policy. */
export const RECORDS: Record<string, ObjectSchema> = {
  user: PERSON,
  approver: PERSON,
  conversation: { id: 'string', source: 'string' },
  tool: { name: 'string', upstream: 'string', annotations: 'map<string, dyn>' },
};

const OTHER_NAMES = {
  step: 'string',
  uri: 'string',
  now: CEL_TYPES.timestamp,
  args: 'map<string, dyn>',
  result: 'map<string, dyn>',
  facts: 'map<string, dyn>',
  meta: 'map<string, dyn>',
  claims: 'map<string, dyn>',
  headers: 'map<string, string>',
};

function createEnvironment(unlistedVariablesAreDyn: boolean): Environment {
  const environment = new Environment({
    unlistedVariablesAreDyn,
    enableOptionalTypes: true,
    homogeneousAggregateLiterals: false,
  });
  environment.registerType('ExactNumber', { ctor: ExactNumber, fields: {} });
  for (const [signature, handler] of Object.entries(FUNCTIONS)) environment.registerFunction(signature, handler);
  return environment;
}

const toNumber = (integer: unknown): unknown => fromInteger(String(integer));

/** Parses expressions, and runs their rewritten form. Its variables have no types: a number may be an `ExactNumber`. */
export const runtime = createEnvironment(true)
  .registerFunction('_number(dyn): dyn', toNumber)
  .registerFunction('_map(list): dyn', (entries: unknown[][]) =>
    mapOf(entries.map(([key, value]) => [keyOf(key), value])),
  );
for (const { name, returns, apply } of Object.values(OPERATORS))
  runtime.registerFunction(`${name}(dyn, dyn): ${returns}`, apply);

/** Checks the types of one policy's expressions, and never runs one. */
export function createChecker(declared: Record<'state' | 'userState', Map<string, { kind: Kind }>>): Environment {
  const checker = createEnvironment(false).registerFunction('_number(dyn): double', toNumber);
  checker.registerOperator('double % double', OPERATORS['%'].apply);
  for (const [name, type] of Object.entries(OTHER_NAMES)) checker.registerVariable(name, type);
  for (const [name, schema] of Object.entries(RECORDS)) checker.registerVariable({ name, schema });
  for (const [name, variables] of Object.entries(declared)) {
    const schema = Object.fromEntries([...variables].map(([variable, { kind }]) => [variable, CEL_TYPES[kind]]));
    checker.registerVariable({ name, schema });
  }
  return checker;
}

/** The kind of value that a checked type stands for: `any` if only running can tell, `undefined` if it is not data. */
export function kindOfType(type: string): Kind | 'any' | undefined {
  const name = type.replace(/<.*/, '');
  if (name === 'dyn' || name.length === 1) return 'any';
  if (name.startsWith('$')) return 'map';
  return (Object.keys(CEL_TYPES) as Kind[]).find((kind) => CEL_TYPES[kind] === name);
}
