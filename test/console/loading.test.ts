import { expect, test, vi } from 'vitest';
import { rawClient } from '../support/clients.ts';
import { startShop } from './support.ts';

const loads = vi.hoisted(() => vi.fn());
vi.mock('../../src/console/app.ts', (original) => {
  loads();
  return original();
});

test('the console is not loaded until someone opens it', async () => {
  const gateway = await startShop();
  await (await rawClient('2026', gateway.url, { token: await gateway.token() })).call('add');
  await gateway.metrics();
  expect(loads).not.toHaveBeenCalled();
  expect((await fetch(gateway.adminUrl)).status).toBe(200);
  expect(loads).toHaveBeenCalledOnce();
});
