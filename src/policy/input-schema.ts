import { _, Ajv2020, type ErrorObject, type Options, type ValidateFunction } from 'ajv/dist/2020.js';
import { canonicalJson, ExactNumber, isObject, type JsonObject } from '../mcp/json.ts';
import { matches } from './cel/texts.ts';
import { CostBudget, exhaust, OverBudget, spendReading, withinBudget } from './cost-budget.ts';
import { linearPattern, type NormalSchema, normalizeSchema, UNKNOWN_TYPE } from './schema-dialects.ts';

/** Why arguments do not pass. */
export type Mismatch =
  /** `text` may quote their keys; `keyword` comes from the schema alone. */
  | { text: string; keyword: string }
  /** The schema does not say what type an argument has that the policy reads. */
  | { defect: string };

/** The names of the arguments that a policy reads. */
export interface ArgumentNames {
  size: number;
  has(name: string): boolean;
}

/** A tool's input schema, ready to check arguments. Each validator is compiled on first use. */
interface Checker extends NormalSchema {
  toFirstError?: ValidateFunction;
  toAllErrors?: ValidateFunction;
}

function regExp(pattern: string): { test(text: string): boolean; toString(): string } {
  const regex = linearPattern(pattern);
  return { test: (text) => !regex || matches(text, regex), toString: () => pattern };
}

const OPTIONS: Options = {
  strict: false,
  meta: false,
  validateSchema: false,
  ownProperties: true,
  passContext: true,
  multipleOfPrecision: 6,
  logger: false,
  code: { regExp: Object.assign(regExp, { code: 'regExp' }) },
};

const NO_NAMES: ArgumentNames = new Set();
const TOO_COSTLY: Mismatch = {
  text: 'checking them takes more work than the cost budget allows, so send fewer items, or nest them less deeply',
  keyword: 'the cost budget',
};

const checkers = new WeakMap<JsonObject, Checker>();

function checkerFor(inputSchema: JsonObject): Checker {
  const checker = checkers.get(inputSchema) ?? normalizeSchema(withDoubles(inputSchema));
  checkers.set(inputSchema, checker);
  return checker;
}

/** What is wrong with an input schema: `slips` whose meaning is plain, and `defects` that leave a type unknown. */
export const faultsIn = (inputSchema: JsonObject): Pick<NormalSchema, 'slips' | 'defects'> => checkerFor(inputSchema);

function compile(schema: JsonObject, allErrors: boolean): ValidateFunction {
  // An instance for each schema, so that nothing outlives its catalog.
  const ajv = new Ajv2020({ ...OPTIONS, allErrors });
  // The built-in keyword compares every pair of items.
  ajv.removeKeyword('uniqueItems').addKeyword({
    keyword: 'uniqueItems',
    type: 'array',
    error: { message: 'must not have duplicate items' },
    errors: false,
    validate: (_unique: boolean, items: unknown[]) => areDistinct(items),
  });
  ajv.addKeyword({
    keyword: UNKNOWN_TYPE,
    errors: false,
    validate(this: ArgumentNames, _defect: string, _data: unknown, _parent: unknown, place?: { instancePath: string }) {
      const [name] = keysIn(place?.instancePath ?? '');
      return name === undefined ? this.size === 0 : !this.has(name);
    },
  });
  // Only references and choices can make the work far larger than the input, and only a list of all errors the memory.
  if (allErrors || /"(\$ref|anyOf|enum)":/.test(JSON.stringify(schema))) meter(ajv);
  return ajv.compile(schema);
}

/** Ajv keeps the errors of every branch that has failed, so this bounds memory. */
const MAX_ERRORS = 100_000;

/** For each choice of an `enum`, and for each branch that may fail and so build an error. */
const CHOICE_COST: Record<string, number> = { enum: 1, anyOf: 8 };

function spendOn(data: unknown, errors: number, choices: number): void {
  if (errors > MAX_ERRORS) exhaust();
  spendReading(choices);
  if (isObject(data)) spendReading(4 + 2 * Object.keys(data).length);
  else spendReading(typeof data === 'string' || Array.isArray(data) ? 2 + data.length : 2);
}

