import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { BadEdit } from '../gate/conversation/operate.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Traffic } from '../server/traffic.ts';
import { StoreUnavailable } from '../store/store.ts';
import { type ConsoleEnv, denyApi, denyPage } from './access.ts';
import { consoleApi } from './api.ts';
import { pages } from './pages.ts';

const [SELF, NONE] = [["'self'"], ["'none'"]];

const headers = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
    requireTrustedTypesFor: ["'script'"],
  },
  // That is for whoever owns the host name to promise.
  strictTransportSecurity: false,
});

/** The operator's page and its API. It routes by `env.path`, since a team may mount the admin app under any prefix. */
export function createConsole(
  runtime: Runtime,
  traffic: Traffic,
  playground: () => Hono | undefined,
): Hono<ConsoleEnv> {
  const app = new Hono<ConsoleEnv>({ getPath: (_, options) => `/${options?.env?.path}` });

  app.use(headers, async (c, next) => {
    c.header('cache-control', 'no-store');
    const denial = (c.req.path.startsWith('/api/') ? denyApi : denyPage)(runtime, c);
    if (!denial) return next();
    if (denial.status === 401) c.header('www-authenticate', 'Bearer');
    return c.text(denial.message, denial.status);
  });
  app.route('/', pages());
  app.route(
    '/api',
    consoleApi(runtime, traffic, () => playground() !== undefined),
  );
  app.post('/api/playground/*', (c) => playground()?.fetch(c.req.raw) ?? c.notFound());

  app.onError((error, c) => {
    if (error instanceof HTTPException) return c.text(error.message, error.status);
    if (error instanceof BadEdit) return c.text(error.message, 400);
    if (error instanceof StoreUnavailable) return c.text('The store cannot be reached.', 503);
    runtime.services.telemetry.log.error({ err: error }, 'a console request failed');
    return c.text("The request failed. The gateway's log says why.", 500);
  });
  return app;
}
