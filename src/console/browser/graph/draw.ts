import type { Workflow } from '../../reports.ts';
import { type Child, h, svg } from '../dom.ts';
import { count, note } from '../parts.ts';
import { type Arrow, BOX_WIDTH, type Box, LINE, layOut, shorten } from './layout.ts';

const CORNER = 6;
const NAME_COLUMNS = 18;

export interface GraphOptions {
  /** The step to mark, with the moves that leave it. */
  current?: string;
  /** Makes the steps buttons. */
  onChoose?(step: string): void;
}

export function drawGraph(workflow: Workflow, options: GraphOptions): Child {
  if (workflow.steps.length === 0) return note('This policy has no steps: roles and rules alone decide.');
  const { left, width, height, boxes, arrows } = layOut(workflow);
  const isCurrent = ({ moves }: Arrow): boolean => moves[0]?.from === options.current;
  const picture = svg(
    'svg',
    { viewBox: `${left} 0 ${width} ${height}`, width, role: 'group', 'aria-label': 'Steps and moves' },
    // Marked arrows come last, to lie on top where they share a lane.
    arrows.filter((arrow) => !isCurrent(arrow)).map((arrow) => drawArrow(arrow, false)),
    arrows.filter(isCurrent).map((arrow) => drawArrow(arrow, true)),
    boxes.map((box, at) => drawBox(box, at === 0, options)),
  );
  picture.style.minWidth = `${width * 0.8}px`;
  const hasConditions = workflow.moves.some(({ when }) => when);
  return [h('div', { class: 'graph scroll' }, picture), hasConditions && note('A dashed move has a condition.')];
}

function drawBox({ step, y, height }: Box, isFirst: boolean, { current, onChoose }: GraphOptions): Child {
  const { name, purpose, tools } = step;
  function onkeydown(event: Event): void {
    if (!['Enter', ' '].includes((event as KeyboardEvent).key)) return;
    event.preventDefault();
    onChoose?.(name);
  }
  const asButton = onChoose && { role: 'button', tabindex: 0, onclick: () => onChoose(name), onkeydown };
  const middle = y + height / 2;
  return svg(
    'g',
    { class: 'step', 'data-key': `box ${name}`, 'aria-current': name === current && 'step', ...asButton },
    svg('title', {}, purpose ? `${name}: ${purpose}` : name),
    svg('rect', { x: -BOX_WIDTH / 2, y, width: BOX_WIDTH, height, rx: 8 }),
    svg('text', { class: 'name', y: middle - 3 }, shorten(name, NAME_COLUMNS)),
    svg('text', { y: middle + 14 }, isFirst && 'start · ', `grants ${count(tools, 'tool')}`),
  );
}

function drawArrow({ moves, points, label }: Arrow, isCurrent: boolean): Child {
  const { x, y, anchor, lines } = label;
  const words = moves.map(
    ({ from, to, tool, when, line }) => `${tool}: ${from} to ${to}${when ? `, when ${when}` : ''} (line ${line})`,
  );
  const classes = ['move', isCurrent && 'current', moves.every(({ when }) => when) && 'conditional'];
  return svg(
    'g',
    { class: classes.filter(Boolean).join(' '), role: 'img' },
    svg('title', {}, words.join('\n')),
    svg('path', { class: 'line', d: rounded(points) }),
    svg('path', { class: 'head', d: head(points) }),
    lines.map((line, at) => svg('text', { x, y: y + (at + 1) * LINE - 4, 'text-anchor': anchor }, line)),
  );
}

type Point = Arrow['points'][number];

const towards = ([x, y]: Point, [otherX, otherY]: Point, distance: number): Point => [
  x + Math.sign(otherX - x) * distance,
  y + Math.sign(otherY - y) * distance,
];

function rounded(points: Point[]): string {
  const parts = points.map((point, at) => {
    const [before, after] = [points[at - 1], points[at + 1]];
    if (!before) return `M${point}`;
    if (!after) return `L${towards(point, before, CORNER)}`;
    return `L${towards(point, before, CORNER)} Q${point} ${towards(point, after, CORNER)}`;
  });
  return parts.join(' ');
}

function head(points: Point[]): string {
  const [before = [0, 0], tip = [0, 0]] = points.slice(-2);
  const [x, y] = towards(tip, before, 8);
  const [across, down] = x === tip[0] ? [4, 0] : [0, 4];
  return `M${tip} L${x + across},${y + down} L${x - across},${y - down} Z`;
}
