import type { ToolRow } from '../../reports.ts';
import { type Child, h } from '../dom.ts';
import { code, soft } from '../parts.ts';

/** What the client's list holds, and the rest of `all` with the reasons that may hide it. */
export function toolMenu(
  listed: string[],
  all: ToolRow[],
  chosen: string | undefined,
  choose: (name: string) => void,
): Child {
  const hidden = all.filter(({ name }) => !listed.includes(name));
  const shownItems = listed.map((name) => item(name));
  const hiddenItems = hidden.map(({ name, reasons }) => item(name, reasons.map(({ text }) => text).join('; ')));

  function item(name: string, why?: string): HTMLElement {
    const attributes = { 'data-key': name, 'aria-current': String(name === chosen), onclick };
    const button = h('button', attributes, code(name), why && soft(why));
    function onclick(): void {
      for (const each of [...shownItems, ...hiddenItems]) each.setAttribute('aria-current', String(each === button));
      choose(name);
    }
    return button;
  }
  return [group('Listed', shownItems), group('Hidden', hiddenItems)];
}

function group(title: string, buttons: HTMLElement[]): Child {
  const items = buttons.map((button) => h('li', {}, button));
  return [h('h3', {}, title, soft(` ${items.length}`)), h('ul', { class: 'menu', 'aria-label': title }, items)];
}
