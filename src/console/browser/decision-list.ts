import type { Decision } from '../reports.ts';
import { type Child, h, reconcile } from './dom.ts';
import { explanation, outcomeBadge, userName } from './explanation.ts';
import { code, note, soft } from './parts.ts';

export const SHOWN = 200;

export interface DecisionList {
  element: HTMLElement;
  /** Shows the last `SHOWN`, newest first. Rows that stay are left as they are, open or not. */
  show(decisions: Decision[]): void;
}

const STRIDES = new Map([
  ['ArrowDown', 1],
  ['ArrowUp', -1],
]);

/** Decisions, each of which opens to its explanation. */
export function decisionList(emptyText: string, onOpen?: () => void): DecisionList {
  const rows = new WeakMap<Decision, HTMLElement>();
  const headings = ['Time', 'Outcome', 'Call', 'Step', 'User', 'Conversation'].map((text) => h('span', {}, text));
  const [list, empty] = [h('div', { onkeydown: moveFocus }), note(emptyText)];

  function rowOf(decision: Decision): HTMLElement {
    const row = rows.get(decision) ?? decisionRow(decision, onOpen);
    rows.set(decision, row);
    return row;
  }

  return {
    element: h(
      'div',
      { class: 'decisions' },
      h('div', { class: 'headings', 'aria-hidden': 'true' }, headings),
      list,
      empty,
    ),
    show(decisions) {
      reconcile(list, decisions.slice(-SHOWN).reverse().map(rowOf));
      empty.hidden = decisions.length > 0;
    },
  };
}

function decisionRow(decision: Decision, onOpen?: () => void): HTMLElement {
  const row = h('details', { ontoggle }, h('summary', {}, cells(decision)));
  function ontoggle(): void {
    if (!row.open) return;
    if (row.children.length === 1) row.append(explanation(decision));
    onOpen?.();
  }
  return row;
}

function cells(decision: Decision): Child {
  const { time, method, tool, step, nextStep, conversation } = decision;
  const call = [method !== 'tools/call' && soft(method, ' '), tool !== undefined && code(tool)];
  return [
    h('time', { datetime: time, title: time }, new Date(time).toLocaleTimeString([], { hourCycle: 'h23' })),
    h('span', {}, outcomeBadge(decision)),
    h('span', {}, call),
    h('span', {}, step, nextStep && ` → ${nextStep}`),
    h('span', {}, userName(decision)),
    soft(conversation),
  ];
}

function moveFocus(event: Event): void {
  const stride = STRIDES.get((event as KeyboardEvent).key);
  const summaries = [...(event.currentTarget as Element).querySelectorAll('summary')];
  const at = summaries.indexOf(event.target as HTMLElement);
  if (!stride || at < 0) return;
  event.preventDefault();
  summaries[at + stride]?.focus();
}
