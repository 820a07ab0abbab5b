import type { ConversationState, Decision } from '../../reports.ts';
import { type Query, read } from '../api.ts';
import { decisionList } from '../decision-list.ts';
import { type Child, h, refill } from '../dom.ts';
import { conversationLink, userName } from '../explanation.ts';
import { feed, watchFeed } from '../feed.ts';
import { drawGraph } from '../graph/draw.ts';
import { badge, code, facts, field, note, panel, row, slot, soft, table } from '../parts.ts';
import { linkTo, type Scene, type View } from '../place.ts';

const RECENT = 50;

/** Reading a conversation is itself audited, and is no part of its story. */
const decisionsUnder = (policy: string): Decision[] =>
  feed.decisions.filter((decision) => decision.policy === policy && decision.method !== 'state/get');

export const conversationView: View = (scene) => [
  lookUp(scene),
  scene.query.user || scene.query.conversation ? oneConversation(scene) : recentConversations(scene),
];

function lookUp({ policy, query }: Scene): Child {
  const input = (name: string, placeholder?: string) =>
    h('input', { value: query[name], placeholder, 'data-key': name });
  const user = input('user', "The token's subject");
  const conversation = input('conversation', "Empty for the user's own");
  const issuer = input('issuer', 'If there are several');
  function onsubmit(event: Event): void {
    event.preventDefault();
    const wanted = { user: user.value, conversation: conversation.value, issuer: issuer.value };
    location.assign(linkTo('conversation', { policy: policy.name, ...wanted }));
  }
  const fields = [field('User', user), field('Conversation id', conversation), field('Issuer', issuer)];
  return h('form', { class: 'panel look-up', onsubmit }, fields, h('button', { 'data-key': 'look up' }, 'Look up'));
}

function recentConversations({ policy, signal }: Scene): Child {
  const body = h('div');
  function draw(last: Decision): HTMLElement {
    const href = conversationLink(last);
    const link = h('a', { href, 'data-key': href }, last.conversation || '(none)');
    return row(link, userName(last), last.nextStep ?? last.step, last.client, new Date(last.time).toLocaleString());
  }
  watchFeed(signal, () => {
    const latest = new Map(decisionsUnder(policy.name).map((decision) => [conversationLink(decision), decision]));
    const newest = [...latest.values()].sort((a, b) => b.time.localeCompare(a.time)).slice(0, RECENT);
    const headings = ['Conversation', 'User', 'Step', 'Client', 'Last decision'];
    refill(body, newest.length > 0 ? table('recent', headings, newest, draw) : note('This replica has seen none yet.'));
  });
  return panel('Recent conversations', undefined, body);
}

function isOf(decision: Decision, { user, issuer, conversation }: Query): boolean {
  const isUsers = user ? decision.user === user : decision.issuer === '';
  return isUsers && decision.conversation === (conversation || user) && (!issuer || decision.issuer === issuer);
}

function oneConversation({ policy, query, signal }: Scene): Child {
  const { user, issuer, conversation } = query;
  const [state, history] = [slot(), decisionList('This replica has no recent decisions in this conversation.')];
  const workflow = read('workflow', { policy: policy.name });

  function readState(): void {
    const report = read('conversation', { policy: policy.name, user, issuer, conversation });
    const both = Promise.all([report, workflow]);
    void state.load(both.then(([now, shape]) => [stateFacts(now), drawGraph(shape, { current: now.step })]));
  }

  let lastSeen: Decision | undefined | null = null;
  watchFeed(signal, () => {
    const own = decisionsUnder(policy.name).filter((decision) => isOf(decision, query));
    history.show(own);
    if (own.at(-1) !== lastSeen) readState();
    lastSeen = own.at(-1);
  });
  const limits = note("These are this replica's recent decisions. Older ones, and other replicas', are in the audit.");
  return h(
    'div',
    { class: 'columns conversation' },
    panel('State', h('button', { onclick: readState }, 'Read again'), state.element),
    panel('History', undefined, history.element, limits),
  );
}

function stateFacts({ stored, step, variables, busy, unsettled }: ConversationState): Child {
  const doubts = unsettled.map(({ tool, until }) =>
    h('div', {}, code(tool), soft(` until ${new Date(until).toLocaleString()}`)),
  );
  return [
    facts([
      ['Step', step && h('strong', {}, step)],
      ...variables.map(([name, value]): [string, Child] => [name, code(value)]),
      ['Call', busy && badge('wait', 'under way')],
      ['Unsettled', doubts.length > 0 && doubts],
    ]),
    !stored && note('Nothing is stored for this conversation, so it has the initial values.'),
  ];
}
