import { resolve } from 'node:path';
import { isRedisUrl, type StoreConfig } from '../config/store.ts';
import type { Logger } from '../telemetry/types.ts';
import type { Store } from './store.ts';

/**
 * Opens the configured store, and loads only its library. Relative paths start at `folder`.
 * Throws if an embedded store is in use. A Redis that is down is no error: it is joined when it comes up.
 */
export async function openStore(config: StoreConfig, { folder, log }: { folder: string; log: Logger }): Promise<Store> {
  if (typeof config === 'string' && isRedisUrl(config)) return openStore({ url: config }, { folder, log });
  if (typeof config === 'object') {
    const { openRedisStore } = await import('./redis/index.ts');
    return openRedisStore(config, folder, log);
  }
  const { openEmbeddedStore } = await import('./embedded/index.ts');
  return openEmbeddedStore(resolve(folder, config ?? '.toolgate'), log);
}
