import { expect, it, onTestFinished } from 'vitest';
import { reasonOf } from '../support/clients.ts';
import { prepare, spawnGateway } from '../support/gateway.ts';
import { describeWith } from '../support/programs.ts';
import { reservePort, startRedis } from '../support/redis.ts';
import { APPROVE, linkOf, policyWith, startReceiver, textOf, useWorld } from './support.ts';

const world = useWorld();
const ARGS = { amount: 500 };

it('keeps a pending request, a sign-in and an approval through kill -9', async () => {
  const config = { listen: `127.0.0.1:${await reservePort()}`, log: { level: 'info' } };
  const files = await prepare(world.setup(policyWith(APPROVE), {}, config));
  let gateway = await spawnGateway(files.configFile);
  onTestFinished(async () => {
    await gateway.stop('SIGKILL');
    files.remove();
  });
  async function crash() {
    await gateway.stop('SIGKILL');
    gateway = await spawnGateway(files.configFile);
  }

  const [ann, mia] = [await world.client(gateway, 'ann'), world.browser('mia')];
  const link = linkOf(await ann.call('refund', ARGS));
  const form = await mia.fill(link);
  await crash();
  expect(linkOf(await ann.call('refund', ARGS))).toBe(link);
  expect((await mia.open(link, form)).title).toBe('Approved');
  await crash();
  expect(textOf(await ann.call('refund', ARGS))).toBe('done');
});

describeWith(['redis-server'], 'three replicas on Redis', () => {
  it('make one request of 50 racing calls, serve each step in turn, and forward one of 50 retries', async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const receiver = await startReceiver();
    const publicUrl = 'http://127.0.0.1';
    const start = () =>
      world.gateway(policyWith(APPROVE), { webhook: { url: receiver.url } }, { store: redis.url, publicUrl });
    const replicas = [await start(), await start(), await start()];
    const clients = await Promise.all(replicas.map((replica) => world.client(replica, 'ann')));
    const race = () => Promise.all(Array.from({ length: 50 }, (_, turn) => clients[turn % 3].call('refund', ARGS)));

    const [link, ...otherLinks] = new Set((await race()).map(linkOf));
    expect(otherLinks).toEqual([]);

    let turn = 0;
    const mia = world.browser('mia', (url) => url.replace(publicUrl, replicas[turn++ % 3].origin));
    expect((await mia.answer(link)).title).toBe('Approved');
    await expect.poll(() => receiver.posts).toHaveLength(1);

    expect((await race()).map(reasonOf).sort()).toEqual([...Array(49).fill('approval'), undefined]);
    expect(world.desk.calls).toHaveLength(1);
  });
});
