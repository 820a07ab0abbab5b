import type { Decision, Played, Player, ToolRow } from '../../reports.ts';
import { callTool, listTools, read } from '../api.ts';
import { argumentsForm } from '../arguments-form.ts';
import { decisionList } from '../decision-list.ts';
import { type Child, fill, h } from '../dom.ts';
import { conversationLink, outcomeBadge, reasoning } from '../explanation.ts';
import { feed, watchFeed } from '../feed.ts';
import { drawGraph } from '../graph/draw.ts';
import { code, failure, field, note, panel, select, slot, soft } from '../parts.ts';
import type { View } from '../place.ts';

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
    void tools.load(both.then(([listed, all]) => toolMenu(listed, all.tools, () => chosen, choose)));
  }

  async function choose(name: string): Promise<void> {
    chosen = name;
    const content = await callForm(policy.name, name, answer).catch(failure);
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

function toolMenu(
  listed: string[],
  all: ToolRow[],
  chosen: () => string | undefined,
  choose: (name: string) => void,
): Child {
  const item = (name: string, why?: string): Child => {
    const attributes = { 'data-key': name, 'aria-current': name === chosen() && 'true', onclick };
    const button = h('button', attributes, code(name), why && soft(why));
    function onclick(): void {
      button.closest('.slot')?.querySelector('[aria-current]')?.removeAttribute('aria-current');
      button.setAttribute('aria-current', 'true');
      choose(name);
    }
    return h('li', {}, button);
  };
  const group = (title: string, items: Child[]): Child => [
    h('h3', {}, title, soft(` ${items.length}`)),
    h('ul', { class: 'menu', 'aria-label': title }, items),
  ];
  const hidden = all.filter(({ name }) => !listed.includes(name));
  return [
    group(
      'Listed',
      listed.map((name) => item(name)),
    ),
    group(
      'Hidden',
      hidden.map(({ name, reasons }) => item(name, reasons.map(({ text }) => text).join('; '))),
    ),
  ];
}

/** The form for one tool. What a call gives goes into `answer`. */
async function callForm(policy: string, name: string, answer: HTMLElement): Promise<Child> {
  const { description, inputSchema } = await read('tool', { policy, name });
  const { fields, read: readArguments } = argumentsForm(inputSchema);
  const call = async (): Promise<Child> => played(name, await callTool(player, name, readArguments()));
  async function onsubmit(event: Event): Promise<void> {
    event.preventDefault();
    fill(answer, await call().catch(failure));
  }
  const heading = h('div', {}, h('h3', {}, code(name)), soft(description));
  return h('form', { class: 'call', onsubmit }, heading, fields, h('button', { class: 'primary' }, 'Call'));
}

const played = (name: string, { texts, json }: Played): Child =>
  h(
    'div',
    { class: 'answer' },
    h('h3', {}, 'What the model reads from ', code(name)),
    texts.map((text) => h('blockquote', {}, text)),
    h('details', {}, h('summary', {}, 'The whole answer'), h('pre', {}, json)),
  );

const lastDecision = (decision: Decision): Child => [
  h('h3', {}, 'Why ', outcomeBadge(decision), h('a', { href: conversationLink(decision) }, 'See the state')),
  reasoning(decision),
];
