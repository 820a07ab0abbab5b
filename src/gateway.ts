import { setTimeout as sleep } from 'node:timers/promises';
import type { Hono } from 'hono';
import { ConfigError } from './common/toolgate-error.ts';
import { originOf } from './config/addresses.ts';
import type { ConfigSource } from './config/config-file.ts';
import type { Deployment, Loaded } from './config/load.ts';
import { type Runtime, startRuntime } from './runtime/runtime.ts';
import { loadVetted } from './runtime/vetting.ts';
import { createAdminApp } from './server/admin/app.ts';
import { createPublicSide, type PublicApp, type PublicSide } from './server/public-app.ts';
import { createTraffic, type Traffic } from './server/traffic.ts';

const DRAIN_POLL_MS = 20;
/** How long a shutdown waits for abandoned calls to be marked as unsettled, audited and answered. */
const SETTLE_MS = 1000;

export interface Gateway {
  /** The MCP endpoints, OAuth discovery and approval pages. It must be served by `@hono/node-server`. */
  app: PublicApp;
  /** Health, metrics, the console and the state API. Keep it off the public network. */
  admin: Hono;
  /** Reads the configuration and the policies now, rather than within 2 s of an edit. */
  reload(): Promise<void>;
  /** Fails readiness, ends standing streams, lets calls in flight finish, and flushes the audit. */
  close(): Promise<void>;
}

export type GoodLoad = Loaded & { deployment: Deployment };

/**
 * Builds a gateway from a configuration file, or from an object with the same keys, whose relative paths start at the
 * working directory. It listens nowhere. Rejects with a `ToolgateError` if it cannot start.
 */
export async function createGateway(source: ConfigSource): Promise<Gateway> {
  const loaded = await loadOrThrow(source);
  const { publicUrl, listen } = loaded.deployment.config;
  return (await assemble(source, loaded, publicUrl ?? originOf(listen))).gateway;
}

export async function loadOrThrow(source: ConfigSource): Promise<GoodLoad> {
  const { deployment, ...rest } = await loadVetted(source);
  if (!deployment) throw new ConfigError(rest.problems);
  return { deployment, ...rest };
}

export async function assemble(
  source: ConfigSource,
  loaded: GoodLoad,
  publicUrl: string,
): Promise<{ gateway: Gateway; runtime: Runtime; traffic: Traffic; listener: PublicSide['listener'] }> {
  const runtime = await startRuntime(source, loaded, publicUrl);
  const traffic = createTraffic(runtime.services.limits);
  const { app, listener } = createPublicSide(runtime, traffic);
  let closed: Promise<void> | undefined;
  const gateway: Gateway = {
    app,
    admin: createAdminApp(runtime, traffic),
    reload: runtime.reload,
    close: () => (closed ??= drain(runtime, traffic)),
  };
  return { gateway, runtime, traffic, listener };
}

async function drain(runtime: Runtime, traffic: Traffic): Promise<void> {
  const { limits, running, telemetry } = runtime.services;
  async function isIdleWithin(ms: number): Promise<boolean> {
    const deadline = performance.now() + ms;
    do {
      for (const end of traffic.standing) end();
      await sleep(DRAIN_POLL_MS);
      if (traffic.arriving + traffic.requests.count() === 0 && running.size === 0) return true;
    } while (performance.now() < deadline);
    return false;
  }

  traffic.draining = true;
  if (!(await isIdleWithin(limits.shutdown))) {
    telemetry.log.warn({ calls: running.size }, 'calls were still in flight after limits.shutdown');
    for (const call of running.all()) call.end('the gateway had to shut down');
    await isIdleWithin(SETTLE_MS);
  }
  traffic.stop();
  await runtime.close();
}
