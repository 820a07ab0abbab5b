import { stringifyJson } from '../../mcp/json.ts';
import type { Policy, Variable } from '../../policy/index.ts';
import { encode } from '../../policy/stored.ts';
import type { Entry } from './catalog.ts';
import { hurdlesIn, isPossible } from './hurdles.ts';
import { type Knowledge, PartialScope } from './knowledge.ts';
import { outcomesOf, type Retains } from './outcomes.ts';
import { allExpressions, readsMember } from './parts.ts';

/** How many values of each variable are told apart. A search that grows too large starts again with the next. */
const PRECISIONS = [16, 2, 0];
const MAX_OUTCOMES = 10_000;

/** A call on a path. */
export interface Hop {
  tool: string;
  /** The step in which it is made. */
  step?: string;
  /** What could not be decided, and was taken as possible. */
  assuming: string[];
}

/** Where a conversation can get to, with a shortest way there. */
export interface Position {
  knowledge: Knowledge;
  /** Whether one of the `landmarks` has succeeded on the way. */
  passed: boolean;
  path: Hop[];
}

/** The call as a hop from here; `undefined` if it is certain to be refused. */
export function hopFrom({ knowledge }: Position, entry: Entry): Hop | undefined {
  const hurdles = hurdlesIn(new PartialScope(entry, knowledge));
  if (!isPossible(hurdles)) return undefined;
  const assuming = hurdles.map(({ text }) => text.replace(/^needs /, ''));
  return { tool: entry.label, step: knowledge.step, assuming };
}

/**
 * Every position that calls, one at a time, can lead a new conversation to, nearest first. It may hold more than can
 * really be reached, never less: whatever is not known is taken both ways.
 */
export function explore(
  policy: Policy,
  entries: Entry[],
  roles: Knowledge['roles'],
  landmarks: Entry[] = [],
): Position[] {
  const movers = entries.filter((entry) => entry.plan.effects.length > 0 || landmarks.includes(entry));
  const followed = followedVariables(policy);
  const keyOf = ({ knowledge: { step, values }, passed }: Position): string =>
    stringifyJson([step, passed, followed.map((each) => (values?.has(each) ? [encode(values.get(each))] : 0))]);

  function search(precision: number): Position[] | undefined {
    const retains = retaining(followed, precision);
    const initial = followed.filter((each) => each.lifetime === 'state' && retains(each, each.initial));
    const values = new Map(initial.map((variable) => [variable, variable.initial]));
    const start: Position = { knowledge: { roles, step: policy.steps[0]?.name, values }, passed: false, path: [] };
    const positions = new Map([[keyOf(start), start]]);
    let work = 0;
    for (const position of positions.values()) {
      for (const next of movers.flatMap((entry) => successors(position, entry, retains))) {
        if (precision > 0 && ++work > MAX_OUTCOMES) return undefined;
        const key = keyOf(next);
        if (!positions.has(key)) positions.set(key, next);
      }
    }
    return [...positions.values()];
  }

  function successors(position: Position, entry: Entry, retains: Retains): Position[] {
    const hop = hopFrom(position, entry);
    if (!hop) return [];
    return outcomesOf(entry, position.knowledge, retains).map(({ knowledge, succeeded, assuming }) => ({
      knowledge,
      passed: position.passed || (succeeded && landmarks.includes(entry)),
      path: [...position.path, { ...hop, assuming: [...hop.assuming, ...assuming] }],
    }));
  }

  return PRECISIONS.reduce<Position[] | undefined>((found, precision) => found ?? search(precision), undefined) ?? [];
}

/**
 * The variables worth following. The user's other conversations may write `userState` at any moment, so one of those is
 * known only after a write, and only if every effect writes the same constant to it.
 */
function followedVariables(policy: Policy): Variable[] {
  const expressions = allExpressions(policy);
  const writes = policy.effects.flatMap(({ set }) => set);
  const isLatch = (variable: Variable): boolean => {
    const values = writes.filter((write) => write.variable === variable).map(({ value }) => value);
    return values.every(({ reads, source }) => reads.length === 0 && source === values[0]?.source);
  };
  return [...policy.state.values(), ...[...policy.userState.values()].filter(isLatch)].filter(({ lifetime, name }) =>
    expressions.some((each) => readsMember(each, lifetime, name)),
  );
}

/** Retains the first few values that each variable takes, so that a counter does not make the search endless. */
function retaining(followed: Variable[], precision: number): Retains {
  const seen = new Map(followed.map((variable) => [variable, new Set<string>()]));
  return (variable, value) => {
    const [values, text] = [seen.get(variable), stringifyJson(encode(value))];
    if (values && values.size < precision) values.add(text);
    return values?.has(text) ?? false;
  };
}
