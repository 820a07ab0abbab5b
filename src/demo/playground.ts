import { randomUUID } from 'node:crypto';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import type { Played, Player, Shown } from '../console/reports.ts';
import { UNLIMITED } from '../engine/index.ts';
import { profileOf } from '../gate/clients.ts';
import { describe } from '../gate/describe.ts';
import type { Endpoint } from '../gate/endpoint.ts';
import { handle } from '../gate/index.ts';
import type { GateRequest } from '../gate/request.ts';
import type { DevKey } from '../identity/dev-token.ts';
import { CALL_TOOL, isForModel } from '../listing/modes.ts';
import { listTokens, shownToModel } from '../listing/tokens.ts';
import { type JsonObject, stringifyJson } from '../mcp/json.ts';
import type { ToolDefinition } from '../mcp/protocol.ts';
import type { Runtime } from '../runtime/runtime.ts';

const CLIENT = 'toolgate-playground';
const MAX_BODY = 1024 * 1024;
const onError = (c: Context): Response => c.text(`The playground takes at most ${MAX_BODY} bytes.`, 413);

const playerSchema = z.object({
  roles: z.array(z.string().max(256)),
  conversation: z.string().min(1).max(256),
  listing: z.enum(['auto', 'stable', 'onDemand']).default('auto'),
});
const callSchema = playerSchema.extend({ tool: z.string(), args: z.record(z.string(), z.unknown()) });

/** What a client would read of an answer. */
interface Received {
  result?: { tools?: ToolDefinition[]; content?: { text?: string }[] };
  error?: { message: string };
}

/**
 * Lists and calls tools for the console. Requests go to the gate in this process, so that the playground can choose a
 * listing mode without changing it for other clients. One user plays every role, so a conversation outlasts a change of role.
 */
export function createPlayground(runtime: Runtime, key: DevKey): Hono {
  async function connect({ roles, conversation, listing }: Player): Promise<[Endpoint, GateRequest]> {
    const [route] = runtime.routing.routes.values();
    const token = route && (await key.mint({ subject: 'playground', audience: route.resource, roles }));
    const identity = await route?.authenticator.authenticate(`Bearer ${token}`, route.resource);
    if (!route || !identity || identity.kind === 'rejection')
      throw new HTTPException(503, { message: 'The demo is not running.' });
    const request: GateRequest = {
      method: 'tools/list',
      params: {},
      meta: { 'toolgate/conversation': conversation },
      headers: {},
      identity,
      client: { name: CLIENT, profile: profileOf(CLIENT, undefined, undefined), capabilities: {}, takesLogs: false },
      session: { id: randomUUID(), moveTo: async () => {} },
      allowance: UNLIMITED,
      channel: { streams: false, gone: false, cancelled: false, notify: () => undefined },
    };
    return [{ ...route.endpoint, policy: { ...route.endpoint.policy, listing } }, request];
  }

  async function send(endpoint: Endpoint, request: GateRequest): Promise<Received> {
    const reply = await handle(endpoint, request);
    return JSON.parse(stringifyJson('error' in reply ? { error: reply.error } : { result: reply.result }));
  }

  const app = new Hono().basePath('/console/api/playground').use(bodyLimit({ maxSize: MAX_BODY, onError }));
  app.post('/list', async (c) => {
    const connection = await connect(await bodyOf(c, playerSchema));
    const [{ instructions = '' }, { result, error }] = await Promise.all([
      describe(...connection),
      send(...connection),
    ]);
    if (!result?.tools) throw new HTTPException(502, { message: error?.message });
    const seen = result.tools.filter(isForModel);
    const text = `${instructions}\n\n${JSON.stringify(seen.map(shownToModel), null, 2)}`.trim();
    return c.json({ names: result.tools.map(({ name }) => name), tokens: listTokens(seen), text } satisfies Shown);
  });
  app.post('/call', async (c) => {
    const { tool: name, args, ...player } = await bodyOf(c, callSchema);
    const [endpoint, request] = await connect(player);
    const plain: JsonObject = { name, arguments: args };
    const list = player.listing === 'onDemand' ? (await send(endpoint, request)).result?.tools : undefined;
    const params = list?.every((tool) => tool.name !== name) ? { name: CALL_TOOL.name, arguments: plain } : plain;
    const { result, error } = await send(endpoint, { ...request, method: 'tools/call', params });
    const texts = error ? [error.message] : (result?.content ?? []).flatMap(({ text }) => text ?? []);
    return c.json({ texts, json: JSON.stringify(result ?? { error }, null, 2) } satisfies Played);
  });
  return app;
}

async function bodyOf<S extends z.ZodType>(c: Context, schema: S): Promise<z.output<S>> {
  const parsed = schema.safeParse(await c.req.json().catch(() => undefined));
  if (!parsed.success) throw new HTTPException(400, { message: z.prettifyError(parsed.error) });
  return parsed.data;
}
