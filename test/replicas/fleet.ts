import { type ClientOptions, type Era, post, rawClient } from '../support/clients.ts';
import { prepare, spawnGateway } from '../support/gateway.ts';
import { startUpstream } from './upstreams.ts';

const POLICY = `
upstreams: [shop, old]
state: { items: 0, asked: 0 }
userState: { items: 0 }
allow: { tools: [shop/pay, look, shop/report, ask, old/count] }
steps:
  browsing: { tools: [shop/add, shop/begin] }
  paying: { tools: [shop/add, shop/checkout] }
inject:
  - { tools: report, args: { items: state.items, userItems: userState.items, asked: state.asked } }
rules:
  - { id: budget, tools: pay, limit: { sum: args.amount, max: 100, per: 1h } }
  - { id: questions, tools: ask, limit: { calls: 1, per: 1h } }
effects:
  - { after: add, set: { items: state.items + 1, userState.items: userState.items + 1 } }
  - { after: ask, set: { asked: state.asked + 1 } }
  - { after: begin, step: paying }
  - { after: checkout, step: browsing, set: { items: 0 } }
`;

/** Gateway processes on one store. Behind them are `shop`, of the 2026 era, and `old`, whose tools start with `old_`. */
export async function startFleet(size: number, store?: string) {
  const [shop, old] = await Promise.all([startUpstream('2026'), startUpstream('2025')]);
  const files = await prepare({
    policy: POLICY,
    upstreams: { shop: shop.url, old: { url: old.url, prefix: 'old_' } },
    config: { store, log: { level: 'info' } },
  });
  const replicas = await Promise.all(Array.from({ length: size }, () => spawnGateway(files.configFile)));

  /** A client of `user` that opens its session at the first replica, and names the replica of each request. */
  async function clientOf(era: Era, user: string, options: ClientOptions = {}) {
    const client = await rawClient(era, replicas[0].url, { token: await files.token(user), ...options });
    const request = (replica: number, method: string, params?: Record<string, unknown>) => {
      const { body, headers } = client.compose(method, params);
      return post(replicas[replica % size].url, body, headers);
    };
    const call = async (replica: number, name: string, args: object = {}, chat?: string) =>
      (await request(replica, 'tools/call', { name, arguments: args, _meta: { 'toolgate/conversation': chat } }))
        .answer;
    const remembered = async (replica: number, chat?: string) =>
      JSON.parse((await call(replica, 'report', {}, chat)).result.content[0].text);
    return { ...client, request, call, remembered };
  }

  async function stop() {
    await Promise.all([...replicas.map((replica) => replica.stop('SIGKILL')), shop.close(), old.close()]);
    files.remove();
  }

  return { ...files, shop, old, replicas, clientOf, stop };
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

export const stepOf = (answer) => answer.result._meta['toolgate/state'].step;
