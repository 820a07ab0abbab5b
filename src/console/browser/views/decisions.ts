import type { Decision } from '../../reports.ts';
import type { Query } from '../api.ts';
import { decisionList, SHOWN } from '../decision-list.ts';
import { fill, h } from '../dom.ts';
import { feed, watchFeed } from '../feed.ts';
import { badge, count, field, matches, panel, searchBox, select, soft } from '../parts.ts';
import { remember, type View } from '../place.ts';

const OUTCOMES: [string, string][] = [
  ['', 'All'],
  ['allowed', 'Allowed'],
  ['refused', 'Refused'],
  ['would_refuse', 'Would refuse'],
];

function passes(decision: Decision, { outcome, search }: Query): boolean {
  const { id, tool, method, user, conversation, client, upstream, step, nextStep, reason, rule, traceId } = decision;
  const texts = [id, tool, method, user, conversation, client, upstream, step, nextStep, reason, rule, traceId];
  return (!outcome || decision.outcome === outcome) && (!search || matches(search, texts));
}

export const decisionsView: View = ({ policy, query, signal }) => {
  let filter = query;
  /** What was there when the list was paused. Opening a row pauses it, lest the row be pushed away. */
  let held: Decision[] | undefined;
  const list = decisionList('No decisions to show. They appear here as this replica makes them.', () => hold(true));
  const [status, tally] = [h('span'), h('p', { class: 'note' })];
  const pause = h('button', { onclick: () => hold(!held) });

  function hold(paused: boolean): void {
    held = paused ? (held ?? feed.decisions) : undefined;
    draw();
  }

  function choose(choice: Query): void {
    filter = remember(choice);
    draw();
  }

  function draw(): void {
    const all = (held ?? feed.decisions).filter((decision) => decision.policy === policy.name);
    const passing = all.filter((decision) => passes(decision, filter));
    list.show(passing);
    pause.textContent = held ? 'Resume' : 'Pause';
    const flow = held ? badge('plain', 'paused') : badge('good', 'live');
    fill(status, feed.problem ? [badge('bad', 'disconnected'), ' ', soft(feed.problem)] : flow);
    fill(
      tally,
      `Showing ${Math.min(passing.length, SHOWN)} of this replica's last ${count(all.length, 'decision')} under this policy. `,
      feed.skipped > 0 && `${count(feed.skipped, 'other')} came too fast to be shown. `,
      'The audit has them all.',
    );
  }

  watchFeed(signal, draw);
  const controls = [
    status,
    searchBox('Filter by tool, user, reason…', query.search, (search) => choose({ search })),
    field(
      'Outcome',
      select(OUTCOMES, query.outcome, (outcome) => choose({ outcome })),
    ),
    pause,
  ];
  return panel('Decisions', controls, list.element, tally);
};
