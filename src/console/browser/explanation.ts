import type { Decision, Excerpt, Explanation } from '../reports.ts';
import { read } from './api.ts';
import { type Child, h } from './dom.ts';
import { badge, code, facts, later, soft } from './parts.ts';
import { linkTo } from './place.ts';

export const userName = ({ user }: Decision): string => user || '(anonymous)';

export function outcomeBadge({ outcome, reason, result = 'ok' }: Decision): HTMLElement {
  if (outcome === 'refused') return badge('bad', `refused · ${reason}`);
  if (outcome === 'would_refuse') return badge('wait', `would refuse · ${reason}`);
  return result === 'ok' ? badge('good', 'allowed') : badge('wait', `allowed · ${result}`);
}

export const conversationLink = ({ policy, issuer, user, conversation }: Decision): string =>
  linkTo('conversation', { policy, issuer, user, conversation });

/** Why it was decided so, and the rest of the audit line. */
export const explanation = (decision: Decision): HTMLElement =>
  h('div', { class: 'explanation' }, reasoning(decision), record(decision));

/** The reason in words, with the policy's own lines. */
export function reasoning(decision: Decision): HTMLElement {
  const { policy, revision, method, tool, step, nextStep, outcome, reason, rule, result } = decision;
  const asked = read('explanation', { policy, revision, method, tool, step, nextStep, outcome, reason, rule, result });
  return later(asked.then((answer) => h('div', { class: 'reasoning' }, reasons(decision, answer))));
}

function reasons({ detail, revision, line }: Decision, { summary, excerpts, outdated }: Explanation): Child {
  const where = line === undefined ? '' : `, at line ${line}`;
  return [
    h('p', {}, h('strong', {}, summary)),
    detail && h('p', {}, code(detail)),
    excerpts.map(quotation),
    outdated && h('p', {}, soft(`Decided under revision ${revision}${where}. That revision is no longer in force.`)),
  ];
}

function quotation({ title, file, line, text }: Excerpt): Child {
  const lines = text.split('\n').map((source, at) => h('span', { 'data-line': line + at }, source, '\n'));
  const caption = [h('span', {}, title), h('code', { title: file }, `${file.split(/[\\/]/).at(-1)}:${line}`)];
  return h('figure', {}, h('figcaption', {}, caption), h('pre', {}, lines));
}

function record(decision: Decision): Child {
  const { id, time, client, upstream, rule, args, result, durationMs, upstreamMs, traceId } = decision;
  const link = h('a', { href: conversationLink(decision) }, decision.conversation || '(none)');
  return facts([
    ['User', [userName(decision), ' ', soft(decision.issuer)]],
    ['Conversation', [link, ' ', soft(`named by the ${decision.conversationSource}`)]],
    ['Client', client],
    ['Call', decision.tool && code(decision.tool)],
    ['Upstream', upstream],
    ['Rule', rule && code(rule)],
    ['Arguments', args && code(args)],
    ['Result', result],
    ['Duration', `${durationMs} ms${upstreamMs === undefined ? '' : `, ${upstreamMs} of them upstream`}`],
    ['Time', time],
    ['Decision', code(id)],
    ['Trace', traceId && code(traceId)],
  ]);
}
