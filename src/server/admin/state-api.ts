import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { z } from 'zod';
import { StateTooLarge } from '../../gate/conversation/memory.ts';
import {
  BadEdit,
  getState,
  type Holder,
  resetState,
  type StateReport,
  setState,
} from '../../gate/conversation/operate.ts';
import { LOCAL } from '../../identity/authenticator.ts';
import { parseJson, stringifyJson } from '../../mcp/json.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { digest } from '../../store/records.ts';
import { StoreUnavailable } from '../../store/store.ts';
import { holdsAdminToken } from './token.ts';

const name = z.string().min(1).optional();
const holderSchema = z.strictObject({ policy: name, issuer: name, user: name, conversation: name });
const values = z.record(z.string(), z.unknown()).optional();
const editSchema = z.strictObject({ step: name, state: values, userState: values, settle: z.boolean().optional() });

/** Reads and changes a conversation's or a user's state, for operators and backends. */
export function stateApi(runtime: Runtime): Hono {
  const app = new Hono();
  const { limits, telemetry } = runtime.services;
  const holder = (c: Context): Holder => findHolder(runtime, c.req.query());
  const show = (c: Context, report: StateReport): Response =>
    c.body(stringifyJson(report), 200, { 'content-type': 'application/json', 'cache-control': 'no-store' });

  app.use(async (c, next) => {
    const { token } = runtime.routing.deployment.config.admin;
    if (token === undefined) return c.json({ error: 'The API is off. Set admin.token to turn it on.' }, 404);
    if (holdsAdminToken(c.req.header('authorization'), token)) return next();
    return c.json({ error: 'The admin token is missing or wrong.' }, 401, { 'www-authenticate': 'Bearer' });
  });

  app.get('/', async (c) => show(c, await getState(holder(c))));
  app.delete('/', async (c) => show(c, await resetState(holder(c))));
  app.patch('/', bodyLimit({ maxSize: limits.requestBody }), async (c) => {
    const edit = checked(editSchema, parseBody(await c.req.text(), limits.jsonDepth));
    return show(c, await setState(holder(c), edit));
  });

  app.onError((error, c) => {
    if (error instanceof BadEdit || error instanceof StateTooLarge) return c.json({ error: error.message }, 400);
    if (error instanceof StoreUnavailable) return c.json({ error: 'The store cannot be reached.' }, 503);
    if ('getResponse' in error) return error.getResponse();
    telemetry.log.error({ err: error }, 'an admin request failed');
    return c.json({ error: 'Internal error' }, 500);
  });
  return app;
}

/** The policy and the issuer may be left out where there is just one. Throws `BadEdit`. */
export function findHolder({ routing }: Runtime, query: Record<string, string>): Holder {
  const { policy, issuer, user, conversation } = checked(holderSchema, query);
  const { auth } = routing.deployment.config;
  const endpoints = [...routing.routes.values()].map((route) => route.endpoint);
  const endpoint = choose('policy', policy, endpoints, (candidate) => candidate.policy.name);

  if (auth === 'none') {
    if ((user ?? LOCAL.user.id) !== LOCAL.user.id)
      throw new BadEdit(`Under "auth: none" the only user is "${LOCAL.user.id}".`);
    return { endpoint, user: LOCAL.user.id, issuer: LOCAL.issuer, userKey: LOCAL.key, conversation };
  }
  if (user === undefined) throw new BadEdit("Name the user, by their token's subject.");
  const chosen = choose('issuer', issuer, auth, (candidate) => candidate.issuer).issuer;
  return { endpoint, user, issuer: chosen, userKey: digest(chosen, user), conversation };
}

function choose<T>(what: string, wanted: string | undefined, candidates: T[], nameOf: (candidate: T) => string): T {
  const [found, other] = candidates.filter((candidate) => wanted === undefined || nameOf(candidate) === wanted);
  if (found !== undefined && other === undefined) return found;
  throw new BadEdit(`The ${what} must be one of: ${candidates.map(nameOf).join(', ')}.`);
}

function checked<S extends z.ZodType>(schema: S, value: unknown): z.output<S> {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new BadEdit(z.prettifyError(parsed.error));
  return parsed.data;
}

function parseBody(text: string, maxDepth: number): unknown {
  try {
    return parseJson(text, maxDepth);
  } catch (error) {
    throw new BadEdit(`The body is not valid JSON: ${(error as Error).message}`);
  }
}
