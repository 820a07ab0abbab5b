import { expect, it } from 'vitest';
import { approvalsSchema } from '../../src/config/approvals.ts';

it('has a default for everything', () => {
  expect(approvalsSchema.parse({})).toMatchObject({
    clientId: 'toolgate',
    expires: 3_600_000,
    pending: { perUser: 20 },
  });
});

it('reads scopes as providers write them', () => {
  expect(approvalsSchema.parse({ clientId: 'a', scopes: 'openid groups' }).scopes).toEqual(['openid', 'groups']);
});

it.each([
  [{ expires: '0s' }, 'between 1ms and 365d'],
  [{ parameters: { redirect_uri: 'https://example.com' } }, 'The gateway sets'],
  [{ webhook: { url: 'hooks.example.com' } }, 'http:// or https://'],
  [{ webhook: { url: 'https://name:word@hooks.example.com' } }, 'credentials in "headers"'],
])('refuses %j', (settings, message) => {
  expect(approvalsSchema.safeParse({ clientId: 'a', ...settings }).error?.issues[0].message).toContain(message);
});
