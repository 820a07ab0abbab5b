import { Hono } from 'hono';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Traffic } from '../traffic.ts';
import { stateApi } from './state-api.ts';

/** What operators and their tools use, on a port of its own. */
export function createAdminApp(runtime: Runtime, traffic: Traffic): Hono {
  const app = new Hono();
  const { store, telemetry } = runtime.services;

  app.get('/healthz', (c) => c.text('ok'));
  app.get('/readyz', (c) => (traffic.draining ? c.text('shutting down', 503) : c.text('ok')));
  app.get('/metrics', async (c) => {
    const { deployment, upstreams } = runtime.routing;
    const { contentType, text } = await telemetry.metrics({
      policies: deployment.policies,
      upstreams: [...upstreams].map(([name, upstream]) => ({ name, up: upstream.status().state === 'up' })),
      storeUp: store.healthy(),
      openStreams: traffic.streams.count(),
    });
    return c.body(text, 200, { 'content-type': contentType });
  });
  app.route('/api/state', stateApi(runtime));
  return app;
}
