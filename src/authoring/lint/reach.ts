import type { Policy } from '../../policy/index.ts';
import type { Problem } from '../../yaml/problem.ts';
import { type Entry, isStandIn } from '../analysis/catalog.ts';
import { explore, hopFrom, type Position } from '../analysis/explore.ts';
import { hurdlesIn } from '../analysis/hurdles.ts';
import { PartialScope } from '../analysis/knowledge.ts';

/** Steps that no conversation gets to, and tools that nobody can call on any path. */
export function outOfReach(policy: Policy, entries: Entry[]): Problem[] {
  const positions = explore(policy, entries, 'any');
  const reached = new Set(positions.map(({ knowledge }) => knowledge.step));
  const steps = policy.steps
    .filter(({ name }) => !reached.has(name))
    .map(({ name, path }) => {
      const cause = policy.effects.some(({ step }) => step === name)
        ? 'No effect that leads there can ever apply.'
        : `Add an effect that leads there: { after: TOOL, step: ${name} }`;
      return policy.problemAt(path, `The step "${name}" can never be reached. ${cause}`, 'warning');
    });
  const tools = entries
    .filter((entry) => !isStandIn(entry) && !positions.some((position) => hopFrom(position, entry)))
    .flatMap((entry) => neverCalled(policy, entry, positions));
  return [...steps, ...tools];
}

/** A tool that only a `*` grants may be meant to be shut off by a rule, so only those that are named count. */
function neverCalled(policy: Policy, entry: Entry, positions: Position[]): Problem[] {
  const { plan, target, label } = entry;
  const warn = (path: PropertyKey[], cause: string): Problem[] => [
    policy.problemAt(path, `"${label}" can never be called: ${cause}.`, 'warning'),
  ];
  if (target.kind === 'tool' && target.upstream === undefined && !plan.granted)
    return warn(['actions', target.name], 'neither "allow" nor a step grants it');
  const named = plan.grants
    .flatMap(({ selector }) => selector.tools)
    .find((pattern) => !pattern.source.includes('*') && pattern.matches(target));
  if (!named) return [];
  const hurdle = positions
    .map(({ knowledge }) => hurdlesIn(new PartialScope(entry, knowledge)).find(({ certain }) => certain))
    .find((found) => found?.reason !== 'step');
  if (!hurdle) return warn(named.path, 'no step that grants it can be reached');
  return warn(named.path, `it ${hurdle.text} (line ${hurdle.line}), which no path brings about`);
}
