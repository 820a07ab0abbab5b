import type { Decision, Player } from '../../reports.ts';
import { listTools, read } from '../api.ts';
import { decisionList } from '../decision-list.ts';
import { type Child, fill, h } from '../dom.ts';
import { conversationLink, outcomeBadge, reasoning } from '../explanation.ts';
import { feed, watchFeed } from '../feed.ts';
import { drawGraph } from '../graph/draw.ts';
import { failure, field, note, panel, select, slot } from '../parts.ts';
import type { View } from '../place.ts';
import { callForm } from '../playground/call-form.ts';
import { toolMenu } from '../playground/tool-menu.ts';

const newId = (): string => `play-${crypto.randomUUID().slice(0, 8)}`;

/** Kept while other views are visited, and through edits of the policy. */
const player: Player = { role: 'user', conversation: newId() };

const ownDecisions = (): Decision[] =>
  feed.decisions.filter(({ conversation, method }) => conversation === player.conversation && method !== 'state/get');

export const playgroundView: View = ({ policy, signal }) => {
  const [graph, tools, form, verdict] = [slot(), slot(), h('div'), h('div', { class: 'verdict' })];
  const answer = h('div', { 'aria-live': 'polite' });
  const history = decisionList('Calls of this conversation appear here.');
  const workflow = read('workflow', { policy: policy.name });
  let chosen: string | undefined;
  let last: Decision | undefined;

  function refresh(): void {
    const moved = ownDecisions().findLast(({ step }) => step);
    const table = read('table', { policy: policy.name, role: player.role, step: moved?.nextStep ?? moved?.step });
    void graph.load(Promise.all([workflow, table]).then(([shape, { step }]) => drawGraph(shape, { current: step })));
    const both = Promise.all([listTools(player), table]);
    void tools.load(both.then(([listed, all]) => toolMenu(listed, all.tools, chosen, choose)));
  }

  async function choose(name: string): Promise<void> {
    chosen = name;
    const content = await callForm(player, policy.name, name, answer).catch(failure);
    if (chosen !== name) return;
    fill(form, content);
    form.querySelector<HTMLElement>('input, select, textarea, button')?.focus();
  }

  function drawHistory(): void {
    const own = ownDecisions();
    history.show(own);
    if (own.at(-1) === last) return;
    last = own.at(-1);
    fill(verdict, last && lastDecision(last));
    refresh();
  }

  function startOver(): void {
    player.conversation = newId();
    fill(answer);
    drawHistory();
  }

  function playAs(role: string): void {
    player.role = role;
    refresh();
  }

  fill(form, note('Choose a tool. Try a hidden one too, as a model that guesses would.'));
  watchFeed(signal, drawHistory);
  if (!last) refresh();
  const roles = [...new Set(['user', ...policy.roles])].map((role): [string, string] => [role, role]);
  return h(
    'div',
    { class: 'playground' },
    panel('Step', h('button', { onclick: startOver }, 'New conversation'), graph.element),
    panel('Tools', field('Role', select(roles, player.role, playAs)), tools.element),
    panel('Call', undefined, form, answer, verdict),
    panel('History', undefined, history.element),
  );
};

const lastDecision = (decision: Decision): Child => [
  h('h3', {}, 'Why ', outcomeBadge(decision), h('a', { href: conversationLink(decision) }, 'See the state')),
  reasoning(decision),
];
