import type { Graph } from '../graph.ts';
import { grouped } from '../lists.ts';
import { printable } from './text.ts';

/** Mermaid reads `#60;` as the character with that code, so no name can end a label or become markup. */
const escaped = (text: string): string =>
  printable(text).replace(/[^\p{L}\p{N} _.,/-]|\b_|_\b/gu, (character) => `#${character.codePointAt(0)};`);

const label = (lines: string[]): string => `"${lines.join('<br>')}"`;

export function mermaid({ steps, everywhere, moves }: Graph): string {
  const idOf = (name: string): string => `step${steps.findIndex((step) => step.name === name)}`;
  const box = (title: string, tools: string[]): string =>
    `[${label([`<b>${escaped(title)}</b>`, ...tools.map(escaped)])}]`;
  const edges = grouped(moves, ({ from, to }) => [from, to]).map((alike) => {
    const calls = alike.map(({ tool, when }) => escaped(when ? `${tool}, when ${when}` : tool));
    return `${idOf(alike[0].from)} -->|${label(calls)}| ${idOf(alike[0].to)}`;
  });
  const lines = [
    ...steps.map(({ name, tools }) => idOf(name) + box(name, tools)),
    ...(steps.length > 0 ? ['start(("start")) --> step0'] : []),
    ...edges,
    ...(everywhere.length > 0 ? [`everywhere${box(steps.length > 0 ? 'in every step' : 'granted', everywhere)}`] : []),
  ];
  return ['flowchart LR', ...lines.map((line) => `  ${line}`)].join('\n');
}
