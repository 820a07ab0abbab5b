import { pino } from 'pino';
import { originOf } from '../config/addresses.ts';
import { createLock, LOCK_FILE, type Lock } from '../config/lock.ts';
import type { Config } from '../config/schema.ts';
import type { UpstreamConfig } from '../config/upstream.ts';
import type { ToolDefinition } from '../mcp/protocol.ts';
import { openStore } from '../store/open.ts';
import { createSigner } from '../upstream/credentials/signer.ts';
import { readCatalog } from '../upstream/read-catalog.ts';

const needsKey = ({ credentials }: UpstreamConfig) => credentials !== 'forward' && credentials?.jwt;

/** What the upstreams offer now. Rejects unless all answer: a partial lock would withhold every tool of the missing one. */
export async function lockUpstreams(config: Config): Promise<Lock> {
  const { upstreams, folder, limits, publicUrl = originOf(config.listen) } = config;
  const store = Object.values(upstreams).some(needsKey)
    ? await openStore(config.store, { folder, log: pino({ enabled: false }) })
    : undefined;
  const options = { folder, limits, publicUrl, signer: store && createSigner(store) };

  const failures: string[] = [];
  const catalogs = new Map<string, ToolDefinition[]>();
  await Promise.all(
    Object.entries(upstreams).map(([name, upstream]) =>
      readCatalog(name, upstream, options).then(
        ({ tools }) => catalogs.set(name, tools),
        (error: Error) => failures.push(error.message),
      ),
    ),
  );
  await store?.close();
  if (failures.length > 0) throw new Error([...failures.sort(), `${LOCK_FILE} was left as it is.`].join('\n'));
  return createLock(catalogs);
}
