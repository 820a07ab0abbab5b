import { lazy } from '../rig/lazy.ts';
import { launchServer, pinned, typeScript } from '../rig/processes.ts';

export const httpUpstream = lazy(() => launchServer('load', (port) => [...typeScript('upstream/http.ts'), port]));

export const upstreamUrl = async (path = '/mcp'): Promise<string> =>
  `http://127.0.0.1:${(await httpUpstream()).port}${path}`;

/** Pinned, since a child would otherwise share the core of the proxy that starts it. */
export const STDIO_UPSTREAM = pinned('load', typeScript('upstream/stdio.ts'));
