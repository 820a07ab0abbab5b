import type { PolicySummary, RoleTable, StepRow, ToolRow, Workflow } from '../../reports.ts';
import { type Query, read } from '../api.ts';
import { type Child, h } from '../dom.ts';
import { drawGraph } from '../graph/draw.ts';
import {
  badge,
  code,
  field,
  figure,
  matches,
  note,
  notice,
  panel,
  row,
  searchBox,
  select,
  slot,
  soft,
  table,
} from '../parts.ts';
import { remember, type View } from '../place.ts';

const TONES = { visible: 'good', conditional: 'wait', hidden: 'plain' } as const;
const ORDER = Object.keys(TONES);

export const workflowView: View = ({ policy, query }) => {
  const [graph, steps, moves, tools] = [slot(), slot(), slot(), slot()];
  const workflow = read('workflow', { policy: policy.name });
  const scope = soft();
  let roleTable: Promise<RoleTable>;
  let search = query.search;

  function load({ role, step }: Query): void {
    const onChoose = (chosen: string): void => load(remember({ step: chosen }));
    roleTable = read('table', { policy: policy.name, role, step });
    const both = Promise.all([workflow, roleTable]);
    void graph.load(both.then(([shape, { step: current }]) => drawGraph(shape, { current, onChoose })));
    void steps.load(roleTable.then((loaded) => stepsTable(loaded, onChoose)));
    void moves.load(both.then(([shape, { step: current }]) => movesTable(shape, current)));
    drawTools();
  }

  function drawTools(): void {
    void tools.load(
      roleTable.then((loaded) => {
        scope.textContent = loaded.step === undefined ? '' : `in ${loaded.step}`;
        return toolsTable(loaded.tools, search);
      }),
    );
  }

  load(query);
  const roles = policy.roles.map((role): [string, string] => [role, role]);
  const rolePicker = select([['', 'No role'], ...roles], query.role, (role) => load(remember({ role })));
  const filter = searchBox('Filter tools', search, (text) => {
    search = remember({ search: text }).search;
    drawTools();
  });
  return [
    caveats(policy),
    h(
      'div',
      { class: 'columns workflow' },
      panel('Graph', undefined, graph.element),
      h(
        'div',
        { class: 'stack' },
        panel('Steps', field('Role', rolePicker), steps.element),
        panel('Moves', undefined, moves.element),
        panel('Tools', [scope, filter], tools.element),
      ),
    ),
  ];
};

const caveats = ({ enforce, missing, fromLock }: PolicySummary): Child => [
  !enforce && notice('wait', 'This policy is not enforced: clients see every tool. Below is what it would show them.'),
  fromLock.length > 0 &&
    notice('plain', `No catalog from ${fromLock.join(', ')}: the tools shown are those of the lock file.`),
  missing.length > 0 &&
    notice(
      'wait',
      `No catalog from ${missing.join(', ')}, so tools are left out. An upstream that is down, or lists tools only for a user, needs a lock file to show here.`,
    ),
];

function stepsTable({ rows, step: current }: RoleTable, onChoose: (step: string) => void): Child {
  function draw({ step, purpose, visible, hidden, tokens }: StepRow): HTMLElement {
    const name =
      step === undefined
        ? soft('Always')
        : h('button', { class: 'link', 'data-key': step, onclick: () => onChoose(step) }, step);
    const element = row(name, purpose, figure(visible), figure(hidden), saving(tokens));
    if (step !== undefined && step === current) element.setAttribute('aria-current', 'step');
    return element;
  }
  const { all = 0, stable = 0 } = rows[0]?.tokens ?? {};
  return [
    table('steps', ['Step', 'Purpose', 'Visible', 'Hidden', 'Tokens saved'], rows, draw),
    note(
      `Estimates for a live list, against the ${figure(all)} tokens of all the upstreams' tools. `,
      `A client with a stable list gets ${figure(stable)} in every step.`,
    ),
  ];
}

function saving(tokens: StepRow['tokens']): Child {
  if (!tokens?.all) return undefined;
  const { saved, all } = tokens;
  const bar = h('progress', { max: all, value: Math.max(saved, 0), 'aria-hidden': 'true' });
  return [figure(saved), bar, soft(`${Math.trunc((100 * saved) / all)}%`)];
}

function movesTable({ moves }: Workflow, step: string | undefined): Child {
  const leaving = moves.filter(({ from }) => from === step);
  if (leaving.length === 0) return note(step === undefined ? 'There are none.' : `No call leads out of ${step}.`);
  return table('moves', ['Tool', 'Move', 'When', 'Line'], leaving, ({ tool, from, to, when, line }) =>
    row(code(tool), `${from} → ${to}`, when ? code(when) : soft('always'), soft(String(line))),
  );
}

function toolsTable(tools: ToolRow[], search: string | undefined): Child {
  const found = tools
    .filter(({ name, upstream, status, reasons }) =>
      matches(search, [name, upstream, status, ...reasons.map(({ text }) => text)]),
    )
    .sort((a, b) => ORDER.indexOf(a.status) - ORDER.indexOf(b.status));
  if (found.length === 0) return note('No tools to show.');
  return table('tools', ['Tool', 'Upstream', 'Status', 'Why'], found, ({ name, upstream, status, reasons }) =>
    row(
      code(name),
      upstream ?? soft('action'),
      badge(TONES[status], status),
      reasons.map(({ text, line }) => h('div', {}, text, line !== undefined && soft(` · line\u00a0${line}`))),
    ),
  );
}
