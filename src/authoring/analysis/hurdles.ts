import { isInStep, judgeCheck, judgeGrant } from '../../policy/checks.ts';
import type { Reason, Rule } from '../../policy/index.ts';
import type { PartialScope } from './knowledge.ts';
import { checkText, qualified, roleText, tollTexts } from './wording.ts';

/** Something that stands, or may stand, in the way of a call. */
export interface Hurdle {
  reason: Reason;
  /** Such as "needs the role admin". */
  text: string;
  /** In the policy's file. */
  line?: number;
  /** False if it depends on what is not known. */
  certain: boolean;
  /** Whether it also keeps the tool off a `live` list. */
  hides: boolean;
}

export const isPossible = (hurdles: Hurdle[]): boolean => !hurdles.some(({ certain }) => certain);

/** All that `decide` would or might hold against a call, in its order, given only part of the situation. */
export function hurdlesIn(scope: PartialScope): Hurdle[] {
  const { plan } = scope.entry;
  const { user } = scope.situation;
  const barrier = (reason: Reason, text: string): Hurdle[] => [
    { reason, text, line: plan.grants[0]?.line, certain: true, hides: true },
  ];
  if (!plan.granted) return barrier('not_granted', 'not granted');
  if (judgeGrant(plan, user)) return barrier('role', `needs ${roleText([plan.allowedRoles].flat())}`);

  const inStep = isInStep(plan, user, scope.knowledge.step);
  const ofRules = plan.rules.filter(({ enforce }) => enforce).flatMap((rule) => hurdlesOf(rule, scope));
  const ofIdentity = ofRules.filter(({ identity }) => identity);
  return [
    ...ofIdentity.map(({ hurdle }) => hurdle),
    ...(inStep ? [] : barrier('step', `only in ${plan.steps.join(', ')}`)),
    ...ofRules.filter(({ identity }) => !identity).map(({ hurdle }) => hurdle),
  ];
}

function hurdlesOf(rule: Rule, scope: PartialScope): { hurdle: Hurdle; identity?: boolean }[] {
  const applies = scope.truthOf(rule.when);
  if (applies === false) return [];
  const open = (reason: Reason, need: string): Hurdle => {
    const text = qualified(`needs ${need}`, applies ? undefined : rule.when);
    return { reason, text, line: rule.line, certain: false, hides: false };
  };
  const bare = { ...rule, when: undefined, message: undefined };
  const checks = rule.checks.flatMap((check) => {
    const fault = judgeCheck({ ...check, rule: bare }, scope);
    if (!fault) return [];
    const reason = ({ roles: 'role', scopes: 'scope', require: 'condition' } as const)[check.condition];
    const refused = fault.kind === 'refusal' && fault.reason === reason && reason !== 'scope';
    const hides = check.needs !== 'arguments' && reason !== 'scope';
    const hurdle = { ...open(reason, checkText(check)), certain: refused && applies === true, hides };
    return { hurdle, identity: check.needs === 'identity' };
  });
  return [...checks, ...tollTexts(rule).map(([reason, need]) => ({ hurdle: open(reason, need) }))];
}
