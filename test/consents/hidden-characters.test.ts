import fc from 'fast-check';
import { expect, it } from 'vitest';
import { revealHidden } from '../../src/gate/consents/hidden-characters.ts';

const shown = (text: string) => revealHidden(text, (code) => `<${code}>`).join('');

it('leaves ordinary text in any script alone', () => {
  const text = 'Zoë paid 5 €\n\tשלום مرحبا 你好 नमस्ते 🎁';
  expect(shown(text)).toBe(text);
});

it.each([
  '0000',
  '000D',
  '001B',
  '00A0',
  '00AD',
  '061C',
  '200B',
  '2028',
  '202E',
  '2066',
  '3164',
  'D800',
  'FE0F',
  'E0041',
])('shows U+%s', (code) => expect(shown(`a${String.fromCodePoint(Number.parseInt(code, 16))}b`)).toBe(`a<U+${code}>b`));

it('loses nothing', () => {
  const restore = (code: string) => String.fromCodePoint(Number.parseInt(code.slice(2), 16));
  const property = fc.property(fc.string({ unit: 'binary' }), (text) => revealHidden(text, restore).join('') === text);
  fc.assert(property, { seed: 1 });
});
