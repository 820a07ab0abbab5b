import { isInStep, isOpenTo } from './checks.ts';
import { renderMessage } from './evaluate.ts';
import type { Policy } from './model.ts';
import { type Plan, planFor } from './plan.ts';
import type { Scope } from './scope.ts';
import type { Refusal } from './types.ts';

/** A tool that an effect names in full, and the step that it leads to. */
interface Move {
  tool: { name: string; upstream?: string };
  plan: Plan;
  to: string;
}

const movesOfPolicies = new WeakMap<Policy, Move[]>();

/** The refusal for a target that is granted, but not in the current step. */
export function stepRefusal(plan: Plan, scope: Scope, step: string): Refusal {
  const message = plan.notYet ? renderMessage(plan.notYet, scope) : directions(plan, scope, step);
  return { kind: 'refusal', reason: 'step', message, detail: `in the step ${step}, granted in ${plan.steps}` };
}

function directions(plan: Plan, scope: Scope, step: string): string {
  const where = `This ${plan.target.kind} is not available in the step "${step}", only in ${plan.steps.map((name) => `"${name}"`).join(' or ')}.`;
  const route = findRoute(plan, scope, step);
  return route ? `${where} Calling ${route.join(', then ')} leads there.` : where;
}

/**
 * The fewest tools that lead to a step of the plan, of those that this user may see. Only forwards: the way back to an
 * earlier step is often to finish the workflow, and a model must not be told to pay in order to search again.
 */
function findRoute({ policy, steps }: Plan, scope: Scope, start: string): string[] | undefined {
  const { user, listedName = ({ name }) => name } = scope.situation;
  const order = policy.steps.map(({ name }) => name);
  const routes = new Map<string, string[]>([[start, []]]);
  for (const [step, route] of routes) {
    if (steps.includes(step)) return route;
    for (const { tool, plan, to } of movesOf(policy)) {
      if (routes.has(to) || order.indexOf(to) < order.indexOf(step)) continue;
      if (!isInStep(plan, user, step) || !isOpenTo(plan, scope.with({ target: plan.target }))) continue;
      const name = listedName(tool);
      if (name !== undefined) routes.set(to, [...route, name]);
    }
  }
  return undefined;
}

function movesOf(policy: Policy): Move[] {
  const moves =
    movesOfPolicies.get(policy) ??
    policy.effects.flatMap(({ selector, step: to }) => {
      if (to === undefined) return [];
      return selector.tools.flatMap(({ source, name, upstream }) => {
        if (source.includes('*')) return [];
        const isAction = policy.actions.some((action) => action.name === source);
        const tools = isAction
          ? [{ name }]
          : (upstream === undefined ? policy.upstreams : [upstream]).map((owner) => ({ name, upstream: owner }));
        return tools.map((tool) => ({ tool, plan: planFor(policy, { kind: 'tool', ...tool }), to }));
      });
    });
  movesOfPolicies.set(policy, moves);
  return moves;
}
