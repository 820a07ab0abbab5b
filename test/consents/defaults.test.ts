import { expect, it, onTestFinished } from 'vitest';
import { loadDeployment } from '../../src/config/load.ts';
import { APPROVE, AUDIENCE, CONFIRM, linkOf, listen, policyWith, textOf, useWorld } from './support.ts';

const world = useWorld({ publicClient: true });
const UNSET = { approvals: undefined };

it.each([
  [CONFIRM, 'ann', 0],
  [APPROVE, 'mia', 1],
])('with no "approvals", %s is answered through a public client', async (rule, account, warnings) => {
  const gateway = await world.gateway(policyWith(rule), {}, UNSET);
  const ann = await world.client(gateway, 'ann');
  await world.browser(account).answer(linkOf(await ann.call('refund', { amount: 500 })));
  expect(textOf(await ann.call('refund', { amount: 500 }))).toBe('done');
  expect((await loadDeployment(gateway.configFile)).problems).toHaveLength(warnings);
});

it('says which client to register at the first issuer', async () => {
  const other = await listen((_request, response) => response.writeHead(404).end());
  onTestFinished(other.stop);
  const auth = [other.url, world.oidc.issuer].map((issuer) => ({ issuer, audience: AUDIENCE }));
  const gateway = await world.gateway(policyWith(APPROVE), {}, { ...UNSET, auth, publicUrl: 'https://desk.test' });
  const [{ severity, message }] = (await loadDeployment(gateway.configFile)).problems;
  expect(severity).toBe('warning');
  expect(message).toContain(`"toolgate" at ${other.url}`);
  expect(message).toContain('https://desk.test/approvals/callback');

  const page = await world.browser('mia').send(`${gateway.origin}/approvals`);
  expect([page.status, page.title]).toEqual([502, 'Sign-in cannot start']);
});
