import type { JsonObject } from '../mcp/json.ts';
import { evaluate, holds, obstacleIn } from './evaluate.ts';
import { withValue } from './memory.ts';
import type { Effect } from './model.ts';
import type { Plan } from './plan.ts';
import { Scope } from './scope.ts';
import type { EffectsResult, Memory, Situation } from './types.ts';

/**
 * The memory after a call's `before` or `after` effects, which apply all together or not at all. Each reads the memory
 * as it was, and the later write wins. `args` are the permit's.
 */
export function applyEffects(
  plan: Plan,
  phase: Effect['phase'],
  situation: Situation,
  args: JsonObject | undefined,
  result?: JsonObject,
): EffectsResult {
  const scope = new Scope(plan.policy, situation, { target: plan.target, args, result });
  try {
    const due = dueEffects(plan, phase, scope);
    return { kind: 'applied', memory: due.reduce((memory, effect) => apply(effect, memory, scope), situation.memory) };
  } catch (error) {
    return obstacleIn(error);
  }
}

/** Those of a call's effects whose `when` holds. Throws `Halt` if one cannot be judged. */
export const dueEffects = ({ effects }: Plan, phase: Effect['phase'], scope: Scope): Effect[] =>
  effects.filter((effect) => effect.phase === phase && holds(effect.when, scope));

function apply({ step, set }: Effect, memory: Memory, scope: Scope): Memory {
  const moved = step === undefined || step === memory.step ? memory : { ...memory, step };
  return set.reduce(
    (so, { variable, value }) => evaluate(value, scope, (computed) => withValue(so, variable, computed)),
    moved,
  );
}
