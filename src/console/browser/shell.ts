import type { Overview, PolicySummary } from '../reports.ts';
import { token } from './api.ts';
import { type Child, fill, h, refill } from './dom.ts';
import { badge, code, count, failure, note, notice, select, soft } from './parts.ts';
import { currentPlace, linkTo, type View } from './place.ts';
import { conversationView } from './views/conversation.ts';
import { decisionsView } from './views/decisions.ts';
import { healthView } from './views/health.ts';
import { playgroundView } from './views/playground.ts';
import { workflowView } from './views/workflow.ts';

interface Tab {
  title: string;
  view: View;
  /** The view is drawn again when this changes. */
  restsOn?(overview: Overview, policy: PolicySummary): unknown;
}

const PLAYGROUND: Tab = { title: 'Playground', view: playgroundView, restsOn: (_, { edition }) => edition };
const WORKFLOW: Tab = { title: 'Workflow', view: workflowView, restsOn: (_, { edition }) => edition };
const TABS: Tab[] = [
  WORKFLOW,
  { title: 'Decisions', view: decisionsView },
  { title: 'Conversation', view: conversationView },
  { title: 'Health', view: healthView, restsOn: (overview) => overview },
];

const nameOf = ({ title }: Tab): string => title.toLowerCase();

export const brand = (): Child =>
  h('span', { class: 'brand' }, h('img', { src: new URL('icon.svg', import.meta.url).href, alt: '' }), 'Toolgate');

/** The frame around the views. It follows the address, and the overviews that it is given. */
export function createShell() {
  const [bar, alerts, main] = [h('header', { class: 'bar' }), h('div', { role: 'status' }), h('main')];
  const element = h('div', { class: 'shell' }, bar, alerts, main);
  let latest: Overview | undefined;
  let drawn: { basis: string; scene: AbortController } | undefined;

  function draw(overview: Overview, moved: boolean): void {
    const { view, query } = currentPlace();
    const tabs = overview.playground ? [PLAYGROUND, ...TABS] : TABS;
    const tab = tabs.find((each) => nameOf(each) === view) ?? (overview.playground ? PLAYGROUND : WORKFLOW);
    const policy = overview.policies.find(({ name }) => name === query.policy) ?? overview.policies[0];
    if (!policy) {
      fill(main, note('No policy is in force.'));
      return;
    }
    document.title = `${tab.title} · ${policy.name} · Toolgate`;
    refill(bar, brand(), navigation(tabs, tab, policy), policyPicker(overview, policy, tab), signOut());
    fill(alerts, troubles(overview, policy));

    const basis = JSON.stringify([tab.title, policy.name, tab.restsOn?.(overview, policy)]);
    if (!moved && basis === drawn?.basis) return;
    drawn?.scene.abort();
    drawn = { basis, scene: new AbortController() };
    const content = tab.view({ overview, policy, query, signal: drawn.scene.signal });
    refill(main, h('h1', { class: 'unseen' }, tab.title), content);
  }

  addEventListener('hashchange', () => latest && draw(latest, true));
  let lost = false;
  return {
    element,
    update(overview: Overview): void {
      if (lost || JSON.stringify(overview) !== JSON.stringify(latest)) draw(overview, false);
      [latest, lost] = [overview, false];
    },
    lostContact(message: string): void {
      if (lost) return;
      lost = true;
      fill(element.isConnected ? alerts : document.body, failure(new Error(`No answer from the gateway: ${message}`)));
    },
  };
}

function navigation(tabs: Tab[], current: Tab, policy: PolicySummary): Child {
  const links = tabs.map((tab) => {
    const href = linkTo(nameOf(tab), { policy: policy.name });
    return h('a', { href, 'data-key': tab.title, 'aria-current': tab === current && 'page' }, tab.title);
  });
  return h('nav', { 'aria-label': 'Views' }, links);
}

function policyPicker({ policies }: Overview, policy: PolicySummary, tab: Tab): Child {
  const picker = select(
    policies.map(({ name }) => [name, name]),
    policy.name,
    (name) => location.assign(linkTo(nameOf(tab), { policy: name })),
  );
  picker.dataset.key = 'policy';
  return h(
    'div',
    { class: 'policy' },
    policies.length > 1 ? h('label', {}, soft('Policy '), picker) : h('strong', {}, policy.name),
    soft('revision ', code(policy.revision)),
    !policy.enforce && badge('wait', 'not enforced'),
  );
}

function signOut(): Child {
  function onclick(): void {
    token.forget();
    location.reload();
  }
  return token.get() !== null && h('button', { onclick }, 'Sign out');
}

function troubles({ reloadError, storeUp, upstreams }: Overview, policy: PolicySummary): Child {
  const down = upstreams.filter(({ state }) => state === 'down').map(({ name }) => name);
  const withheld = policy.withheld > 0 && `The gateway withholds ${count(policy.withheld, 'name')}.`;
  const failures = [
    reloadError && 'The last edit was not applied.',
    !storeUp && 'The store cannot be reached.',
    down.length > 0 && `Down: ${down.join(', ')}.`,
  ].filter(Boolean);
  const text = [...failures, withheld].filter(Boolean).join(' ');
  const link = h('a', { href: linkTo('health', { policy: policy.name }) }, 'See why');
  return text && notice(failures.length > 0 ? 'bad' : 'wait', text, ' ', link);
}
