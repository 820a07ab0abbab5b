import { writeFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { type Era, rawClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { sample } from '../telemetry/support.ts';
import { startUpstream, tool } from './upstream.ts';

/** A gateway in front of one upstream with the tools search, pay and secret, and a client of it. */
export async function run(policy: string, config: object = {}, era: Era = '2025') {
  const shop = await startUpstream(tool('search'), tool('pay'), tool('secret'));
  const gateway = await startGateway({ policy, upstreams: { shop: shop.url }, config });
  onTestFinished(gateway.close);
  const token = await gateway.token('ada');
  return {
    shop,
    gateway,
    token,
    client: await rawClient(era, gateway.url, { token }),
    metric: async (name: string, labels?: Record<string, string>) => sample(await gateway.metrics(), name, labels),
    configure: (keys: object) => writeFileSync(gateway.configFile, stringify({ ...gateway.settings, ...keys })),
  };
}
