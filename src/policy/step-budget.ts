import { _, type Ajv } from 'ajv';
import { isObject } from '../mcp/json.ts';

const FREE_STEPS = 100_000;
const STEPS_PER_CHARACTER = 32;
/** Ajv keeps the errors of every branch that has failed, so this bounds memory. */
const MAX_ERRORS = 100_000;
const EXHAUSTED = new Error('The step budget is used up');

let stepsLeft = 0;
/** The input, until the free steps are used up: most checks never need to know its size. */
let unmeasured: unknown;

/** Counts work against the check that is under way. */
export function spend(steps: number, errors = 0): void {
  stepsLeft -= steps;
  if (stepsLeft < 0 && unmeasured !== undefined) {
    stepsLeft += JSON.stringify(unmeasured).length * STEPS_PER_CHARACTER;
    unmeasured = undefined;
  }
  if (stepsLeft < 0 || errors > MAX_ERRORS) throw EXHAUSTED;
}

function spendOn(data: unknown, errors: number): void {
  const items = isObject(data) ? Object.keys(data) : data;
  spend(typeof items === 'string' || Array.isArray(items) ? items.length + 1 : 1, errors);
}

/** Makes each keyword that `ajv` compiles spend a step, and one for each item, key or character that it may walk. */
export function meter(ajv: Ajv): void {
  for (const keyword of Object.keys(ajv.RULES.all)) {
    const definition = ajv.getKeyword(keyword);
    if (typeof definition !== 'object' || !('code' in definition)) continue;
    const { code } = definition;
    definition.code = (context, ruleType) => {
      const { gen, data } = context;
      gen.code(_`${gen.scopeValue('func', { ref: spendOn })}(${ruleType ? data : null}, errors)`);
      code(context, ruleType);
    };
  }
}

/** What `check` says of `input`, or `undefined` if that takes more steps than its size allows. */
export function withinBudget(check: (input: unknown) => boolean, input: unknown): boolean | undefined {
  stepsLeft = FREE_STEPS;
  unmeasured = input;
  try {
    return check(input);
  } catch (error) {
    if (error === EXHAUSTED) return undefined;
    throw error;
  } finally {
    unmeasured = undefined;
  }
}
