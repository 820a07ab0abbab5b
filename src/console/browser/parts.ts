import { type Child, fill, h, refill } from './dom.ts';

export type Tone = 'good' | 'bad' | 'wait' | 'plain';

const PAGE = 100;

export const figure = (amount: number): string => amount.toLocaleString('en');

export const count = (amount: number, noun: string): string => `${figure(amount)} ${noun}${amount === 1 ? '' : 's'}`;

export const badge = (tone: Tone, text: string): HTMLElement => h('span', { class: `badge ${tone}` }, text);

export const code = (text: string): HTMLElement => h('code', {}, text);

export const soft = (...children: Child[]): HTMLElement => h('span', { class: 'soft' }, children);

export const note = (...children: Child[]): HTMLElement => h('p', { class: 'note' }, children);

export const notice = (tone: Tone, ...children: Child[]): HTMLElement => h('p', { class: `notice ${tone}` }, children);

export const failure = ({ message }: Error): HTMLElement => h('p', { class: 'notice bad', role: 'alert' }, message);

export const field = (label: Child, control: HTMLElement): HTMLElement =>
  h('label', { class: 'field' }, h('span', {}, label), control);

export const panel = (title: string, controls: Child, ...body: Child[]): HTMLElement =>
  h('section', { class: 'panel', 'aria-label': title }, h('header', {}, h('h2', {}, title), controls), body);

/** Names and values. Those with no value are left out. */
export const facts = (entries: [name: string, value: Child][]): HTMLElement =>
  h(
    'dl',
    {},
    entries.map(([name, value]) => value && h('div', {}, h('dt', {}, name), h('dd', {}, value))),
  );

export function select(
  options: [value: string, text: string][],
  chosen: string | undefined,
  onChange?: (value: string) => void,
): HTMLSelectElement {
  const choices = options.map(([value, text]) => h('option', { value, selected: value === chosen }, text));
  const element: HTMLSelectElement = h('select', { onchange: () => onChange?.(element.value) }, choices);
  return element;
}

export function searchBox(label: string, value: string | undefined, onInput: (text: string) => void): HTMLElement {
  const attributes = { type: 'search', 'aria-label': label, placeholder: label, 'data-key': label, value };
  const input: HTMLInputElement = h('input', { ...attributes, oninput: () => onInput(input.value) });
  return input;
}

/** Whether each word of `search` is in one of the texts. */
export function matches(search: string | undefined, texts: (string | undefined)[]): boolean {
  const all = texts.join('\n').toLowerCase();
  return (search ?? '')
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

export const row = (...cells: Child[]): HTMLElement =>
  h(
    'tr',
    {},
    cells.map((cell) => h('td', {}, cell)),
  );

/** A table that draws a page of rows at a time. */
export function table<Item>(name: string, headings: string[], items: Item[], draw: (item: Item) => HTMLElement): Child {
  const body = h('tbody');
  const more = h('button', { class: 'more', onclick: () => addPage()?.focus() });
  function addPage(): HTMLElement | undefined {
    const rows = items.slice(body.rows.length, body.rows.length + PAGE).map(draw);
    body.append(...rows);
    more.textContent = `Show more (${figure(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
    rows[0]?.setAttribute('tabindex', '-1');
    return rows[0];
  }
  addPage();
  const cells = headings.map((heading) => h('th', { scope: 'col' }, heading));
  return [h('div', { class: 'scroll' }, h('table', { class: name }, h('thead', {}, h('tr', {}, cells)), body)), more];
}

/** A place for content that is fetched. Of loads that overlap, the last one begun is shown. */
export function slot(): { element: HTMLElement; load(content: Promise<Child>): Promise<void> } {
  const element = h('div', { class: 'slot' });
  let latest: Promise<Child>;
  fill(element, note('Loading…'));
  return {
    element,
    async load(content) {
      latest = content;
      const loaded = await content.catch(failure);
      if (latest === content) refill(element, loaded);
    },
  };
}

/** A `slot` that is loaded once. */
export function later(content: Promise<Child>): HTMLElement {
  const { element, load } = slot();
  void load(content);
  return element;
}
