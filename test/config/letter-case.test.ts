import { expect, onTestFinished, test } from 'vitest';
import { loadDeployment } from '../../src/config/load.ts';
import { prepare } from '../support/gateway.ts';

test.each([
  ['allow: { tools: pay }\nrules: [{ tools: Pay, roles: admin }]', 1],
  ['steps: { a: { tools: pay }, b: {} }\neffects: [{ after: shop/PAY, step: b }]', 1],
  ['allow: { tools: [pay, Pay] }\nrules: [{ tools: Pay, roles: admin }]', 0],
])('loading %j gives %i warnings about letter case', async (text, count) => {
  const files = await prepare({ policy: `upstreams: shop\n${text}`, upstreams: { shop: { command: ['unused'] } } });
  onTestFinished(files.remove);
  const warning = expect.objectContaining({ severity: 'warning', message: expect.stringContaining('"pay"?') });
  expect((await loadDeployment(files.configFile)).problems).toEqual(Array(count).fill(warning));
});
