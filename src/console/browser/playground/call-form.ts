import type { Played, Player } from '../../reports.ts';
import { callTool, read } from '../api.ts';
import { type Child, fill, h } from '../dom.ts';
import { code, failure, soft } from '../parts.ts';
import { argumentsForm } from './arguments-form.ts';

/** The form for one tool. What a call gives goes into `answer`. */
export async function callForm(player: Player, policy: string, name: string, answer: HTMLElement): Promise<Child> {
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
