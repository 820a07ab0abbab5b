import { onTestFinished } from 'vitest';
import { type ClientOptions, type Era, rawClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { mock, said, tool } from '../upstream/support/mock.ts';

export { said, tool };

/**
 * A gateway before one upstream, named `up`. `tools` maps each tool to its handler, or to its definition with a `run`.
 * Without a handler it answers "done".
 */
export async function stage(
  policy: string,
  tools: Record<string, unknown>,
  { config = {}, methods = {}, ...server } = {},
) {
  const handlerOf = (name) => (typeof tools[name] === 'function' ? tools[name] : tools[name]?.run);
  const definitions = Object.entries(tools).map(([name, more]) => tool(name, typeof more === 'object' ? more : {}));
  const upstream = await mock(
    {
      'tools/list': () => ({ tools: definitions }),
      'tools/call': (seen) => (handlerOf(seen.params.name) ?? (() => said('done')))(seen.params.arguments, seen),
      ...methods,
    },
    server,
  );
  const gateway = await startGateway({ policy: `upstreams: up\n${policy}`, upstreams: { up: upstream.url }, config });
  onTestFinished(gateway.close);
  return {
    gateway,
    upstream,
    /** The names of the tools that the upstream was asked to run. */
    forwarded: () => upstream.got('tools/call').map(({ params }) => params.name),
    client: async (
      era: Era,
      { user = 'user-1', roles = [], ...options }: ClientOptions & { user?: string; roles?: string[] } = {},
    ) => rawClient(era, gateway.url, { token: await gateway.token(user, { roles }), ...options }),
  };
}

export const stepOf = (answer) => answer.result._meta['toolgate/state'].step;
export const chat = (id: string) => ({ 'toolgate/conversation': id });

/** A handler that answers only once it is let go. */
export function held(result: object = said('done')) {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  onTestFinished(release);
  return Object.assign(() => released.then(() => structuredClone(result)), { release });
}

export const TWO_STEPS = `
steps:
  first: { tools: [look, next] }
  second: { tools: [look, finish] }
effects:
  - { after: next, step: second }
  - { after: finish, step: first }
`;
export const TWO_STEP_TOOLS = { look: {}, next: {}, finish: {} };
