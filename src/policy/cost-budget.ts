import { stringifyJson } from '../mcp/json.ts';
import { ExpressionError } from './cel/error.ts';

// Work is counted, not timed, so that the gateway, policy tests and `replay` refuse the same calls on any machine.
// One unit is roughly 5 to 10 ns.

/** For loops, arithmetic and building values. */
const COMPUTING = 10_000_000;
/** A loop is hopeless once so many items in a row, costing so much together, have each pointed to a need of `projected`. */
const HOPELESS = { items: 8, spent: COMPUTING / 10, projected: COMPUTING * 4 };
/** For reading texts and checking schemas, which is expected to take longer for a larger input. */
const READING = { least: 5_000_000, perCharacter: 12, most: 60_000_000 };

/** Ends all evaluation under a budget. `advice` is for the model. */
export class OverBudget extends ExpressionError {
  readonly advice: string;

  constructor(message: string, advice: string) {
    super(message);
    this.advice = advice;
  }
}

/** Bounds the work of judging one call, since nobody else is served meanwhile. */
export class CostBudget {
  computing = COMPUTING;
  reading = READING.least;
  /** The arguments and results that have been read. Most calls never need to know their size. */
  readonly inputs: object[];
  /** How many inputs have been measured to raise `reading`. `headroom` is how much further it can rise. */
  measured = 0;
  headroom = READING.most - READING.least;
  failure?: OverBudget;
  memos?: Map<string, Map<unknown, unknown>>;
  #trial?: CostBudget;

  constructor(inputs: object[] = []) {
    this.inputs = inputs;
  }

  /** Rules with `enforce: false` spend from a budget of their own, so that they cannot cause a refusal. */
  get trial(): CostBudget {
    this.#trial ??= new CostBudget(this.inputs);
    return this.#trial;
  }
}

/** Evaluation is synchronous, so at most one budget is in use. Outside of any, nothing is counted. */
let current: CostBudget | undefined;

export const isMetered = (): boolean => current !== undefined;

/** Runs `work` under `budget`, or under the one that is already in use. Throws `OverBudget`. */
export function withinBudget<Value>(budget: CostBudget, work: () => Value): Value {
  const outer = current;
  current ??= budget;
  try {
    return work();
  } finally {
    current = outer;
  }
}

export function spend(units: number): void {
  if (current === undefined) return;
  current.computing -= units;
  if (current.computing < 0) exhaust(current.failure);
}

/** Stops a hopeless loop early, rather than hold everyone up until it has spent the whole budget. */
export class LoopPace {
  #unitsLeft = current?.computing ?? 0;
  #costlyItems = 0;
  #costlyUnits = 0;

  /** Called before each item. One costly item says nothing: it may have computed a definition for all the others. */
  check(itemsLeft: number): void {
    if (current === undefined) return;
    const spent = this.#unitsLeft - current.computing;
    const isCostly = spent * itemsLeft > HOPELESS.projected;
    this.#unitsLeft = current.computing;
    this.#costlyItems = isCostly ? this.#costlyItems + 1 : 0;
    this.#costlyUnits = isCostly ? this.#costlyUnits + spent : 0;
    if (this.#costlyItems >= HOPELESS.items && this.#costlyUnits > HOPELESS.spent) exhaust(current.failure);
  }
}

export function spendReading(units: number): void {
  if (current === undefined) return;
  current.reading -= Math.ceil(units);
  while (current.reading < 0) {
    const input = current.inputs[current.measured];
    if (!input || current.failure) exhaust(current.failure);
    current.measured++;
    const earned = Math.min(current.headroom, stringifyJson(input).length * READING.perCharacter);
    current.headroom -= earned;
    current.reading += earned;
  }
}

/** For one quick pass over so many characters, such as a copy or a search. */
export const spendOnText = (length: number): void => spendReading(length / 4);

/** Uses up the budget, so that neither `||` nor a loop can go on after the failure. */
export function exhaust(
  failure = new OverBudget(
    'the cost budget is used up',
    'Judging this call takes more work than the cost budget for expressions allows. Send fewer or smaller items in one call.',
  ),
): never {
  if (current) Object.assign(current, { computing: -1, failure });
  throw failure;
}

/** A table that lasts as long as the budget in use, for work that one call should pay for only once. */
export function memoOf<Key, Value>(name: string): Map<Key, Value> {
  const memo = current?.memos?.get(name) ?? new Map();
  if (current) {
    current.memos ??= new Map();
    current.memos.set(name, memo);
  }
  return memo;
}

/** The same function, computed once for each argument under one budget. */
export const memoized =
  <Key, Value>(name: string, compute: (key: Key) => Value) =>
  (key: Key): Value => {
    const memo = memoOf<Key, Value>(name);
    if (!memo.has(key)) memo.set(key, compute(key));
    return memo.get(key) as Value;
  };
