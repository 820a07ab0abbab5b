import { onlyChecks, type Write } from '../store.ts';
import type { Client } from './client.ts';

/** Each key has three arguments. The first is the expected value after "=", or empty if the key must be absent. */
const COMMIT = `
for i, key in ipairs(KEYS) do
  local found = redis.call('GET', key)
  if (found and '=' .. found or '') ~= ARGV[3 * i - 2] then return 0 end
end
for i, key in ipairs(KEYS) do
  local action, value = ARGV[3 * i - 1], ARGV[3 * i]
  if action == 'delete' then redis.call('DEL', key)
  elseif action == 'keep' then redis.call('SET', key, value)
  elseif action ~= 'check' then redis.call('SET', key, value, 'PX', action) end
end
return 1`;

/** With the channel as a key, a Cluster takes all its messages at one node, which keeps them in order. */
const PUBLISH = `return redis.call('PUBLISH', KEYS[1], ARGV[1])`;

export interface Scripts {
  commitWrites(keyCount: number, keysAndArguments: string[]): Promise<0 | 1>;
  publishInOrder(channel: string, message: string): Promise<number>;
}

export function defineScripts(client: Client): Scripts {
  client.defineCommand('commitWrites', { lua: COMMIT });
  client.defineCommand('publishInOrder', { lua: PUBLISH, numberOfKeys: 1 });
  return client as Client & Scripts;
}

export function commitArguments(keyPrefix: string, writes: Write[]): string[] {
  const all = writes.map(({ name }) => keyPrefix + name);
  for (const write of writes) {
    const action = actionOf(write);
    all.push(
      write.expected === undefined ? '' : `=${write.expected}`,
      action,
      (action !== 'check' && write.value) || '',
    );
  }
  return all;
}

/** A word, or the time to live. Redis cannot undo half a script, so that must be a number which it takes. */
function actionOf(write: Write): string {
  const { value, ttlMs } = write;
  if (onlyChecks(write)) return 'check';
  if (value === undefined) return 'delete';
  if (ttlMs === undefined) return 'keep';
  return ttlMs > 0 ? String(Math.min(Math.ceil(ttlMs), Number.MAX_SAFE_INTEGER)) : 'delete';
}
