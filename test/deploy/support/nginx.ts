import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePort } from '../../support/redis.ts';
import { start, statusOf, tempFolder } from './processes.ts';

/**
 * nginx in front of two replicas, choosing one at random for each request and never retrying. A marker file takes a
 * replica out, because reloading nginx would itself drop the clients' idle connections.
 */
export async function startNginx(addresses: string[]) {
  const folder = tempFolder();
  const address = `127.0.0.1:${await reservePort()}`;
  const marker = (index: number) => join(folder, `out-${index}`);
  const tempPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${tempPaths.join('\n')}
      ${addresses.map((each, index) => `upstream replica${index} { server ${each}; keepalive 16; }`).join('\n')}
      split_clients $request_id $chosen { 50% replica0; * replica1; }
      server {
        listen ${address};
        location / {
          set $replica $chosen;
          if (-f ${marker(0)}) { set $replica replica1; }
          if (-f ${marker(1)}) { set $replica replica0; }
          proxy_pass http://$replica;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Connection "";
          proxy_buffering off;
          proxy_next_upstream off;
        }
      }
    }`;
  writeFileSync(join(folder, 'nginx.conf'), config);
  await start('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr']).until(() => statusOf(`http://${address}/`));

  return {
    url: `http://${address}/mcp`,
    takeOut: (index: number) => writeFileSync(marker(index), ''),
    putBack: (index: number) => rmSync(marker(index)),
  };
}
