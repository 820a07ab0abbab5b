import type { Overview, PolicySummary, UpstreamSummary, Withheld } from '../../reports.ts';
import { read } from '../api.ts';
import { type Child, h } from '../dom.ts';
import { badge, code, facts, figure, later, note, panel, row, soft, table } from '../parts.ts';
import { linkTo, type View } from '../place.ts';

const TONES = { up: 'good', connecting: 'wait', down: 'bad' } as const;

const CAUSES: Record<Withheld['cause'], string> = {
  collision: 'Offered more than once. Set prefix or rename on one upstream.',
  new: 'Not in the lock file. Review it with toolgate lock.',
  changed: 'Differs from the lock file. Review it with toolgate lock.',
};

export const healthView: View = ({ overview, policy }) => {
  const { upstreams, policies } = overview;
  const withheld = later(read('withheld', { policy: policy.name }).then(withheldTable));
  return h(
    'div',
    { class: 'stack' },
    panel('Gateway', undefined, gateway(overview)),
    panel(
      'Upstreams',
      undefined,
      table('upstreams', ['Name', 'State', 'Transport', 'Protocol', 'Error'], upstreams, upstreamRow),
    ),
    panel(
      'Policies',
      undefined,
      table('policies', ['Name', 'Revision', 'Endpoint', 'File', 'Tools', 'Withheld'], policies, policyRow),
    ),
    panel('Withheld', soft(`under ${policy.name}`), withheld),
  );
};

function gateway({ version, storeUp, reloadError }: Overview): Child {
  const refusal = reloadError && [
    badge('bad', 'not applied'),
    ` The edit of ${new Date(reloadError.time).toLocaleString()} has errors. The last good files stay in force.`,
    h('pre', {}, reloadError.message),
  ];
  return facts([
    ['Version', version],
    ['Store', storeUp ? badge('good', 'up') : badge('bad', 'down')],
    ['Files', refusal ?? badge('good', 'in force')],
  ]);
}

const upstreamRow = ({ name, state, transport, protocolVersion, error }: UpstreamSummary): HTMLElement =>
  row(h('strong', {}, name), badge(TONES[state], state), transport, protocolVersion, error);

function policyRow({ name, revision, url, file, tools, withheld }: PolicySummary): HTMLElement {
  const link = h('a', { href: linkTo('health', { policy: name }), 'data-key': `policy ${name}` }, name);
  return row(link, code(revision), code(url), code(file), figure(tools), figure(withheld));
}

function withheldTable(withheld: Withheld[]): Child {
  if (withheld.length === 0) return note('Nothing is withheld for a collision of names or by the lock file.');
  return table('withheld', ['Name', 'Kind', 'Upstreams', 'Why'], withheld, ({ name, kind, upstreams, cause }) =>
    row(code(name), kind, upstreams.join(', '), CAUSES[cause]),
  );
}
