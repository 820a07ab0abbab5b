import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { addCharge } from '../../src/policy/index.ts';
import { converse, load, outcome, tool, user } from './support.ts';

const MINUTE = 60_000;

const recipe = (name) =>
  load(
    new RegExp(`\`\`\`yaml policy\n(name: ${name}\n.*?)\`\`\``, 's').exec(readFileSync('docs/policy.md', 'utf8'))[1],
  );

test('book only what a search offered: at its price, within 15 minutes, once', () => {
  const chat = converse(recipe('booking'));
  const book = (offerId, price) => chat.call('book', { offerId, price });
  expect(outcome(book('a', 99.9))).toBe('condition');
  chat.call('search', {}, { offers: [{ id: 'a', price: 99.9 }] });
  chat.now += 10 * MINUTE;
  chat.call('search', {}, { offers: [{ id: 'b', price: 50 }] });
  expect([book('a', 99.9), book('a', 50), book('c', 50)].map(outcome)).toEqual(['permit', 'condition', 'condition']);
  chat.now += 5 * MINUTE;
  expect([book('a', 99.9), book('b', 50)].map(outcome)).toEqual(['condition', 'permit']);
  const [charge] = book('b', 50).charges;
  expect(outcome(addCharge(addCharge([], charge, chat.now), charge, chat.now))).toBe('limit');
});

test('read before writing, in one folder', () => {
  const chat = converse(recipe('editing'));
  const path = '/srv/project/a.txt';
  expect(chat.call('write_file', { path }).message).toBe('Read /srv/project/a.txt first.');
  expect(chat.call('read_file', { path: '/srv/project/../secret' }).message).toBe('Stay inside /srv/project.');
  expect([chat.call('read_file', { path }), chat.call('write_file', { path })].map(outcome)).toEqual([
    'permit',
    'permit',
  ]);
});

test('verify first, with a budget and approval', () => {
  const chat = converse(recipe('refunds'), { user: user({ claims: { tenant: 'acme' } }) });
  const [verify, refund] = ['verify_customer', 'refund'].map((name) => tool(name, { upstream: 'desk' }));
  chat.call(verify, {}, { verified: false });
  expect(chat.call(refund, { amount: 5 }).message).toContain('Calling verify_customer leads there');
  chat.call(verify, {}, { verified: true });
  expect(chat.call(refund, { amount: 200, tenant: 'other' })).toMatchObject({
    args: { tenant: 'acme' },
    charges: [{ amount: '200', max: '500' }],
    consents: [],
  });
  expect(chat.call(refund, { amount: 200.01 }).consents).toMatchObject([{ kind: 'approve', roles: ['manager'] }]);
});

test('no mail out after reading untrusted text', () => {
  const chat = converse(recipe('mail'));
  const send = (...to) => outcome(chat.call('send_mail', { to }));
  expect(send('eve@evil.example')).toBe('permit');
  chat.call('read_mail');
  expect([send('bob@example.com'), send('bob@example.com', 'eve@evil.example')]).toEqual(['permit', 'condition']);
  chat.now += 60 * MINUTE;
  expect(send('eve@evil.example')).toBe('permit');
});
