import { fill, h } from './dom.ts';
import { code, failure, field, note } from './parts.ts';
import { brand } from './shell.ts';

/** Takes over the page until a token is entered. */
export function askForToken(wasRefused: boolean): Promise<string> {
  // With no name, the field could not reach a URL even if the form were sent.
  const input = h('input', { type: 'password', required: true, pattern: '\\s*[!-~]+\\s*', autocomplete: 'off' });
  return new Promise((resolve) => {
    function onsubmit(event: Event): void {
      event.preventDefault();
      resolve(input.value.trim());
    }
    const form = h(
      'form',
      { class: 'panel', onsubmit },
      h('h1', {}, brand()),
      note('Enter the value of ', code('admin.token'), '. It is kept until this tab closes.'),
      wasRefused && failure(new Error('The gateway did not accept that token.')),
      field('Admin token', input),
      h('button', { class: 'primary' }, 'Open the console'),
    );
    fill(document.body, h('main', { class: 'sign-in' }, form));
    input.focus();
  });
}
