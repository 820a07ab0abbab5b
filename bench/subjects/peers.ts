import { execFileSync, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lazy } from '../rig/lazy.ts';
import { benchPath, type Command, launchServer, type Server, tempFolder, typeScript } from '../rig/processes.ts';
import { httpUpstream, STDIO_UPSTREAM, upstreamUrl } from '../upstream/index.ts';
import type { Contender } from './subject.ts';

const ungated = (name: string, start: () => Promise<Server>): Contender => ({
  name,
  start: lazy(async () => ({ ...(await start()), authorization: async () => '', hints: false })),
});

const installPeers = lazy(async () => {
  const cwd = benchPath('.');
  if (spawnSync('npm', ['ls'], { cwd }).status === 0) return;
  execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd, stdio: ['ignore', 2, 2] });
});

const fromNpm = (name: string, options: (port: string) => string[]): Contender =>
  ungated(name, async () => {
    await installPeers();
    const node: Command = [process.execPath, '--import', benchPath('subjects/loopback-only.js')];
    return launchServer('subject', (port) => [...node, benchPath(`node_modules/.bin/${name}`), ...options(port)]);
  });

const forShell = (command: Command): string => command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');

// Both serve only stdio upstreams over HTTP. Without sessions, they set up a server or a process for every request.
const supergateway = fromNpm('supergateway', (port) => [
  ...['--port', port, '--outputTransport', 'streamableHttp', '--stateful', '--logLevel', 'none'],
  ...['--stdio', `exec ${forShell(STDIO_UPSTREAM)}`],
]);

const mcpProxy = fromNpm('mcp-proxy', (port) => [
  ...['--host', '127.0.0.1', '--port', port, '--server', 'stream', '--no-eventStore', '--no-modern'],
  ...['--', ...STDIO_UPSTREAM],
]);

export const sdkProxy = ungated('SDK proxy', async () => {
  const upstream = await upstreamUrl();
  return launchServer('subject', (port) => [...typeScript('subjects/sdk-proxy.ts'), port, upstream]);
});

export const bareRelay = ungated('bare relay', async () => {
  const upstream = await upstreamUrl();
  return launchServer('subject', (port) => [...typeScript('subjects/bare-relay.ts'), port, upstream]);
});

export const PEERS = [supergateway, mcpProxy, sdkProxy];

const nginxConfig = (port: string, upstreamPort: number): string => `
daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off; keepalive_requests 1000000000;
  ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
  upstream mcp { server 127.0.0.1:${upstreamPort}; keepalive 64; keepalive_requests 1000000000; }
  server {
    listen 127.0.0.1:${port};
    location / {
      proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
    }
  }
}`;

const nginx = ungated('nginx', async () => {
  const [folder, upstream] = [tempFolder(), await httpUpstream()];
  return launchServer('subject', (port) => {
    writeFileSync(join(folder, 'nginx.conf'), nginxConfig(port, upstream.port));
    return ['nginx', '-p', folder, '-c', 'nginx.conf', '-e', 'stderr'];
  });
});

/** A relay that reads nothing shows the least that a hop can cost. Empty if nginx is not on PATH. */
export const FLOOR = spawnSync('nginx', ['-v']).error ? [] : [nginx];

export const direct = ungated('no proxy', httpUpstream);
