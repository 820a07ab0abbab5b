import { type Place, type Plan, type Policy, REASONS, type Reason } from '../policy/index.ts';
import type { Excerpt, Explanation } from './reports.ts';
import type { Survey } from './survey.ts';

/** The fields of an audit line that its explanation rests on. */
type Asked = Partial<
  Record<'revision' | 'method' | 'tool' | 'step' | 'nextStep' | 'outcome' | 'reason' | 'rule' | 'result', string>
>;

const BECAUSE: Record<Reason, string> = {
  unknown_tool: 'no upstream offers anything by this name',
  not_granted: 'the policy grants it to nobody',
  role: 'the user lacks a role that it needs',
  scope: "the user's token lacks a scope that it needs",
  step: 'the conversation is not in a step that grants it',
  condition: "a rule's condition is not met",
  arguments: 'its arguments are not acceptable',
  limit: 'it would exceed a limit',
  confirmation: 'the user has not confirmed it',
  approval: 'nobody has approved it',
  changed_definition: "the tool's definition differs from the lock file",
  busy: 'another call of this conversation was still running',
  unsettled: 'it is not known how the last call of this tool ended',
  unavailable: 'the store, an upstream or a fact could not be reached',
  policy_error: 'an expression of the policy failed',
};

const ENDINGS = new Map([
  ['error', 'The upstream answered with an error.'],
  ['input_required', 'The upstream asked the client for more input.'],
  ['cancelled', 'The call was cancelled.'],
  ['not_sent', 'The call did not reach the upstream.'],
  ['unknown', 'It is not known whether the upstream acted.'],
]);

const ACTS = new Map([
  ['state/get', 'An operator read the state.'],
  ['state/set', 'An operator changed the state.'],
  ['state/reset', 'An operator reset the state.'],
  ['consent/confirm', 'The user confirmed the call.'],
  ['consent/approve', 'This user approved the call.'],
  ['consent/deny', 'This user denied the call.'],
]);

/** Says why, and quotes the parts of the policy that decided, if that revision is still in force. */
export function explain(survey: Survey | undefined, asked: Asked): Explanation {
  const summary = summarise(asked);
  if (!survey || survey.endpoint.policy.revision !== asked.revision) return { summary, excerpts: [], outdated: true };
  const { policy } = survey.endpoint;
  const rule = policy.rules.find(({ ref }) => ref.id === asked.rule);
  if (rule) return { summary, excerpts: [quote(policy, rule, 'The rule')], outdated: false };

  const shelf = asked.method === 'prompts/get' ? 'prompts' : asked.method === 'tools/call' ? 'tools' : 'resources';
  const plan = survey.view[shelf].byName.get(asked.tool ?? '')?.plan;
  return { summary, excerpts: plan ? excerptsOf(plan, asked) : [], outdated: false };
}

function summarise(asked: Asked): string {
  const { method = '', result = '', step, nextStep } = asked;
  const move = nextStep && `The conversation moved from ${step} to ${nextStep}.`;
  return [ACTS.get(method) ?? verdictOn(asked), ENDINGS.get(result), move].filter(Boolean).join(' ');
}

function verdictOn({ outcome, reason }: Asked): string {
  if (outcome === 'allowed') return 'Allowed: the policy grants it, and no rule stands in the way.';
  const cause = REASONS.find((known) => known === reason);
  const verdict = outcome === 'refused' ? 'Refused' : 'Let through under "enforce: false". It would have been refused';
  return cause ? `${verdict} because ${BECAUSE[cause]}.` : `${verdict}.`;
}

function excerptsOf({ policy, grants, effects }: Plan, { outcome, reason, step, nextStep }: Asked): Excerpt[] {
  const isAboutGrants = reason === 'step' || reason === 'role';
  const applied = grants.filter((grant) => outcome === 'allowed' && (grant.step ?? step) === step);
  const moving = effects.filter((effect) => nextStep !== undefined && effect.step === nextStep);
  return [
    ...(isAboutGrants ? grants : applied).map((grant) =>
      quote(policy, grant, `Granted in ${grant.step ?? 'every step'}`),
    ),
    ...moving.map((effect) => quote(policy, effect, `Moves to ${nextStep}`)),
  ];
}

function quote(policy: Policy, { path }: Place, title: string): Excerpt {
  const { file, line, column, excerpt = '' } = policy.problemAt(path, '');
  const lines = (excerpt.slice(0, column - 1) + policy.textAt(path)).split('\n');
  const indent = new RegExp(`^ {0,${excerpt.search(/[^ ]|$/)}}`);
  return { title, file, line, text: lines.map((text) => text.replace(indent, '')).join('\n') };
}
