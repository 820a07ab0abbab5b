import { prepare, spawnGateway } from '../support/gateway.ts';
import { startRedis } from '../support/redis.ts';
import { copyBuild } from './build.ts';
import { policy, UNSETTLED_MS } from './policy.ts';
import { startShop } from './shop.ts';

/** Three gateway processes on one Redis, in front of the shop. */
export async function startDeployment(options: { lease: boolean }) {
  const [redis, shop] = await Promise.all([startRedis(), startShop()]);
  const limits = { unsettledFor: `${UNSETTLED_MS}ms`, busyAfter: '2s' };
  const files = await prepare({
    policy: policy(0),
    upstreams: { shop: shop.url },
    config: { store: redis.url, limits, log: { level: 'info' }, audit: {} },
  });
  const started: Awaited<ReturnType<typeof spawnGateway>>[] = [];

  const killReplicas = () => Promise.all(started.map((replica) => replica.stop('SIGKILL')));
  process.on('exit', killReplicas);

  async function stop() {
    process.off('exit', killReplicas);
    await Promise.all([redis.stop(), shop.stop(), killReplicas()]);
    files.remove();
  }

  try {
    const cli = copyBuild(files.folder, options);
    const startReplica = async () => {
      const replica = await spawnGateway(files.configFile, { cli });
      started.push(replica);
      return replica;
    };
    const replicas = await Promise.all([startReplica(), startReplica(), startReplica()]);
    const crashed = () => started.filter(({ child }) => child.exitCode !== null);
    return { redis, shop, files, replicas, startReplica, crashed, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export type Deployment = Awaited<ReturnType<typeof startDeployment>>;