/** Makes each keyword that `ajv` compiles pay, also for each item, key or character that it may walk. */
function meter(ajv: Ajv2020): void {
  for (const keyword of Object.keys(ajv.RULES.all)) {
    const definition = ajv.getKeyword(keyword);
    if (typeof definition !== 'object' || !('code' in definition)) continue;
    const { code } = definition;
    definition.code = (context, ruleType) => {
      const { gen, data, schema } = context;
      const choices = Array.isArray(schema) ? schema.length * (CHOICE_COST[keyword] ?? 0) : 0;
      gen.code(_`${gen.scopeValue('func', { ref: spendOn })}(${ruleType ? data : null}, errors, ${choices})`);
      code(context, ruleType);
    };
  }
}

function areDistinct(items: unknown[]): boolean {
  const texts = items.map(canonicalJson);
  spendReading(texts.reduce((sum, text) => sum + text.length, 0));
  return new Set(texts).size === items.length;
}

/** Checks arguments against a tool's input schema, with no coercion. `read` names those that the policy reads. */
export function findMismatch(inputSchema: JsonObject, args: JsonObject, read: ArgumentNames): Mismatch | undefined {
  const checker = checkerFor(inputSchema);
  try {
    checker.toFirstError ??= compile(checker.schema, false);
  } catch (error) {
    return { defect: (error as Error).message };
  }
  const validate = checker.toFirstError;
  const passes = (json: JsonObject): boolean => validate.call(read, withDoubles(json));
  try {
    if (withinBudget(new CostBudget([args]), () => passes(args) || passes(withoutAbsent(inputSchema, args))))
      return undefined;
  } catch (error) {
    // References that lead in a circle overflow the stack.
    if (error instanceof OverBudget || error instanceof RangeError) return TOO_COSTLY;
    throw error;
  }
  const errors = validate.errors ?? [];
  if (errors.some(({ keyword }) => keyword === UNKNOWN_TYPE)) return { defect: checker.defects.join(', and ') };
  const { instancePath = '', message, params = {}, schemaPath = '' } = errors.findLast(isTelling) ?? {};
  const about = params.additionalProperty ?? params.allowedValues?.join(', ');
  return {
    text: `${instancePath.slice(1) || 'they'} ${message}${about === undefined ? '' : ` (${about})`}`,
    keyword: schemaPath,
  };
}

const isTelling = ({ keyword }: ErrorObject): boolean => keyword !== 'if';

/**
 * The arguments as expressions see them. Clients send `null` for what they leave out, so a `null` that the schema does
 * not allow is absent. One that it allows may mean something, such as "clear this field", and stays.
 */
export function withoutAbsent(inputSchema: JsonObject, args: JsonObject): JsonObject {
  if (!holds(args, (value) => value === null)) return args;
  const checker = checkerFor(inputSchema);
  checker.toAllErrors ??= compile(checker.schema, true);
  if (checker.toAllErrors.call(NO_NAMES, withDoubles(args))) return args;
  const refused = new Set(
    checker.toAllErrors.errors?.map(({ instancePath, params: { additionalProperty: extra } }) =>
      extra === undefined ? instancePath : `${instancePath}/${escapeKey(extra)}`,
    ),
  );
  checker.toAllErrors.errors = null;
  const prune = (value: unknown, path: string): unknown => {
    if (Array.isArray(value)) return value.map((item, index) => prune(item, `${path}/${index}`));
    if (!isObject(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => [key, item, `${path}/${escapeKey(key)}`] as const);
    const present = entries.filter(([, item, at]) => item !== null || !refused.has(at));
    return Object.fromEntries(present.map(([key, item, at]) => [key, prune(item, at)]));
  };
  return prune(args, '') as JsonObject;
}

const escapeKey = (key: string): string => key.replaceAll('~', '~0').replaceAll('/', '~1');

const keysIn = (pointer: string): string[] =>
  pointer
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));

const withDoubles = (json: JsonObject): JsonObject =>
  holds(json, (value) => value instanceof ExactNumber) ? JSON.parse(JSON.stringify(json)) : json;

/** Whether any value at any depth passes the test. */
function holds(json: unknown, test: (value: unknown) => boolean): boolean {
  if (Array.isArray(json)) return json.some((item) => holds(item, test));
  if (!isObject(json)) return test(json);
  for (const key in json) if (holds(json[key], test)) return true;
  return false;
}
